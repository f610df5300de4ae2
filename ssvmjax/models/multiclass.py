"""The n-slack multiclass SVM of Crammer and Singer (2001). Shapes: K classes, D features."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ssvmjax.core import features
from ssvmjax.core.features import Features
from ssvmjax.core.model import built_in
from ssvmjax.decoders.argmax import argmax
from ssvmjax.models.classifier import Classifier
from ssvmjax.utils import trees, validation


@built_in
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Multiclass(Classifier):
    """The model that `multiclass` builds. Scores and parts have shape ``(K,)``."""

    n_classes: int
    n_features: int
    bias: bool
    cost_matrix: tuple[tuple[float, ...], ...] | None

    def init(self) -> dict[str, jax.Array]:
        params = {"weights": jnp.zeros((self.n_classes, self.n_features))}
        return params | ({"bias": jnp.zeros(self.n_classes)} if self.bias else {})

    def scores(self, params: Mapping[str, jax.Array], x: Features) -> jax.Array:
        scores = features.linear(params["weights"], x)
        return scores + params["bias"] if self.bias else scores

    def parts(self, x: Features, y: jax.Array) -> jax.Array:
        return jax.nn.one_hot(y, self.n_classes, dtype=trees.float_dtype(x))

    def loss(self, x: Features, y_true: jax.Array, y: jax.Array) -> jax.Array:
        return self.costs(x, y_true)[0][y]

    def costs(self, x: Features, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        zero = jnp.zeros((), trees.float_dtype(x))
        if self.cost_matrix is None:
            return 1 - self.parts(x, y_true), zero
        return jnp.asarray(np.array(self.cost_matrix), zero.dtype)[y_true], zero

    def decode(self, scores: jax.Array, x: Features) -> jax.Array:
        return argmax(scores)


def multiclass(
    n_classes: int, n_features: int, *, bias: bool = True, cost_matrix: ArrayLike | None = None
) -> Multiclass:
    """The n-slack multiclass SVM: ``max_y [cost(y_true, y) + w_y.x - w_(y_true).x]``.

    The inputs are the rows of an ``(examples, n_features)`` table, dense or SciPy sparse. The
    parameters are ``"weights"`` ``(classes, features)`` and ``"bias"`` ``(classes,)``.

    Args:
        n_classes: how many classes there are. Some may be absent from the training data.
        n_features: how many features each example has.
        bias: learn a score for each class. It is regularised like every other weight.
        cost_matrix: ``(true, predicted)`` non-negative costs with a zero diagonal. By default
            every error costs 1.
    """
    n_classes = validation.integer("n_classes", n_classes)
    costs = None
    if cost_matrix is not None:
        matrix = validation.weights("cost_matrix", cost_matrix, (n_classes, n_classes))
        if matrix.diagonal().any():
            k = int(np.argmax(matrix.diagonal()))
            raise ValueError(
                f"cost_matrix[{k}, {k}] is {matrix[k, k]:g}, but a right answer must cost 0"
            )
        costs = tuple(tuple(row) for row in matrix.tolist())
    return Multiclass(n_classes, validation.integer("n_features", n_features), bool(bias), costs)
