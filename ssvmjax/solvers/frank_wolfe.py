"""Batch Frank-Wolfe (Lacoste-Julien, Jaggi, Schmidt and Pletscher 2013, algorithm 2)."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
from jax import Array

from ssvmjax.core.model import Params
from ssvmjax.packing.data import Data
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.base import BatchSolver, check_problem
from ssvmjax.solvers.common.dual import (
    DualPoint,
    Number,
    batch_vertex,
    first_weights,
    point_at_truth,
)
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Scalar


class FrankWolfeState(NamedTuple):
    """The state of `frank_wolfe`.

    Attributes:
        lam: the regularisation strength.
        w: the stored weights to decode at: those of `point`, or at first a guess.
        point: the dual iterate.
        dual: its value.
    """

    lam: Number
    w: Weights
    point: DualPoint
    dual: Number


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class FrankWolfe(BatchSolver[FrankWolfeState]):
    """The solver that `frank_wolfe` builds."""

    takes_l1_and_prior: ClassVar[bool] = True

    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> FrankWolfeState:
        lam, space = check_problem(data, lam), WeightSpace.of(data)
        point = point_at_truth(space)
        return FrankWolfeState(lam, first_weights(space, params, lam), point, point.loss)

    @trees.full_precision
    def run_pass(self, state: FrankWolfeState, data: Data, key: Array) -> FrankWolfeState:
        lam, space = state.lam, WeightSpace.of(data)
        # (w_s, l_s): the mean of all the examples' most violated outputs
        corner = batch_vertex(state.w, data, lam)
        # (w, l) = (1 - gamma) (w, l) + gamma (w_s, l_s), at the gamma that is best for the dual
        point = state.point.best_mixture(corner, lam, space)
        return FrankWolfeState(lam, space.weights_at(point.w, lam), point, point.value(lam, space))

    def params(self, state: FrankWolfeState, data: Data) -> Params:
        return WeightSpace.of(data).to_params(state.w)

    def dual(self, state: FrankWolfeState) -> Number:
        return state.dual


def frank_wolfe() -> FrankWolfe:
    """Batch Frank-Wolfe on the dual, with an exact line search and a certificate.

    Each pass takes ``w = (1 - gamma) w + gamma w_s`` towards the most violated outputs of all the
    examples. It is batch subgradient descent on the primal with a step size that the dual chooses
    (Lacoste-Julien et al. 2013, algorithm 2). It is a baseline: `bcfw` needs far fewer passes.

    Returns:
        A `Solver`.

    >>> import ssvmjax
    >>> model, xs, solver = ssvmjax.models.binary(1), [[-1.0], [2.0]], ssvmjax.solvers.frank_wolfe()
    >>> result = ssvmjax.fit(model, xs, [0, 1], lam=1.0, solver=solver)
    >>> ssvmjax.predict(model, result.params, xs).tolist()
    [0, 1]
    """
    return FrankWolfe()
