"""Time pystruct's BCFW to a target objective. It runs under pystruct's own Python 3.6.

Usage: python pystruct_chain.py PROBLEM.npz. The last line printed is JSON.
"""

import json
import sys
import time

import numpy as np
from pystruct.learners import FrankWolfeSSVM
from pystruct.models import ChainCRF


class WithoutGapChecks(FrankWolfeSSVM):
    """pystruct cannot switch its gap check off, and should not be charged for it."""

    def _calc_dual_gap(self, xs, ys):
        return 0.0, np.inf, np.inf


def race(model, xs, ys, lam, target):
    """Train until the objective is `target`, and print how long that took."""
    report = {"seconds": 0.0, "passes": 0, "reached": False}
    resumed = [time.perf_counter()]

    def after_pass(learner, iteration):
        if iteration == "final":
            return
        report["seconds"] += time.perf_counter() - resumed[0]
        report["passes"] += 1
        report["primal"] = lam * learner._objective(xs, ys)
        report["reached"] = bool(report["primal"] <= target)
        if report["reached"]:
            raise KeyboardInterrupt  # pystruct's way to stop early
        resumed[0] = time.perf_counter()

    strength = 1 / (lam * len(xs))
    learner = WithoutGapChecks(model, C=strength, max_iter=100, logger=after_pass, random_state=0)
    learner.fit(xs, ys)
    print(json.dumps(report))


def main() -> None:
    problem = np.load(sys.argv[1])
    cuts, lam = np.cumsum(problem["lengths"])[:-1], float(problem["lam"])
    xs, ys = np.split(problem["x"].astype(float), cuts), np.split(problem["y"].astype(int), cuts)
    race(ChainCRF(), xs, ys, lam, float(problem["target"]))


if __name__ == "__main__":
    main()
