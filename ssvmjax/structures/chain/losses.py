"""The losses of a chain, whose labels may be known in part. Shapes: T positions, K labels."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.model import Loss, Scores
from ssvmjax.structures import losses
from ssvmjax.structures.chain.structure import Candidates, PartlyKnownPaths, Paths
from ssvmjax.structures.losses import Batch, crf, hinge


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
    return hinge(_read_batch(Paths, unary, transitions, labels, mask))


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
    return crf(_read_batch(Paths, unary, transitions, labels, mask))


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
    return hinge(_read_batch(PartlyKnownPaths, unary, transitions, labels, mask))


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
    batch = _read_batch(PartlyKnownPaths, unary, transitions, labels, mask)
    return losses.evaluate(_marginal_log_loss, batch)


def _read_batch(
    kind: type[Paths],
    unary: ArrayLike,
    transitions: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
) -> Batch:
    """The checked arguments."""
    unary = losses.as_scores("unary", unary, "positions", "labels")
    shape, (size, n_labels) = unary.shape[:-2], unary.shape[-2:]
    labels = jnp.asarray(labels)
    if kind is PartlyKnownPaths and labels.dtype == bool:
        labels = losses.broadcast("labels", labels, shape, (size, n_labels))
    else:
        labels = losses.as_labels(labels, shape, (size,))
    mask = losses.as_mask("mask", mask, shape, (size,))
    batch = Batch(kind(n_labels=n_labels), shape, {"unary": unary}, labels, mask)

    transitions = losses.as_scores("transitions", transitions, "labels", "labels")
    table = n_labels, n_labels
    if transitions.shape == table:
        return batch._replace(tables={"transitions": transitions})
    if transitions.shape[-3:] not in ((size - 1, *table), (1, *table)):
        raise ValueError(
            f"transitions has shape {transitions.shape}, but {size} positions and {n_labels} "
            f"labels need shape {table} or (..., {size - 1}, {n_labels}, {n_labels})"
        )
    transitions = losses.broadcast("transitions", transitions, shape, transitions.shape[-3:])
    by_position = jnp.broadcast_to(transitions, (*shape, size - 1, *table))
    return batch._replace(scores={"unary": unary, "transitions": by_position})


def _marginal_log_loss(paths: Paths, scores: Scores, y_true: Candidates) -> tuple[Loss, Array]:
    """The sums over all paths and over the candidates' run side by side, in one scan."""

    def sum_paths(unary: Array) -> Array:
        return losses.log_partition(paths, scores | {"unary": unary})

    both = jnp.stack([scores["unary"], jnp.where(y_true, scores["unary"], -jnp.inf)])
    total, true_score = jax.vmap(sum_paths)(both)
    return total - true_score, true_score
