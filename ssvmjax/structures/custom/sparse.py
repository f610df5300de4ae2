"""A model from a sparse joint feature. Shapes: U columns that an example's outputs can use.

The scores are the weights at those columns, and the parts are ``Phi`` there. So what a solver
keeps for an example, and what a step touches, has U entries, however many weights there are.
"""

import dataclasses
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.features import Matrix, Sparse
from ssvmjax.core.model import Columns, Input, Output, Params, Parts, Scores
from ssvmjax.structures.base import static
from ssvmjax.structures.common.checks import nan_unless
from ssvmjax.structures.custom.dense import Custom, Inference, NumpyCustom, Padded, to_host
from ssvmjax.utils import trees


class Located(NamedTuple):
    """A user's input with its columns, in rising order. Only the first of equal ones is used."""

    x: Input
    columns: Any  # (U,) integers, in JAX or NumPy


class _LocalPadded(Padded):
    """A padded input whose weights have been cut down to its columns."""


@dataclasses.dataclass(frozen=True)
class SparseWeights:
    """The weights as JAX decoders see them: ``w[indices]`` reads them, and nothing else does."""

    columns: Int[Array, " U"]
    values: Float[Array, " U"]

    __iter__ = None  # Python would go on indexing for ever

    def __getitem__(self, indices: Int[Array, "..."]) -> Float[Array, "..."]:
        places, is_listed = _find(self.columns, jnp.asarray(indices), jnp)
        return jnp.where(is_listed, jnp.asarray(self.values)[places], 0)


@static
class SparseCustom(Custom):
    """The model that `custom` builds from JAX functions and `columns`."""

    column_function: Callable[[Input], Any]

    @property
    def n_features(self) -> int:
        """How many weights there are."""
        return self.shapes[0][0]

    def localize(self, x: Input) -> tuple[Columns, Input]:
        located = self._locate(x)
        return {"weights": located.columns}, located

    def scores(self, params: Params, x: Input) -> Scores:
        weights = jnp.asarray(params["weights"])
        return weights if isinstance(x, Located) else weights[self._locate(x).columns]

    def _feature(self, x: Input, y: Output) -> Parts:
        x, columns = self._locate(x)
        indices, values = _entries(self.feature_function(x, y), jnp)
        places, is_listed = _find(columns, indices, jnp)
        zeros = jnp.zeros(len(columns), trees.float_dtype(x))
        parts = zeros.at[places].add(values.astype(zeros.dtype))
        return nan_unless(jnp.all(is_listed | (values == 0)), parts)

    def _loss(self, x: Input, y_true: Output, y: Output) -> ArrayLike:
        return self.loss_function(x.x if isinstance(x, Located) else x, y_true, y)

    def _call(self, function: Inference, scores: Scores, x: Input, *y_true: Output) -> Output:
        x, columns = self._locate(x)
        return function(SparseWeights(columns, scores), x, *y_true)

    def _locate(self, x: Input) -> Located:
        if isinstance(x, Located):
            return x
        return Located(x, jnp.sort(self._list_columns(x, jnp)))

    def _list_columns(self, x: Input, xp: ModuleType) -> Any:
        """The user's columns, in JAX or NumPy. One that is out of range is taken for padding."""
        columns = _require_integers("columns", xp.asarray(self.column_function(x)).ravel())
        columns = columns if columns.size else xp.zeros(1, int)
        return xp.clip(columns.astype(int), 0, self.n_features - 1)


@static
class NumpySparseCustom(SparseCustom, NumpyCustom):
    """The model that `custom` builds from NumPy functions and `columns`."""

    def localize(self, x: Input) -> tuple[Columns, Input]:
        return {"weights": self._columns(x)}, _LocalPadded(*x)

    def scores(self, params: Params, x: Input) -> Scores:
        weights = jnp.asarray(params["weights"])
        return weights if isinstance(x, _LocalPadded) else weights[self._columns(x)]

    def _feature(self, x: Input, y: Output) -> Parts:
        x, columns = self._locate(x)
        feature = self.feature_function(x, y)
        if scipy.sparse.issparse(feature):
            feature = self._read_scipy(feature)
        indices, values = _entries(feature, np)
        places, is_listed = _find(columns, indices, np)
        if (is_stray := ~is_listed & (values != 0)).any():
            raise ValueError(
                f"joint_feature uses the index {indices[is_stray][0]}, which is not among those "
                f"from 0 to {self.n_features - 1} that `columns` lists for this input"
            )
        return np.bincount(places, values, minlength=len(columns))

    def _call(self, function: Inference, scores: Scores, x: Input, *y_true: Output) -> Output:
        x, columns = self._locate(x)
        weights = np.zeros(self.n_features, scores.dtype)  # pages that stay zero take no memory
        weights[columns] = scores[: len(columns)]
        return function(weights, x, *y_true)

    def _locate(self, x: Input) -> Located:
        if isinstance(x, Located):
            return x
        x = to_host(x)
        return Located(x, np.unique(self._list_columns(x, np)))

    def _columns(self, x: Input) -> Int[Array, " U"]:
        columns: Array = self._locate(x.x if isinstance(x, Padded) else x).columns
        return columns

    def _prepare_input(self, x: Input) -> Located:
        return self._locate(x)

    def _zero_scores(self, x: Located) -> Scores:
        return np.zeros(len(x.columns))

    def _parts_type(self, x: Input) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self._columns(x).shape, trees.float_dtype(x))

    def _read_scipy(self, feature: Matrix) -> Sparse:
        if feature.shape not in ((self.n_features,), (1, self.n_features)):
            raise ValueError(
                f"joint_feature returned shape {feature.shape}, but params_shape is "
                f"{self.n_features}"
            )
        entries = feature.tocoo()
        return Sparse(entries.coords[-1], entries.data)


def _entries(feature: object, xp: ModuleType) -> tuple[Any, Any]:
    """The indices and the values of a joint feature, as two vectors."""
    if not isinstance(feature, Sparse):
        raise TypeError(
            "custom was given `columns`, so joint_feature must return an ssvmjax.Sparse, not "
            f"a {type(feature).__name__}"
        )
    indices = _require_integers("joint_feature", xp.asarray(feature.indices))
    values = xp.asarray(feature.values)
    if values.shape not in ((), indices.shape):
        raise ValueError(
            f"joint_feature returned indices of shape {indices.shape} and values of shape "
            f"{values.shape}, but needs a value for each index, or one for all"
        )
    return indices.ravel(), xp.broadcast_to(values, indices.shape).ravel()


def _require_integers(name: str, indices: Any) -> Any:
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"{name} must return integer indices, not {indices.dtype}")
    return indices


def _find(
    columns: Any, indices: Any, xp: ModuleType
) -> tuple[Int[Array, "..."], Bool[Array, "..."]]:
    """The first place of each index among the sorted columns, and whether it is there at all."""
    places = xp.minimum(xp.searchsorted(columns, indices), len(columns) - 1)
    return places, columns[places] == indices
