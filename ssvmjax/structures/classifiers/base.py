"""What the binary and the multiclass SVM share: one row of features in, one label out."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray

from ssvmjax.core import features
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Features, Matrix
from ssvmjax.core.model import Columns, Model, Scores
from ssvmjax.core.ragged import Inputs, Outputs, RaggedExamples, SparseRows
from ssvmjax.utils import validation
from ssvmjax.utils.errors import InputError, Place


class Classifier(Model):
    """A model whose data set is an ``(examples, features)`` table with a label for each row."""

    n_classes: int
    n_features: int

    axes = Axes("_")

    @abc.abstractmethod
    def score_classes(self, scores: Scores) -> Float[Array, " K"]:
        """The score of each class, from those of the parts."""

    def outputs(self, x: Features) -> Int[Array, " K"]:
        return jnp.arange(self.n_classes, dtype=jnp.int32)

    def k_best(
        self, scores: Scores, x: Features, k: int
    ) -> tuple[Int[Array, " k"], Bool[Array, " k"]]:
        order = jax.lax.top_k(self.score_classes(scores), min(k, self.n_classes))[1]
        return jnp.pad(order, (0, k - len(order))), jnp.arange(k) < self.n_classes

    def best_by_loss(
        self, scores: Scores, x: Features, y_true: Int[Array, ""]
    ) -> tuple[Int[Array, " K"], Bool[Array, " K"]]:
        return self.outputs(x), jnp.ones(self.n_classes, bool)

    def localize(self, x: Features) -> tuple[Columns, Features]:
        return features.localize(x)

    def prepare_all(self, xs: Inputs, ys: Outputs | None) -> list[RaggedExamples]:
        labels = None if ys is None else validation.labels(ys, self.n_classes, item="example")
        return prepare_table(xs, self.n_features, labels)


def prepare_table(
    xs: Inputs, n_features: int, outputs: NDArray[Any] | None
) -> list[RaggedExamples]:
    """The checked rows of a table, beside outputs that are checked already."""
    table = features.matrix(_stack_rows(xs, n_features), n_features, item="example")
    rows = SparseRows(table) if scipy.sparse.issparse(table) else table
    return [RaggedExamples(np.arange(table.shape[0]), rows, outputs)]


def _stack_rows(xs: Inputs, n_features: int) -> Matrix:
    """A list of rows as one table, naming any row of the wrong width."""
    if not isinstance(xs, list | tuple):
        return xs
    sparse = any(scipy.sparse.issparse(row) for row in xs)
    shapes = [(n_features,), (1, n_features)] if sparse else [(n_features,)]
    for i, row in enumerate(xs):
        if np.shape(row) not in shapes:
            raise InputError(
                Place("example", i),
                f" has features of shape {np.shape(row)}, but the model needs shape {shapes[0]}",
            )
    if not sparse:
        return xs
    return scipy.sparse.vstack([scipy.sparse.coo_array(row).reshape(1, -1) for row in xs])
