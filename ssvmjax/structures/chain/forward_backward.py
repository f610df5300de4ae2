"""The distribution over a chain's paths: its marginals, its samples and its entropy.

Shapes: T positions, K labels. The last two use the chance of each label given the one after it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from ssvmjax.structures.common.checks import Length, is_real
from ssvmjax.structures.common.lattice import (
    Transitions,
    argmax,
    centre_scores,
    mask_scores,
    safe_log,
    safe_logsumexp,
    safe_max,
    scan_positions,
)
from ssvmjax.utils.user_mesh import on_any_mesh

# While all transitions lie this close together, a term that underflows is too small to matter.
_MAX_SPREAD = 40.0


@on_any_mesh
def forward_backward(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    length: Length = None,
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
    real = is_real(length, len(unary))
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


@on_any_mesh
def sample_chain(
    key: PRNGKeyArray,
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> Int[Array, " T"]:
    """Draw one path from ``p(y) = exp(score(y)) / Z``.

    The draw is exact: it filters forwards and samples backwards (Carter and Kohn 1994). For many
    paths, `jax.vmap` over keys; they then share the ``O(T K^2)`` forward pass, and each takes
    ``O(T K)`` steps. The score and the other arguments are those of `viterbi`.

    Returns:
        ``(T,)`` labels, with 0 on padding. If no path is allowed, every real position gets -1.

    >>> import jax, jax.numpy as jnp, ssvmjax
    >>> unary, never_stay = jnp.zeros((3, 2)), jnp.log(1 - jnp.eye(2))
    >>> path = ssvmjax.decoders.sample_chain(jax.random.key(0), unary, never_stay)
    >>> path.tolist() in ([0, 1, 0], [1, 0, 1])
    True
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    real = is_real(length, len(unary))
    unary, transitions, _ = centre_scores(unary, transitions, real)

    def forward(message: Array, at: tuple[Array, Array], onward: Array) -> tuple[Array, Array]:
        here, is_real = at
        return jnp.where(is_real, _advance(message, onward, here), message), message

    # The highest score after Gumbel noise is a draw from the scores' softmax.
    def backward(
        label: Array, at: tuple[Array, Array, Array], onward: Array
    ) -> tuple[Array, Array]:
        message, noise, is_real = at
        scores = message + onward[:, label]
        earlier = argmax(scores - safe_max(scores, axis=0) + noise)
        return jnp.where(is_real, earlier, label), label

    final, messages = scan_positions(forward, unary[0], (unary[1:], real[1:]), transitions)
    noise = jax.random.gumbel(key, unary.shape, unary.dtype)
    last, steps = argmax(final + noise[-1]), (messages, noise[:-1], real[1:])
    first, later = scan_positions(backward, last, steps, transitions, reverse=True)
    path = jnp.where(final.max() > -jnp.inf, jnp.append(first, later), -1)
    return jnp.where(real, path, 0)


@on_any_mesh
def chain_entropy(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> Float[Array, ""]:
    """The entropy ``-sum_y p(y) log p(y)`` of ``p(y) = exp(score(y)) / Z``, over whole paths.

    This is the recursion of Hernando, Crespi and Cybenko (2005), in ``O(T K^2)`` steps. It adds no
    negative term, so large scores cost it no precision. `jax.grad` goes through it. The score and
    the arguments are those of `viterbi`.

    Returns:
        The entropy in nats. It is 0 if no position is real, or no path is allowed.

    >>> import jax.numpy as jnp, ssvmjax
    >>> entropy = ssvmjax.decoders.chain_entropy(jnp.zeros((3, 2)), jnp.zeros((2, 2)))
    >>> round(float(entropy / jnp.log(2)), 3)  # in bits
    3.0
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    real = is_real(length, len(unary))
    unary, transitions, _ = centre_scores(unary, transitions, real)

    # `entropies[k]` is that of the earlier labels, given that this position has label k.
    def step(
        carry: tuple[Array, Array], at: tuple[Array, Array], onward: Array
    ) -> tuple[tuple[Array, Array], None]:
        (message, entropies), (here, is_real) = carry, at
        following = _add_choice(message[:, None] + onward, entropies[:, None])
        message = jnp.where(is_real, _advance(message, onward, here), message)
        return (message, jnp.where(is_real, following, entropies)), None

    # Each step is recomputed on the way back, to keep the gradient's memory at T K.
    recomputed = jax.checkpoint(step, prevent_cse=False)  # type: ignore[attr-defined]
    start = unary[0], jnp.zeros_like(unary[0])
    (final, entropies), _ = scan_positions(recomputed, start, (unary[1:], real[1:]), transitions)
    return jnp.where(real[0], _add_choice(final, entropies), 0)


def _advance(
    message: Float[Array, " K"], onward: Float[Array, "K K"], here: Float[Array, " K"]
) -> Float[Array, " K"]:
    """The log of the summed weights of the paths into each next label, less their highest."""
    following = safe_logsumexp(message[:, None] + onward) + here
    return following - safe_max(following, axis=0)


def _add_choice(scores: Array, entropies: Array) -> Array:
    """The entropy of a choice by the softmax along axis 0, plus the mean of the `entropies`."""
    scores -= safe_max(scores, axis=0)
    is_forbidden = jnp.isneginf(scores)
    log_total = safe_logsumexp(scores)[None]
    log_chances = jnp.where(is_forbidden, 0, scores - log_total)
    return jnp.where(is_forbidden, 0, jnp.exp(log_chances) * (entropies - log_chances)).sum(axis=0)
