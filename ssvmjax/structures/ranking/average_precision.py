"""Ranking for average precision (Yue, Finley, Radlinski and Joachims 2007).

Shapes: N documents.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from ssvmjax.core.model import Input, Loss
from ssvmjax.structures.common.checks import static_model
from ssvmjax.structures.ranking import queries
from ssvmjax.structures.ranking.decoder import most_violated_ranking
from ssvmjax.structures.ranking.queries import Query, QueryModel, as_query, real_documents
from ssvmjax.utils import trees, validation


@static_model
class AveragePrecision(QueryModel):
    """The model that `average_precision` builds.

    A document's part is its net wins over the documents of the other kind, divided by the number
    of such pairs. So the parts of a ranking depend on which documents are relevant. A prepared
    query holds that; with any other input, `parts` takes its output for the true one.
    """

    n_features: int

    def parts(self, x: Input, y: Int[Array, " N"]) -> Float[Array, " N"]:
        relevant = as_query(x).relevant
        return _parts_and_loss(x, y if relevant is None else relevant, _order_by_grade(x, y))[0]

    def loss(self, x: Input, y_true: Int[Array, " N"], y: Int[Array, " N"]) -> Loss:
        return _parts_and_loss(x, y_true, _order_by_grade(x, y))[1]

    def decode(self, scores: Float[Array, " N"], x: Input) -> Int[Array, " N"]:
        return queries.order_to_grades(x, queries.sort_documents(x, scores))

    def oracle(
        self, scores: Float[Array, " N"], x: Input, y_true: Int[Array, " N"]
    ) -> tuple[Float[Array, " N"], Loss]:
        order = most_violated_ranking(scores, y_true, length=as_query(x).length)
        return _parts_and_loss(x, y_true, order)

    def prepare(self, x: Any, y: Any | None) -> tuple[Query, Any]:
        query, relevant = super().prepare(x, y)
        return query._replace(relevant=relevant), relevant


def _order_by_grade(x: Input, grades: Int[Array, " N"]) -> Int[Array, " N"]:
    return queries.sort_documents(x, jnp.asarray(grades, trees.float_dtype(x)))


def _parts_and_loss(
    x: Input, y_true: Int[Array, " N"], order: Int[Array, " N"]
) -> tuple[Float[Array, " N"], Loss]:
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

    A ranking scores the mean of ``+-w.(x_i - x_j)`` over relevant ``i`` and irrelevant ``j``, with
    plus where ``i`` is above ``j`` (Yue, Finley, Radlinski and Joachims 2007).

    Args:
        n_features: how many features each document has.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.average_precision(n_features=5)
    >>> float(model.loss(None, np.array([1, 0]), np.array([0, 1])))
    0.5
    """
    return AveragePrecision(validation.integer("n_features", n_features))
