"""The `length` argument, which tells a decoder where the padding starts."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Int


def checked_length(length: Int[Array, ""] | int | None, size: int) -> Int[Array, ""] | int:
    """Return `length` as one integer from 0 to `size`; None means `size`.

    Its shape and type are always checked. A traced value cannot be, so it is clipped to the range.
    """
    if length is None:
        return size
    array = length if hasattr(length, "dtype") else jnp.asarray(length)
    if jnp.shape(array) != ():
        raise ValueError(
            f"length has shape {jnp.shape(array)}, but must be one integer. For a mask, pass its "
            "sum; for a batch, use jax.vmap"
        )
    if not jnp.issubdtype(jnp.result_type(array), jnp.integer):
        raise TypeError(f"length must be an integer, not {jnp.result_type(array)}")
    if isinstance(length, jax.core.Tracer):
        return jnp.clip(jnp.asarray(length).astype(jnp.int32), 0, size)
    if not 0 <= int(length) <= size:
        raise ValueError(f"length is {length}, but must be from 0 to the padded size, {size}")
    return int(length)
