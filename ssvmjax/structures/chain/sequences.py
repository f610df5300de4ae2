"""Checking sequences, and joining them in a few NumPy calls: one by one costs more than a fit."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.core.ragged import Column, Inputs, Integers, Outputs, SparseRows, offsets
from ssvmjax.structures.chain.constraints import Constraints
from ssvmjax.structures.common.checks import Length
from ssvmjax.utils import trees, validation

_CSR = (scipy.sparse.csr_array, scipy.sparse.csr_matrix)


class JoinedSequences(NamedTuple):
    """All the features, lengths and labels, and whether each sequence has a fault."""

    rows: Column | SparseRows
    lengths: Integers
    labels: Column | None
    is_faulty: NDArray[np.bool_]


def check_length(length: Length, size: int) -> int:
    """How many of a sequence's `size` rows of features are real, which is one at least."""
    if size == 0:
        raise ValueError("the sequence is empty, but needs at least one position")
    checked = size if length is None else validation.integer("length", length)
    if checked > size:
        raise ValueError(f"the sequence has {size} rows of features but length {checked}")
    return checked


def are_plain(xs: Inputs, ys: Outputs | None, n_features: int) -> bool:
    """Whether the inputs are matrices of one kind and the right width, with integer labels."""
    kind, dtype = type(xs[0]), getattr(xs[0], "dtype", None)
    if kind not in (np.ndarray, *_CSR) or np.dtype(dtype).kind not in "biuf":
        return False
    if not all(type(x) is kind and x.dtype == dtype for x in xs):
        return False
    shapes = [x.shape for x in xs]
    if not all(shape[1:] == (n_features,) and shape[0] for shape in shapes):
        return False
    return ys is None or all(map(_are_integers, ys, shapes))


def join(xs: Inputs, ys: Outputs | None, constraints: Constraints) -> JoinedSequences:
    """Join sequences that `are_plain`, and find the faults in their values."""
    lengths, dtype = np.array([x.shape[0] for x in xs], np.int32), trees.float_dtype(xs[0])
    starts, is_faulty = offsets(lengths), np.zeros(len(lengths), bool)

    def blame(is_wrong: NDArray[np.bool_], starts: Integers) -> None:
        if is_wrong.any():
            is_faulty[np.searchsorted(starts, np.argwhere(is_wrong)[0, 0], "right") - 1] = True

    rows: Column | SparseRows
    with np.errstate(over="ignore"):  # what the float type cannot hold becomes infinite
        if isinstance(xs[0], np.ndarray):
            rows = Column(np.concatenate(list(xs), dtype=dtype), lengths[:, None])
            blame(~np.isfinite(rows.values), starts)
        else:
            rows = SparseRows.join(xs, dtype)
            table = rows.table
            blame(np.diff(table.indptr) < 0, starts)
            is_outside = (table.indices < 0) | (table.indices >= table.shape[1])
            blame(is_outside | ~np.isfinite(table.data), table.indptr[starts])
    if ys is None:
        return JoinedSequences(rows, lengths, None, is_faulty)

    y = np.concatenate(list(ys))
    is_known = (y >= 0) & (y < constraints.n_labels)
    y = np.where(is_known, y, 0).astype(np.int32)
    is_wrong = ~is_known
    if constraints.transitions:
        is_wrong[1:] |= constraints._forbidden[y[:-1], y[1:]]
        is_wrong[starts[:-1]] = ~is_known[starts[:-1]]  # nothing comes before a first label
    is_wrong[starts[:-1]] |= np.isin(y[starts[:-1]], constraints.first)
    is_wrong[starts[1:] - 1] |= np.isin(y[starts[1:] - 1], constraints.last)
    blame(is_wrong, starts)
    return JoinedSequences(rows, lengths, Column(y, lengths[:, None]), is_faulty)


def _are_integers(y: object, shape: tuple[int, ...]) -> bool:
    if type(y) is list:
        return len(y) == shape[0] and all(type(label) is int for label in y)
    return type(y) is np.ndarray and y.dtype.kind in "iu" and y.shape == shape[:1]
