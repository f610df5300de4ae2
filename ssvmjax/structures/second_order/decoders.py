"""Chains that also score each three labels in a row. Shapes: T positions, K labels.

A message has a score for each pair of labels: the one before a position, and the one at it.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.structures.common.checks import Length, is_real
from ssvmjax.structures.common.lattice import (
    argmax,
    centre_scores,
    mask_scores,
    safe_log,
    safe_logsumexp,
    safe_max,
)
from ssvmjax.utils.user_mesh import on_any_mesh

# While all triples lie this close together, a term that underflows is too small to matter.
_MAX_SPREAD = 40.0

_Arrive = Callable[[Float[Array, "K K"]], Float[Array, "K K"]]


@on_any_mesh
def second_order_viterbi(
    unary: Float[Array, "T K"],
    transitions: Float[Array, "K K"],
    triples: Float[Array, "K K K"],
    *,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> Int[Array, " T"]:
    """The labels that maximise `viterbi`'s score plus ``sum_t triples[y_(t-2), y_(t-1), y_t]``.

    This is the algorithm of Viterbi (1967) on pairs of labels, exact in ``O(T K^3)`` steps. A
    score of minus infinity forbids its part. The other arguments are those of `viterbi`, but all
    positions share the transitions.

    Returns:
        ``(T,)`` labels, with 0 on padding. If no path is allowed, every real position gets -1.

    >>> import jax.numpy as jnp, ssvmjax
    >>> unary, triples = jnp.zeros((3, 2)), jnp.zeros((2, 2, 2)).at[1, 0, 1].set(1.0)
    >>> ssvmjax.decoders.second_order_viterbi(unary, jnp.zeros((2, 2)), triples).tolist()
    [1, 0, 1]
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    real = is_real(length, len(unary))
    unary, transitions, triples, _ = centre_with_triples(unary, transitions, triples, real)

    def arrive(message: Array) -> Array:
        return jnp.max(message[:, :, None] + triples, axis=0)

    def step_back(pair: Array, at: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        earlier_message, position, is_real = at
        previous, label = pair
        triple = jnp.where(position >= 2, triples[:, previous, label], 0)
        earlier_pair = jnp.stack([argmax(earlier_message[:, previous] + triple), previous])
        return jnp.where(is_real, earlier_pair, pair), label

    final, messages, _ = _pass_messages(arrive, unary, transitions, real)
    last_pair = jnp.stack(jnp.divmod(argmax(final.ravel()), len(final)))
    later = messages, jnp.arange(1, len(unary)), real[1:]
    first_pair, labels = jax.lax.scan(step_back, last_pair, later, reverse=True)
    path = jnp.where(final.max() > -jnp.inf, jnp.append(first_pair[1], labels), -1)
    return jnp.where(real, path, 0)


@on_any_mesh
def second_order_marginals(
    unary: Float[Array, "T K"],
    transitions: Float[Array, "K K"],
    triples: Float[Array, "K K K"],
    *,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> tuple[Float[Array, ""], Float[Array, "T K"], Float[Array, "K K"], Float[Array, "K K K"]]:
    """The marginals of ``p(y) = exp(score(y)) / Z``, where ``Z`` sums ``exp(score)`` over paths.

    This is the forward-backward algorithm (Rabiner 1989) on pairs of labels, in ``O(T K^3)``
    steps. The score and the arguments are those of `second_order_viterbi`.

    Returns:
        ``log Z``; the ``(T, K)`` probability of each label at each position, zero on padding;
        and the expected counts of the ``(K, K)`` transitions and of the ``(K, K, K)`` triples.
        If no path is allowed, they are minus infinity and zeros.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((4, 2)), jnp.zeros((2, 2)), jnp.zeros((2, 2, 2))
    >>> *_, triples = ssvmjax.decoders.second_order_marginals(*scores)
    >>> round(float(triples[0, 1, 0]), 3)
    0.25
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    real = is_real(length, len(unary))
    unary, transitions, triples, lost = centre_with_triples(unary, transitions, triples, real)

    # The backward pass is the derivative of the forward one.
    fast, stable = (
        jax.value_and_grad(functools.partial(_log_partition, make_arrive), (0, 1, 2))
        for make_arrive in (_arrive_by_matmul, _arrive_in_logs)
    )
    value, (labels, pair_counts, triple_counts) = jax.lax.cond(
        triples.min() > -_MAX_SPREAD, fast, stable, unary, transitions, triples, real
    )
    return value + lost, jnp.where(labels > 1, 1, labels), pair_counts, triple_counts


def centre_with_triples(
    unary: Array, transitions: Array, triples: Array, real: Array
) -> tuple[Float[Array, "T K"], Float[Array, "K K"], Float[Array, "K K K"], Float[Array, ""]]:
    """`centre_scores`, for the triples too."""
    k, triples = unary.shape[1], jnp.asarray(triples, unary.dtype)
    if transitions.shape != (k, k) or triples.shape != (k, k, k):
        raise ValueError(
            f"with {k} labels, transitions and triples need shapes {(k, k)} and {(k, k, k)}, "
            f"not {transitions.shape} and {triples.shape}"
        )
    unary, transitions, lost = centre_scores(unary, transitions, real)
    top = safe_max(triples, axis=(0, 1, 2))
    return unary, transitions, triples - top, lost + top.squeeze() * real[2:].sum(dtype=top.dtype)


def _pass_messages(
    arrive: _Arrive, unary: Array, transitions: Array, real: Array
) -> tuple[Float[Array, "K K"], Float[Array, "T-1 K K"], Float[Array, ""]]:
    """The forward pass, in which `arrive` adds the triples and reduces over their first label.

    Returns:
        The message of the last real position, those of positions 0 to T - 2, and what the first
        of these three lost by being centred at each step.
    """

    def step(message: Array, at: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        here, position, is_real = at
        arriving = jnp.where(position >= 2, arrive(message), message[0][:, None])
        following = arriving + transitions + here[None, :]
        top = safe_max(following, axis=(0, 1))
        return jnp.where(is_real, following - top, message), (message, jnp.where(is_real, top, 0))

    # No label comes before the first, so its message has one row.
    first = jnp.full_like(transitions, -jnp.inf).at[0].set(unary[0])
    later = unary[1:], jnp.arange(1, len(unary)), real[1:]
    final, outputs = jax.lax.scan(step, first, later)
    messages, tops = outputs
    return final, messages, tops.sum()


def _log_partition(
    make_arrive: Callable[[Array], _Arrive],
    unary: Array,
    transitions: Array,
    triples: Array,
    real: Array,
) -> Float[Array, ""]:
    final, _, lost = _pass_messages(make_arrive(triples), unary, transitions, real)
    return jnp.where(real[0], safe_logsumexp(final.ravel()) + lost, 0)


def _arrive_by_matmul(triples: Array) -> _Arrive:
    """A step as a matrix product for each middle label. It takes K^2 exponentials and not K^3."""
    factors = jnp.exp(triples).swapaxes(0, 1)

    def arrive(message: Array) -> Array:
        tops = safe_max(message, axis=0)
        sums = jnp.einsum("ab,bac->bc", jnp.exp(message - tops), factors, precision="highest")
        return safe_log(sums) + tops.T

    return arrive


def _arrive_in_logs(triples: Array) -> _Arrive:
    """A step for any scores. It is recomputed on the way back, to keep memory at T K^2."""
    return jax.checkpoint(  # type: ignore[attr-defined,no-any-return]
        lambda message: safe_logsumexp(message[:, :, None] + triples), prevent_cse=False
    )
