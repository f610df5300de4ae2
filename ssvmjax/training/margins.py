"""How each training example lies to its margin. It is found only if someone asks."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from ssvmjax import prediction
from ssvmjax.core.model import Input, Loss, Model, Output, Params, Scores
from ssvmjax.core.ragged import Integers
from ssvmjax.core.surrogates import example_loss
from ssvmjax.training.problem import Problem
from ssvmjax.utils import trees

_ROUNDING = 1e-3  # relative; other code sums the objective in another order
_LEAST_SLACK, _MOST_SLACK = 1e-3, 0.1


class Margins(NamedTuple):
    """`Result.hinges` and `Result.support`."""

    hinges: NDArray[Any]
    support: Integers


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """A fit's examples, which may share memory with the user's.

    Attributes:
        problem: the examples, with the objective that they were trained under.
        is_whole: whether no other process has examples too.
    """

    problem: Problem
    is_whole: bool

    def measure(
        self, params: Params, lam: float, primal: float, gap: float | None
    ) -> Margins | None:
        """The margins at a fit's parameters, or None if they no longer give its objective."""
        hinges, weights = self._find_hinges(params), self.problem.weights
        penalty = float(self.problem.regularizer.value(params, lam))
        objective = penalty + np.mean(weights * hinges, dtype=np.float64)
        floor = trees.rounding_error(hinges.dtype)
        if self.is_whole and not math.isclose(objective, primal, rel_tol=_ROUNDING, abs_tol=floor):
            return None
        # An example on its margin has a hinge once the weights shrink by more than their error,
        # which goes with the root of the gap.
        error = _MOST_SLACK if gap is None else math.sqrt(gap / (primal or 1))
        slack = min(max(error, _LEAST_SLACK), _MOST_SLACK)
        shrunk = self._find_hinges(trees.scale(1 - slack, params))
        return Margins(hinges, np.flatnonzero(weights * np.maximum(hinges, shrunk) > floor))

    def _find_hinges(self, params: Params) -> NDArray[Any]:
        hinges: NDArray[Any] = prediction.measure_each(
            self.problem.model, jax.device_get(params), self.problem.examples, _hinge
        )
        return hinges


def _hinge(model: Model, scores: Scores, x: Input, y_true: Output) -> Loss:
    return example_loss(model, scores, x, y_true)
