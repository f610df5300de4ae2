"""Taking the rows of features out of a data set, and putting other rows in their place."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.core import features
from ssvmjax.core.features import Matrix, Sparse
from ssvmjax.core.model import Input
from ssvmjax.core.ragged import Inputs, SparseRows, offsets
from ssvmjax.packing import pack
from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example


def get_features(x: Input) -> Matrix:
    """An input's features: the input itself, or the first field of a `Tokens` or a `Graph`."""
    return x[0] if _has_fields(x) else x


def replace_features(x: Input, rows: Matrix) -> Input:
    """The input with other features."""
    if not _has_fields(x):
        return rows
    return x._replace(features=rows) if hasattr(x, "_replace") else (rows, *x[1:])


def _has_fields(x: Input) -> bool:
    if hasattr(x, "_fields"):
        return not isinstance(x, Sparse) and x._fields[0] == "features"
    return isinstance(x, tuple) and len(x) > 1 and (isinstance(x[0], Sparse) or np.ndim(x[0]) > 1)


class JoinedRows(NamedTuple):
    """The rows of all the examples in a data set.

    Attributes:
        table: the checked rows, one below another.
        examples: the inputs that they came from; None if each row is an example.
        shapes: the shape of each input's features, less the last axis.
    """

    table: Matrix
    examples: list[Input] | None = None
    shapes: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def join(cls, xs: Inputs, width: int | None = None) -> "JoinedRows":
        """The rows of inputs as `fit` takes them. By default the first one sets their `width`."""
        xs = xs if scipy.sparse.issparse(xs) or isinstance(xs, list | tuple) else _as_array(xs)
        if pack.count("xs", xs) == 0:
            raise ValueError("there are no examples: xs is empty")
        if getattr(xs, "ndim", None) == 2:
            return cls(features.matrix(xs, width or np.shape(xs)[1], item="example"))
        matrices, shapes = [], []
        for number, x in enumerate(xs):
            with naming_example(number):
                rows = get_features(x)
                if not scipy.sparse.issparse(rows):
                    rows = validation.real_array("the features", rows)
                if rows.ndim == 0:
                    raise ValueError("the input is one number, but must hold rows of features")
                *shape, found = rows.shape
                width = width or found
                rows = rows if rows.ndim == 2 else rows.reshape(math.prod(shape), found)
                matrices.append(features.matrix(rows, width, item="row"))
                shapes.append(tuple(shape))
        if any(map(scipy.sparse.issparse, matrices)):
            table = SparseRows.join([scipy.sparse.csr_array(v) for v in matrices]).table
        else:
            table = np.concatenate(matrices)
        return cls(table, list(xs), tuple(shapes)) if any(shapes) else cls(table)

    def split(self, table: NDArray[Any]) -> Inputs:
        """The data set, with the rows of `table` in place of its own."""
        if self.examples is None:
            return table
        pieces = np.split(table, self._find_starts()[1:-1])
        return [
            replace_features(x, rows.reshape(*shape, table.shape[1]))
            for x, rows, shape in zip(self.examples, pieces, self.shapes, strict=True)
        ]

    def find_example(self, row: int) -> int:
        """The number of the example that a row belongs to."""
        if self.examples is None:
            return row
        return int(np.searchsorted(self._find_starts(), row, "right")) - 1

    def _find_starts(self) -> NDArray[Any]:
        return offsets(np.array([math.prod(shape) for shape in self.shapes]))


def _as_array(xs: Inputs) -> Inputs:
    """An array of any library as NumPy's. Anything else is left for `pack.count` to refuse."""
    return np.asarray(xs) if hasattr(xs, "shape") else xs
