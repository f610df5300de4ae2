"""Ranking for precision at k, with the top k as the latent value (Yu and Joachims 2009).

Shapes: N documents.
"""

import dataclasses
from typing import TypeAlias

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.core.latent import LatentModel
from ssvmjax.core.model import Input, Loss, Params, Scores
from ssvmjax.structures.base import static_model
from ssvmjax.structures.ranking import queries
from ssvmjax.structures.ranking.queries import QueryModel, real_documents
from ssvmjax.utils import trees, validation

# The grades, and the top documents.
_Output: TypeAlias = tuple[Int[Array, " N"], Int[Array, " k"]]


@static_model
class Relevance(QueryModel):
    """A binary SVM on each document, in which every query has the same weight."""

    n_features: int

    def init(self) -> Params:
        return super().init() | {"bias": jnp.zeros(())}

    def scores(self, params: Params, x: Input) -> Scores:
        return super().scores(params, x) + params["bias"]

    def parts(self, x: Input, y: Int[Array, " N"]) -> Float[Array, " N"]:
        return jnp.where(y > 0, self._weigh_documents(x, len(y)), 0)

    def loss(self, x: Input, y_true: Int[Array, " N"], y: Int[Array, " N"]) -> Loss:
        return jnp.sum(self._weigh_documents(x, len(y)), where=(y_true > 0) != (y > 0))

    def costs(self, x: Input, y_true: Int[Array, " N"]) -> tuple[Float[Array, " N"], Loss]:
        truth = self.parts(x, y_true)
        return jnp.where(y_true > 0, -1, jnp.ones_like(truth)), jnp.sum(truth)

    def decode(self, scores: Float[Array, " N"], x: Input) -> Int[Array, " N"]:
        return (scores > 0).astype(jnp.int32)

    def _weigh_documents(self, x: Input, size: int) -> Float[Array, " N"]:
        real = real_documents(x, size).astype(trees.float_dtype(x))
        return real / jnp.sum(real)


@static_model
class PrecisionAtK(QueryModel, LatentModel):
    """The model that `precision_at_k` builds. Each of the top k documents is 1/k of a part."""

    n_features: int
    k: int

    axes = dataclasses.replace(QueryModel.axes, decoded=("N", "N"))  # the top is never longer

    def parts(self, x: Input, y: _Output) -> Float[Array, " N"]:
        return self._mark_top(x, y).astype(trees.float_dtype(x)) / self.k

    def loss(self, x: Input, y_true: Int[Array, " N"], y: _Output) -> Loss:
        found = jnp.sum(self._mark_top(x, y) & (y_true > 0))
        return (self._most_hits(x, y_true) - found).astype(trees.float_dtype(x)) / self.k

    def costs(self, x: Input, y_true: Int[Array, " N"]) -> tuple[Float[Array, " N"], Loss]:
        dtype = trees.float_dtype(x)
        return -jnp.asarray(y_true > 0, dtype), self._most_hits(x, y_true).astype(dtype) / self.k

    def decode(self, scores: Float[Array, " N"], x: Input) -> _Output:
        order = queries.sort_documents(x, scores)
        return queries.order_to_grades(x, order), order[: self.k]

    def complete(
        self, scores: Float[Array, " N"], x: Input, y_true: Int[Array, " N"]
    ) -> Int[Array, " k"]:
        return queries.sort_documents(x, jnp.asarray(y_true > 0, jnp.int32), scores)[: self.k]

    def initial_model(self) -> Relevance:
        """The classifier whose weights start training; from a random start they fall to 0."""
        return Relevance(self.n_features)

    def _mark_top(self, x: Input, y: _Output) -> Bool[Array, " N"]:
        grades, top = y
        return jnp.zeros(len(grades), bool).at[top].set(True) & real_documents(x, len(grades))

    def _most_hits(self, x: Input, y_true: Int[Array, " N"]) -> Int[Array, ""]:
        return jnp.minimum(self.k, jnp.sum((y_true > 0) & real_documents(x, len(y_true))))


def precision_at_k(n_features: int, *, k: int) -> PrecisionAtK:
    """A ranker that is trained for the share of relevant documents among its top `k`.

    An input is one query's ``(documents, n_features)`` matrix, dense or SciPy sparse. An output is
    a grade for each document: above 0 means relevant. A predicted grade is how many documents
    that one is ranked above. The latent value lists the top `k` documents, best first, or all
    if there are fewer. The parameters are ``"weights"`` ``(features,)``.

    The loss is how far the precision falls short of the best that the query allows. Training
    starts from the weights of a relevance classifier in which each query counts the same.

    ``score(y, h) = (1/k) sum_(i in h) w . x_i``, for the top documents ``h`` (Yu and Joachims
    2009).

    Args:
        n_features: how many features each document has.
        k: how many documents count.

    Returns:
        A latent model, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.precision_at_k(n_features=5, k=2)
    >>> grades, top = model.decode(np.array([0.5, 2.0, 1.0]), None)
    >>> top.tolist()
    [1, 2]
    """
    return PrecisionAtK(validation.integer("n_features", n_features), validation.integer("k", k))
