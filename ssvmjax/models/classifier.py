"""What the binary and the multiclass SVM share: one row of features in, one label out."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from ssvmjax.core import features
from ssvmjax.core.model import Model, Stack
from ssvmjax.core.ragged import Joined, sparse_table
from ssvmjax.utils import trees, validation


class Classifier(Model):
    """A model whose data set is an ``(examples, features)`` table with a label for each row."""

    n_classes: int
    n_features: int

    _built_in: ClassVar[bool] = True

    def outputs(self, x: features.Features) -> jax.Array:
        return jnp.arange(self.n_classes, dtype=jnp.int32)

    def marginals(self, scores: jax.Array, x: features.Features) -> tuple[jax.Array, jax.Array]:
        parts, totals = self._listed(scores, x)
        mean = jnp.tensordot(jax.nn.softmax(totals), parts, 1, precision="highest")
        return jax.nn.logsumexp(totals), mean

    def k_best(
        self, scores: jax.Array, x: features.Features, k: int
    ) -> tuple[jax.Array, jax.Array]:
        order = jax.lax.top_k(self._listed(scores, x)[1], min(k, self.n_classes))[1]
        return jnp.pad(order, (0, k - len(order))), jnp.arange(k) < self.n_classes

    def best_by_loss(
        self, scores: jax.Array, x: features.Features, y_true: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        return self.outputs(x), jnp.ones(self.n_classes, bool)

    def localize(self, x: features.Features) -> tuple[Mapping[str, jax.Array], features.Features]:
        return features.localize(x)

    def prepare_table(self, xs: Any, ys: Any | None) -> Stack | Joined:
        labels = None if ys is None else validation.labels(ys, self.n_classes, item="example")
        return self.with_outputs(xs, labels)

    def with_outputs(self, xs: Any, outputs: Any | None) -> Stack | Joined:
        """The checked rows of a table, beside outputs that are checked already."""
        table = features.matrix(self._joined(xs), self.n_features, item="example")
        if not scipy.sparse.issparse(table):
            return Stack(table, outputs)
        return Joined(table.shape[0], sparse_table(table, local=outputs is not None), outputs)

    def _listed(self, scores: jax.Array, x: features.Features) -> tuple[jax.Array, jax.Array]:
        """The parts and the score of each class."""
        parts = trees.cast_like(jax.vmap(self.parts, (None, 0))(x, self.outputs(x)), scores)
        return parts, jax.vmap(trees.dot, (None, 0))(scores, parts)

    def _joined(self, xs: Any) -> Any:
        """A list of rows as one table, naming any row of the wrong width."""
        if not isinstance(xs, list | tuple):
            return xs
        sparse = any(scipy.sparse.issparse(row) for row in xs)
        wanted = [(self.n_features,)] + [(1, self.n_features)] * sparse
        for i, row in enumerate(xs):
            if np.shape(row) not in wanted:
                raise ValueError(
                    f"example {i} has features of shape {np.shape(row)}, "
                    f"but the model needs shape {wanted[0]}"
                )
        if not sparse:
            return xs
        return scipy.sparse.vstack([scipy.sparse.coo_array(row).reshape(1, -1) for row in xs])
