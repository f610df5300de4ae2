"""The best of a list of scores."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int


def argmax(scores: Float[Array, " K"]) -> Int[Array, ""]:
    """Find ``argmax_k scores[k]``.

    Returns:
        The index of the highest score; the first one on a tie.

    >>> import jax.numpy as jnp, ssvmjax
    >>> int(ssvmjax.decoders.argmax(jnp.array([1.0, 3.0, 3.0])))
    1
    """
    return jax.lax.argmax(jnp.asarray(scores), 0, jnp.int32)
