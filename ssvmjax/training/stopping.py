"""When to measure the objective, when to stop, and how to say why."""

import dataclasses
import enum
import math

from ssvmjax.training.result import Record

# A dual this many floors above the primal is no rounding error.
_BEYOND_ROUNDING = 100
_LONGEST_WAIT = 10


class Stop(enum.Enum):
    """Why training ended."""

    CONVERGED = enum.auto()
    STALLED = enum.auto()
    MAX_PASSES = enum.auto()
    CALLBACK = enum.auto()
    INTERRUPTED = enum.auto()
    OVERFLOWED = enum.auto()
    CONTRADICTED = enum.auto()
    STUCK = enum.auto()
    TOO_SLOW = enum.auto()
    EARLY = enum.auto()


@dataclasses.dataclass(frozen=True)
class Stopping:
    """The user's limits on a run, as `fit` describes them."""

    tol: float | None
    max_passes: int
    check_every: int | None = None

    def verdict(
        self, primal: float, dual: float | None, floor: float, *, exact: bool, falling: bool
    ) -> Stop | None:
        """What the bounds say, if anything. A gap below `floor` is rounding error, unless it is
        still `falling`."""
        if dual is None:
            return None
        if exact and dual - primal > _BEYOND_ROUNDING * floor:
            return Stop.CONTRADICTED
        if self.tol is not None and primal - dual <= max(
            self.tol * primal, 0 if falling else floor
        ):
            return Stop.CONVERGED if exact else Stop.STALLED
        return None

    def wait(self, passes: int, primal: float, dual: float | None, floor: float, least: int) -> int:
        """How many passes to run before the objective is next measured, which is costly."""
        if self.check_every is not None or self.tol is None or dual is None:
            return self.check_every or 1
        # The gap falls about as 1 / passes^2, so this is a little less than the way that is left.
        excess = (primal - dual) / (self.tol * primal + floor or math.inf)
        return max(least, min(_LONGEST_WAIT, int(passes * math.log(max(excess, 1)) / 2.5)))

    def fell_short(self, stop: Stop) -> bool:
        """Whether the user should be warned."""
        if stop is Stop.MAX_PASSES:
            return self.tol is not None
        return stop in (Stop.OVERFLOWED, Stop.CONTRADICTED, Stop.STUCK)

    def explain(self, stop: Stop, last: Record) -> str:
        """Why the run ended, and what to do about it."""
        after = f"after {last.passes} pass{'' if last.passes == 1 else 'es'}"
        gap = "there is no certificate"
        if last.gap is not None:
            gap = f"the gap is {100 * last.gap / (last.primal or 1):.3g}% of the objective"
        if stop is Stop.CONVERGED:
            if (last.gap or 0) <= (self.tol or 0) * last.primal:
                return f"Converged {after}: {gap}."
            return (
                f"Converged {after} as far as rounding error allows: the objective is "
                f"{last.primal:.3g} and the gap is {last.gap:.3g}, which is above tol, but within "
                "rounding error of the objective at zero."
            )
        if stop is Stop.MAX_PASSES and self.tol is not None:
            advice = (
                "Use ssvmjax.solvers.bcfw() and an exact decoder to get one, or tol=None to run "
                "max_passes passes without this warning."
                if last.gap is None
                else "Raise max_passes, or continue with warm_start=result. If the gap hardly "
                "falls, scale the features to about unit size or raise lam."
            )
            return f"Did not converge to tol={self.tol:g} {after}: {gap}. {advice}"
        return {
            Stop.MAX_PASSES: f"Stopped at max_passes, {after}: {gap}.",
            Stop.TOO_SLOW: f"Handed over {after}: {gap}.",
            Stop.STUCK: f"Did not converge {after}: {gap}, and rounding error keeps it from "
            "falling. Scale the features to about unit size, raise lam or raise tol.",
            Stop.CALLBACK: f"Stopped by the callback {after}: {gap}.",
            Stop.INTERRUPTED: f"Interrupted {after}: {gap}. Continue with warm_start=result.",
            Stop.STALLED: f"Stopped {after}: the decoder finds no further progress. It is "
            "approximate, so the objective may be understated and there is no certificate.",
            Stop.OVERFLOWED: f"Stopped {after}: the objective is no longer finite, so the best "
            "earlier parameters are returned. Scale the features to about unit size, raise lam "
            "or lower the learning rate.",
            Stop.CONTRADICTED: f"Stopped {after}: the dual rose above the primal, so there is no "
            "certificate. The oracle is not exact or the scores are not linear; "
            "run ssvmjax.check_model.",
        }[stop]
