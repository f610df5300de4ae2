"""Badly conditioned problems with the default settings, beside LIBLINEAR where it can run them.

It reads `dna` and `letter` from libsvm_multiclass/ in the folder that SSVMJAX_DATA names.
"""

import argparse
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from sklearn import datasets
from sklearn.svm import LinearSVC

import ssvmjax
from benchmarks import jobs
from benchmarks.timing import machine, timed

LAMS = (1, 1e-2, 1e-4, 1e-6)


class Problem(NamedTuple):
    model: Any
    xs: Any
    ys: Any
    lams: tuple[float, ...] = LAMS


def table(xs: Any, ys: Any, lams: tuple[float, ...] = LAMS) -> Problem:
    labels, ys = np.unique(ys, return_inverse=True)
    return Problem(ssvmjax.models.multiclass(len(labels), xs.shape[1]), xs, ys, lams)


def libsvm(name: str) -> tuple[Any, Any]:
    rows = ssvmjax.io.read_svmlight(Path(os.environ["SSVMJAX_DATA"], "libsvm_multiclass", name))
    return rows.x.toarray(), rows.y


def chain() -> Problem:
    """Synthetic: 300 sequences of 5 sticky labels, whose 20 features range in size over 1e4."""
    rng = np.random.default_rng(0)
    means, sizes = rng.normal(size=(5, 20)) / 2, np.logspace(-2, 2, 20)
    steps = [rng.integers(5, size=n) * (rng.random(n) < 0.3) for n in rng.integers(5, 16, 300)]
    ys = [(rng.integers(5) + np.cumsum(step)) % 5 for step in steps]
    xs = [(means[y] + rng.normal(size=(len(y), 20))) * sizes for y in ys]
    return Problem(ssvmjax.models.chain(5, 20), xs, ys, (1e-2, 1e-4))


def grids() -> Problem:
    """Synthetic: ten noisy grids of 10 by 12 with smooth regions of 3 labels, relaxed."""
    rng, edges = np.random.default_rng(0), ssvmjax.models.grid_edges(10, 12)
    fields = ndimage.gaussian_filter(rng.normal(size=(10, 10, 12, 3)), 2, axes=(1, 2))
    ys = fields.argmax(axis=-1).reshape(len(fields), -1)
    xs = [ssvmjax.models.Graph(np.eye(3)[y] + rng.normal(size=(len(y), 3)), edges) for y in ys]
    return Problem(ssvmjax.models.graph(3, 3, decoder="lp"), xs, list(ys), (1e-2,))


PROBLEMS = {
    "iris": lambda: table(*datasets.load_iris(return_X_y=True)),
    "wine": lambda: table(*datasets.load_wine(return_X_y=True)),
    "cancer": lambda: table(*datasets.load_breast_cancer(return_X_y=True)),
    "digits": lambda: table(*datasets.load_digits(return_X_y=True)),
    "dna": lambda: table(*libsvm("dna.scale.gz")),
    "tf-idf": lambda: table(*jobs.documents()),
    "letter": lambda: table(*libsvm("letter.train.gz"), (1e-2, 1e-4)),
    "chain": chain,
    "grids": grids,
}


def liblinear(problem: Problem, lam: float) -> str:
    """Its seconds and its objective, with scikit-learn's defaults. Its bias is regularised too."""
    model, xs, ys, _ = problem
    if not hasattr(xs, "shape"):
        return "|"
    svm = LinearSVC(C=1 / (lam * len(ys)), multi_class="crammer_singer", random_state=0)
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(lambda: svm.fit(xs, ys))[1]
    params = {"weights": svm.coef_, "bias": svm.intercept_}
    if model.n_classes == 2:  # it keeps only the difference of two opposite rows
        params = {name: np.concatenate([-v, v]) / 2 for name, v in params.items()}
    return f"{seconds:.3g} | {ssvmjax.objective(model, params, xs, ys, lam=lam):.5g}"


def rows(name: str, with_peer: bool) -> Iterator[str]:
    problem = PROBLEMS[name]()
    for lam in problem.lams:
        fit = lambda lam=lam: ssvmjax.fit(*problem[:3], lam=lam)  # noqa: E731
        (_, first), (result, warm) = timed(fit), timed(fit)
        handed_over = "handed over" in result.status
        yield (
            f"| {name} | {lam:g} | {result.passes}{'*' * handed_over} | {first:.3g} | {warm:.3g} "
            f"| {result.primal:.5g} | {100 * result.gap / result.primal:.2g}% "
            f"| {liblinear(problem, lam) if with_peer else '|'} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--no-peer", action="store_true", help="leave LIBLINEAR out")
    options = parser.parse_args()
    print(f"{machine()}. * marks a hand-over.\n")
    print("| data | lam | passes | first s | warm s | objective | gap | LIBLINEAR s | objective |")
    print("|---" * 9 + "|")
    for name in options.only:
        for row in rows(name, not options.no_peer):
            print(row, flush=True)


if __name__ == "__main__":
    main()
