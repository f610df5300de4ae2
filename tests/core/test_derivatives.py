"""The differentiable functions against finite differences, and on the scores that networks give."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import ssvmjax
from tests.support import reference
from tests.support.cases import problem

SURROGATES = ["hinge", "zero_one", "slack_rescaled", "crf", "softmax_margin"]
CHAIN = ssvmjax.models.chain(2, 1)


@pytest.mark.parametrize(
    ("name", "surrogate"),
    [
        ("chain-constrained", "crf"),
        ("chain-sparse", "softmax_margin"),
        ("binary", "crf"),
        ("multiclass", "nk_slack"),
        ("chain", "hinge"),
    ],
)
def test_primal_has_the_right_derivatives_to_second_order(name, surrogate, x64):
    case, xs, ys = problem(name, 4, np.float64)
    data = ssvmjax.pack(case.model, xs, ys, surrogate=surrogate)
    params = reference.random_params(case.model, np.random.default_rng(0), np.float64)
    primal = jax.jit(lambda params, lam: ssvmjax.primal(params, data, lam))
    check_grads(primal, (params, 0.0), order=2, modes=["rev"], eps=1e-6)


def test_the_loss_layers_and_the_joint_feature_have_the_right_derivatives(x64):
    rng, y = np.random.default_rng(0), jnp.array([0, 1, 1])
    params, x = reference.random_params(CHAIN, rng, np.float64), rng.normal(size=(3, 1))

    def everything(params, x):
        scores = CHAIN.scores(params, x)
        losses = [ssvmjax.surrogate_loss(CHAIN, scores, x, y, surrogate=s) for s in SURROGATES]
        return losses, ssvmjax.joint_feature(CHAIN, x, y)

    check_grads(jax.jit(everything), (params, x), order=2, modes=["fwd"], eps=1e-6)


@pytest.mark.parametrize("surrogate", SURROGATES)
def test_minus_infinity_where_nothing_looks_changes_neither_loss_nor_gradient(surrogate):
    x, y = ssvmjax.models.Tokens(length=2), jnp.array([0, 1, 0])

    def loss(barred):
        scores = {
            "unary": jnp.array([[0.5, 0.0], [0.0, 0.25], [barred, barred]]),
            "transitions": jnp.array([[0.0, 0.125], [barred, 0.0]]),
        }
        value = jax.value_and_grad(
            lambda s: ssvmjax.surrogate_loss(CHAIN, s, x, y, surrogate=surrogate)
        )
        return reference.flat(jax.jit(value)(scores))

    np.testing.assert_allclose(loss(-jnp.inf), loss(-100.0), atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("surrogate", ["hinge", "crf"])
def test_narrow_scores_are_summed_in_float32(surrogate):
    y = jnp.zeros(14, int)
    scores = {
        "unary": jnp.tile(jnp.array([40.0, 39.25]), (14, 1)),
        "transitions": jnp.zeros((2, 2)),
    }
    narrow = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), scores)
    expected = 14 * (0.25 if surrogate == "hinge" else np.log1p(np.exp(-0.75)))
    found = ssvmjax.surrogate_loss(CHAIN, narrow, None, y, surrogate=surrogate)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("surrogate", SURROGATES)
def test_labels_in_padding_count_for_nothing_and_too_few_labels_are_refused(surrogate):
    scores = {"unary": jnp.array([[9.0, 0.0], [0.0, 9.0], [0.0, 0.0]]), "transitions": jnp.eye(2)}
    x = ssvmjax.models.Tokens(length=2)
    loss = jax.jit(lambda x, y: ssvmjax.surrogate_loss(CHAIN, scores, x, y, surrogate=surrogate))
    assert loss(x, jnp.array([0, 1, -100])) == loss(x, jnp.array([0, 1, 0])) < 0.01
    with pytest.raises((ValueError, TypeError), match="shape"):
        loss(None, jnp.array([0]))
