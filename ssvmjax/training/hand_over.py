"""The default of `fit`: BCFW first, and then `interior_point` if that will finish sooner.

Work is counted in multiplications of dense algebra and never timed, so a run can be repeated.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ssvmjax.core.model import Model
from ssvmjax.packing.data import Data
from ssvmjax.solvers.acceleration.schedule import count_repeats
from ssvmjax.solvers.interior_point import estimate_shape, find_size_obstacle, interior_point
from ssvmjax.training import loop
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.engine import Engine, HostEngine
from ssvmjax.training.result import Record, Result, amend, stored_state
from ssvmjax.training.stopping import Stop, Stopping
from ssvmjax.training.warm_start import WarmStart

# What other things cost, in multiplications.
_SETTING_UP, _PASS, _VALUE = 1e10, 1e7, 30
_STEP = {"native": 1e4, "jax": 3e5, "python": 1e7}

_ITERATIONS, _SWEEPS = 100, 50  # of the interior-point method, and of its oracle, in a usual run
_QUICK = 5e12  # a finisher that needs less is preferred to the passes that follow _MANY_PASSES
_MANY_PASSES = 800
_TRIAL = 0.1  # BCFW gets this share of the finisher's work, in which its trend may improve
_USUAL_POWER = 2.0  # until there is a trend, the gap is taken to fall as 1 / passes^2


class Finisher:
    """`interior_point` on a problem's examples, which are packed for it only if it is needed."""

    def __init__(self, model: Model, size: int, n_values: int, pack: Callable[[], Data]) -> None:
        """`n_values` is how many numbers the `size` examples hold."""
        self._model, self._size, self._n_values, self._pack = model, size, n_values, pack

    @functools.cached_property
    def engine(self) -> Engine:
        """What runs its passes."""
        return HostEngine(interior_point(), self._pack())

    @functools.cached_property
    def fits(self) -> bool:
        """Whether the problem is within its limits."""
        return find_size_obstacle(self._model, self._size) is None

    def estimate_passes(self, bcfw: Engine) -> float:
        """About how many passes of BCFW its run is worth."""
        n_planes, dimensions = estimate_shape(self._model, self._size)
        algebra = _ITERATIONS * (n_planes * dimensions**2 + dimensions**3 / 3)
        step = _STEP["python" if bcfw.calls_host else bcfw.name]
        sweep = self._size * (step + _VALUE * dimensions) + _VALUE * self._n_values
        one_pass = _PASS + sweep * count_repeats(self._size, 4 * self._n_values)
        passes = (_SETTING_UP + algebra + _SWEEPS * sweep) / one_pass
        return min(passes, _MANY_PASSES) if algebra < _QUICK else passes


def predict_passes(history: Sequence[Record], tol: float) -> float:
    """How many more passes would reach `tol`, if the gap goes on falling as a power of them."""
    before, now = history[max(len(history) // 2 - 1, 0)], history[-1]
    if not (before.gap and now.gap and tol):
        return math.inf
    power = _USUAL_POWER
    if before is not now:
        power = math.log(before.gap / now.gap) / math.log(now.passes / before.passes)
    if power <= 0:
        return math.inf
    growth = math.log(now.gap / (tol * now.primal)) / power
    return now.passes * math.expm1(min(growth, 100))


def solve(
    finisher: Finisher,
    engine: Engine,
    lam: float,
    stopping: Stopping,
    key: Any,
    warm: WarmStart,
    report: loop.Report,
    checkpoint: Checkpoint,
) -> tuple[Result, Stop]:
    """`loop.solve` with the engine and then, if it is too slow, with the finisher."""
    cost = finisher.estimate_passes(engine)

    def is_too_slow(history: Sequence[Record]) -> bool:
        if warm.finisher_state is not None:
            return True
        has_had_its_trial = len(history) >= _TRIAL * cost
        return (
            has_had_its_trial
            and predict_passes(history, stopping.tol or 0) > cost
            and finisher.fits
        )

    first, stop = loop.solve(
        engine, lam, stopping, key, warm, report, checkpoint, is_too_slow=is_too_slow
    )
    if stop is not Stop.TOO_SLOW:
        return first, stop
    start = WarmStart(first.params, warm.finisher_state, first.dual or 0.0)
    try:
        second, stop = loop.solve(
            finisher.engine, lam, stopping, None, start, report, checkpoint, after=first
        )
    except KeyboardInterrupt:  # before its first pass
        status = stopping.explain(Stop.INTERRUPTED, first)
        return amend(first, interrupted=True, status=status), Stop.INTERRUPTED
    result = amend(
        second,
        status=f"{second.status} BCFW handed over to interior_point after pass {first.passes}.",
        engine=first.engine,
        state=stored_state(first),
        _finisher_state=second.state,
    )
    return result, stop
