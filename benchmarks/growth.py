"""How a pass's time and a fit's memory grow, on synthetic sparse chains with one size raised."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import psutil
import scipy.sparse

import ssvmjax
from benchmarks.timing import machine, timed
from ssvmjax.utils import xla

BASE = {"examples": 4000, "length": 20, "features": 100_000, "labels": 20}
PER_POSITION = 20


def problem(examples: int, length: int, features: int, labels: int) -> tuple[list, list]:
    """Features are as unevenly frequent as words are: the k-th has a chance of about 1 / k."""
    rng, entries = np.random.default_rng(0), length * PER_POSITION
    starts, ones = np.arange(0, entries + 1, PER_POSITION, np.int32), np.ones(entries, np.float32)
    columns = (features ** rng.random((examples, entries)) - 1).astype(np.int32)
    xs = [scipy.sparse.csr_array((ones, row, starts), (length, features)) for row in columns]
    return xs, list(columns[:, ::PER_POSITION] % labels)


def measure(sizes: dict[str, int]) -> tuple[float, float, float]:
    """The milliseconds of a pass, the microseconds of a step, and the megabytes that `fit` adds."""
    model, (xs, ys) = ssvmjax.models.chain(sizes["labels"], sizes["features"]), problem(**sizes)
    before = psutil.Process().memory_info().rss
    # The second pass is the last to visit every example, and is not followed by a measurement.
    options = {"lam": 0.01, "tol": None, "max_passes": 3, "check_every": 3}
    first, second, _ = ssvmjax.fit(model, xs, ys, **options).history
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    data, solver = ssvmjax.pack(model, xs, ys), ssvmjax.solvers.bcfw()
    state, steps = jax.jit(solver.init)(data, 0.01), xla.jit(solver._visit)
    none, every = (
        min(timed(lambda v=v: steps(state, data, jax.random.key(0), [v]))[1] for _ in range(3))
        for v in (np.zeros(data.size, bool), np.ones(data.size, bool))
    )
    return (
        1e3 * (second.seconds - first.seconds),
        1e6 * (every - none) / data.size,
        (peak - before) / 1e6,
    )


def main() -> None:
    print(machine(), f"\nbase: {BASE}\n\n| | pass, ms | step, µs | memory, MB |\n|---|---|---|---|")
    cases = {"base": BASE} | {f"10 times the {k}": BASE | {k: 10 * v} for k, v in BASE.items()}
    # A process for each, because peak memory cannot be reset.
    context, base = multiprocessing.get_context("spawn"), None
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, figures in zip(cases, pool.map(measure, cases.values()), strict=True):
            base = base or figures
            cells = (f"{v:,.0f} ({v / b:.1f}x)" for v, b in zip(figures, base, strict=True))
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
