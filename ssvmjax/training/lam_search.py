"""Which values of `lam` `tune` tries, when it stops, and which one it takes."""

import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ssvmjax.core.ragged import RaggedExamples
from ssvmjax.training.scale import measure_features, typical_share

_PATIENCE = 2  # steps without a better score; two steps are a factor of 10
_MOST_STEPS = 24  # beyond the scale of the data, in each direction
_LAST_STEP = 60  # 1e30, so that every value is a float32
_OVERFITTED = 0.7  # the objective fell to this share, and the score did not rise


class Scale(NamedTuple):
    """The `lam` at which a typical feature starts to count, and at which a small one does."""

    typical: float
    small: float


class Trial(NamedTuple):
    """A value of `lam`, with its validation score and its training objective."""

    lam: float
    score: float
    primal: float


class Choice(NamedTuple):
    """The end of a search. `found` is false if the scores did not single out any `lam`."""

    lam: float
    found: bool
    status: str


def measure_scale(examples: list[RaggedExamples], weights: NDArray[Any]) -> Scale:
    """``|x|^2 / n``, if all the features of a row were as large as the median one, or the least.

    That is an SVM's ``C = 1`` on rows of unit length. Without features, ``|x|`` is 1.
    """
    share, features = typical_share(weights), measure_features(examples)
    if features is None:
        return Scale(share, share)
    unit = share * features.per_row
    return Scale(unit * features.quantile(0.5), unit * features.quantile(0.02))


def search(scale: Scale, attempt: Callable[[float, float], Trial]) -> list[Trial]:
    """Walk down the values 1, 0.3, 0.1, ... until the score turns, and then up if need be.

    Args:
        scale: where to start, and how far a flat score is to be followed.
        attempt: ``attempt(lam, best_score)`` tries a value, given the best score so far.

    Returns:
        The trials, from the largest `lam` to the least.
    """
    start = _step_near(scale.typical) + _PATIENCE
    start = min(max(start, _MOST_STEPS - _LAST_STEP), _LAST_STEP - _MOST_STEPS)
    end = max(min(start, _step_near(scale.small)) - _MOST_STEPS, -_LAST_STEP)
    trials = [attempt(_lam_at(start), -math.inf)]
    for step in range(start - 1, end - 1, -1):
        trials.append(attempt(_lam_at(step), _highest(trials)))
        if _is_low_enough(trials, scale):
            break
    for step in range(start + 1, start + _MOST_STEPS + 1):
        best = _find_best(trials)
        if best[-1] >= _PATIENCE and statistics.median_low(best) > 0:
            break
        trials.insert(0, attempt(_lam_at(step), _highest(trials)))
    return trials


def choose(trials: list[Trial]) -> Choice:
    """The `lam` with the best score or, of several, the middle one."""
    best = _find_best(trials)
    place = statistics.median_low(best)
    lam, score, _ = trials[place]
    tried = f"{len(trials)} values from {trials[0].lam:g} to {trials[-1].lam:g}"
    if len(best) == len(trials):
        status = (
            f"The score is {score:.4g} at each of {tried}, so lam={lam:g} is only the middle one. "
            "Validate on more examples, or with a finer score."
        )
        return Choice(lam, False, status)
    if best in ([0], [len(trials) - 1]):
        status = (
            f"The score did not turn: it was still rising at lam={lam:g}, the last of {tried}. "
            "Check that a higher score is better."
        )
        return Choice(lam, False, status)
    return Choice(lam, True, f"Chose lam={lam:g}, with a score of {score:.4g}, among {tried}.")


def _is_low_enough(trials: list[Trial], scale: Scale) -> bool:
    """Whether a smaller `lam` has nothing more to offer.

    A score can also be flat because the small features do not count yet. Then the objective is
    flat too, and the walk goes on until they do.
    """
    best, last = _find_best(trials), trials[-1]
    if len(trials) - 1 - best[0] < _PATIENCE:
        return False
    has_moved = len(best) < len(trials)
    if has_moved and last.primal < _OVERFITTED * trials[best[0]].primal:
        return True
    return last.lam < scale.small / (10 if has_moved else 1000)


def _highest(trials: list[Trial]) -> float:
    return max(trial.score for trial in trials)


def _find_best(trials: list[Trial]) -> list[int]:
    highest = _highest(trials)
    return [place for place, trial in enumerate(trials) if trial.score == highest]


def _step_near(lam: float) -> int:
    return round(2 * math.log10(lam))


def _lam_at(step: int) -> float:
    exponent, is_odd = divmod(step, 2)
    return float(f"{3 if is_odd else 1}e{exponent}")
