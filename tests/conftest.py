import importlib
import os
import sys
from pathlib import Path

# The tests run in two processes, so the threads of NumPy's BLAS would only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax
import matplotlib.image
import numpy as np
import pytest

import ssvmjax
from ssvmjax.native import library

# The tests spend most of their time compiling small programs, in two processes at once. JAX 0.10
# has an older code generator that is three times quicker at that, when it does not optimise.
_QUICK = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1" + _QUICK)
# Many files compile the same programs, so each is kept on disk, however quickly it compiled.
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).parents[1] / "build/compiled"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")


# What `make test-quick` runs: a path through every package, in under two minutes.
_QUICK_FILES = """
    core/test_nonnegative io/ metrics/ models/test_chain native/test_choice packing/test_bad_input
    packing/test_pack sklearn/test_estimators solvers/test_own_solver training/test_fit
    training/test_path training/test_user_code utils/ test_public_api test_saving
""".split()  # noqa: SIM905
_QUICK_TESTS = (
    "enumeration[chain",
    "logistic_regression",
    "pickled",
    "saved",
    "qp_solvers_optimum",
)


def pytest_configure(config):
    # One process may read a program that the other is still writing. JAX then compiles it anew.
    config.addinivalue_line("filterwarnings", "default:Error reading persistent compilation cache")


def pytest_collection_modifyitems(items):
    for item in items:
        in_file = item.nodeid.removeprefix("tests/").startswith(tuple(_QUICK_FILES))
        if in_file or any(part in item.name for part in _QUICK_TESTS):
            item.add_marker(pytest.mark.quick)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param is np.float64):
        yield request.param


@pytest.fixture(autouse=True)
def _optimize_only_long_runs(request):
    long = {"real_data", "run_script", "optimized"} & set(request.fixturenames)
    jax.config.update("jax_disable_most_optimizations", not long)


@pytest.fixture
def optimized():
    """Compile as users do: for a test that runs long, or that is about the compiled code."""


@pytest.fixture
def native(monkeypatch):
    """For a test of the native engine. Without its library, the test skips or fails."""
    monkeypatch.delenv("SSVMJAX_KERNELS", raising=False)
    if reason := library.load_library():
        (pytest.fail if os.environ.get("SSVMJAX_REQUIRE_NATIVE") else pytest.skip)(reason)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that gains the name of each function that XLA compiles."""
    names = []

    def listen(event, _seconds, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def real_data():
    """``real_data(name)``: a file of SSVMJAX_DATA. If it is missing, the test skips or fails."""

    def find(name):
        folder = os.environ.get("SSVMJAX_DATA")
        if folder and (Path(folder) / name).exists():
            return Path(folder) / name
        give_up = pytest.fail if os.environ.get("SSVMJAX_REQUIRE_DATA") else pytest.skip
        return give_up(f"real data: {name} is not in the folder that SSVMJAX_DATA names")

    return find


@pytest.fixture(scope="session")
def ocr(real_data):
    real_data("ocr/letter.data.gz")
    return ssvmjax.datasets.load_ocr()


@pytest.fixture(scope="session")
def conll2000(real_data):
    real_data("conll2000/train.txt.gz")
    real_data("conll2000/test.txt.gz")
    return ssvmjax.datasets.load_conll2000()


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_code():
    """Thousands of live executables would exhaust the process's memory mappings."""
    yield
    jax.clear_caches()


@pytest.fixture
def run_script(monkeypatch, capsys):
    """``run_script(module, *arguments)``: what ``python -m module`` prints."""

    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module, *map(str, arguments)])
        importlib.import_module(module).main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def run_experiment(run_script, tmp_path):
    """``run_experiment(name, *arguments)``: the tables that an experiment's quick mode writes."""

    def run(name, *arguments):
        figure = tmp_path / f"{name}.png"
        printed = run_script(f"paper_repro.{name}", "--quick", "--output", figure, *arguments)
        report = figure.with_suffix(".md").read_text()
        assert report in printed
        assert matplotlib.image.imread(figure).std() > 0.05
        return report

    return run
