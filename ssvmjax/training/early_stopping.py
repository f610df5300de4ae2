"""Stopping once a score on validation examples no longer rises."""

import math
from typing import Any

import numpy as np

from ssvmjax.core.model import Model, Params, zero_params
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.held_out import HeldOut
from ssvmjax.training.loop import Report
from ssvmjax.training.result import Record, Result, amend
from ssvmjax.training.settings import Settings
from ssvmjax.training.stopping import Stop

_SAME_SCORE = 1e-4  # relative


class EarlyStopping:
    """Scores a run's parameters whenever they change, and keeps the last of the best."""

    def __init__(
        self, model: Model, settings: Settings, checkpoint: Checkpoint, dtype: np.dtype[Any]
    ) -> None:
        """Check the validation examples, and go on from the checkpoint if it has got this far."""
        held_out = HeldOut.from_pair(settings.validation, np.zeros(0))
        self._evaluate = lambda params: held_out.evaluate(model, [params], settings.score)
        self._checkpoint, self._patience, self._idle = checkpoint, settings.patience, 0
        self._scores: list[float] = []
        self._primal = math.nan  # of the parameters that were last scored
        self._best = 0, math.nan  # the pass and the objective of `_params`
        self._params = zero_params(model, dtype)
        if found := checkpoint.resume("validation", lambda _: self._params):
            (self._scores, self._idle, self._primal, self._best), self._params = found
            checkpoint.keep("validation", *found)
            then, now = max(self._scores), self._evaluate(self._params)
            if not math.isclose(then, now, rel_tol=_SAME_SCORE):
                raise ValueError(
                    f"the checkpoint {settings.checkpoint} is from another run: its validation "
                    f"score of {then:g} is now {now:g}. Use the same validation and score"
                )

    @property
    def is_over(self) -> bool:
        """Whether the patience is used up."""
        return self._idle >= self._patience

    def after(self, report: Report) -> Report:
        """A report that also scores each pass, and asks to stop when the patience is used up."""

        def both(record: Record, params: Params) -> bool:
            self._watch(record, params)
            return report(record, params) or self.is_over

        return both

    def conclude(self, result: Result, stop: Stop) -> tuple[Result, Stop]:
        """The result with the parameters that scored best."""
        result = amend(result, validation_scores=tuple(self._scores))
        if not self._scores:
            return result, stop
        passes, primal = self._best
        status = result.status
        if self.is_over and stop in (Stop.CALLBACK, Stop.MAX_PASSES):
            stop = Stop.EARLY
            status = f"Stopped early, after pass {result.passes}: the score no longer rises."
        status += f" The validation score was best, {max(self._scores):.4g}, after pass {passes}"
        if primal == result.primal:
            return amend(result, status=f"{status}."), stop
        result = amend(
            result,
            params=self._params,
            primal=primal,
            converged=False,
            status=f"{status}, so the parameters and the objective are those of that pass.",
        )
        return result, stop

    def _watch(self, record: Record, params: Params) -> None:
        if record.primal == self._primal:
            self._scores.append(self._scores[-1])
        else:
            score, top = self._evaluate(params), max(self._scores, default=-math.inf)
            if score >= top:
                self._best, self._params = (record.passes, record.primal), params
            self._idle = 0 if score > top else self._idle + 1
            self._scores.append(score)
            self._primal = record.primal
        about = self._scores[:], self._idle, self._primal, self._best
        self._checkpoint.keep("validation", about, self._params)
