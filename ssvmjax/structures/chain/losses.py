"""The losses of a sequence of labels. Shapes: T positions, K labels."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses as common
from ssvmjax.structures.chain import sequence_losses as sequences
from ssvmjax.structures.chain.forward_backward import forward_backward
from ssvmjax.structures.chain.viterbi import viterbi
from ssvmjax.structures.common.lattice import Transitions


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
    unary, labels, mask, is_good = sequences.as_labelled(unary, labels, mask)
    return sequences.map_chains(_hinge, transitions, unary, labels, mask, is_good)


def chain_crf(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "... K K"],
    labels: Int[ArrayLike, "*batch T"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The negative log-likelihood of a chain: ``log sum_y exp(score(y)) - score(labels)``.

    This is the conditional random field of Lafferty, McCallum and Pereira (2001). It has
    second derivatives. The score and the arguments are those of `chain_hinge`.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> loss = ssvmjax.losses.chain_crf(jnp.zeros((3, 2)), jnp.zeros((2, 2)), jnp.array([0, 1, 1]))
    >>> round(float(jnp.exp(-loss)), 3)  # one of eight paths
    0.125
    """
    unary, labels, mask, is_good = sequences.as_labelled(unary, labels, mask)
    return sequences.map_chains(_crf, transitions, unary, labels, mask, is_good)


def _hinge(
    unary: Float[Array, "T K"],
    labels: Int[Array, " T"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Transitions,
) -> Float[Array, ""]:
    chain, labels = sequences.close_holes(unary, transitions, labels, mask)
    is_wrong = ~jax.nn.one_hot(labels, unary.shape[1], dtype=bool)
    augmented = chain._replace(unary=chain.unary + is_wrong)
    rival = viterbi(*jax.lax.stop_gradient(augmented.scores), length=chain.length)
    truth = chain.score_positions(labels)
    loss = common.clip_at_zero(jnp.sum(augmented.score_positions(rival) - truth))
    return common.mark_faults(
        loss, *chain.scores, is_valid=is_good.all(), is_forbidden=jnp.isneginf(truth).any()
    )


def _crf(
    unary: Float[Array, "T K"],
    labels: Int[Array, " T"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Transitions,
) -> Float[Array, ""]:
    chain, labels = sequences.close_holes(unary, transitions, labels, mask)
    truth = chain.score_positions(labels).sum()
    loss = common.log_partition(forward_backward, *chain.scores, length=chain.length) - truth
    return common.mark_faults(
        loss, *chain.scores, is_valid=is_good.all(), is_forbidden=jnp.isneginf(truth)
    )
