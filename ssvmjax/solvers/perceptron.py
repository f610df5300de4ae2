"""The structured perceptron, with averaging (Collins 2002)."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from ssvmjax.core.surrogates import Surrogate
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing.data import Data
from ssvmjax.solvers.base import Solver, StepInfo, checked_batch_size
from ssvmjax.solvers.common import minibatch as batches
from ssvmjax.solvers.common.dual import stored_guess
from ssvmjax.solvers.common.weights import combine
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Scalar, Tree


class PerceptronState(NamedTuple):
    """The state of `perceptron`, in the stored layout.

    Attributes:
        w: the current weights.
        lag: their average over the steps is ``w - lag / steps``.
        steps: how many steps were taken.
    """

    w: Tree
    lag: Tree
    steps: jax.Array


class _NoMargin(Surrogate):
    """``max_y score(y) - score(y_true)``, whose subgradient is the perceptron's update."""

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        return self.parts(x, self.decode(scores, x)), jnp.zeros((), trees.float_dtype(scores))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Perceptron(Solver[PerceptronState]):
    """The solver that `perceptron` builds."""

    batch_size: int | None
    average: bool

    _minimizes: ClassVar[bool] = False

    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> PerceptronState:
        if isinstance(data.model, Surrogate):
            raise TypeError(
                "the perceptron minimises no objective, so it would ignore the surrogate. "
                "Leave surrogate out, or use ssvmjax.solvers.bcfw()"
            )
        w = stored_guess(data, params)
        return PerceptronState(w, trees.zeros_like(w), jnp.zeros((), jnp.uint32))

    @trees.full_precision
    def step(
        self, state: PerceptronState, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> tuple[PerceptronState, StepInfo]:
        data = data._replace(model=_NoMargin(data.model))
        batch = batches.select(data, batches.which_bucket(data, bucket), indices)
        local = batches.read_before_write(batch, lambda: batches.local_params(state.w, batch))
        answer, transpose = batches.ask_oracle(data, state.w, local, batch)
        update = combine(batch, batch.weight, transpose(answer.difference)).of_all_devices()
        lag = update.scaled(state.steps.astype(data.dtype)).added_to(state.lag)
        info = StepInfo(jnp.where(batch.used, answer.hinge, 0))
        return PerceptronState(
            update.added_to(state.w), lag, state.steps + (batch.n_used > 0)
        ), info

    def params(self, state: PerceptronState, data: Data) -> Tree:
        share = 1 / jnp.maximum(state.steps, 1).astype(data.dtype)
        w = trees.add_scale(state.w, -share, state.lag) if self.average else state.w
        return layout.released(data, w)

    def _resume(self, state: Any, data: Data, lam: Scalar, params: Tree) -> PerceptronState:
        return state if isinstance(state, PerceptronState) else self.init(data, lam, params=params)


def perceptron(*, batch_size: int | None = None, average: bool = True) -> Perceptron:
    """The structured perceptron: add ``Phi(truth) - Phi(prediction)`` at each mistake.

    It uses neither `lam` nor the loss, and minimises no objective. So `fit` runs `max_passes`
    passes (say ``tol=None, max_passes=10``) and returns the last weights, not the best.

    Args:
        batch_size: how many examples a step of `run_pass` takes. None takes 1 on a CPU, and a
            large batch on an accelerator or a mesh.
        average: return the plain average of the iterates, which predicts better than the last.
    """
    return Perceptron(checked_batch_size(batch_size), bool(average))
