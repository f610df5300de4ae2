"""Choose a hyper-parameter on a grid that grows until the best value lies inside it."""

import collections
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Trial(NamedTuple):
    """A value, its validation score (higher is better), and what was trained with it."""

    value: float
    score: float
    outcome: Any


def find_neighbours(value: float) -> tuple[float, float]:
    """The values above and below this one in ..., 0.1, 0.3, 1, 3, 10, ..."""
    rung = round(2 * math.log10(value))
    above, below = (float(f"{1 + 2 * (r % 2)}e{r // 2}") for r in (rung + 1, rung - 1))
    return above, below


def choose(
    attempt: Callable[[float], tuple[float, Any]],
    first: Iterable[float],
    *,
    margin: float = 0.0,
    widen: bool = True,
) -> Trial:
    """The best trial, once the values on both sides of it have been tried too.

    Args:
        attempt: gives the validation score of a value, and what was trained with it.
        first: the values to begin with.
        margin: a value replaces the best so far only if it scores more than this much higher. That
            keeps noise from leading the search along a flat curve, to ever slower fits.
        widen: if false, try only `first`.
    """
    best, tried, waiting = Trial(math.nan, -math.inf, None), set(), list(first)
    while waiting:
        for value in waiting:
            trial = Trial(value, *attempt(value))
            best = trial if trial.score > best.score + margin else best
        tried.update(waiting)
        waiting = [value for value in find_neighbours(best.value) if widen and value not in tried]
    return best


def describe_choices(values: Iterable[float]) -> str:
    """The values that several folds chose: the only one, or their range and the commonest."""
    counts = collections.Counter(values)
    if len(counts) == 1:
        return f"{min(counts):g}"
    return f"{counts.most_common(1)[0][0]:g} ({min(counts):g} to {max(counts):g})"
