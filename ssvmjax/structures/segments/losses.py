"""The losses of a sequence that is cut into labelled segments.

Shapes: T positions, L segment sizes, K labels, S rows ``(start, stop, label)``.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.hinge import score_parts
from ssvmjax.structures import losses as common
from ssvmjax.structures.segments import segmentation
from ssvmjax.structures.segments.decoders import semi_markov, semi_markov_marginals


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
    return _map_batch(_hinge, segments, transitions, labels, mask)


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
    return _map_batch(_crf, segments, transitions, labels, mask)


def _map_batch(
    loss: Callable[..., Array],
    segments: ArrayLike,
    transitions: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
) -> Array:
    """Check the arguments, and run `loss` on each sequence."""
    segments = common.as_scores("segments", segments, "positions", "sizes", "labels")
    batch, (size, longest, n_labels) = segments.shape[:-3], segments.shape[-3:]
    transitions = common.as_table("transitions", transitions, n_labels, 2)
    segments = segments.astype(jnp.promote_types(segments.dtype, transitions.dtype))
    mask = common.as_mask("mask", mask, batch, (size,))
    labels = jnp.asarray(labels)
    if labels.ndim < 2 or labels.shape[-1] != 3 or labels.shape[-2] == 0:
        raise ValueError(
            f"labels has shape {labels.shape}, but needs shape (..., segments, 3), with a row "
            "(start, stop, label) for each. ssvmjax.io.tags_to_segments makes them from chunk tags"
        )
    labels = common.as_labels("labels", labels, batch, labels.shape[-2:])

    rows, is_good, is_covered = common.map_examples(_renumber_rows, batch, segments, labels, mask)
    wanted = (
        f"must start at the next real position, end at a real one, span at most {longest}, and "
        f"have a label from 0 to {n_labels - 1}"
    )
    common.check_labels("labels", labels, is_good, wanted)
    stops = labels[..., 1].max(axis=-1)
    common.check_labels("the last stop of labels", stops, is_covered, "real positions follow it")
    is_valid = is_good.all(axis=-1) & is_covered
    return common.map_examples(loss, batch, segments, rows, mask, is_valid, transitions=transitions)


def _renumber_rows(
    segments: Float[Array, "T L K"], labels: Int[Array, "S 3"], mask: Bool[Array, " T"]
) -> tuple[Int[Array, "S 3"], Bool[Array, " S"], Bool[Array, ""]]:
    """The rows with only real positions counted, which are good, and whether they reach the end."""
    size, longest, n_labels = segments.shape
    starts, stops, classes = labels.T
    n_before = jnp.pad(mask.cumsum(), (1, 0))
    rows = jnp.stack([n_before[starts], n_before[stops], classes], axis=1)
    fits = (starts >= 0) & (starts < stops) & (stops <= jnp.minimum(starts + longest, size))
    is_good = (fits & mask[starts] & mask[stops - 1]) | ~labels.any(axis=1)
    is_good &= segmentation.find_good_rows(rows, (longest,) * n_labels)
    return rows, is_good, rows[:, 1].max() == mask.sum()


def _close_holes(segments: Float[Array, "T L K"], mask: Bool[Array, " T"]) -> Float[Array, "T L K"]:
    """The scores with only real positions counted, and minus infinity where no segment can be."""
    size, longest, _ = segments.shape
    order = common.order_real_first(mask)
    lasts = jnp.arange(size)[:, None] + jnp.arange(longest)[None, :]
    reaches = order[lasts] - order[:, None]
    exists = (lasts < mask.sum()) & (reaches < longest)
    return jnp.where(exists[..., None], segments[order[:, None], reaches], -jnp.inf)


def _hinge(
    segments: Float[Array, "T L K"],
    rows: Int[Array, "S 3"],
    mask: Bool[Array, " T"],
    is_valid: Bool[Array, ""],
    transitions: Float[Array, "K K"],
) -> Float[Array, ""]:
    size, longest, n_labels = segments.shape
    shape, dtype = (size, longest, n_labels), segments.dtype
    segments = _close_holes(segments, mask)
    scores = {"segments": segments, "transitions": transitions}
    costs = segmentation.count_wrong_tags(rows, shape, dtype)
    best = semi_markov(*jax.lax.stop_gradient((segments + costs, transitions)), length=mask.sum())
    truth, rival = (segmentation.count_parts(y, shape, dtype) for y in (rows, best))
    loss = common.hinge_of_parts(scores, truth, rival, jnp.sum(costs * rival["segments"]))
    is_forbidden = jnp.isneginf(score_parts(scores, truth))
    return common.mark_faults(loss, *scores.values(), is_valid=is_valid, is_forbidden=is_forbidden)


def _crf(
    segments: Float[Array, "T L K"],
    rows: Int[Array, "S 3"],
    mask: Bool[Array, " T"],
    is_valid: Bool[Array, ""],
    transitions: Float[Array, "K K"],
) -> Float[Array, ""]:
    size, longest, n_labels = segments.shape
    segments = _close_holes(segments, mask)
    parts = segmentation.count_parts(rows, (size, longest, n_labels), segments.dtype)
    truth = score_parts({"segments": segments, "transitions": transitions}, parts)
    total = common.log_partition(semi_markov_marginals, segments, transitions, length=mask.sum())
    return common.mark_faults(
        total - truth, segments, transitions, is_valid=is_valid, is_forbidden=jnp.isneginf(truth)
    )
