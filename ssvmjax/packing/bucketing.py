"""Which examples to pad together. Each bucket costs compile time; padding costs run time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# A further bucket must save this many padded values, which take about as long in a fit as
# compiling it does, and this share of the data; or else it must save more than the data's own
# size, so that a long example never multiplies the work.
FOR_EXACT, FOR_ROUNDED = (4_000_000, 0.05), (12_000_000, 0.2)
FOR_LATENT = (4_000_000, 0.1)  # its rounds take several times the passes, so padding costs more
_NEGLIGIBLE = 10_000


def plan(
    shapes: Sequence[NDArray[np.int64]], worth: tuple[int, float] = FOR_EXACT
) -> list[NDArray[np.intp]]:
    """Split examples into buckets, by cutting wherever that saves the most padding.

    Args:
        shapes: for each leaf of an example, the ``(examples, rank)`` array of its shapes.
        worth: the number of values, and the share of the data, that a cut must save.

    Returns:
        The sorted example numbers of each bucket.
    """
    real = float(sum(shape.prod(axis=1).sum() for shape in shapes))
    worthwhile = max(_NEGLIGIBLE, worth[1] * real, min(real, worth[0]))
    buckets, pending = [], [np.arange(len(shapes[0]))]
    while pending:
        members = pending.pop()
        saving, order, cut = _best_cut([shape[members] for shape in shapes])
        if saving > worthwhile:
            pending += [members[order[cut:]], members[order[:cut]]]
        else:
            buckets.append(np.sort(members))
    return buckets


def _best_cut(shapes: Sequence[NDArray[np.int64]]) -> tuple[float, NDArray[np.intp], int]:
    """The most padding that one cut saves, the order to cut in, and where."""
    best = (0.0, np.arange(len(shapes[0])), 0)
    for axis in np.concatenate(shapes, axis=1).T:
        if axis.min() == axis.max():
            continue
        order = np.argsort(axis, kind="stable")
        heads, tails = _padded_sizes(shapes, order), _padded_sizes(shapes, order[::-1])[::-1]
        savings = heads[-1] - heads[:-1] - tails[1:]
        if savings.max() > best[0]:
            best = (float(savings.max()), order, int(savings.argmax()) + 1)
    return best


def _padded_sizes(
    shapes: Sequence[NDArray[np.int64]], order: NDArray[np.intp]
) -> NDArray[np.float64]:
    """For each k, how many values the first k examples in `order` take when padded together."""
    each = sum(np.maximum.accumulate(shape[order]).prod(axis=1, dtype=float) for shape in shapes)
    return np.arange(1.0, len(order) + 1) * each
