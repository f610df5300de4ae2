"""Batch Frank-Wolfe, and what the solvers that decode all the examples at once have in common."""

import abc
import dataclasses
from typing import NamedTuple, NoReturn

import jax

from ssvmjax.packing import param_layout as layout
from ssvmjax.packing.data import Data
from ssvmjax.solvers.base import Solver, State, checked_lam
from ssvmjax.solvers.common.dual import DualPoint, corner, origin, stored_guess
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Scalar, Tree


class BatchSolver(Solver[State]):
    """A solver whose smallest step is a whole pass, in which the oracle runs on chunks."""

    batch_size = None

    def step(
        self, state: State, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} learns from all the examples at once, so it has no step on "
            "some of them. Call run_pass, or use ssvmjax.solvers.bcfw()"
        )

    @abc.abstractmethod
    def run_pass(self, state: State, data: Data, key: jax.Array) -> State:
        """Call the oracle on every example at one set of weights, and update. `key` is unused."""


class FrankWolfeState(NamedTuple):
    """The state of `frank_wolfe`.

    Attributes:
        lam: the regularisation strength.
        w: the stored weights to decode at: those of `point`, or at first a guess.
        point: the dual iterate.
        dual: its value.
    """

    lam: jax.Array
    w: Tree
    point: DualPoint
    dual: jax.Array


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class FrankWolfe(BatchSolver[FrankWolfeState]):
    """The solver that `frank_wolfe` builds."""

    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> FrankWolfeState:
        lam, point = checked_lam(lam, data), origin(data)
        return FrankWolfeState(lam, stored_guess(data, params), point, point.loss)

    @trees.full_precision
    def run_pass(self, state: FrankWolfeState, data: Data, key: jax.Array) -> FrankWolfeState:
        point = state.point.best_mixture(corner(state.w, data, state.lam), state.lam, data.model)
        return FrankWolfeState(state.lam, point.w, point, point.value(state.lam, data.model))

    def params(self, state: FrankWolfeState, data: Data) -> Tree:
        return layout.released(data, state.w)

    def dual(self, state: FrankWolfeState) -> jax.Array:
        return state.dual


def frank_wolfe() -> FrankWolfe:
    """Batch Frank-Wolfe on the dual, with an exact line search and a certificate.

    It is batch subgradient descent on the primal with a step size that the dual chooses
    (Lacoste-Julien et al. 2013, algorithm 2). It is a baseline: `bcfw` needs far fewer passes.
    """
    return FrankWolfe()
