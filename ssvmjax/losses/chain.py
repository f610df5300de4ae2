"""The losses of a sequence of labels. Shapes: T positions, K labels."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.decoders.forward_backward import log_partition
from ssvmjax.decoders.lattice import Transitions, centre_scores, mask_scores
from ssvmjax.decoders.viterbi import viterbi
from ssvmjax.losses import common

_Loss = Callable[[Array, Array, Array, Array], Array]


def chain_hinge(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "... K K"],
    labels: Int[ArrayLike, "*batch T"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The structured hinge of a chain: ``max_y [errors(y) + score(y)] - score(labels)``.

    Here ``score(y) = sum_t unary[t, y_t] + sum_t transitions[y_(t-1), y_t]``, and ``errors`` counts
    the wrong labels (Taskar, Guestrin and Koller 2003). Minus infinity forbids a part.

    Args:
        unary: ``(..., T, K)`` scores of each label at each position.
        transitions: ``(K, K)`` scores, indexed by the previous label and then the next. Or
            ``(..., T-1, K, K)`` by position, where entry ``t - 1`` leads into position t. Or
            ``(..., 1, K, K)``, for one table an example.
        labels: ``(..., T)`` integers from 0 to K - 1.
        mask: ``(..., T)`` booleans, true at the real positions. The others are as if absent,
            whatever they hold. Two positions with a hole between them are neighbours, joined by
            the transitions that lead into the later one.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> unary, labels = jnp.zeros((2, 3, 4)), jnp.array([[0, 1, 2], [3, -100, 1]])
    >>> ssvmjax.losses.chain_hinge(unary, jnp.zeros((4, 4)), labels, mask=labels >= 0).tolist()
    [3.0, 2.0]
    """
    return _map_batch(_HINGE, unary, transitions, labels, mask)


def chain_crf(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "... K K"],
    labels: Int[ArrayLike, "*batch T"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The negative log-likelihood of a chain: ``log sum_y exp(score(y)) - score(labels)``.

    This is the conditional random field of Lafferty, McCallum and Pereira (2001). It has
    derivatives of every order. The score and the arguments are those of `chain_hinge`.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> loss = ssvmjax.losses.chain_crf(jnp.zeros((3, 2)), jnp.zeros((2, 2)), jnp.array([0, 1, 1]))
    >>> round(float(jnp.exp(-loss)), 3)  # one of eight paths
    0.125
    """
    return _map_batch(_CRF, unary, transitions, labels, mask)


def _map_batch(
    loss: Callable[..., Array],
    unary: ArrayLike,
    transitions: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
) -> Array:
    """Check the arguments, and run `loss` on each sequence."""
    unary = common.as_scores("unary", unary, "positions", "labels")
    batch, (size, n_labels) = unary.shape[:-2], unary.shape[-2:]
    transitions = _as_transitions(transitions, batch, size, n_labels)
    labels = common.as_labels("labels", labels, batch, (size,))
    mask = common.as_mask("mask", mask, batch, (size,))
    is_good = ~mask | ((labels >= 0) & (labels < n_labels))
    common.check_labels(
        "labels", labels, is_good, f"must be from 0 to {n_labels - 1}, or be masked"
    )

    arrays = unary, labels, mask, is_good
    if transitions.ndim == 2:
        return common.map_examples(loss, batch, *arrays, transitions=transitions)
    return common.map_examples(loss, batch, *arrays, transitions)


def _as_transitions(value: ArrayLike, batch: common.Shape, size: int, n_labels: int) -> Array:
    """Transitions that all examples share, or else ``(*batch, T-1, K, K)``."""
    transitions = common.as_scores("transitions", value, "labels", "labels")
    table = n_labels, n_labels
    if transitions.shape == table:
        return transitions
    if transitions.shape[-3:] not in ((size - 1, *table), (1, *table)):
        raise ValueError(
            f"transitions has shape {transitions.shape}, but {size} positions and {n_labels} "
            f"labels need shape {table} or (..., {size - 1}, {n_labels}, {n_labels})"
        )
    transitions = common.broadcast("transitions", transitions, batch, transitions.shape[-3:])
    return jnp.broadcast_to(transitions, (*batch, size - 1, *table))


def _sequence_loss(
    loss: _Loss,
    unary: Float[Array, "T K"],
    labels: Int[Array, " T"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Transitions,
) -> Float[Array, ""]:
    """Move the real positions to the front, where the decoders want them, and run `loss`."""
    unary, transitions = mask_scores(unary, transitions, None, None)
    order = jnp.argsort(~mask, stable=True)
    real = mask[order]
    labels = jnp.where(real, labels[order], 0)
    if transitions.ndim == 3:
        transitions = transitions[order[1:] - 1]
    unary, transitions, _ = centre_scores(unary[order], transitions, real)

    value = loss(unary, transitions, labels, real)
    is_forbidden = jnp.isneginf(_score_positions(unary, transitions, labels, real)).any()
    return common.mark_faults(
        value, unary, transitions, is_valid=is_good.all(), is_forbidden=is_forbidden
    )


def _hinge(unary: Array, transitions: Array, labels: Array, real: Array) -> Array:
    is_wrong = labels[:, None] != jnp.arange(unary.shape[1])[None, :]
    augmented = unary + is_wrong
    rival = viterbi(*jax.lax.stop_gradient((augmented, transitions)), length=real.sum())
    score = functools.partial(_score_positions, augmented, transitions, real=real)
    value = jnp.sum(score(rival) - score(labels))
    return jnp.where(value < 0, 0, value)  # only rounding can make it negative


def _crf(unary: Array, transitions: Array, labels: Array, real: Array) -> Array:
    true_score = _score_positions(unary, transitions, labels, real).sum()
    return log_partition(unary, transitions, real) - true_score


def _score_positions(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    path: Int[Array, " T"],
    real: Bool[Array, " T"],
) -> Float[Array, " T"]:
    """What each real position adds to a path's score: its label, and the transition into it."""
    positions = jnp.arange(len(path))
    if transitions.ndim == 2:
        steps = transitions[path[:-1], path[1:]]
    else:
        steps = transitions[positions[:-1], path[:-1], path[1:]]
    return jnp.where(real, unary[positions, path] + jnp.pad(steps, (1, 0)), 0)


_HINGE = functools.partial(_sequence_loss, _hinge)
_CRF = functools.partial(_sequence_loss, _crf)
