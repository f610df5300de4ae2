"""How a pass's time and a fit's memory grow, on synthetic sparse chains with one size raised."""

import multiprocessing
import re
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse

import ssvmjax
from benchmarks import decoder_growth
from benchmarks.timing import machine

BASE = {"examples": 4000, "length": 20, "features": 100_000, "labels": 20}
PER_POSITION = 20


def problem(examples: int, length: int, features: int, labels: int) -> tuple[list, list]:
    """Features are as unevenly frequent as words are: the k-th has a chance of about 1 / k."""
    rng, entries = np.random.default_rng(0), length * PER_POSITION
    starts, ones = np.arange(0, entries + 1, PER_POSITION, np.int32), np.ones(entries, np.float32)
    columns = (features ** rng.random((examples, entries)) - 1).astype(np.int32)
    xs = [scipy.sparse.csr_array((ones, row, starts), (length, features)) for row in columns]
    return xs, list(columns[:, ::PER_POSITION] % labels)


def added_megabytes(job: Callable[[], object]) -> float:
    """The most memory that a job adds to the process. It reads Linux's own record of the peak."""
    Path("/proc/self/clear_refs").write_text("5")
    before = psutil.Process().memory_info().rss
    job()
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return (1024 * int(peak[1]) - before) / 1e6


def measure(sizes: dict[str, int]) -> tuple[float, float]:
    """The milliseconds of a pass, and the megabytes that `fit` adds."""
    model, (xs, ys) = ssvmjax.models.chain(sizes["labels"], sizes["features"]), problem(**sizes)
    passes = []

    def fit() -> None:
        # The second pass is the last to visit every example, and is not followed by a measurement.
        options = {"lam": 0.01, "tol": None, "max_passes": 3, "check_every": 3}
        first, second, _ = ssvmjax.fit(model, xs, ys, **options).history
        passes.append(second.seconds - first.seconds)

    megabytes = added_megabytes(fit)
    for _ in range(4):
        fit()
    return 1e3 * statistics.median(passes), megabytes


def measure_conll2000() -> float:
    data = ssvmjax.datasets.load_conll2000()
    model = ssvmjax.models.chain(data.n_labels, data.n_features)
    return added_megabytes(
        lambda: ssvmjax.fit(model, data.x_train, data.y_train, lam=1e-3, tol=0.1)
    )


def main() -> None:
    print(machine(), f"\nbase: {BASE}\n\n| | pass, ms | memory, MB |\n|---|---|---|")
    cases = {"base": BASE} | {f"10 times the {k}": BASE | {k: 10 * v} for k, v in BASE.items()}
    # A process for each, so that none starts with memory that another has left.
    context, base = multiprocessing.get_context("spawn"), None
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, figures in zip(cases, pool.map(measure, cases.values()), strict=True):
            base = base or figures
            cells = (f"{v:,.0f} ({v / b:.1f}x)" for v, b in zip(figures, base, strict=True))
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
        print(f"\nA fit on CoNLL-2000 adds {pool.submit(measure_conll2000).result():.0f} MB.\n")
    decoder_growth.main()


if __name__ == "__main__":
    main()
