"""How much a latent fit depends on its seed, with the race between random starts and without.

The task is synthetic multiple-instance learning: one item of each positive bag has a large first
feature, and all else is noise. The reference starts from the planted items.
"""

from typing import Any

import numpy as np

import ssvmjax
from examples.own_latent_model import Bags
from paper_repro.reporting import print_table
from ssvmjax.solvers import cccp

TASKS = [(200, 8, 10, 6.0), (100, 10, 20, 6.0), (60, 20, 40, 8.0)]
LOOSELY = {"lam": 0.01, "tol": 0.01}
SEEDS = range(8)


def make_bags(n: int, n_items: int, n_features: int, signal: float) -> tuple[Any, Any, Any]:
    """The bags, their labels and their planted items. The last feature is a constant."""
    rng, ys = np.random.default_rng(0), np.arange(n) % 2
    xs = rng.normal(size=(n, n_items, n_features)).astype(np.float32)
    planted = rng.integers(n_items, size=n)
    xs[np.arange(n), planted, 0] += signal * ys
    xs[..., -1] = 1
    return xs, ys, planted


def main() -> None:
    rows = []
    for task in TASKS:
        xs, ys, planted = make_bags(*task)
        job = Bags(xs.shape[-1]), xs, ys
        reference = ssvmjax.fit(*job, **LOOSELY, solver=cccp(initial_latent=planted)).primal
        rows.append(["{} bags of {} items, {} features".format(*task)])
        for solver in (cccp(trials=1), cccp()):
            ends = [ssvmjax.fit(*job, **LOOSELY, solver=solver, seed=seed).primal for seed in SEEDS]
            ratios = np.array(ends) / reference
            rows[-1].append(f"{np.sum(ratios < 1.05)} of {len(ends)}; worst {ratios.max():.2f}")
    print("Seeds that end within 5% of the reference's objective, and the worst ratio to it:")
    print_table(["task", "one random start", "the default race"], rows)


if __name__ == "__main__":
    main()
