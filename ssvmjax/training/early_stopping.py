"""Stopping once a score on validation examples no longer rises."""

import dataclasses
import math
from typing import Any

import numpy as np

from ssvmjax.core.model import Model, Params, zero_params
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.held_out import HeldOut
from ssvmjax.training.loop import Job, Outcome
from ssvmjax.training.result import Record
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

    def watch(self, job: Job) -> Job:
        """The job with a report that also scores each pass, and stops it once patience is out."""

        def report(record: Record, params: Params) -> bool:
            self._score(record, params)
            return job.report(record, params) or self.is_over

        stopping = dataclasses.replace(job.stopping, max_passes=0) if self.is_over else job.stopping
        return job._replace(stopping=stopping, report=report)

    def conclude(self, outcome: Outcome) -> Outcome:
        """The outcome with the parameters that scored best."""
        if not self._scores:
            return outcome
        (passes, primal), stop = self._best, outcome.stop
        return dataclasses.replace(
            outcome,
            stop=Stop.EARLY if self.is_over and stop in (Stop.CALLBACK, Stop.MAX_PASSES) else stop,
            params=outcome.params if primal == outcome.last.primal else self._params,
            validation_scores=tuple(self._scores),
            best=dataclasses.replace(outcome.last, passes=passes, primal=primal),
        )

    def _score(self, record: Record, params: Params) -> None:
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
