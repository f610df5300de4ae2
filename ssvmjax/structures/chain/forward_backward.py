"""Sums over all the paths through a chain. Shapes: T positions, K labels."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.structures.common.lattice import (
    Transitions,
    centre_scores,
    mask_scores,
    safe_log,
    safe_logsumexp,
    safe_max,
    scan_positions,
)
from ssvmjax.structures.common.padding import checked_length

# While all transitions lie this close together, a term that underflows is too small to matter.
_MAX_SPREAD = 40.0


def forward_backward(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    length: Int[Array, ""] | int | None = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> tuple[Float[Array, ""], Float[Array, "T K"], Transitions]:
    """The marginals of ``p(y) = exp(score(y)) / Z``, where ``Z`` sums ``exp(score)`` over paths.

    This is the forward-backward algorithm (Rabiner 1989). The score and the arguments are
    those of `viterbi`.

    Returns:
        ``log Z``; the ``(T, K)`` probability of each label at each position,
        zero on padding; and the expected count of each transition, shaped like `transitions`.
        If no path is allowed, they are minus infinity and zeros.

    >>> import jax.numpy as jnp, ssvmjax
    >>> _, labels, pairs = ssvmjax.decoders.forward_backward(jnp.zeros((3, 2)), jnp.zeros((2, 2)))
    >>> labels[0].tolist(), pairs[0].tolist()
    ([0.5, 0.5], [0.5, 0.5])
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    real = jnp.arange(len(unary)) < checked_length(length, len(unary))
    unary, transitions, lost = centre_scores(unary, transitions, real)

    # The backward pass is the derivative of the forward one.
    fast, stable = (jax.value_and_grad(total, (0, 1)) for total in (_sum_by_matmul, _sum_in_logs))
    if transitions.ndim == 3:  # the fast way would save no exponentials
        value, (labels, pairs) = stable(unary, transitions, real)
    else:
        is_narrow = transitions.min() > -_MAX_SPREAD
        value, (labels, pairs) = jax.lax.cond(is_narrow, fast, stable, unary, transitions, real)
    return value + lost, jnp.where(labels > 1, 1, labels), pairs


def _sum_by_matmul(unary: Array, transitions: Array, real: Array) -> Array:
    """``log Z`` with a matrix product a step, which takes K exponentials and not K^2."""

    def arrive(message: Array, factors: Array) -> Array:
        return safe_log(jnp.matmul(jnp.exp(message), factors, precision="highest"))

    return _sum_paths(arrive, unary, jnp.exp(transitions), real)


def _sum_in_logs(unary: Array, transitions: Array, real: Array) -> Array:
    """``log Z`` for any scores. Each step is recomputed on the way back, to keep memory at T K."""

    def arrive(message: Array, onward: Array) -> Array:
        return safe_logsumexp(message[:, None] + onward)

    recomputed = jax.checkpoint(arrive, prevent_cse=False)  # type: ignore[attr-defined]
    return _sum_paths(recomputed, unary, transitions, real)


def _sum_paths(
    arrive: Callable[[Array, Array], Array], unary: Array, transitions: Array, real: Array
) -> Array:
    """The forward pass. Messages are centred, so that long sums keep their precision."""

    def step(message: Array, at: tuple[Array, Array], onward: Array) -> tuple[Array, Array]:
        here, is_real = at
        following = arrive(message, onward) + here
        top = safe_max(following, axis=0)
        return jnp.where(is_real, following - top, message), jnp.where(is_real, top, 0)

    message, tops = scan_positions(step, unary[0], (unary[1:], real[1:]), transitions)
    return jnp.where(real[0], safe_logsumexp(message) + tops.sum(), 0)
