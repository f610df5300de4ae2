"""Ranking for precision at k, with the top k as the latent value (Yu and Joachims 2009).

Shapes: N documents.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from numpy.typing import NDArray

from ssvmjax.core.latent import LatentModel
from ssvmjax.core.model import built_in
from ssvmjax.models import hamming
from ssvmjax.models.queries import Query, QueryModel, best_first, grades_of, real_documents
from ssvmjax.utils import trees, validation

_Output: TypeAlias = tuple[jax.Array, jax.Array]  # the (N,) grades, and the top documents


@built_in
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Relevance(QueryModel):
    """A binary SVM on each document, in which every query has the same weight."""

    n_features: int

    def init(self) -> dict[str, jax.Array]:
        return super().init() | {"bias": jnp.zeros(())}

    def scores(self, params: Mapping[str, jax.Array], x: Any) -> jax.Array:
        return super().scores(params, x) + params["bias"]

    def parts(self, x: Any, y: jax.Array) -> jax.Array:
        return jnp.where(y > 0, self._shares(x, len(y)), 0)

    def loss(self, x: Any, y_true: jax.Array, y: jax.Array) -> jax.Array:
        return hamming.loss(y_true > 0, y > 0, self._shares(x, len(y)))

    def costs(self, x: Any, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        truth = self.parts(x, y_true)
        return jnp.where(y_true > 0, -1, jnp.ones_like(truth)), jnp.sum(truth)

    def decode(self, scores: jax.Array, x: Any) -> jax.Array:
        return (scores > 0).astype(jnp.int32)

    def unpad(self, x: Query, y: NDArray[Any]) -> NDArray[Any]:
        return y[: x.length]

    def _shares(self, x: Any, size: int) -> jax.Array:
        real = real_documents(x, size).astype(trees.float_dtype(x))
        return real / jnp.sum(real)


@built_in
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PrecisionAtK(QueryModel, LatentModel):
    """The model that `precision_at_k` builds. Each of the top k documents is 1/k of a part."""

    n_features: int
    k: int

    def parts(self, x: Any, y: _Output) -> jax.Array:
        return self._chosen(x, y).astype(trees.float_dtype(x)) / self.k

    def loss(self, x: Any, y_true: jax.Array, y: _Output) -> jax.Array:
        found = jnp.sum(self._chosen(x, y) & (y_true > 0))
        return (self._attainable(x, y_true) - found).astype(trees.float_dtype(x)) / self.k

    def costs(self, x: Any, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        dtype = trees.float_dtype(x)
        return -jnp.asarray(y_true > 0, dtype), self._attainable(x, y_true).astype(dtype) / self.k

    def decode(self, scores: jax.Array, x: Any) -> _Output:
        order = best_first(x, scores)
        return grades_of(x, order), order[: self.k]

    def complete(self, scores: jax.Array, x: Any, y_true: jax.Array) -> jax.Array:
        return best_first(x, jnp.asarray(y_true > 0, jnp.int32), scores)[: self.k]

    def initial_model(self) -> Relevance:
        """The classifier whose weights start training; from a random start they fall to 0."""
        return Relevance(self.n_features)

    def unpad(self, x: Query, y: tuple[NDArray[Any], NDArray[Any]]) -> tuple[Any, Any]:
        return y[0][: x.length], y[1][: x.length]

    def _chosen(self, x: Any, y: _Output) -> jax.Array:
        grades, top = y
        return jnp.zeros(len(grades), bool).at[top].set(True) & real_documents(x, len(grades))

    def _attainable(self, x: Any, y_true: jax.Array) -> jax.Array:
        return jnp.minimum(self.k, jnp.sum((y_true > 0) & real_documents(x, len(y_true))))


def precision_at_k(n_features: int, *, k: int) -> PrecisionAtK:
    """A ranker that is trained for the share of relevant documents among its top `k`.

    An input is one query's ``(documents, n_features)`` matrix, dense or SciPy sparse. An output is
    a grade for each document: above 0 means relevant. A predicted grade is how many documents
    that one is ranked above. The latent value lists the top `k` documents, best first, or all
    if there are fewer. The parameters are ``"weights"`` ``(features,)``.

    The loss is how far the precision falls short of the best that the query allows. Training
    starts from the weights of a relevance classifier in which each query counts the same.

    Args:
        n_features: how many features each document has.
        k: how many documents count.
    """
    return PrecisionAtK(validation.integer("n_features", n_features), validation.integer("k", k))
