"""The n-slack multiclass SVM of Crammer and Singer (2001). Shapes: K classes, D features."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from ssvmjax.core import features
from ssvmjax.core.features import Features
from ssvmjax.core.model import Loss, Params
from ssvmjax.structures.base import static_model
from ssvmjax.structures.classifiers.base import Classifier
from ssvmjax.structures.common.checks import (
    checked_labels,
    nan_unless,
    require_memory,
)
from ssvmjax.structures.common.lattice import argmax
from ssvmjax.utils import trees, validation


@static_model
class Multiclass(Classifier):
    """The model that `multiclass` builds. Scores and parts have shape ``(K,)``."""

    n_classes: int
    n_features: int
    bias: bool
    cost_matrix: tuple[tuple[float, ...], ...] | None

    def init(self) -> Params:
        params = {"weights": jnp.zeros((self.n_classes, self.n_features))}
        return params | ({"bias": jnp.zeros(self.n_classes)} if self.bias else {})

    def scores(self, params: Params, x: Features) -> Float[Array, " K"]:
        scores = features.linear(params["weights"], x)
        return scores + params["bias"] if self.bias else scores

    def parts(self, x: Features, y: Int[Array, ""]) -> Float[Array, " K"]:
        y, is_valid = checked_labels(y, self.n_classes, item="example")
        return nan_unless(is_valid, jax.nn.one_hot(y, self.n_classes, dtype=trees.float_dtype(x)))

    def loss(self, x: Features, y_true: Int[Array, ""], y: Int[Array, ""]) -> Loss:
        costs, constant = self.costs(x, y_true)
        y, is_valid = checked_labels(y, self.n_classes, item="example")
        return nan_unless(is_valid, costs[y] + constant)

    def costs(self, x: Features, y_true: Int[Array, ""]) -> tuple[Float[Array, " K"], Loss]:
        dtype = trees.float_dtype(x)
        y_true, is_valid = checked_labels(y_true, self.n_classes, item="example")
        if self.cost_matrix is None:
            costs = 1 - jax.nn.one_hot(y_true, self.n_classes, dtype=dtype)
        else:
            costs = jnp.asarray(np.array(self.cost_matrix), dtype)[y_true]
        return costs, nan_unless(is_valid, jnp.zeros((), dtype))

    def decode(self, scores: Float[Array, " K"], x: Features) -> Int[Array, ""]:
        return argmax(scores)


def multiclass(
    n_classes: int, n_features: int, *, bias: bool = True, cost_matrix: ArrayLike | None = None
) -> Multiclass:
    """The n-slack multiclass SVM: ``max_y [cost(y_true, y) + w_y.x - w_(y_true).x]``.

    The inputs are the rows of an ``(examples, n_features)`` table, dense or SciPy sparse. The
    parameters are ``"weights"`` ``(classes, features)`` and ``"bias"`` ``(classes,)``.

    This is the formulation of Crammer and Singer (2001).

    Args:
        n_classes: how many classes there are. Some may be absent from the training data.
        n_features: how many features each example has.
        bias: learn a score for each class. It is regularised like every other weight.
        cost_matrix: ``(true, predicted)`` non-negative costs with a zero diagonal. By default
            every error costs 1.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.multiclass(n_classes=3, n_features=2)
    >>> int(model.decode(np.array([0.5, 2.0, 1.0]), None))
    1
    """
    n_classes = validation.integer("n_classes", n_classes)
    costs = None
    if cost_matrix is not None:
        what = f"A cost matrix for {n_classes:,} classes"
        require_memory(56 * n_classes**2, what, "Leave it out, so that every error costs 1.")
        matrix = validation.weights("cost_matrix", cost_matrix, (n_classes, n_classes))
        if matrix.diagonal().any():
            k = int(np.argmax(matrix.diagonal()))
            raise ValueError(
                f"cost_matrix[{k}, {k}] is {matrix[k, k]:g}, but a right answer must cost 0"
            )
        costs = tuple(tuple(row) for row in matrix.tolist())
    return Multiclass(n_classes, validation.integer("n_features", n_features), bool(bias), costs)
