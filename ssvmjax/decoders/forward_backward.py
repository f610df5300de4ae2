"""Sums over all the paths through a chain. Shapes: T positions, K labels."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.decoders.padding import checked_length
from ssvmjax.decoders.viterbi import mask_scores, safe_max

# While all transitions lie this close together, a term that underflows is too small to matter.
_MAX_SPREAD = 40.0

_Step = Callable[[Array], Array]


def forward_backward(
    unary: Float[Array, "T K"],
    transitions: Float[Array, "K K"],
    *,
    length: Int[Array, ""] | int | None = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> tuple[Float[Array, ""], Float[Array, "T K"], Float[Array, "K K"]]:
    """The marginals of ``p(y) = exp(score(y)) / Z``, where ``Z`` sums ``exp(score)`` over paths.

    This is the forward-backward algorithm (Rabiner 1989). The score and the arguments are
    those of `viterbi`.

    Returns:
        ``log Z``; the ``(T, K)`` probability of each label at each position,
        zero on padding; and the ``(K, K)`` expected count of each transition. If no path is
        allowed, they are minus infinity and zeros.

    >>> import jax.numpy as jnp, ssvmjax
    >>> _, labels, pairs = ssvmjax.decoders.forward_backward(jnp.zeros((3, 2)), jnp.zeros((2, 2)))
    >>> labels[0].tolist(), pairs[0].tolist()
    ([0.5, 0.5], [0.5, 0.5])
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    real = jnp.arange(len(unary)) < checked_length(length, len(unary))
    unary = jnp.where(real[:, None], unary, 0)
    tops, top = safe_max(unary, axis=1), safe_max(transitions.ravel(), axis=0)
    unary, transitions = unary - tops, transitions - top[0]

    # The backward pass is the derivative of the forward one.
    fast = jax.value_and_grad(functools.partial(_log_partition, _step_by_matmul), (0, 1))
    stable = jax.value_and_grad(functools.partial(_log_partition, _step_in_logs), (0, 1))
    is_narrow = transitions.min() > -_MAX_SPREAD
    value, (labels, pairs) = jax.lax.cond(is_narrow, fast, stable, unary, transitions, real)
    value += tops.sum() + top[0] * real[1:].sum(dtype=top.dtype)
    return value, jnp.where(labels > 1, 1, labels), pairs


def _log_partition(
    make_step: Callable[[Array], _Step], unary: Array, transitions: Array, real: Array
) -> Array:
    """The log-partition function. Messages are centred, so that long sums keep their precision."""
    arrive = make_step(transitions)

    def step(message: Array, at: tuple[Array, Array]) -> tuple[Array, Array]:
        here, is_real = at
        following = arrive(message) + here
        top = safe_max(following, axis=0)
        return jnp.where(is_real, following - top, message), jnp.where(is_real, top, 0)

    message, tops = jax.lax.scan(step, unary[0], (unary[1:], real[1:]))
    return jnp.where(real[0], _logsumexp(message) + tops.sum(), 0)


def _step_by_matmul(transitions: Array) -> _Step:
    """One step as a matrix product, which takes K exponentials and not K^2."""
    factors = jnp.exp(transitions)
    return lambda message: _safe_log(jnp.matmul(jnp.exp(message), factors, precision="highest"))


def _step_in_logs(transitions: Array) -> _Step:
    """One step for any scores. It is recomputed on the way back, to keep memory at T K."""
    return jax.checkpoint(  # type: ignore[attr-defined,no-any-return]
        lambda message: _logsumexp(message[:, None] + transitions), prevent_cse=False
    )


def _logsumexp(scores: Array) -> Array:
    """``logsumexp`` over the first axis, with a zero gradient where every score is forbidden."""
    top = safe_max(scores, axis=0)
    return _safe_log(jnp.exp(scores - top).sum(axis=0)) + top[0]


def _safe_log(total: Array) -> Array:
    return jnp.where(total == 0, -jnp.inf, jnp.log(jnp.where(total == 0, 1, total)))
