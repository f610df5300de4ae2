"""How large a problem's features are. Dense and sparse rows of the same values measure the same."""

from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.core.features import Matrix
from ssvmjax.core.ragged import Column, RaggedExamples, SparseRows

_SAMPLE_VALUES = 1 << 19
_LARGE = 30  # a feature this many times larger than 1, or than the median one, slows BCFW down


class FeatureSizes(NamedTuple):
    """The features that vary, in a sample of the rows.

    Attributes:
        array: which of an input's arrays of floats holds them.
        squares: each one's variance, over the share of the rows in which it is not zero.
        per_row: how many of them are not zero in a row.
        largest: the highest mean square of any feature, over the rows in which it is not zero.
    """

    array: int
    squares: NDArray[Any]
    per_row: float
    largest: float

    def quantile(self, share: float) -> float:
        """The squared size that this share of the features do not exceed."""
        return float(np.quantile(self.squares, share, method="lower"))


def measure_features(examples: list[RaggedExamples]) -> FeatureSizes | None:
    """The sizes in the largest array of floats that varies; None if the inputs have none."""
    candidates = []
    for group in examples:
        tables = [table for table in map(_as_table, jax.tree.leaves(group.x)) if _is_float(table)]
        candidates += [(number, table) for number, table in enumerate(tables) if table.size]
    for number, table in sorted(candidates, key=lambda pair: -pair[1].size):
        if len((sizes := _measure_columns(number, table)).squares):
            return sizes
    return None


def is_badly_scaled(examples: list[RaggedExamples]) -> bool:
    """Whether standardising the features would make training quicker."""
    sizes = measure_features(examples)
    return sizes is not None and sizes.largest > _LARGE**2 * min(sizes.quantile(0.5), 1)


def typical_share(weights: NDArray[Any]) -> float:
    """The share of the objective that an ordinary example has: ``1 / n`` without weights."""
    return float(np.median(weights[weights > 0])) / len(weights)


def _is_float(table: Matrix) -> bool:
    return bool(jax.numpy.issubdtype(table.dtype, np.floating))


def _as_table(leaf: SparseRows | Column | NDArray[Any]) -> Matrix:
    if isinstance(leaf, SparseRows):
        return leaf.table
    values = leaf.values if isinstance(leaf, Column) else leaf
    return values.reshape(-1, values.shape[-1] if values.ndim > 1 and values.size else 1)


def _measure_columns(number: int, table: Matrix) -> FeatureSizes:
    stride = max(1, min(table.size // _SAMPLE_VALUES, table.shape[0] // 100))
    sample = scipy.sparse.csr_array(table[::stride].astype(np.float64))
    sample.eliminate_zeros()
    _, columns, counts = np.unique(sample.indices, return_inverse=True, return_counts=True)
    # Each feature's mean and variance where it is not zero, and then the zeros' part.
    shares, means = counts / sample.shape[0], np.bincount(columns, sample.data) / counts
    variances = np.bincount(columns, (sample.data - means[columns]) ** 2) / counts
    squares = variances + (1 - shares) * means**2
    varies = squares > np.finfo(np.float64).eps * means**2
    largest = float(np.max(variances + means**2, initial=0))
    return FeatureSizes(number, squares[varies], float(shares[varies].sum()), largest)
