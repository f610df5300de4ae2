"""Bipartite matching (Taskar, Lacoste-Julien and Klein 2005). Shapes: R rows, C columns."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features, ragged
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Input, Params, Scores
from ssvmjax.structures.base import FeatureModel, StructuredModel, static_model
from ssvmjax.structures.common.checks import Length, require_memory
from ssvmjax.structures.matching.structure import Matchings
from ssvmjax.utils import validation


class Links(NamedTuple):
    """A matching's input with extras. Where none is needed, pass the bare features.

    Attributes:
        features: ``(R, C, D)``; or a SciPy sparse matrix whose row ``i * C + j`` holds the link of
            row i to column j, with `n_rows` and `n_columns`. When the scores come from elsewhere,
            as in `ssvmjax.hinge`, only the first two axes count, so the scores themselves will do.
        n_rows: how many rows are real, if the arrays are padded.
        n_columns: how many columns are real.
        loss_weights: ``(R, C)`` a factor on the cost of missing each link, if it is a true one,
            or of making it, if it is not.
    """

    features: Matrix
    n_rows: Length = None
    n_columns: Length = None
    loss_weights: ArrayLike | None = None


def _as_links(x: Input) -> Links:
    return x if isinstance(x, Links) else Links(x)


@static_model
class Matching(FeatureModel, StructuredModel):
    """The model that `matching` builds. Its ``(R, C)`` parts are the links."""

    n_features: int
    bias: bool
    missed_link_cost: float
    wrong_link_cost: float

    axes = Axes({"features": "R C _", "loss_weights": "R C"}, y="R", real={"R": "n_rows"})
    as_input = staticmethod(_as_links)

    def init(self) -> Params:
        return super().init() | ({"bias": jnp.zeros(())} if self.bias else {})

    def scores(self, params: Params, x: Input) -> Scores:
        scores = super().scores(params, x)
        return scores + params["bias"] if self.bias else scores

    def make_structure(self, x: Input) -> Matchings:
        x = _as_links(x)
        table = x.features.values if isinstance(x.features, features.Sparse) else x.features
        return Matchings(
            shape=np.shape(table)[:2],
            length=x.n_rows,
            n_columns=x.n_columns,
            missed_link_cost=self.missed_link_cost,
            wrong_link_cost=self.wrong_link_cost,
            loss_weights=x.loss_weights,
        )

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Links, NDArray[np.int32] | None]:
        x = _as_links(x)
        table, given, (rows, columns) = self._flatten_features(x)
        table = features.matrix(
            table, self.n_features, item="the link", name=lambda row: divmod(int(row), columns)
        )
        weights = None
        if x.loss_weights is not None:
            weights = validation.weights("loss_weights", x.loss_weights, given)[:rows, :columns]
            weights = _to_grid(weights.ravel().astype(table.dtype), rows, columns)
        if scipy.sparse.issparse(table):
            indices, values, used = ragged.sparse_rows(table, local=y is not None)
            indices, values = _to_grid(indices, rows, columns), _to_grid(values, rows, columns)
            table = features.Sparse(indices, values, used)
        else:
            table = _to_grid(table, rows, columns)
        if y is not None:
            y = _checked_matching(y, given[0], rows, columns)
        return Links(table, np.int32(rows), np.int32(columns), weights), y

    def _flatten_features(self, x: Links) -> tuple[Matrix, tuple[int, int], tuple[int, int]]:
        """The real links' features, a row each, and the numbers of given and of real items."""
        sparse = scipy.sparse.issparse(x.features)
        table = x.features if sparse else validation.real_array("the features", x.features)
        rows, columns = (
            None if size is None else validation.integer(name, size, least=0)
            for name, size in (("n_rows", x.n_rows), ("n_columns", x.n_columns))
        )
        if sparse:
            if rows is None or columns is None or table.shape != (rows * columns, self.n_features):
                raise ValueError(
                    f"the sparse features have shape {table.shape}, but the model needs "
                    f"Links(features, n_rows, n_columns) with shape (n_rows * n_columns, "
                    f"{self.n_features})"
                )
            what = f"The links of {rows:,} rows to {columns:,} columns"
            require_memory(32 * rows * columns, what, "Split the example into smaller ones.")
            return table, (rows, columns), (rows, columns)
        if table.ndim != 3 or table.shape[2] != self.n_features:
            raise ValueError(
                f"the features have shape {table.shape}, but the model needs shape (rows, "
                f"columns, {self.n_features})"
            )
        if (rows or 0) > table.shape[0] or (columns or 0) > table.shape[1]:
            raise ValueError(
                f"the features have shape {table.shape}, but n_rows is {rows} and n_columns is "
                f"{columns}"
            )
        real = table[:rows, :columns]
        return real.reshape(-1, self.n_features), table.shape[:2], real.shape[:2]


def _to_grid(table: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    """A row for each link as ``(R, C, ...)``. An empty side gets one item of padding."""
    shape = max(rows, 1), max(columns, 1), *table.shape[1:]
    return table.reshape(shape) if len(table) else np.zeros(shape, table.dtype)


def _checked_matching(y: ArrayLike, given: int, rows: int, columns: int) -> NDArray[np.int32]:
    y = np.asarray(y)
    if y.shape not in ((given,), (rows,)):
        raise ValueError(
            f"the matching has shape {y.shape}, but needs a column or -1 for each of {rows} rows"
        )
    chosen = validation.labels(y[:rows], columns, item="row", least=-1)
    if (shared := np.bincount(chosen[chosen >= 0]) > 1).any():
        first, second = np.flatnonzero(chosen == shared.argmax())[:2]
        raise ValueError(
            f"rows {first} and {second} are both linked to column {chosen[first]}, but a matching "
            "uses each column once at most"
        )
    return chosen if rows else np.zeros(1, np.int32)


def matching(
    n_features: int,
    *,
    bias: bool = True,
    missed_link_cost: float = 1.0,
    wrong_link_cost: float = 1.0,
) -> Matching:
    """One-to-one links between two sets, such as the words of a sentence and of its translation.

    An input is a ``(rows, columns, n_features)`` array that describes each possible link, or a
    `Links`. Either side may be empty. An output is a column for each row, or -1 for none, with no
    column used twice. The parameters are ``"weights"`` ``(features,)`` and the scalar ``"bias"``.

    The loss is ``missed_link_cost * true links not made + wrong_link_cost * other links made``,
    so a row that is linked to the wrong column pays both.

    ``score(y) = sum_i (weights . x[i, y_i] + bias)``, over the rows that have a link (Taskar,
    Lacoste-Julien and Klein 2005).

    Args:
        n_features: how many features each link has.
        bias: learn a score that every link gets. It is regularised like every other weight.
        missed_link_cost: the cost of leaving out a true link. A higher one gives more links.
        wrong_link_cost: the cost of making a link that is not true.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.matching(n_features=1, missed_link_cost=3.0)
    >>> float(model.loss(np.zeros((2, 2, 1)), np.array([0, 1]), np.array([0, -1])))
    3.0
    """
    missed = validation.number("missed_link_cost", missed_link_cost, allow_zero=True)
    wrong = validation.number("wrong_link_cost", wrong_link_cost, allow_zero=True)
    return Matching(validation.integer("n_features", n_features), bool(bias), missed, wrong)
