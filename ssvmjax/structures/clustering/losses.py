"""The loss of a clustering that a latent forest explains. Shapes: M mentions."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses as common
from ssvmjax.structures.clustering.forest import real_pairs, same_group, spanning_forest


def coreference_hinge(
    scores: Float[ArrayLike, "*batch M M"],
    labels: Int[ArrayLike, "*batch M"],
    *,
    mask: Bool[ArrayLike, "*batch M"] | None = None,
    wrong_link_cost: float = 1.0,
) -> Float[Array, "*batch"]:
    """The latent hinge of coreference: ``max_h [cost(h) + score(h)] - max_(true h) score(h)``.

    Here ``h`` is a forest over the mentions, ``score(h)`` sums the scores of its links, and a true
    forest is one whose trees are the clusters. The cost is ``mentions - true clusters - right links
    + wrong_link_cost * wrong links`` (Yu and Joachims 2009). This loss is not convex.

    Args:
        scores: ``(..., M, M)`` the score of linking two mentions, read at ``[i, j]`` for ``i < j``
            only. Minus infinity forbids a link.
        labels: ``(..., M)`` a cluster id for each mention: any integers, equal within a cluster.
            A mention that is alone needs an id of its own.
        mask: ``(..., M)`` booleans, true at the real mentions. The others are as if absent,
            whatever they hold.
        wrong_link_cost: the cost of a link between two true clusters, where a missing link costs
            1. A lower one gives larger clusters.

    Returns:
        ``(...)`` a loss for each document.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.array([[0.0, -2.0, 0.25], [0.0, 0.0, -2.0], [0.0, 0.0, 0.0]])
    >>> float(ssvmjax.losses.coreference_hinge(scores, jnp.array([7, 3, 7])))
    0.75
    """
    scores = common.as_square_scores(scores, "mentions")
    batch, size = scores.shape[:-2], scores.shape[-1]
    labels = common.as_labels("labels", labels, batch, (size,))
    mask = common.as_mask("mask", mask, batch, (size,))
    wrong = common.as_cost("wrong_link_cost", wrong_link_cost)
    return common.map_examples(_hinge, batch, scores, labels, mask, wrong=wrong)


def _hinge(
    scores: Float[Array, "M M"],
    labels: Int[Array, " M"],
    mask: Bool[Array, " M"],
    wrong: Float[Array, ""],
) -> Float[Array, ""]:
    real = real_pairs(len(mask), None) & mask[:, None] & mask[None, :]
    scores = jnp.where(real, scores, -jnp.inf)
    coreferent = real & same_group(labels)
    n_true_links = coreferent.any(axis=0).sum()

    # Each cluster goes by its first real mention, which leaves a masked mention alone.
    clusters = jnp.argmax(coreferent | jnp.eye(len(mask), dtype=bool), axis=0)
    truth = _mark_links(spanning_forest(scores, groups=clusters))
    rival = _mark_links(spanning_forest(scores + jnp.where(coreferent, -1, wrong)))

    cost = n_true_links - jnp.sum(rival & coreferent) + wrong * jnp.sum(rival & ~coreferent)
    loss = common.hinge_of_parts(scores, truth, rival, cost)
    return common.mark_faults(loss, scores, is_valid=True, is_forbidden=truth.sum() < n_true_links)


def _mark_links(parents: Int[Array, " M"]) -> Bool[Array, "M M"]:
    """True at ``[i, j]``, for ``i < j``, where one mention is the parent of the other."""
    is_child = jax.nn.one_hot(parents, len(parents), dtype=bool)
    return jnp.triu(is_child | is_child.T)
