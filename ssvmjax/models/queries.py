"""What the ranking models share: a query is a table with a row for each of its documents.

Shapes: N documents, D features, P preferred pairs.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from ssvmjax.core import features, ragged
from ssvmjax.core.model import Model
from ssvmjax.utils import validation


class Query(NamedTuple):
    """A prepared query.

    Attributes:
        features: ``(N, D)``, dense or `Sparse`.
        length: how many documents are real, if the arrays are padded.
        pairs: ``(P, 2)`` for the pairwise model: better and worse documents. Padding is (0, 0).
        relevant: ``(N,)`` for the average-precision model: 1 at a relevant document, else 0.
    """

    features: Any
    length: Any = None
    pairs: Any = None
    relevant: Any = None


def as_query(x: Any) -> Query:
    """A prepared query as it is; bare features, or None, as an unpadded one."""
    return x if isinstance(x, Query) else Query(x)


def real_documents(x: Any, size: int) -> jax.Array:
    """``(N,)``: false on padding."""
    length = as_query(x).length
    return jnp.arange(size) < (size if length is None else length)


def best_first(x: Any, *keys: jax.Array) -> jax.Array:
    """``(N,)`` the real documents by falling keys, the earlier on a tie; then the padding."""
    size = len(keys[0])
    columns = ~real_documents(x, size), *(-jax.lax.stop_gradient(key) for key in keys)
    order: jax.Array = jax.lax.sort(
        (*columns, jnp.arange(size, dtype=jnp.int32)), num_keys=len(columns)
    )[-1]
    return order


def grades_of(x: Any, order: jax.Array) -> jax.Array:
    """``(N,)`` how many real documents each one stands above."""
    above = jnp.sum(real_documents(x, len(order)), dtype=jnp.int32) - 1
    return jnp.zeros_like(order).at[order].set(above - jnp.arange(len(order), dtype=jnp.int32))


class QueryModel(Model):
    """A model that gives each document of a query the score ``weights . features``."""

    n_features: int

    fixed_axes: ClassVar[Mapping[str, int]] = {"features": -1, "pairs": -1}

    def init(self) -> dict[str, jax.Array]:
        return {"weights": jnp.zeros(self.n_features)}

    def scores(self, params: Mapping[str, jax.Array], x: Any) -> jax.Array:
        return features.score(params["weights"], as_query(x).features)

    def localize(self, x: Any) -> tuple[Mapping[str, jax.Array], Query]:
        return features.localize_field(as_query(x))

    def prepare(self, x: Any, y: Any | None) -> tuple[Query, Any]:
        """The query, and whether each document is relevant, which a grade above 0 means."""
        query = self._query(x, training=y is not None)
        return query, None if y is None else (
            validation.checked_grades(y, query.length) > 0
        ).astype(np.int32)

    def _query(self, x: Any, *, training: bool) -> Query:
        rows = features.matrix(x, self.n_features, item="document")
        size = rows.shape[0]
        if size == 0:
            raise ValueError("the query has no documents, but needs at least one")
        if scipy.sparse.issparse(rows):
            rows = ragged.sparse_rows(rows, local=training)
        return Query(rows, np.int32(size))
