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
from ssvmjax.solvers import bcfw, cccp, frank_wolfe, perceptron, subgradient
from tests.support import reference
from tests.support.cases import classifiers
from tests.support.cases.user_models import functions
from tests.support.reference import flat

CASE = next(case for case in classifiers.MODELS if case.name == "multiclass")
XS, YS = CASE.sample(np.random.default_rng(0), 12, np.float64)
XS, YS, WEIGHT = np.array(XS), np.array(YS), np.linspace(0, 2, 12)
RNG = np.random.default_rng(1)
# lam, the features, the weights, l1 and the prior; and a way to move each.
POINT = 0.2, XS, WEIGHT, 0.05, 0.1 * RNG.normal(size=12)
MOVES = 0.1, RNG.normal(size=XS.shape), np.linspace(1, 0.5, 12), 0.1, RNG.normal(size=12)


def data_of(x=XS, weight=WEIGHT, l1=0.0, prior=None, **options):
    prior = None if prior is None else {"weights": prior.reshape(CASE.model.n_classes, -1)}
    return Data.from_arrays(CASE.model, x, YS, weight=weight, l1=l1, prior=prior, **options)


def slopes(function, step):
    """Forward differences of a function of POINT, along each of MOVES."""
    moved = ([*POINT[:i], POINT[i] + step * move, *POINT[i + 1 :]] for i, move in enumerate(MOVES))
    return (np.array([function(*point) for point in moved]) - function(*POINT)) / step


def gradient_along_moves(function):
    gradients = jax.jit(jax.grad(function, range(len(POINT))))(*POINT)
    return [np.sum(gradient * move) for gradient, move in zip(gradients, MOVES, strict=True)]


def test_each_problem_of_a_vmap_stops_on_its_own_gap():
    data, lams = data_of(), np.array([3.0, 0.3, 0.03, 0.03, -1.0], np.float32)
    limits = np.array([1000, 1000, 1000, 2, 1000])
    found = jax.jit(jax.vmap(lambda lam, most: solve(data, lam, max_passes=most)))(lams, limits)
    found = jax.device_get(found)
    optima = np.array([reference.optimum(CASE, XS, YS, lam, WEIGHT) for lam in lams[:3]])
    assert found.converged.tolist() == [True, True, True, False, False]
    assert found.passes[0] < found.passes[2] > found.passes[3] == 2
    assert (found.dual[:3] <= optima * (1 + 1e-5)).all()
    assert_allclose(found.primal[:3], optima, rtol=1.01e-3)
    for w, lam, value in zip(found.params["weights"][:4], lams, found.primal, strict=False):
        assert value == pytest.approx(reference.objective(CASE, w, XS, YS, lam, WEIGHT))
    assert np.isnan(flat(jax.tree.map(lambda leaf: leaf[4], found[:3]))).all()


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


def elastic_net_optimum(lam, x, weight, l1, prior, *, smooth):
    """The minimum and the minimiser, by SciPy, over ``w = plus - minus`` and the slacks."""
    planes = (reference.planes(CASE, *example) for example in zip(x, YS, strict=True))
    psi, losses = map(np.array, zip(*planes, strict=True))
    n, n_outputs, size = psi.shape

    def objective(variables):
        plus, minus, slacks = np.split(variables, [size, 2 * size])
        w = plus - minus
        value = lam / 2 * np.sum((w - prior) ** 2) + l1 * np.sum(plus + minus) + weight @ slacks / n
        slope, terms = lam * (w - prior), losses - psi @ w
        if smooth:
            value += weight @ scipy.special.logsumexp(terms, 1) / n
            slope -= np.einsum("i,iy,iyd->d", weight / n, scipy.special.softmax(terms, 1), psi)
        return value, np.concatenate([l1 + slope, l1 - slope, weight / n])

    rows = np.hstack([np.vstack(psi), -np.vstack(psi), np.repeat(np.eye(n), n_outputs, axis=0)])
    found = scipy.optimize.minimize(
        objective,
        np.zeros(2 * size + n),
        method="SLSQP",
        jac=True,
        bounds=scipy.optimize.Bounds(0),
        constraints=() if smooth else scipy.optimize.LinearConstraint(rows, losses.ravel()),
        options={"ftol": 1e-16, "maxiter": 1000},
    )
    w = found.x[:size] - found.x[size : 2 * size]
    assert 0 < np.sum(abs(w) < 1e-8) < size
    return found.fun, w


def test_the_gradient_of_the_hinges_minimum_is_that_of_scipys(x64):
    found = gradient_along_moves(lambda lam, *rest: solve(data_of(*rest), lam, tol=1e-9).primal)
    expected = slopes(lambda *point: elastic_net_optimum(*point, smooth=False)[0], 1e-5)
    assert_allclose(found, expected, rtol=2e-3)


def test_the_gradient_of_a_smooth_minimiser_is_that_of_scipys(x64):
    probe = np.cos(np.arange(12))

    def ours(lam, *rest):
        solution = solve(data_of(*rest, surrogate="softmax_margin"), lam, tol=1e-12)
        return solution.primal + solution.params["weights"].ravel() @ probe

    def theirs(*point):
        value, w = elastic_net_optimum(*point, smooth=True)
        return value + w @ probe

    assert_allclose(gradient_along_moves(ours), slopes(theirs, 1e-4), rtol=1e-2)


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


REFUSED = {
    "through `params`": lambda t: solve(data_of(), t).params["weights"].sum(),
    "or twice": jax.grad(lambda t: solve(data_of(), t).primal),
    "through `dual`": lambda t: solve(data_of(), t).dual,
    "has no dual": lambda t: solve(data_of(), t, solver=subgradient()).primal,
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
    contradicted = solve(
        Data.from_arrays(model, np.full((1, 1, 3), 0.1), [[1]]), 1.0, solver=frank_wolfe()
    )
    assert np.isnan(contradicted.dual)
    assert not contradicted.converged
    rough = Data.from_arrays(
        dataclasses.replace(model, exactness="approximate"), [[[1, 1, 1]]], [[1]]
    )
    assert jax.eval_shape(solve, rough, 1.0).dual is None


def test_scores_with_a_constant_term_get_no_certificate():
    class Shifted(type(CASE.model)):
        def scores(self, params, x):
            return super().scores(params, x) + 0.01

    model = jax.tree_util.register_static(Shifted)(**vars(CASE.model))
    found = solve(Data.from_arrays(model, XS, YS), 3.0, solver=frank_wolfe(), tol=0.1)
    assert np.isnan(found.dual)
    assert not found.converged


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lam": 0.0}, ValueError, "lam must be finite and positive"),
        ({"lam": np.ones(2)}, ValueError, "lam must be one number.*vmap"),
        ({"solver": ssvmjax.solvers.interior_point()}, TypeError, "works on the host"),
        ({"key": 3}, TypeError, "key must be a JAX key"),
        ({"solver": perceptron()}, TypeError, "Perceptron cannot train with l1"),
        ({"tol": -1}, ValueError, "tol must be finite and non-negative"),
        ({"max_passes": 1.5}, TypeError, "max_passes must be an integer"),
        ({"solver": cccp()}, TypeError, "solver must be convex"),
        ({"params": np.ones(3)}, ValueError, "params has shape"),
        ({"data": (XS, YS)}, TypeError, "data must come from"),
    ],
)
def test_a_bad_argument_is_named(options, error, message):
    with pytest.raises(error, match=message):
        solve(**{"data": data_of(l1=1), "lam": 1.0} | options)
