"""What the two clustering models share: a feature vector for each pair of mentions.

Shapes: M mentions, D features, U distinct feature vectors.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse

from ssvmjax.core import features
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Input, Params
from ssvmjax.structures.base import FeatureModel
from ssvmjax.structures.common.checks import Length, require_memory
from ssvmjax.utils import validation


class Pairs(NamedTuple):
    """A prepared document.

    Attributes:
        features: ``(U, D)``, dense or `Sparse`; or, with no `rows`, ``(M, M, D)``.
        rows: ``(M, M)`` the row of `features` that each pair has.
        length: how many mentions are real, if the arrays are padded.
    """

    features: Matrix
    rows: NDArray[np.int32] | None = None
    length: Length = None


def as_pairs(x: Input) -> Pairs:
    """A prepared document as it is; bare features, or None, as an unpadded one."""
    return x if isinstance(x, Pairs) else Pairs(x)


class PairModel(FeatureModel):
    """A model with an ``(M, M)`` score matrix, of which the pairs ``i < j`` are parts."""

    axes = Axes({"features": "U _", "rows": "M M"}, y="M", real={"M": "length"})
    as_input = staticmethod(as_pairs)

    def scores(self, params: Params, x: Input) -> Float[Array, "M M"]:
        scores, rows = super().scores(params, x), as_pairs(x).rows
        return scores if rows is None else features.lookup(scores, jnp.asarray(rows))

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Pairs, NDArray[np.int32] | None]:
        size, table = self._flatten_features(x)
        i, j = np.triu_indices(size, 1)
        table = features.matrix(
            table[i * size + j] if size > 1 else _zero_row(table),
            self.n_features,
            item="the pair",
            name=lambda row: (int(i[row]), int(j[row])),
        )
        rows = np.arange(table.shape[0])
        if issparse(table):
            table, rows = _distinct_rows(table)
        places = np.zeros((size, size), np.int32)
        places[i, j] = places[j, i] = rows
        clusters = None if y is None else _number_clusters(y)
        if clusters is not None and len(clusters) != size:
            raise ValueError(f"the document has {size} mentions but {len(clusters)} cluster ids")
        return Pairs(table, places, np.int32(size)), clusters

    def _flatten_features(self, x: Input) -> tuple[int, Matrix]:
        """The number of mentions, and the features as a ``(M * M, D)`` array or CSR matrix."""
        x = x if issparse(x) else validation.real_array("the features", x)
        size = math.isqrt(math.prod(x.shape[:-1]))
        is_flat = issparse(x) and x.shape == (size * size, self.n_features)
        if not is_flat and x.shape != (size, size, self.n_features):
            raise ValueError(
                f"the features have shape {x.shape}, but the model needs shape (mentions, "
                f"mentions, {self.n_features}) or, if sparse, (mentions**2, {self.n_features})"
            )
        if size == 0:
            raise ValueError("the document has no mentions, but needs at least one")
        feature_bytes = 0 if issparse(x) else self.n_features * x.dtype.itemsize
        what = f"The pairs of a document with {size:,} mentions"
        require_memory((32 + feature_bytes) * size**2, what, "Split the document.")
        table = x.reshape((size * size, self.n_features)) if x.ndim == 3 else x
        return size, csr_array(table) if issparse(table) else table


def _number_clusters(ids: Any) -> NDArray[np.int32]:
    """The number of each mention's cluster. A list of the clusters themselves is refused."""
    if isinstance(ids, Sequence) or getattr(ids, "dtype", None) == np.dtype(object):
        for mention, value in enumerate(ids):
            is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
            if isinstance(value, Collection) and not is_scalar:
                raise TypeError(
                    f"mention {mention} has the cluster id {value!r}, which looks like a cluster. "
                    "Give a number or a string for each mention, the same within a cluster"
                )
    return validation.cluster_numbers(ids)


def _zero_row(table: Matrix) -> Matrix:
    """What stands in for the pairs of a lone mention, whose scores still need a row to read."""
    zeros = np.zeros((1, table.shape[1]), table.dtype)
    return csr_array(zeros) if issparse(table) else zeros


def _distinct_rows(table: Matrix) -> tuple[Matrix, NDArray[np.intp]]:
    """The distinct rows of a CSR matrix, and which of them each row is.

    Most pairs of a long document share their indicator features with many others, so scoring each
    vector once saves most of the time and the memory.
    """
    keys = table @ np.random.default_rng(0).random(table.shape[1])
    _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
    if (table[first[rows]] != table).nnz:
        return table, np.arange(table.shape[0])
    return table[first], rows
