"""What BCFW's options and the path over lam save on OCR, in passes and in warm seconds."""

import argparse
import functools
from typing import Any

import numpy as np

import ssvmjax
from benchmarks.timing import machine, timed
from ssvmjax.solvers import bcfw, perceptron

OPTIONS = {
    "default": bcfw(),
    "gap_sampling": bcfw(gap_sampling=True),
    "cache_size=5": bcfw(cache_size=5),
    "accelerate=False": bcfw(accelerate=False),
    "accelerate=False, gap_sampling": bcfw(accelerate=False, gap_sampling=True),
}


def options(model: Any, data: ssvmjax.datasets.Dataset) -> None:
    """Slack rescaling stands for a costly decoder: it solves a chain for each Hamming distance."""
    for surrogate, every, lam, tol in (("hinge", 3, 0.03, 1e-3), ("slack_rescaled", 6, 0.1, 1e-2)):
        xs, ys = data.x_train[::every], data.y_train[::every]
        print(f"\n{surrogate}, {len(xs)} words, lam {lam}, tol {tol}")
        # The native engine runs the default alone, so JAX runs them all.
        fit = functools.partial(
            ssvmjax.fit, model, xs, ys, lam=lam, surrogate=surrogate, engine="jax"
        )
        for name, solver in list(OPTIONS.items())[: None if surrogate == "hinge" else 3]:
            fit(solver=solver, tol=None, max_passes=1)
            result, seconds = timed(functools.partial(fit, solver=solver, tol=tol))
            print(f"{name:32}{result.passes:4} passes {seconds:6.1f} s", flush=True)


def path(model: Any, data: ssvmjax.datasets.Dataset) -> None:
    problem = model, data.x_train[::3], data.y_train[::3]
    print(f"\n{len(problem[1])} words, 9 values of lam from 0.3 to 0.03: separate fits, fit_path")
    ssvmjax.fit_path(*problem, lams=[1, 2, 3], tol=0.5)
    lams = np.geomspace(0.3, 0.03, 9)
    for tol in (1e-2, 1e-3):
        fit = functools.partial(ssvmjax.fit, *problem, tol=tol)
        apart, slow = timed(lambda fit=fit: [fit(lam=lam).passes for lam in lams])
        along, fast = timed(functools.partial(ssvmjax.fit_path, *problem, lams=lams, tol=tol))
        passes = sum(apart), sum(result.passes for result in along)
        print(
            f"tol {tol}: {passes[0]} and {passes[1]} passes ({passes[1] / passes[0]:.2f}), "
            f"{slow:.1f} and {fast:.1f} s ({fast / slow:.2f})",
            flush=True,
        )


def baseline(model: Any, data: ssvmjax.datasets.Dataset) -> None:
    problem = model, data.x_train, data.y_train
    result = ssvmjax.fit(*problem, solver=perceptron(), tol=None, max_passes=10, check_every=10)
    predicted = ssvmjax.predict(model, result.params, data.x_test)
    error = 1 - ssvmjax.metrics.token_accuracy(data.y_test, predicted)
    print(f"\naveraged perceptron, 10 passes: test error {error:.1%}")


def main() -> None:
    parts = {part.__name__: part for part in (options, path, baseline)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    data = ssvmjax.datasets.load_ocr()
    print(machine())
    for part in [parts[only]] if only else parts.values():
        part(ssvmjax.models.chain(data.n_labels, data.n_features), data)


if __name__ == "__main__":
    main()
