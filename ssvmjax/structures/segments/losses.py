"""The losses of a sequence that is cut into labelled segments.

Shapes: T positions, L segment sizes, K labels, S rows ``(start, stop, label)``.
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses
from ssvmjax.structures.losses import Batch, crf, hinge
from ssvmjax.structures.segments.structure import Segmentations


def semi_markov_hinge(
    segments: Float[ArrayLike, "*batch T L K"],
    transitions: Float[ArrayLike, "K K"],
    labels: Int[ArrayLike, "*batch S 3"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The hinge of a segmentation: ``max_y [errors(y) + score(y)] - score(labels)``.

    Here ``score(y)`` sums ``segments[start, stop - start - 1, label]`` over the segments, and the
    transitions between them (Sarawagi and Cohen 2004). ``errors`` counts the positions that have
    the wrong label, or wrongly do or do not begin a segment. Minus infinity forbids a part.

    Args:
        segments: ``(..., T, L, K)`` scores, indexed by a segment's first position, its size less
            one, and its label. Those that pass the end are not read.
        transitions: ``(K, K)`` scores, indexed by a segment's label and then the next one's.
        labels: ``(..., S, 3)`` a row ``(start, stop, label)`` for each segment ``start:stop``. They
            cover the real positions in order. Rows of zeros at the end are padding.
        mask: ``(..., T)`` booleans, true at the real positions. A segment's first and last
            positions are real, and no other score is read. It may span a hole. Masked positions
            still count in the numbering, and so in a segment's size.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> segments = jnp.zeros((3, 2, 2)).at[1, 1, 1].set(1.5)
    >>> labels = jnp.array([[0, 1, 0], [1, 3, 1]])
    >>> float(ssvmjax.losses.semi_markov_hinge(segments, jnp.zeros((2, 2)), labels))
    1.5
    """
    return hinge(_read_batch(segments, transitions, labels, mask))


def semi_markov_crf(
    segments: Float[ArrayLike, "*batch T L K"],
    transitions: Float[ArrayLike, "K K"],
    labels: Int[ArrayLike, "*batch S 3"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The CRF loss of a segmentation: ``log sum_y exp(score(y)) - score(labels)``.

    This is the semi-Markov CRF of Sarawagi and Cohen (2004). The score and the arguments are
    those of `semi_markov_hinge`.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((2, 2, 1)), jnp.zeros((1, 1))
    >>> loss = ssvmjax.losses.semi_markov_crf(*scores, jnp.array([[0, 2, 0]]))
    >>> round(float(jnp.exp(-loss)), 3)  # one segment, and not two
    0.5
    """
    return crf(_read_batch(segments, transitions, labels, mask))


def _read_batch(
    segments: ArrayLike, transitions: ArrayLike, labels: ArrayLike, mask: ArrayLike | None
) -> Batch:
    """The checked arguments."""
    segments = losses.as_scores("segments", segments, "positions", "sizes", "labels")
    shape, (size, longest, n_labels) = segments.shape[:-3], segments.shape[-3:]
    tables = {"transitions": losses.as_table("transitions", transitions, n_labels, 2)}
    mask, labels = losses.as_mask("mask", mask, shape, (size,)), jnp.asarray(labels)
    if labels.ndim < 2 or labels.shape[-1] != 3 or labels.shape[-2] == 0:
        raise ValueError(
            f"labels has shape {labels.shape}, but needs shape (..., segments, 3), with a row "
            "(start, stop, label) for each. ssvmjax.io.tags_to_segments makes them from chunk tags"
        )
    labels = losses.as_labels(labels, shape, labels.shape[-2:])
    outputs = Segmentations(size=size, max_lengths=(longest,) * n_labels)
    return Batch(outputs, shape, {"segments": segments}, labels, mask, tables)
