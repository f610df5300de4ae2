"""Why a fit ended and what to do about it, in words."""

from ssvmjax.core.model import is_built_in
from ssvmjax.solvers.interior_point import InteriorPoint
from ssvmjax.training.finisher import Finisher
from ssvmjax.training.loop import Outcome
from ssvmjax.training.problem import Problem
from ssvmjax.training.result import Record, Round
from ssvmjax.training.scale import is_badly_scaled
from ssvmjax.training.settings import Settings
from ssvmjax.training.stopping import Stop
from ssvmjax.utils.errors import Option, Words

_LAM, _MAX_PASSES, _TOL = Option("lam"), Option("max_passes"), Option("tol")
_GO_ON = "Raise ", _MAX_PASSES, Option("warm_start", "result", before=", or continue with "), "."
_HAND_OVERS = "BCFW handed over to interior_point", "That could not finish, so BCFW went on"


def explain(outcome: Outcome, problem: Problem, settings: Settings, finisher: Finisher) -> Words:
    """A result's status."""
    words = _explain_stop(outcome, problem, settings)
    if outcome.stop is Stop.MAX_PASSES and settings.stopping.tol is not None:
        is_own_solver = not settings.hands_over and not isinstance(settings.solver, InteriorPoint)
        if is_own_solver and finisher.fits:
            words += (" Or leave solver out, so that ssvmjax.solvers.interior_point() can finish.",)
    if outcome.learnt_nothing:
        words += (" The weights are all 0 and predict nothing, since no others do better.",)
    for passes, who in zip(outcome.hand_overs, _HAND_OVERS, strict=False):
        words += (f" {who} after pass {passes}.",)
    if outcome.best is not None:
        score, passes = max(outcome.validation_scores), outcome.best.passes
        best = f" The validation score was best, {score:.4g}, after pass {passes}"
        kept = ", so the parameters and the objective are those of that pass"
        words += (f"{best}{kept if outcome.is_rolled_back else ''}.",)
    return words


def deserves_warning(outcome: Outcome, settings: Settings) -> bool:
    """Whether the user did not get what they asked for."""
    if outcome.stop is Stop.MAX_PASSES:
        return settings.stopping.tol is not None
    return outcome.stop in (Stop.OVERFLOWED, Stop.CONTRADICTED, Stop.STUCK, Stop.COLLAPSED)


def _explain_stop(outcome: Outcome, problem: Problem, settings: Settings) -> Words:
    stop, last, tol = outcome.stop, outcome.last, settings.stopping.tol
    passes = _count(last.passes, "pass", "passes")
    after, gap = f"after {passes}", _describe_gap(last)
    missed = Option("tol", f"{tol or 0:g}")

    def remedy() -> Words:
        scale = "scale the features to about unit size, or " * is_badly_scaled(problem.examples)
        return f"{scale}raise ", _LAM

    if outcome.history and isinstance(outcome.history[-1], Round):
        rounds = f"after {_count(len(outcome.history), 'round', 'rounds')} and {passes}"
        if stop is Stop.CONVERGED:
            gain = "a further round would lower the objective by about "
            return f"Converged {rounds} to a local optimum: {gain}", missed, " of it, or less."
        if stop is Stop.MAX_PASSES and tol is not None:
            advice = " A solver that has no dual never converges: give it tol=None."
            advice = "" if settings.hands_over else advice
            return "Did not converge to ", missed, f" {rounds}. ", *_GO_ON, advice

    match stop:
        case Stop.CONVERGED if (last.gap or 0) <= (tol or 0) * last.primal:
            return (f"Converged {after}: {gap}.",)
        case Stop.CONVERGED:
            return (
                f"Converged {after} as far as rounding error allows: the objective is "
                f"{last.primal:.3g} and the gap is {last.gap:.3g}.",
            )
        case Stop.MAX_PASSES if tol is None:
            return "Stopped at ", _MAX_PASSES, f", {after}: {gap}."
        case Stop.MAX_PASSES if last.gap is None:
            advice = (
                "Use ssvmjax.solvers.bcfw() and an exact decoder to get one, or tol=None to run "
                "max_passes passes without this warning."
            )
            return "Did not converge to ", missed, f" {after}: {gap}. {advice}"
        case Stop.MAX_PASSES:
            slow = " If the gap hardly falls, ", *remedy(), "."
            return "Did not converge to ", missed, f" {after}: {gap}. ", *_GO_ON, *slow
        case Stop.STUCK:
            cause = f"Did not converge {after}: {gap}, and rounding error keeps it from falling. "
            return cause, "Raise ", _TOL, ", or ", *remedy(), "."
        case Stop.CALLBACK:
            return (f"Stopped by the callback {after}: {gap}.",)
        case Stop.EARLY:
            return (f"Stopped early, after pass {last.passes}: the score no longer rises.",)
        case Stop.INTERRUPTED:
            return (f"Interrupted {after}: {gap}. Continue with warm_start=result.",)
        case Stop.STALLED:
            return (
                f"Stopped {after}: the decoder finds no further progress. It is approximate, so "
                "the objective may be understated and there is no certificate.",
            )
        case Stop.OVERFLOWED:
            cause = (
                f"Stopped {after}: the objective is no longer finite, so the best earlier "
                "parameters are returned. To prevent that, "
            )
            return cause, *remedy(), " or lower the learning rate."
        case Stop.COLLAPSED:
            cause = (
                "The weights collapsed to w = 0, where every latent value ties: nothing was "
                "learnt. Start from better weights (warm_start) or latent values, make restarts "
                "(ssvmjax.solvers.cccp), or lower "
            )
            return cause, _LAM, "."
        case Stop.CONTRADICTED if is_built_in(problem.model):
            cause = f"Stopped {after}: rounding error in the scores hides the gap, so {gap}. "
            return cause, "Use float64, or ", *remedy(), "."
    return (
        f"Stopped {after}: the dual rose above the primal, so there is no certificate. The oracle "
        "is not exact or the scores are not linear; run ssvmjax.check_model.",
    )


def _count(number: int, one: str, several: str) -> str:
    return f"{number} {one if number == 1 else several}"


def _describe_gap(last: Record) -> str:
    if last.gap is None:
        return "there is no certificate"
    return f"the gap is {100 * last.gap / (last.primal or 1):.3g}% of the objective"
