"""The losses of one choice among classes. Shapes: K classes."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses as common
from ssvmjax.structures.common.lattice import argmax, safe_logsumexp, safe_max


def multiclass_hinge(
    scores: Float[ArrayLike, "*batch K"],
    labels: Int[ArrayLike, "*batch"],
    *,
    mask: Bool[ArrayLike, "*batch"] | None = None,
) -> Float[Array, "*batch"]:
    """The hinge of Crammer and Singer (2001): ``max_k [(k != label) + scores[k]] - scores[label]``.

    Args:
        scores: ``(..., K)`` the score of each class. Minus infinity forbids one.
        labels: ``(...)`` integers from 0 to K - 1.
        mask: ``(...)`` booleans. Where it is false the loss is 0, whatever the other arrays hold.

    Returns:
        ``(...)`` a loss for each example.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.array([[2.0, 1.5, 0.0], [0.0, 0.0, 3.0]])
    >>> ssvmjax.losses.multiclass_hinge(scores, jnp.array([0, 2])).tolist()
    [0.5, 0.0]
    """
    return _map_batch(_hinge, scores, labels, mask)


def multiclass_crf(
    scores: Float[ArrayLike, "*batch K"],
    labels: Int[ArrayLike, "*batch"],
    *,
    mask: Bool[ArrayLike, "*batch"] | None = None,
) -> Float[Array, "*batch"]:
    """The softmax cross-entropy: ``log sum_k exp(scores[k]) - scores[label]``.

    It is the loss of a conditional random field (Lafferty, McCallum and Pereira 2001) with one
    node. The arguments are those of `multiclass_hinge`.

    Returns:
        ``(...)`` a loss for each example.

    >>> import jax.numpy as jnp, ssvmjax
    >>> round(float(ssvmjax.losses.multiclass_crf(jnp.array([1.0, 1.0, -jnp.inf]), 0)), 3)
    0.693
    """
    return _map_batch(_crf, scores, labels, mask)


def _map_batch(
    loss: Callable[..., Array], scores: ArrayLike, labels: ArrayLike, mask: ArrayLike | None
) -> Array:
    """Check the arguments, and run `loss` on each example."""
    scores = common.as_scores("scores", scores, "classes")
    batch, n_classes = scores.shape[:-1], scores.shape[-1]
    labels = common.as_labels("labels", labels, batch, ())
    mask = common.as_mask("mask", mask, batch, ())
    is_good = common.check_range(labels, mask, n_classes)

    # A masked example has one allowed class, which is its label, and so has no loss.
    only_first = jnp.where(jnp.arange(n_classes) == 0, 0, -jnp.inf)
    scores, labels = jnp.where(mask[..., None], scores, only_first), jnp.where(mask, labels, 0)
    return common.map_examples(loss, batch, scores, labels, is_good)


def _hinge(scores: Float[Array, " K"], label: Int[Array, ""], is_valid: Bool[Array, ""]) -> Array:
    is_wrong = jnp.arange(len(scores)) != label
    rival = argmax(scores - scores[label] + is_wrong)
    loss = scores[rival] - scores[label] + is_wrong[rival]
    return common.mark_faults(
        loss, scores, is_valid=is_valid, is_forbidden=jnp.isneginf(scores[label])
    )


def _crf(scores: Float[Array, " K"], label: Int[Array, ""], is_valid: Bool[Array, ""]) -> Array:
    scores -= safe_max(scores, axis=0)
    loss = safe_logsumexp(scores) - scores[label]
    return common.mark_faults(
        loss, scores, is_valid=is_valid, is_forbidden=jnp.isneginf(scores[label])
    )
