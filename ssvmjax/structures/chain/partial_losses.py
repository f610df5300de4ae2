"""The losses of a chain whose labels are known in part. Shapes: T positions, K labels."""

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


def partial_labels_hinge(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "... K K"],
    labels: Int[ArrayLike, "*batch T"] | Bool[ArrayLike, "*batch T K"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The latent hinge of a chain: ``max_y [errors(y) + score(y)] - max_(y in C) score(y)``.

    ``C`` holds the paths that keep to each position's candidates, and ``errors`` counts the labels
    that are no candidate (Lou and Hamprecht 2012). This loss is not convex. The score and the
    other arguments are those of `chain_hinge`.

    Args:
        labels: ``(..., T)`` integers from 0 to K - 1, and -1 where any label will do. Or
            ``(..., T, K)`` booleans that mark the candidates. Unlike a masked position, one whose
            label is unknown stays in the chain.

    Returns:
        ``(...)`` a loss for each sequence.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((3, 2)), jnp.zeros((2, 2))
    >>> float(ssvmjax.losses.partial_labels_hinge(*scores, jnp.array([0, -1, 1])))
    2.0
    """
    return sequences.map_chains(_hinge, transitions, *_as_candidates(unary, labels, mask))


def partial_labels_crf(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "... K K"],
    labels: Int[ArrayLike, "*batch T"] | Bool[ArrayLike, "*batch T K"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The marginal likelihood's loss: ``log sum_y exp(score(y)) - log sum_(y in C) exp(score(y))``.

    This is the CRF for incomplete annotations of Tsuboi, Kashima, Mori, Oda and Matsumoto (2008).
    It is not convex. ``C`` and the arguments are those of `partial_labels_hinge`.

    Returns:
        ``(...)`` a loss for each sequence.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((3, 2)), jnp.zeros((2, 2))
    >>> loss = ssvmjax.losses.partial_labels_crf(*scores, jnp.array([0, -1, 1]))
    >>> round(float(jnp.exp(-loss)), 3)  # two of eight paths
    0.25
    """
    return sequences.map_chains(_crf, transitions, *_as_candidates(unary, labels, mask))


def _as_candidates(
    unary: ArrayLike, labels: ArrayLike, mask: ArrayLike | None
) -> tuple[Array, Array, Array, Array]:
    """The checked scores, the table of candidates, the mask, and where there is a candidate."""
    given = jnp.asarray(labels)
    if given.dtype != bool:
        unary, labels, mask, is_good = sequences.as_labelled(unary, given, mask, least=-1)
        candidates = (labels == -1)[..., None] | jax.nn.one_hot(labels, unary.shape[-1], dtype=bool)
        return unary, candidates, mask, is_good

    unary = common.as_scores("unary", unary, "positions", "labels")
    batch, example = unary.shape[:-2], unary.shape[-2:]
    candidates = common.broadcast("labels", given, batch, example)
    mask = common.as_mask("mask", mask, batch, example[:1])
    is_good = ~mask | candidates.any(axis=-1)
    common.check_labels("labels", candidates, is_good, "must mark a candidate, or be masked")
    return unary, candidates, mask, is_good


def _hinge(
    unary: Float[Array, "T K"],
    candidates: Bool[Array, "T K"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Transitions,
) -> Float[Array, ""]:
    chain, candidates = sequences.close_holes(unary, transitions, candidates, mask)
    augmented = chain._replace(unary=chain.unary + ~candidates)
    rival = viterbi(*jax.lax.stop_gradient(augmented.scores), length=chain.length)
    truth = viterbi(
        *jax.lax.stop_gradient(chain.scores), length=chain.length, allowed_labels=candidates
    )
    loss = common.clip_at_zero(
        jnp.sum(augmented.score_positions(rival) - chain.score_positions(truth))
    )
    return common.mark_faults(
        loss, *chain.scores, is_valid=is_good.all(), is_forbidden=truth[0] == -1
    )


def _crf(
    unary: Float[Array, "T K"],
    candidates: Bool[Array, "T K"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Transitions,
) -> Float[Array, ""]:
    chain, candidates = sequences.close_holes(unary, transitions, candidates, mask)

    def sum_paths(unary: Array) -> Array:
        return common.log_partition(forward_backward, unary, chain.transitions, length=chain.length)

    restricted = jnp.where(candidates, chain.unary, -jnp.inf)
    total, truth = jax.vmap(sum_paths)(jnp.stack([chain.unary, restricted]))
    return common.mark_faults(
        total - truth, *chain.scores, is_valid=is_good.all(), is_forbidden=jnp.isneginf(truth)
    )
