"""Dense and sparse linear maps from inputs to scores, and their host-side forms.

Shapes: D features, K outputs, S stored values in a row, U distinct columns in an example.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from ssvmjax.utils import row_products, trees, validation, xla

# Up to this many weights stay in a processor's cache from one row to the next.
_CACHED_WEIGHTS = 1 << 15


class Sparse(NamedTuple):
    """Sparse rows as padded arrays. Padding has the value 0.

    Attributes:
        indices: ``(..., S)`` the column of each value or, with `columns`, its place in that.
        values: ``(..., S)``.
        columns: ``(U,)`` the distinct columns in use, which lets a solver touch only those.
    """

    indices: Any
    values: Any
    columns: Any = None


Features: TypeAlias = jax.Array | Sparse


def linear(weights: jax.Array, x: Features, length: Any = None) -> jax.Array:
    """The scores ``(..., K)`` that weights ``(K, D)`` give to rows ``(..., D)``.

    If a matrix has a `length`, the rows from there on are padding, and may score 0.
    """
    if scipy.sparse.issparse(x):
        raise TypeError("a SciPy matrix cannot enter a JAX function; convert it with ssvmjax.pack")
    if not isinstance(x, Sparse):
        if xla.active() and x.ndim == 2 and weights.size <= _CACHED_WEIGHTS:
            x, weights = (v.astype(jnp.result_type(x, weights)) for v in (x, weights))
            return row_products.dense(weights, x, len(x) if length is None else length)
        return jnp.einsum("...d,kd->...k", x, weights, precision="highest")
    indices = x.indices if x.columns is None else jnp.asarray(x.columns)[x.indices]
    if not xla.active():
        return jnp.sum(jnp.asarray(weights).T[indices] * x.values[..., None], axis=-2)
    rows = [v.reshape(-1, v.shape[-1]) for v in (indices, x.values)]
    scores = row_products.sparse(weights.T, *rows, len(rows[0]) if length is None else length)
    return scores.reshape(*indices.shape[:-1], len(weights))


def score(weights: jax.Array, x: Features) -> jax.Array:
    """`linear` for one output: the scores ``(...)`` that weights ``(D,)`` give."""
    if not isinstance(x, Sparse):
        return linear(weights[None, :], x)[..., 0]
    local = weights if x.columns is None else lookup(weights, x.columns)
    return jnp.sum(lookup(local, x.indices) * x.values, axis=-1)


def lookup(table: jax.Array, indices: Any) -> jax.Array:
    """``table[indices]`` for indices known to be in range, which takes half the time."""
    return jnp.asarray(table).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def localize(x: Features) -> tuple[Mapping[str, jax.Array], Features]:
    """`Local.localize` for a model that applies its ``"weights"`` to `x` with `linear`."""
    if isinstance(x, Sparse) and x.columns is not None:
        return {"weights": x.columns}, Sparse(x.indices, x.values)
    return {}, x


def localize_field(x: Any) -> tuple[Mapping[str, jax.Array], Any]:
    """`localize` for a named tuple that holds the rows in its field ``features``."""
    columns, local = localize(x.features)
    return columns, x._replace(features=local)


def matrix(x: Any, n_features: int, *, item: str, name: Callable[[int], object] = int) -> Any:
    """`x` as a float array or CSR matrix, with a finite row of `n_features` for each `item`.

    `name` gives what a message calls the row that has a given number.
    """
    sparse = scipy.sparse.issparse(x)
    x = x if sparse else validation.real_array("the features", x)
    if x.ndim != 2 or x.shape[1] != n_features:
        raise ValueError(
            f"the features have shape {x.shape}, but the model needs shape ({item}s, {n_features})"
        )
    x = x.tocsr() if sparse else x
    values = validation.real_array("the features", x.data) if sparse else x
    dtype = trees.float_dtype(values) if values.dtype != np.float32 else values.dtype
    if found := validation.first_unusable(values, dtype):
        index, problem = found
        if sparse:
            index = (int(np.searchsorted(x.indptr, index[0], "right")) - 1, x.indices[index[0]])
        raise ValueError(f"feature {index[1]} of {item} {name(index[0])} is {problem}")
    return x.astype(dtype, copy=False)


def sparse_rows(x: Any, *, local: bool) -> Sparse:
    """The rows of a CSR matrix as ``(rows, S)`` arrays; `local` adds their distinct columns."""
    counts = np.diff(x.indptr)
    stored = np.arange(max(1, counts.max(initial=0))) < counts[:, None]
    indices, values = np.zeros(stored.shape, np.int32), np.zeros(stored.shape, x.dtype)
    columns, places = None, x.indices[: x.nnz]
    if local:
        columns, places = np.unique(places, return_inverse=True)
        columns = columns if x.nnz else np.zeros(1, np.int32)
    indices[stored], values[stored] = places, x.data[: x.nnz]
    return Sparse(indices, values, columns)
