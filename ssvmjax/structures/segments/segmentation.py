"""Outputs that are rows ``(start, stop, label)``: their checks, their parts and their loss.

Shapes: T positions, L segment sizes, K labels, S rows. Rows of zeros at the end are padding.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray

from ssvmjax.utils import trees
from ssvmjax.utils.segments import check_segments, require_three_columns
from ssvmjax.utils.trees import is_known


def check_rows(y: Any, length: int, max_lengths: Sequence[int]) -> NDArray[np.int32]:
    """The rows less their padding, if they cover `length` positions within each label's limit."""
    rows = check_segments(y, len(max_lengths))
    starts, stops, labels = rows.T
    if (covered := stops.max(initial=0)) != length:
        raise ValueError(f"the segments stop at {covered}, but the sequence has {length} positions")
    if (is_long := stops - starts > np.take(max_lengths, labels)).any():
        number = int(np.argmax(is_long))
        start, stop, label = rows[number]
        raise ValueError(
            f"segment {number} ({start}:{stop}) has {stop - start} positions, but max_length is "
            f"{max_lengths[label]} for its label {label}. Raise max_length, or cut the segment"
        )
    return rows


def checked_rows(
    y: Int[Array, "S 3"], length: Int[Array, ""] | int, max_lengths: Sequence[int]
) -> tuple[Int[Array, "S 3"], Bool[Array, ""]]:
    """The rows, and whether they pass `check_rows`. Known ones that do not raise its error."""
    require_three_columns(np.shape(y))
    if is_known(y, length):
        check_rows(y, int(length), max_lengths)
    given = jnp.asarray(y)
    rows = given.astype(jnp.int32)
    is_whole = (rows.astype(given.dtype) == given).all()
    return rows, is_whole & find_good_rows(rows, max_lengths).all() & (rows[:, 1].max() == length)


def find_good_rows(rows: Int[Array, "S 3"], max_lengths: Sequence[int]) -> Bool[Array, " S"]:
    """True at padding, and at a segment that follows the one before and keeps its label's limit."""
    starts, stops, labels = rows.T
    follows = starts == jnp.append(0, stops[:-1])
    follows &= jnp.append(True, stops[:-1] > 0)  # no segment comes after padding
    fits = (starts < stops) & (stops - starts <= jnp.asarray(max_lengths)[labels])
    is_segment = follows & fits & (labels >= 0) & (labels < len(max_lengths))
    return jnp.logical_or(is_segment, ~rows.any(axis=1))


def count_parts(
    rows: Int[Array, "S 3"], shape: tuple[int, int, int], dtype: trees.DType
) -> dict[str, Array]:
    """``{"segments": (T, L, K), "transitions": (K, K)}``: how often the rows use each."""
    starts, stops, labels = rows.T
    used = (starts < stops).astype(dtype)
    segments = jnp.zeros(shape, dtype).at[starts, stops - starts - 1, labels].add(used)
    transitions = jnp.zeros(shape[2:] * 2, dtype).at[labels[:-1], labels[1:]].add(used[1:])
    return {"segments": segments, "transitions": transitions}


def tag_positions(rows: Int[Array, "S 3"], size: int) -> Int[Array, " T"]:
    """Each position's tag: twice its label, plus 1 unless it begins a segment. Padding gets -1."""
    starts, stops, labels = rows.T
    used, positions = starts < stops, jnp.arange(size)
    begins = jnp.zeros(size, jnp.int32).at[starts].add(used.astype(jnp.int32))
    tags = 2 * labels[jnp.cumsum(begins) - 1] + 1 - begins
    return jnp.where(positions < stops.max(), tags, -1)


def count_wrong_tags(
    rows: Int[Array, "S 3"], shape: tuple[int, int, int], dtype: trees.DType
) -> Float[Array, "T L K"]:
    """For each segment, at how many positions its tags differ from those of the true `rows`."""
    size, longest, n_labels = shape
    truth, begin_tags = tag_positions(rows, size)[:, None], 2 * jnp.arange(n_labels)[None, :]
    as_first, as_later = ((truth != tags).astype(dtype) for tags in (begin_tags, begin_tags + 1))
    return sum_segments(as_later, as_first - as_later, jnp.zeros_like(as_later), longest)


def sum_segments(
    inside: Float[Array, "T K"], begin: Float[Array, "T K"], end: Float[Array, "T K"], longest: int
) -> Float[Array, "T L K"]:
    """For each segment: `inside` over its positions, `begin` at its first, `end` at its last."""

    # A segment is its first position and a segment that is one shorter. Differences of a running
    # sum would lose their precision in a long sequence.
    def lengthen(sums: Array, _: None) -> tuple[Array, Array]:
        return inside + jnp.pad(sums[1:], ((0, 1), (0, 0))), sums + begin

    _, by_size = jax.lax.scan(lengthen, inside + end, length=longest)
    return by_size.swapaxes(0, 1)
