"""The weighted Hamming loss. Shapes: T positions, K labels."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp


def loss(y_true: jax.Array, y: jax.Array, weights: jax.Array) -> jax.Array:
    """The sum of the ``(T,)`` weights over the positions where the labels differ."""
    return jnp.sum(jnp.where(y_true != y, weights, 0))


def costs(y_true: jax.Array, n_labels: int, weights: jax.Array) -> jax.Array:
    """``(T, K)``: what each label at each position adds to `loss`."""
    return jnp.where(y_true[:, None] != jnp.arange(n_labels)[None, :], weights[:, None], 0)


def weights(
    y_true: jax.Array,
    length: Any,
    dtype: Any,
    *,
    by_position: Any,
    by_label: Sequence[float] | None,
    normalize: bool,
) -> jax.Array:
    """``(T,)`` the cost of a wrong label at each position, zero from `length` on."""
    weights = jnp.asarray(jnp.ones(len(y_true)) if by_position is None else by_position, dtype)
    if by_label is not None:
        weights *= jnp.asarray(by_label, dtype)[y_true]
    if normalize:
        weights /= jnp.asarray(length, dtype)
    return jnp.where(jnp.arange(len(y_true)) < length, weights, 0)
