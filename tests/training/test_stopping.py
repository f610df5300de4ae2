"""`converged` is earned, in `fit` and in `solve`: a QP solver knows the optimum."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

import ssvmjax
from ssvmjax import solvers
from tests.support import reference
from tests.support.helpers import plain_classifier

XS, YS = load_iris(return_X_y=True)
XS, CASE, TOL = np.float32(np.c_[scale(XS), np.zeros(150)]), plain_classifier(3, 5), 1e-3


def with_solve(lam, weights, prior):
    data = ssvmjax.pack(CASE.model, XS, YS, sample_weight=weights, prior=prior)
    return ssvmjax.solve(data, lam, max_passes=150)


def with_fit(solver):
    def run(lam, weights, prior):
        with warnings.catch_warnings(action="ignore", category=ssvmjax.ConvergenceWarning):
            options = {"sample_weight": weights, "prior": prior, "solver": solver}
            return ssvmjax.fit(CASE.model, XS, YS, lam=lam, max_passes=150, **options)

    return run


def draw_problems():
    """One heavy example, or a prior that is far off in every weight or in an unused one."""
    rng, even, zeros = np.random.default_rng(0), np.ones(150), np.zeros((3, 5), np.float32)
    for size in (1, 1e2, 1e4, 1e8):
        yield 0.01, np.where(np.arange(150) == rng.integers(50), size, 1), zeros
    for size in (1, 1e2, 1e4):
        yield 0.1, even, zeros + size
        yield 0.1, even, zeros + np.float32([0, 0, 0, 0, size])


@pytest.mark.parametrize(
    "run",
    [
        with_solve,
        with_fit(None),
        with_fit(solvers.cutting_plane()),
        with_fit(solvers.frank_wolfe()),
    ],
    ids=["solve", "fit", "cutting_plane", "frank_wolfe"],
)
def test_converged_means_within_tol_of_the_optimum(run):
    n_converged = 0
    for lam, weights, prior in draw_problems():
        result = run(lam, weights, {"weights": prior})
        if result.converged:
            n_converged += 1
            assert result.primal - result.dual <= TOL * result.primal
            # The heavy example lies beyond its margin, and so may as well weigh less.
            terms = XS, YS, lam, np.minimum(weights, 1e3), 0.0, prior
            value = reference.objective(CASE, result.params, *terms)
            assert value <= reference.optimum(CASE, *terms) * (1 + 2 * TOL)
    assert n_converged >= 3


def test_a_gap_that_rounding_holds_above_tol_is_not_called_converged():
    with pytest.warns(ssvmjax.ConvergenceWarning, match="Did not converge"):
        result = ssvmjax.fit(
            ssvmjax.models.binary(1, bias=False),
            [[1.0]],
            [1],
            lam=1e-5,
            max_passes=0,
            warm_start={"weights": [1.0]},
        )
    assert not result.converged


def test_zero_weights_are_not_returned_while_others_do_better():
    """At so large a `lam`, the objective at zero is within `tol` of the optimum."""
    result = ssvmjax.fit(CASE.model, XS, YS, lam=3000, tol=0.01)
    assert result.converged
    assert np.mean(ssvmjax.predict(CASE.model, result.params, XS) == YS) > 0.6
    found = ssvmjax.solve(ssvmjax.pack(CASE.model, XS, YS), 3000.0, tol=0.01)
    assert found.primal < 1


def test_an_optimum_of_zero_is_said_to_predict_nothing():
    result = ssvmjax.fit(ssvmjax.models.binary(1), [[1.0], [1.0]], [0, 1], lam=0.1)
    assert result.converged
    assert "The weights are all 0" in result.status
