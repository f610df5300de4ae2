"""Solvers through `fit`, against independent optima."""

import jax
import numpy as np
import optax
import pytest
from sklearn.svm import LinearSVC

import ssvmjax
from ssvmjax.solvers import bcfw, subgradient
from tests.support import reference
from tests.support.cases import problem
from tests.support.reference import flat


@pytest.mark.parametrize("name", ["multiclass", "chain"])
@pytest.mark.parametrize("n", [1, 5, 30])
def test_default_certifies_tiny_problems(name, n):
    for seed in range(4):
        case, xs, ys = problem(name, n, seed=seed)
        for lam in (1.0, 0.1, 0.01):
            result = ssvmjax.fit(case.model, xs, ys, lam=lam, seed=seed)
            optimum = reference.optimum(case, xs, ys, lam)
            assert result.converged
            assert result.dual <= optimum * (1 + 1e-5)
            assert result.primal == pytest.approx(optimum, rel=1.1e-3, abs=3e-6)


@pytest.mark.parametrize(
    ("name", "solver"),
    [
        ("chain", bcfw(accelerate=False)),
        ("chain", bcfw(batch_size=7)),
        ("chain-sparse", bcfw(batch_size=7, accelerate=False)),
        ("multiclass-sparse-costs", bcfw(batch_size=100)),
    ],
    ids=str,
)
def test_bcfw_variants_reach_the_optimum(name, solver):
    case, xs, ys = problem(name, 30)
    result = ssvmjax.fit(case.model, xs, ys, lam=0.1, solver=solver, max_passes=3000)
    optimum = reference.optimum(case, xs, ys, 0.1)
    assert result.dual <= optimum * (1 + 1e-5)
    assert result.primal == pytest.approx(optimum, rel=1.1e-3)


def test_float64_certifies_past_float32(x64):
    case, xs, ys = problem("multiclass", 30, np.float64)
    result = ssvmjax.fit(case.model, xs, ys, lam=0.3, tol=1e-7, max_passes=20_000)
    assert result.params["weights"].dtype == np.float64
    assert result.primal == pytest.approx(reference.optimum(case, xs, ys, 0.3), rel=1.1e-7)


@pytest.mark.parametrize("accelerate", [False, True])
def test_float32_dual_stays_below_the_optimum_on_hard_problems(accelerate):
    for scale, lam in ((1, 1e-5), (100, 1e-2), (1e4, 1.0), (1e-3, 1e-3)):
        case, xs, ys = problem("multiclass", 30)
        xs = xs * np.float32(scale)
        solver = bcfw(accelerate=accelerate)
        result = ssvmjax.fit(case.model, xs, ys, lam=lam, tol=None, max_passes=1500, solver=solver)
        # Scaling the features by s is the same as dividing lam by s^2.
        optimum = reference.optimum(case, xs.astype(float) / scale, ys, lam / scale**2)
        assert 0 < result.dual <= optimum * (1 + 1e-5)
        assert all(record.dual <= record.primal for record in result.history)


@pytest.mark.parametrize("n", [5, 30, 600])
@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_optimum_matches_liblinear(name, n):
    case, xs, ys = problem(name, n)
    ys[:3] = [0, 1, 2] if name == "multiclass" else [0, 1, 1]
    lam = 0.05
    settings = {"C": 1 / (lam * n), "tol": 1e-8, "max_iter": 10**6, "random_state": 0}
    if name == "binary":
        peer = LinearSVC(loss="hinge", **settings).fit(xs, ys)
        params = {"weights": peer.coef_[0], "bias": peer.intercept_[0]}
    else:
        peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, **settings).fit(xs, ys)
        params = {"weights": peer.coef_}
    optimum = reference.objective(case, params, xs, ys, lam)
    result = ssvmjax.fit(case.model, xs, ys, lam=lam, tol=1e-4)
    assert result.dual <= optimum * (1 + 1e-5)
    assert result.primal == pytest.approx(optimum, rel=1.1e-4, abs=1e-6)
    # Strong convexity turns the gap into a distance between the weights.
    distance = np.linalg.norm(flat(result.params) - flat(params))
    assert distance <= np.sqrt(2 * (result.gap + 1e-6) / lam)


@pytest.mark.parametrize(
    ("name", "solver"),
    [
        ("chain", subgradient()),
        ("chain-sparse", subgradient(batch_size=7)),
        ("multiclass", subgradient(average=False)),
        ("chain-sparse", subgradient(optax.adam(0.01))),
        ("multiclass", subgradient(optax.sgd(0.05), batch_size=29)),
    ],
    ids=["classical", "sparse-batches", "last-iterate", "adam", "short-last-batch"],
)
def test_subgradient_nears_the_optimum_and_claims_no_certificate(name, solver):
    case, xs, ys = problem(name, 30)
    weights = np.linspace(0.2, 2, 30)
    result = ssvmjax.fit(
        case.model, xs, ys, lam=0.1, solver=solver, tol=None, sample_weight=weights
    )
    assert result.primal == pytest.approx(reference.optimum(case, xs, ys, 0.1, weights), rel=5e-3)
    assert (result.dual, result.gap, result.certificate) == (None, None, None)
    assert not result.converged


def test_optimisers_that_need_the_objective_get_it():
    case, xs, ys = problem("multiclass", 30)
    solver = subgradient(optax.lbfgs(), batch_size=30)
    result = ssvmjax.fit(case.model, xs, ys, lam=0.1, solver=solver, tol=None, max_passes=40)
    assert result.primal == pytest.approx(reference.optimum(case, xs, ys, 0.1), rel=0.02)


def test_a_diverging_optimiser_returns_the_best_finite_result():
    case, xs, ys = problem("multiclass", 30)
    with pytest.warns(ssvmjax.ConvergenceWarning, match="lower the learning rate"):
        result = ssvmjax.fit(case.model, xs, ys, lam=1.0, solver=subgradient(optax.sgd(1e3)))
    assert result.primal == pytest.approx(reference.objective(case, result.params, xs, ys, 1.0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result.params))


def test_separable_sequences_do_not_cycle():
    """Few long examples with many features: the proximal centre must slow down."""
    rng = np.random.default_rng(0)
    ys = [rng.integers(8, size=20) for _ in range(300)]
    xs = [
        (rng.random((20, 400)) < 0.02) + np.eye(8, 400)[y] * (rng.random((20, 1)) < 0.97)
        for y in ys
    ]
    result = ssvmjax.fit(ssvmjax.models.chain(8, 400), xs, ys, lam=0.003, tol=0.02, max_passes=400)
    assert result.converged
