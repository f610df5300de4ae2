"""Checking rows ``(start, stop, label)`` that cut a sequence into labelled segments."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax.utils import validation


def require_three_columns(shape: tuple[int, ...]) -> None:
    """Refuse an array whose rows cannot be segments."""
    if len(shape) != 2 or shape[1] != 3:
        raise ValueError(
            f"the segments have shape {shape}, but need a row (start, stop, label) for each. "
            "ssvmjax.io.tags_to_segments makes them from chunk tags"
        )


def check_segments(y: ArrayLike, n_labels: int) -> NDArray[np.int32]:
    """The rows less any of zeros at the end, if each segment starts where the one before stops."""
    rows = validation.real_array("the segments", y)
    require_three_columns(rows.shape)
    rows = rows[: np.flatnonzero(rows.any(axis=1)).max(initial=-1) + 1]
    validation.labels(rows[:, 2], n_labels, item="segment")
    covered = 0
    for number, (start, stop, _) in enumerate(rows.tolist()):
        if start != covered:
            raise ValueError(
                f"segment {number} starts at {start}, but must start at {covered}. Segments cover "
                "the sequence in order, so the positions outside your chunks need a label too"
            )
        if not start < stop < 2**31 or stop % 1:
            raise ValueError(
                f"segment {number} starts at {start} and stops at {stop}, but must stop at a "
                "later position: the one after its last"
            )
        covered = stop
    return rows.astype(np.int32)
