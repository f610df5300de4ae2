"""`solve` against a QP solver, and its gradients against finite differences of other solvers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax import Data, solve
from ssvmjax.solvers import bcfw, cccp, cutting_plane, subgradient
from tests.support import reference
from tests.support.cases import classifiers
from tests.support.cases.user_models import functions
from tests.support.reference import flat

CASE = next(case for case in classifiers.MODELS if case.name == "multiclass")
XS, YS = CASE.sample(np.random.default_rng(0), 12, np.float64)
XS, YS, WEIGHT = np.array(XS), np.array(YS), np.linspace(0, 2, 12)
L1 = 0.05
# A way to move lam, the features and the weights.
MOVES = 0.1, np.random.default_rng(1).normal(size=XS.shape), np.linspace(1, 0.5, 12)


def data_of(x=XS, weight=WEIGHT, **options):
    return Data.from_arrays(CASE.model, x, YS, weight=weight, **options)


def slopes(function, step=1e-5):
    """Forward differences of ``function(lam, x, weight)`` along each of MOVES."""
    start = [0.2, XS, WEIGHT]
    moved = ([*start[:i], start[i] + step * move, *start[i + 1 :]] for i, move in enumerate(MOVES))
    return (np.array([function(*point) for point in moved]) - function(*start)) / step


def along_moves(gradients):
    return [np.sum(gradient * move) for gradient, move in zip(gradients, MOVES, strict=True)]


def test_each_problem_of_a_vmap_stops_on_its_own_gap():
    data, lams = data_of(), np.array([3.0, 0.3, 0.03, -1.0], np.float32)
    found = jax.jit(jax.vmap(lambda lam: solve(data, lam)))(lams)
    optima = np.array([reference.optimum(CASE, XS, YS, lam, WEIGHT) for lam in lams[:3]])
    assert found.converged.tolist() == [True, True, True, False]
    assert (found.dual[:3] <= optima * (1 + 1e-5)).all()
    assert_allclose(found.primal[:3], optima, rtol=1.01e-3)
    assert np.isnan(flat(jax.tree.map(lambda leaf: leaf[3], found[:3]))).all()

    alone = solve(data, lams[0])
    assert alone.passes == found.passes[0] < found.passes[2]
    assert_allclose(flat(alone.params), flat(found.params["weights"][0]), atol=1e-5)
    assert alone.primal == pytest.approx(reference.objective(CASE, alone.params, XS, YS, 3, WEIGHT))
    cut_short = solve(data, lams[2], max_passes=2)
    assert (cut_short.passes, cut_short.converged) == (2, False)


def test_a_vmap_shares_its_count_of_passes():
    """If it did not, each problem would have its own order, and a pass be many times slower."""
    keys = []

    class Watched(type(bcfw())):
        def run_pass(self, state, data, key):
            jax.debug.callback(keys.append, jax.random.key_data(key))
            return state

    solver = jax.tree_util.register_static(Watched)(**vars(bcfw()))
    jax.vmap(lambda lam: solve(data_of(), lam, solver=solver, max_passes=2))(jnp.ones(3))
    jax.effects_barrier()
    assert len(keys) == 2


def test_the_gradient_of_the_hinges_minimum_is_that_of_a_qp_solver(x64):
    def minimum(lam, x, weight):
        return solve(data_of(x, weight), lam, tol=1e-9).primal

    found = along_moves(jax.jit(jax.grad(minimum, (0, 1, 2)))(0.2, XS, WEIGHT))
    expected = slopes(lambda lam, x, weight: reference.optimum(CASE, x, YS, lam, weight))
    assert_allclose(found, expected, rtol=2e-3)


def softmax_margin_optimum(lam, x, weight):
    """The elastic net's minimum and minimiser, by SciPy, with w as a difference of positives."""
    planes = (reference.planes(CASE, *example) for example in zip(x, YS, strict=True))
    psi, losses = map(np.array, zip(*planes, strict=True))

    def objective(halves):
        w = np.subtract(*np.split(halves, 2))
        terms = losses - psi @ w
        value = lam / 2 * w @ w + np.mean(weight * scipy.special.logsumexp(terms, 1))
        mean = np.einsum("i,iy,iyd->d", weight / len(x), scipy.special.softmax(terms, 1), psi)
        return value + L1 * halves.sum(), L1 + np.append(lam * w - mean, mean - lam * w)

    size, options = 2 * psi.shape[-1], {"ftol": 0, "gtol": 1e-12}
    found = scipy.optimize.minimize(
        objective, np.zeros(size), jac=True, bounds=[(0, None)] * size, options=options
    )
    return found.fun, np.subtract(*np.split(found.x, 2))


def test_the_gradient_of_a_smooth_minimiser_is_that_of_scipys(x64):
    probe = np.cos(np.arange(12))

    def ours(lam, x, weight):
        solution = solve(data_of(x, weight, surrogate="softmax_margin", l1=L1), lam, tol=1e-12)
        return solution.primal + solution.params["weights"].ravel() @ probe

    def theirs(lam, x, weight):
        value, w = softmax_margin_optimum(lam, x, weight)
        assert 0 < np.count_nonzero(w) < len(w)
        return value + w @ probe

    found = along_moves(jax.jit(jax.grad(ours, (0, 1, 2)))(0.2, XS, WEIGHT))
    assert_allclose(found, slopes(theirs, 1e-4), rtol=1e-2)


def test_a_smooth_minimum_has_second_derivatives_under_vmap():
    """With one example at x = 1, the optimum has lam w = sigmoid(-w), and the slope is w^2 / 2."""
    model, w = ssvmjax.models.binary(1, bias=False), np.array([0.5, 2.0])
    data, p = Data.from_arrays(model, [[1.0]], [1], surrogate="crf"), scipy.special.expit(-w)
    curvature = jax.grad(jax.grad(lambda lam: solve(data, lam, tol=0).primal))
    expected = -(w**2) / (p / w + p * (1 - p))
    assert_allclose(jax.jit(jax.vmap(curvature))(p / w), expected, rtol=1e-2)


def subsets(xp, scale):
    model = ssvmjax.models.custom(**functions(xp), numpy=xp is np)
    return Data.from_arrays(model, scale * jnp.ones((2, 1, 3)), [[0], [1]])


def closing_over(scale):
    model = ssvmjax.models.custom(**functions(jnp) | {"joint_feature": lambda x, y: scale * y @ x})
    return Data.from_arrays(model, np.ones((2, 1, 3)), [[0], [1]])


def with_loss_weights(scale):
    x = ssvmjax.models.Tokens(np.ones((2, 2, 1)), loss_weights=scale * jnp.ones((2, 2)))
    return Data.from_arrays(ssvmjax.models.chain(2, 1), x, [[0, 1], [1, 1]])


REFUSED = {
    "through `params`": lambda t: solve(data_of(), t).params["weights"].sum(),
    "or twice": jax.grad(lambda t: solve(data_of(), t).primal),
    "through `dual`": lambda t: solve(data_of(), t).dual,
    "has no dual": lambda t: solve(data_of(), t, solver=subgradient()).primal,
    "does not keep": lambda t: solve(data_of(t * XS), 1.0, solver=cutting_plane()).primal,
    "loss weights": lambda t: solve(with_loss_weights(t), 1.0).primal,
    "its parts": lambda t: solve(subsets(jnp, t), 1.0).primal,
    "models.custom": lambda t: solve(subsets(np, t), 1.0).primal,
    "closes over": lambda t: solve(closing_over(t), 1.0).primal,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_derivative_that_would_be_wrong_is_refused(message):
    with pytest.raises(TypeError, match=message):
        jax.eval_shape(jax.grad(REFUSED[message]), 1.0)


def test_no_certificate_is_given_unearned():
    uncertified = solve(data_of(), 1.0, solver=subgradient(optax.sgd(0.1)), max_passes=3)
    assert (uncertified.dual, uncertified.passes, uncertified.converged) == (None, 3, False)

    def gives_up(w, x, y):
        return jnp.where(jnp.any(w != 0), y, 1 - y)

    model = ssvmjax.models.custom(**functions(jnp) | {"loss_augmented_decode": gives_up})
    contradicted = solve(Data.from_arrays(model, np.full((1, 1, 3), 0.1), [[1]]), 1.0)
    assert np.isnan(contradicted.dual)
    assert not contradicted.converged
    rough = Data.from_arrays(
        dataclasses.replace(model, exactness="approximate"), [[[1, 1, 1]]], [[1]]
    )
    assert jax.eval_shape(solve, rough, 1.0).dual is None


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lam": 0.0}, ValueError, "lam must be finite and positive"),
        ({"tol": -1}, ValueError, "tol must be finite and non-negative"),
        ({"max_passes": 1.5}, TypeError, "max_passes must be an integer"),
        ({"solver": cccp()}, TypeError, "solver must be convex"),
        ({"params": np.ones(3)}, ValueError, "params has shape"),
        ({"data": (XS, YS)}, TypeError, "data must come from"),
    ],
)
def test_a_bad_argument_is_named(options, error, message):
    with pytest.raises(error, match=message):
        solve(**{"data": data_of(), "lam": 1.0} | options)
