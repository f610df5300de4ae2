"""What the two clustering models share: a feature vector for each pair of mentions.

Shapes: M mentions, D features, U distinct feature vectors.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.core import features, ragged
from ssvmjax.core.model import Model
from ssvmjax.decoders.forest import real_pairs
from ssvmjax.utils import validation

_is_sparse = scipy.sparse.issparse


class Pairs(NamedTuple):
    """A prepared document.

    Attributes:
        features: ``(U, D)``, dense or `Sparse`; or, with no `rows`, ``(M, M, D)``.
        rows: ``(M, M)`` the row of `features` that each pair has.
        length: how many mentions are real, if the arrays are padded.
    """

    features: Any
    rows: Any = None
    length: Any = None


def as_pairs(x: Any) -> Pairs:
    """A prepared document as it is; bare features, or None, as an unpadded one."""
    return x if isinstance(x, Pairs) else Pairs(x)


class PairModel(Model):
    """A model with an ``(M, M)`` score matrix, of which the pairs ``i < j`` are parts."""

    n_features: int

    fixed_axes: ClassVar[Mapping[str, int]] = {"features": -1}

    def init(self) -> dict[str, jax.Array]:
        return {"weights": jnp.zeros(self.n_features)}

    def scores(self, params: Mapping[str, jax.Array], x: Any) -> jax.Array:
        x = as_pairs(x)
        scores = features.score(params["weights"], x.features)
        return scores if x.rows is None else features.lookup(scores, x.rows)

    def localize(self, x: Any) -> tuple[Mapping[str, jax.Array], Pairs]:
        return features.localize_field(as_pairs(x))

    def prepare(self, x: Any, y: Any | None) -> tuple[Pairs, NDArray[np.int32] | None]:
        size, table = self._table(x)
        i, j = np.triu_indices(size, 1)
        table = features.matrix(
            table[i * size + j] if size > 1 else _zero_row(table),
            self.n_features,
            item="the pair",
            name=lambda row: (int(i[row]), int(j[row])),
        )
        rows = np.arange(table.shape[0])
        if _is_sparse(table):
            table, rows = _distinct_rows(table)
            table = ragged.sparse_rows(table, local=y is not None)
        places = np.zeros((size, size), np.int32)
        places[i, j] = places[j, i] = rows
        clusters = None if y is None else validation.cluster_numbers(y)
        if clusters is not None and len(clusters) != size:
            raise ValueError(f"the document has {size} mentions but {len(clusters)} cluster ids")
        return Pairs(table, places, np.int32(size)), clusters

    def _real(self, x: Any, size: int) -> jax.Array:
        return real_pairs(size, as_pairs(x).length)

    def _table(self, x: Any) -> tuple[int, Any]:
        """The number of mentions, and the features as a ``(M * M, D)`` array or CSR matrix."""
        x = x if _is_sparse(x) else validation.real_array("the features", x)
        size = math.isqrt(math.prod(x.shape[:-1]))
        shapes = [(size, size, self.n_features)] + [(size * size, self.n_features)] * _is_sparse(x)
        if x.shape not in shapes:
            raise ValueError(
                f"the features have shape {x.shape}, but the model needs shape (mentions, "
                f"mentions, {self.n_features}) or, if sparse, (mentions**2, {self.n_features})"
            )
        if size == 0:
            raise ValueError("the document has no mentions, but needs at least one")
        table = x.reshape((size * size, self.n_features)) if x.ndim == 3 else x
        return size, scipy.sparse.csr_array(table) if _is_sparse(table) else table


def _zero_row(table: Any) -> Any:
    """What stands in for the pairs of a lone mention, whose scores still need a row to read."""
    zeros = np.zeros((1, table.shape[1]), table.dtype)
    return scipy.sparse.csr_array(zeros) if _is_sparse(table) else zeros


def _distinct_rows(table: Any) -> tuple[Any, NDArray[np.intp]]:
    """The distinct rows of a CSR matrix, and which of them each row is.

    Most pairs of a long document share their indicator features with many others, so scoring each
    vector once saves most of the time and the memory.
    """
    keys = table @ np.random.default_rng(0).random(table.shape[1])
    _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    if (table[first[rows]] != table).nnz:
        return table, np.arange(table.shape[0])
    return table[first], rows
