"""Ranking for average precision (Yue, Finley, Radlinski and Joachims 2007).

Shapes: N documents.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from numpy.typing import NDArray

from ssvmjax.core.model import built_in
from ssvmjax.decoders import most_violated_ranking
from ssvmjax.models.queries import (
    Query,
    QueryModel,
    as_query,
    best_first,
    grades_of,
    real_documents,
)
from ssvmjax.utils import trees, validation


@built_in
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class AveragePrecision(QueryModel):
    """The model that `average_precision` builds.

    A document's part is its net wins over the documents of the other kind, divided by the number
    of such pairs. So the parts of a ranking depend on which documents are relevant. A prepared
    query holds that; with any other input, `parts` takes its output for the true one.
    """

    n_features: int

    def parts(self, x: Any, y: jax.Array) -> jax.Array:
        relevant = as_query(x).relevant
        return _described(x, y if relevant is None else relevant, _order(x, y))[0]

    def loss(self, x: Any, y_true: jax.Array, y: jax.Array) -> jax.Array:
        return _described(x, y_true, _order(x, y))[1]

    def decode(self, scores: jax.Array, x: Any) -> jax.Array:
        return grades_of(x, best_first(x, scores))

    def oracle(self, scores: jax.Array, x: Any, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        order = most_violated_ranking(scores, y_true, length=as_query(x).length)
        return _described(x, y_true, order)

    def prepare(self, x: Any, y: Any | None) -> tuple[Query, Any]:
        query, relevant = super().prepare(x, y)
        return query._replace(relevant=relevant), relevant

    def unpad(self, x: Query, y: NDArray[Any]) -> NDArray[Any]:
        return y[: x.length]


def _order(x: Any, grades: jax.Array) -> jax.Array:
    return best_first(x, jnp.asarray(grades, trees.float_dtype(x)))


def _described(x: Any, y_true: jax.Array, order: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The ``(N,)`` parts and the loss of an order that has the padding last."""
    dtype, real = trees.float_dtype(x), real_documents(x, len(order))
    relevant = real & (jnp.asarray(y_true)[order] > 0)
    rank, hits = jnp.arange(1, len(order) + 1, dtype=dtype), jnp.cumsum(relevant, dtype=dtype)
    misses, n_relevant = rank - hits, hits[-1]
    n_irrelevant = jnp.sum(real, dtype=dtype) - n_relevant
    wins = jnp.where(relevant, n_irrelevant - 2 * misses, n_relevant - 2 * hits)
    parts = jnp.where(real, wins, 0) / jnp.maximum(n_relevant * n_irrelevant, 1)
    loss = jnp.sum(jnp.where(relevant, misses / rank, 0)) / jnp.maximum(n_relevant, 1)
    return jnp.zeros_like(parts).at[order].set(parts), loss


def average_precision(n_features: int) -> AveragePrecision:
    """A ranker that is trained for mean average precision: SVM-MAP, with its exact oracle.

    An input is one query's ``(documents, n_features)`` matrix, dense or SciPy sparse. An output is
    a grade for each document: above 0 means relevant. A predicted grade is how many documents
    that one is ranked above. The parameters are ``"weights"`` ``(features,)``.

    The loss is 1 less the average precision. A query whose documents are all relevant, or all
    irrelevant, has no loss in any order.

    Args:
        n_features: how many features each document has.
    """
    return AveragePrecision(validation.integer("n_features", n_features))
