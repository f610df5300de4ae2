"""The README's first sample runs outside the checkout, however the library was installed."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.manual import ROOT, samples

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def source(tmp_path):
    """A copy of the project, with any library that was built in place."""
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "ssvmjax", folder / "ssvmjax", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def run_installed(requirement, source, **environment):
    """Install, delete the source, and run the sample without any of the extras."""
    target = source.with_name("installed")
    environment = os.environ | environment
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--target", target, requirement], check=True, env=environment
    )
    shutil.rmtree(source)
    assert (target / "ssvmjax/py.typed").exists()
    extras = ["sklearn", "matplotlib", "pytest", "clarabel"]
    code = f"import sys; sys.modules.update(dict.fromkeys({extras}))\n"
    code += samples(ROOT / "README.md")[0] + "print(ssvmjax.__file__, 'engine', result.engine)\n"
    code += "try: ssvmjax.sklearn\nexcept ImportError as error: print(error)"
    environment["PYTHONPATH"] = str(target)
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=target, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "Converged" in run.stdout
    assert "pip install scikit-learn" in run.stdout
    assert str(target) in run.stdout
    return run


def test_a_built_wheel(source, native):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", source.parent, source], check=True)
    (wheel,) = source.parent.glob("*.whl")
    assert "-py3-none-" in wheel.name
    assert not wheel.name.endswith("any.whl")
    assert "engine native" in run_installed(wheel, source).stdout


def test_a_git_url(source, native):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    assert "engine native" in run_installed(f"git+{source.as_uri()}", source).stdout


def test_no_compiler(source):
    run = run_installed(source, source, CXX=str(source / "no-such-compiler"))
    assert "engine jax" in run.stdout
    (line,) = (line for line in run.stderr.splitlines() if "ssvmjax" in line)
    assert "runs on JAX alone" in line
