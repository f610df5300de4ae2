"""The binary SVM. Shapes: D features."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp

from ssvmjax.core import features
from ssvmjax.core.features import Features
from ssvmjax.core.model import built_in
from ssvmjax.models.classifier import Classifier
from ssvmjax.utils import trees, validation


@built_in
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Binary(Classifier):
    """The model that `binary` builds. Its one part, "the label is 1", has a scalar score."""

    n_features: int
    bias: bool

    n_classes = 2

    def init(self) -> dict[str, jax.Array]:
        params = {"weights": jnp.zeros(self.n_features)}
        return params | ({"bias": jnp.zeros(())} if self.bias else {})

    def scores(self, params: Mapping[str, jax.Array], x: Features) -> jax.Array:
        score = features.linear(params["weights"][None, :], x)[0]
        return score + params["bias"] if self.bias else score

    def parts(self, x: Features, y: jax.Array) -> jax.Array:
        return jnp.asarray(y, trees.float_dtype(x))

    def loss(self, x: Features, y_true: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.asarray(y_true != y, trees.float_dtype(x))

    def costs(self, x: Features, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        truth = self.parts(x, y_true)
        return 1 - 2 * truth, truth

    def decode(self, scores: jax.Array, x: Features) -> jax.Array:
        return jnp.asarray(scores > 0, jnp.int32)


def binary(n_features: int, *, bias: bool = True) -> Binary:
    """The binary SVM: ``max(0, 1 - s (w.x + b))``, where ``s`` is -1 for label 0 and 1 for label 1.

    The inputs are the rows of an ``(examples, n_features)`` table, dense or SciPy sparse. The
    parameters are ``"weights"`` ``(features,)`` and the scalar ``"bias"``.

    Args:
        n_features: how many features each example has.
        bias: learn the offset ``b``. It is regularised like every other weight.
    """
    return Binary(validation.integer("n_features", n_features), bool(bias))
