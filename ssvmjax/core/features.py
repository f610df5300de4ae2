"""Dense and sparse linear maps from inputs to scores, and their host-side forms.

Shapes: D features, K outputs, S stored values in a row, U distinct columns in an example.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jaxtyping import Float, Int, Shaped

from ssvmjax.core.model import Columns
from ssvmjax.utils import trees, validation
from ssvmjax.utils.errors import InputError, Place

Matrix: TypeAlias = Any  # a NumPy array or a SciPy sparse matrix, on the host


class Sparse(NamedTuple):
    """Sparse rows as padded arrays: ``row[j]`` is the sum of the `values` whose index is `j`.

    `Data.from_arrays` takes them in place of dense features, and the joint feature of
    `models.custom` may return one. Padding has the value 0.

    Attributes:
        indices: ``(..., S)`` the column of each value or, with `columns`, its place in that.
        values: ``(..., S)``.
        columns: leave it out. Packing puts here the ``(U,)`` distinct columns of an example,
            which lets a solver touch only those.

    >>> import jax.numpy as jnp, ssvmjax
    >>> row = ssvmjax.Sparse(indices=jnp.array([3, 0]), values=jnp.array([2.0, 0.0]))
    >>> float(ssvmjax.models.binary(5, bias=False).scores({"weights": jnp.arange(5.0)}, row))
    6.0
    """

    indices: Any
    values: Any
    columns: Any = None


Features: TypeAlias = Float[Array, "... D"] | Sparse


def linear(weights: Float[Array, "K D"], x: Features) -> Float[Array, "... K"]:
    """The score that each row of `weights` gives to each row of `x`."""
    if scipy.sparse.issparse(x):
        raise TypeError("a SciPy matrix cannot enter a JAX function; convert it with ssvmjax.pack")
    if not isinstance(x, Sparse):
        return jnp.einsum("...d,kd->...k", x, weights, precision="highest")
    indices = x.indices if x.columns is None else jnp.asarray(x.columns)[x.indices]
    return jnp.sum(jnp.asarray(weights).T[indices] * x.values[..., None], axis=-2)


def score(weights: Float[Array, " D"], x: Features) -> Float[Array, "..."]:
    """The score that one vector of weights gives to each row of `x`."""
    if not isinstance(x, Sparse):
        return linear(weights[None, :], x)[..., 0]
    local = weights if x.columns is None else lookup(weights, x.columns)
    return jnp.sum(lookup(local, x.indices) * x.values, axis=-1)


def lookup(table: Shaped[Array, " N"], indices: Int[Array, "..."]) -> Shaped[Array, "..."]:
    """``table[indices]`` for indices known to be in range, which takes half the time."""
    return jnp.asarray(table).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def localize(x: Features) -> tuple[Columns, Features]:
    """`Local.localize` for a model that applies its ``"weights"`` to `x` with `linear`."""
    if isinstance(x, Sparse) and x.columns is not None:
        return {"weights": x.columns}, Sparse(x.indices, x.values)
    return {}, x


def matrix(
    x: Matrix, n_features: int, *, item: str, name: Callable[[int], object] | None = None
) -> Matrix:
    """`x` as a float array or CSR matrix, with a finite row of `n_features` for each `item`.

    `name` gives what a message calls the row that has a given number.
    """
    sparse = scipy.sparse.issparse(x)
    x = x if sparse else validation.real_array("the features", x)
    if x.ndim != 2 or x.shape[1] != n_features:
        raise ValueError(
            f"the features have shape {x.shape}, but the model needs shape ({item}s, {n_features})"
        )
    if sparse:
        if hasattr(x, "check_format"):  # SciPy takes indices on trust, and may crash on them
            x.check_format()
        x = x.tocsr()
    values = validation.real_array("the features", x.data) if sparse else x
    dtype = trees.float_dtype(values) if values.dtype != np.float32 else values.dtype
    if found := validation.first_unusable(values, dtype):
        index, problem = found
        if sparse:
            index = (int(np.searchsorted(x.indptr, index[0], "right")) - 1, x.indices[index[0]])
        row = Place(item, index[0]) if name is None else f"{item} {name(index[0])}"
        raise InputError(f"feature {index[1]} of ", row, f" is {problem}")
    return x.astype(dtype, copy=False)
