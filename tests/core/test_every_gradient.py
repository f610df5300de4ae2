"""Every model's gradients in every array of floats, against central differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ssvmjax
from ssvmjax import Data, models
from tests.support import reference
from tests.support.cases import collect, problem
from tests.support.cases.user_models import functions

CASES = [case for kind in ("MODELS", "LATENT_MODELS") for case in collect(kind)]
IN_NUMPY = [case for case in CASES if "numpy" in case.name]


def compare_slopes(function, arguments, step, rtol):
    """Along a random move of each array of floats in turn. Returns the slopes that were found."""
    leaves, structure = jax.tree.flatten(arguments)
    floats = [i for i, leaf in enumerate(leaves) if jnp.result_type(leaf).kind == "f"]
    moves = [np.random.default_rng(i).normal(size=np.shape(leaves[i])) for i in floats]

    def moved(amounts):
        changed = list(leaves)
        for place, i in enumerate(floats):
            changed[i] = leaves[i] + amounts[place] * moves[place]
        return function(*structure.unflatten(changed))

    run = jax.jit(jax.value_and_grad(moved))
    expected = [(run(v)[0] - run(-v)[0]) / (2 * step) for v in step * np.eye(len(floats))]
    found = run(np.zeros(len(floats)))[1]
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol * 1e-2)
    return np.array(expected)


def pose(case, surrogate="hinge"):
    rng = np.random.default_rng(0)
    data = ssvmjax.pack(
        case.model, *case.sample(rng, 4, np.float64), surrogate=surrogate, bucket=True
    )
    return reference.random_params(case.model, rng, np.float64), data


def jitter(data):
    """Inputs with no ties and no zeros, where a kink or a lost term could hide."""
    rng = np.random.default_rng(1)

    def shake(leaf):
        return leaf + 0.01 * rng.random(leaf.shape) if leaf.dtype.kind == "f" else leaf

    return data._replace(
        buckets=tuple(b._replace(x=jax.tree.map(shake, b.x)) for b in data.buckets)
    )


@pytest.mark.parametrize("case", [c for c in CASES if c not in IN_NUMPY], ids=lambda c: c.name)
def test_primal_and_the_joint_feature_in_every_float(case, x64):
    params, data = pose(case)

    def both(params, data, lam):
        x, y = jax.tree.map(lambda leaf: leaf[-1], (data.buckets[-1].x, data.buckets[-1].y))
        if hasattr(data.model, "complete"):
            y = y, data.model.complete(data.model.scores(params, x), x, y)
        feature = jax.tree.leaves(ssvmjax.joint_feature(data.model, x, y))
        return ssvmjax.primal(params, data, lam) + sum(jnp.sin(leaf).sum() for leaf in feature)

    assert compare_slopes(both, (params, jitter(data), 0.1), 1e-6, 1e-4).any()


@pytest.mark.parametrize("case", IN_NUMPY, ids=lambda case: case.name)
def test_a_numpy_model_has_a_gradient_in_its_weights_and_refuses_one_in_its_inputs(case, x64):
    params, data = pose(case)
    assert compare_slopes(lambda w: ssvmjax.primal(w, data, 0.1), (params,), 1e-6, 1e-4).any()
    with pytest.raises(TypeError, match="enters NumPy code"):
        jax.eval_shape(jax.grad(ssvmjax.primal, 1, allow_int=True), params, data, 0.1)


RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(4, 3, 3)), RNG.integers(2, size=(4, 3))
COSTS, EDGES = RNG.uniform(0.5, 2, (4, 3)), np.tile([[0, 1], [1, 2]], (4, 1, 1))
# In each, the one array of floats that varies enters the parts or the loss.
OUTSIDE_SCORES = {
    "loss weights": (models.chain(2, 3), COSTS, lambda v: models.Tokens(X, loss_weights=v)),
    "edge features": (
        models.graph(2, 3, 3),
        X[:, :2] * [0, 1, 1],
        lambda v: models.Graph(X, EDGES, v),
    ),
    "custom inputs": (models.custom(**functions(jnp)), X, lambda v: v),
}


@pytest.mark.parametrize("name", OUTSIDE_SCORES)
def test_the_minimum_in_values_that_enter_the_parts_or_the_loss(name, x64):
    model, values, build = OUTSIDE_SCORES[name]

    def minimum(values):
        data = Data.from_arrays(model, build(values), Y)
        return ssvmjax.solve(data, 0.5, tol=1e-7, max_passes=300).primal

    assert abs(compare_slopes(minimum, (values,), 1e-3, 0.02)) > 0.01


@pytest.mark.parametrize("surrogate", ["zero_one", "slack_rescaled", "crf", "softmax_margin"])
def test_each_surrogate_in_every_float(surrogate, x64):
    x = models.Tokens(X, loss_weights=COSTS if surrogate == "softmax_margin" else None)
    data = Data.from_arrays(models.chain(2, 3), x, Y, surrogate=surrogate, l1=0.1)
    params = reference.random_params(models.chain(2, 3), np.random.default_rng(0), np.float64)
    assert compare_slopes(ssvmjax.primal, (params, data, 0.1), 1e-6, 1e-4).all()


def test_the_minimum_in_the_features_with_a_solver_that_keeps_no_dual_variables(x64):
    case, xs, ys = problem("binary", 6, np.float64)
    solver = ssvmjax.solvers.cutting_plane(max_planes=20)

    def minimum(xs):
        return ssvmjax.solve(
            Data.from_arrays(case.model, xs, ys), 0.5, solver=solver, tol=1e-7
        ).primal

    assert abs(compare_slopes(minimum, (np.array(xs),), 1e-3, 0.02)) > 0.01


def test_a_hinge_that_a_traced_fault_makes_nan_has_no_plausible_gradient():
    model = models.multiclass(3, 1)
    slope = jax.jit(jax.grad(lambda scores, y: ssvmjax.hinge(model, scores, None, y)))
    assert np.isnan(slope(jnp.zeros(3), 7)).all()
    assert np.isfinite(slope(jnp.zeros(3), 2)).all()
