"""The samples of each page run in order, and the README's first runs from an installed copy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES[1:] if samples(p)], ids=lambda page: page.name)
def test_samples_run(page):
    """Each page's samples make their own assertions."""
    code = "\n".join(samples(page))
    assert "assert " in code
    exec(compile(code, str(page), "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_sample_runs_from_an_installed_wheel(tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "ssvmjax", source / "ssvmjax")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *install, target, source], check=True)
    shutil.rmtree(source)
    assert (target / "ssvmjax/py.typed").exists()

    extras = ["sklearn", "matplotlib", "pytest", "clarabel"]
    code = f"import sys; sys.modules.update(dict.fromkeys({extras}))\n"
    code += samples(PAGES[0])[0] + "print(ssvmjax.__file__)\n"
    code += "try: ssvmjax.sklearn\nexcept ImportError as error: print(error)"
    environment = os.environ | {"PYTHONPATH": str(target)}
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "Converged" in run.stdout
    assert "pip install scikit-learn" in run.stdout
    assert str(target) in run.stdout
