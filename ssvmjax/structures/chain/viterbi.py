"""The best path through a chain. Shapes: T positions, K labels."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.structures.common.argmax import argmax
from ssvmjax.structures.common.lattice import Transitions, mask_scores, safe_max, scan_positions
from ssvmjax.structures.common.padding import checked_length
from ssvmjax.utils import xla

MOST_UNROLLED = 32


def viterbi(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    length: Int[Array, ""] | int | None = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> Int[Array, " T"]:
    """The labels that maximise ``sum_t unary[t, y_t] + sum_t transitions[y_(t-1), y_t]``.

    This is the algorithm of Viterbi (1967), exact in ``O(T K^2)`` steps. A score of minus
    infinity forbids its part. Scores narrower than float32 are summed in float32.

    Args:
        unary: ``(T, K)`` scores of each label at each position.
        transitions: ``(K, K)`` scores, indexed by the previous label and then the next. Or
            ``(T-1, K, K)`` by position, where ``transitions[t]`` joins positions t and t + 1.
        length: how many positions are real: one integer from 0 to T. The rest are padding, which
            may hold any scores and gets label 0.
        allowed_labels: ``(T, K)`` booleans. A row with one true entry fixes that label.
        allowed_transitions: ``(K, K)`` booleans.

    Returns:
        ``(T,)`` labels. If no path is allowed, every real position gets -1.

    >>> import jax.numpy as jnp, ssvmjax
    >>> unary = jnp.array([[2.0, 0.0], [0.0, 1.0], [2.0, 0.0]])
    >>> ssvmjax.decoders.viterbi(unary, jnp.eye(2)).tolist()
    [0, 0, 0]
    """
    if jnp.ndim(unary) == 2 and len(unary) == 0:
        checked_length(length, 0)
        return jnp.zeros(0, jnp.int32)
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    positions = jnp.arange(len(unary))
    last = checked_length(length, len(unary)) - 1

    # Keeping the maxima, and taking one argmax a position on the way back, is several times
    # faster in XLA than keeping back-pointers.
    forward = _forward if xla.platform() == "cpu" else _forward_in_few_launches
    best = forward(_subtract_max(unary), transitions)

    def backward(label: Array, at: tuple[Array, Array], onward: Array) -> tuple[Array, Array]:
        position, best = at
        label = argmax(best + jnp.where(position < last, onward.T[label], 0))
        return label, label

    start = jnp.zeros_like(unary[0, 0], jnp.int32)
    _, path = scan_positions(backward, start, (positions, best), transitions, reverse=True)
    path = jnp.where(jnp.max(best[last]) > -jnp.inf, path, -1)
    return jnp.where(positions <= last, path, 0)


def _forward(unary: Float[Array, "T K"], transitions: Transitions) -> Float[Array, "T K"]:
    """The best score of a path up to each position and label, less a constant for each position."""

    def step(arriving: Array, here: Array, onward: Array) -> tuple[Array, Array]:
        best = _subtract_max(arriving + here)
        return max_plus(best, onward), best

    return scan_positions(step, jnp.zeros_like(unary[0]), unary, transitions)[1]


def _forward_in_few_launches(
    unary: Float[Array, "T K"], transitions: Transitions
) -> Float[Array, "T K"]:
    """`_forward`, with each maximum subtracted a step later, so that a position is one launch."""

    def step(arriving: Array, here: Array, onward: Array) -> tuple[Array, Array]:
        best = arriving + here
        top = max_plus(best, jnp.zeros_like(onward[:, :1]))
        return max_plus(best, onward) - jnp.where(top > -jnp.inf, top, 0), arriving

    return unary + scan_positions(step, jnp.zeros_like(unary[0]), unary, transitions)[1]


def _subtract_max(scores: Array) -> Array:
    """Scores less their maximum over labels, so that long or large sums keep their precision."""
    return scores - safe_max(scores, axis=-1)


def max_plus(best: Float[Array, " K"], transitions: Float[Array, "K K"]) -> Float[Array, " K"]:
    """The best score of arriving at each label. For few labels, unrolled is faster in vmap."""
    if len(best) > MOST_UNROLLED:
        return jnp.max(best[:, None] + transitions, axis=0)
    return functools.reduce(jax.lax.max, [best[k] + transitions[k] for k in range(len(best))])
