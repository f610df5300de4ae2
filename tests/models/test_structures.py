"""What a `Structure` gives with little work, and the gradients that flow through a model."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax import models
from ssvmjax.structures.base import Fault, Structure, StructuredModel, static, structure
from ssvmjax.structures.common.checks import is_real
from ssvmjax.structures.losses import Batch, crf, hinge
from ssvmjax.structures.ranking.queries import QueryModel, as_query

RNG = np.random.default_rng(0)
CHOICES = np.array([y for y in itertools.product([0, 1], repeat=5) if sum(y) == 2])


@structure
class Selections(Structure):
    """Exactly `k` of the items. An output is its own parts."""

    k: int

    def decode(self, scores):
        real = is_real(self.length, len(scores))
        _, best = jax.lax.top_k(jnp.where(real, scores, -jnp.inf), self.k)
        return jnp.zeros(len(scores), jnp.int32).at[best].set(1)

    def find_faults(self, y, mask):
        return [Fault(y.sum() != self.k, (f"must select {self.k} items",))]


@static
class Selection(QueryModel, StructuredModel):
    n_features: int
    k: int

    def make_structure(self, x):
        return Selections(length=as_query(x).length, k=self.k)


def enumerate_hinge(scores, y):
    return np.max(CHOICES @ scores + (y != CHOICES).sum(axis=1)) - y @ scores


def test_an_output_that_is_its_own_parts_has_a_hinge_on_arrays():
    scores, ys = RNG.normal(size=(10, 5)), CHOICES
    found = hinge(Batch(Selections(k=2), (10,), scores, ys))
    assert_allclose(found, list(map(enumerate_hinge, scores, ys)), atol=1e-6)
    with pytest.raises(ValueError, match=r"labels\[0\] is \[1, 1, 1, 0, 0\], but must select 2"):
        hinge(Batch(Selections(k=2), (10,), scores, 1 - ys))
    with pytest.raises(TypeError, match="Selections cannot sum over its outputs"):
        crf(Batch(Selections(k=2), (10,), scores, ys))


def test_the_same_structure_makes_a_model_with_padding():
    model, w, x, y = Selection(3, k=2), RNG.normal(size=3), RNG.normal(size=(5, 3)), CHOICES[3]
    # The second example has one output, and so no hinge unless its padding is selected.
    found = ssvmjax.objective(model, {"weights": w}, [x, x[:2]], [y, [1, 1]], lam=1.0)
    assert found == pytest.approx((w @ w + enumerate_hinge(x @ w, y)) / 2)
    assert not hasattr(model, "marginals")
    assert np.isnan(jax.jit(model.parts)(None, 1 - y)).all()


@pytest.mark.parametrize(
    ("model", "make_input", "shape", "y_true", "y", "wanted"),
    [
        (models.chain(2, 1), lambda v: models.Tokens(loss_weights=v), 2, [0, 1], [0, 0], [0, 1]),
        (
            models.graph_cut(1),
            lambda v: models.Graph(None, np.array([[0, 1]]), loss_weights=v),
            *(2, [0, 1], [1, 1], [1, 0]),
        ),
        (
            models.matching(1, missed_link_cost=3.0),
            lambda v: models.Links(v, loss_weights=v),
            *((1, 2), [0], [1], [[3, 1]]),
        ),
    ],
)
def test_a_loss_has_a_gradient_in_its_weights(model, make_input, shape, y_true, y, wanted):
    def loss(weights):
        return model.loss(make_input(weights), np.array(y_true), np.array(y))

    assert jax.jit(jax.grad(loss))(np.ones(shape)).tolist() == wanted


def test_a_gradient_holds_the_output_of_a_users_decoder_fixed():
    """The outputs are floats, so a gradient could flow through this decoder."""
    model = models.custom(
        params_shape=1,
        joint_feature=lambda x, y: x * y,
        loss=lambda x, y_true, y: 0.0,
        decode=lambda w, x: w * x,
        loss_augmented_decode=lambda w, x, y_true: w * x,
    )
    gradient = jax.grad(lambda x: model.oracle(jnp.full(1, 3.0), x, x)[0].sum())
    assert jax.jit(gradient)(np.full(1, 2.0)).tolist() == [6.0]
