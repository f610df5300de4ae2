"""Many small examples laid end to end, so that they are checked and padded in a few NumPy calls."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.core import features
from ssvmjax.core.features import Sparse
from ssvmjax.core.model import Stack
from ssvmjax.utils import memory

# Rows as wide as the widest may take this many times the room of their entries.
_MOST_PADDING = 8


@dataclasses.dataclass(frozen=True)
class Column:
    """One leaf of every example.

    Attributes:
        values: the examples' arrays, joined along their first axis.
        starts: where each example begins in them, and then where the last one ends.
        widths: how much of the second axis each example uses, if that varies.
    """

    values: NDArray[Any]
    starts: NDArray[Any]
    widths: NDArray[Any] | None = None

    def __getitem__(self, number: int) -> NDArray[Any]:
        return self.values[self.starts[number] : self.starts[number + 1]]

    def shapes(self) -> NDArray[np.int64]:
        """``(examples, rank)`` the shape of each example's array."""
        shapes = np.tile(np.array(self.values.shape, np.int64), (len(self.starts) - 1, 1))
        shapes[:, 0] = np.diff(self.starts)
        if self.widths is not None:
            shapes[:, 1] = self.widths
        return np.maximum(shapes, 1)

    def stacked(self, members: NDArray[np.intp]) -> NDArray[Any]:
        """The arrays of some examples, in rising order, padded with zeros to one shape."""
        shape, lengths = self.shapes()[members].max(axis=0).tolist(), np.diff(self.starts)
        stack = memory.padded_zeros(len(members), shape, self.values.dtype)
        values = self.values[(slice(None), *map(slice, shape[1:]))]
        if len(members) < len(lengths):
            values = values[np.repeat(np.isin(np.arange(len(lengths)), members), lengths)]
        stack[np.arange(shape[0]) < lengths[members, None]] = values
        return stack


class Joined(Sequence[Any]):
    """Prepared examples, held as one tree. A leaf is a `Column`, or has a row an example."""

    def __init__(self, size: int, x: Any, y: Any) -> None:
        self._size, (self._leaves, self._structure) = size, jax.tree.flatten(Stack(x, y))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, number: Any) -> Any:
        return jax.tree.unflatten(self._structure, [leaf[number] for leaf in self._leaves])

    def shapes(self) -> list[NDArray[np.int64]]:
        """What `bucketing.plan` takes."""
        return [leaf.shapes() for leaf in self._leaves if isinstance(leaf, Column)]

    def stacked(self, members: NDArray[np.intp]) -> Any:
        """Some of the examples as a `Stack`."""
        return jax.tree.unflatten(
            self._structure,
            [v.stacked(members) if isinstance(v, Column) else v[members] for v in self._leaves],
        )


def matrices(xs: Any, n_features: int, *, local: bool) -> tuple[Any, NDArray[np.intp]] | None:
    """Feature matrices as columns, and where each starts; None unless they are alike and not empty.

    They are what `features.matrix` and `features.sparse_rows` would make of each.
    """
    first = xs[0]
    sparse = scipy.sparse.issparse(first) and first.format == "csr"
    if not sparse and type(first) is not np.ndarray:
        return None
    wanted = type(first), first.dtype, (n_features,)
    if any((type(x), getattr(x, "dtype", None), np.shape(x)[1:]) != wanted for x in xs):
        return None
    starts = np.cumsum([0, *(x.shape[0] for x in xs)])
    if not np.diff(starts).all():
        return None
    if not sparse:
        table = features.matrix(np.concatenate(xs), n_features, item="position")
        return Column(table, starts), starts

    table = features.matrix(scipy.sparse.vstack(xs, format="csr"), n_features, item="position")
    counts = np.diff(table.indptr)
    width = max(1, counts.max())
    if len(counts) * width > _MOST_PADDING * (table.nnz + len(counts)):
        return None
    entries, stored = (
        _entries(table, table.indptr[starts], local),
        np.arange(width) < counts[:, None],
    )

    def as_rows(flat: NDArray[Any]) -> Column:
        rows = np.zeros(stored.shape, flat.dtype)
        rows[stored] = flat
        return Column(rows, starts, np.maximum.reduceat(counts, starts[:-1]))

    return Sparse(as_rows(entries.indices), as_rows(entries.values), entries.columns), starts


def sparse_table(table: Any, *, local: bool) -> Sparse:
    """The rows of a CSR matrix as the inputs of as many examples."""
    indices, values, columns = _entries(table, table.indptr, local)
    return Sparse(Column(indices, table.indptr), Column(values, table.indptr), columns)


def _entries(table: Any, starts: NDArray[Any], local: bool) -> Sparse:
    """A CSR matrix's entries; if `local`, re-indexed within each run that `starts` marks."""
    indices, values = table.indices[: table.nnz], table.data[: table.nnz]
    if not local:
        return Sparse(indices, values)
    # With a row for each run, SciPy sorts each run's columns and carries their places along.
    places = np.arange(table.nnz, dtype=table.indptr.dtype)
    runs = scipy.sparse.csr_array(
        (places, indices.copy(), starts), (len(starts) - 1, table.shape[1])
    )
    runs.sort_indices()
    new = np.ones(table.nnz + 1, bool)
    np.not_equal(runs.indices[1:], runs.indices[:-1], out=new[1:-1])
    new[starts] = True
    rank = np.cumsum(new, dtype=places.dtype) - 1
    local_indices = np.empty(table.nnz, np.int32)
    local_indices[runs.data] = rank[:-1] - np.repeat(rank[starts[:-1]], np.diff(starts))
    return Sparse(local_indices, values, Column(runs.indices[new[:-1]], rank[starts]))
