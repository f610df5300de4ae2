"""The weighted Hamming loss. Shapes: T positions, K labels."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from ssvmjax.core.model import Loss
from ssvmjax.structures.common.checks import Length, count_real, is_real
from ssvmjax.utils import trees


def loss(y_true: Int[Array, " T"], y: Int[Array, " T"], weights: Float[Array, " T"]) -> Loss:
    """The sum of the ``(T,)`` weights over the positions where the labels differ."""
    return jnp.sum(jnp.where(y_true != y, weights, 0))


def costs(
    y_true: Int[Array, " T"], n_labels: int, weights: Float[Array, " T"]
) -> Float[Array, "T K"]:
    """What each label at each position adds to `loss`."""
    return jnp.where(y_true[:, None] != jnp.arange(n_labels)[None, :], weights[:, None], 0)


def weights(
    y_true: Int[Array, " T"],
    length: Length,
    dtype: trees.DType,
    *,
    by_position: Float[Array, " T"] | None,
    by_label: Sequence[float] | None,
    normalize: bool,
) -> Float[Array, " T"]:
    """The cost of a wrong label at each position, zero from `length` on."""
    weights = jnp.asarray(jnp.ones(len(y_true)) if by_position is None else by_position, dtype)
    if by_label is not None:
        weights *= jnp.asarray(by_label, dtype)[y_true]
    if normalize:
        weights /= jnp.asarray(count_real(length, len(y_true)), dtype)
    return jnp.where(is_real(length, len(y_true)), weights, 0)
