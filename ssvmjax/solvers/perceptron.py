"""The structured perceptron, with averaging (Collins 2002)."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ssvmjax.core.model import Input, Loss, Output, Params, Parts, Scores
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.core.surrogates import Surrogate
from ssvmjax.packing.data import Data
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.base import Indices, OnMesh, StepInfo, check_batch_size, check_problem
from ssvmjax.solvers.common import minibatch
from ssvmjax.solvers.common.minibatch import combine
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Scalar


class PerceptronState(NamedTuple):
    """The state of `perceptron`, in the stored layout.

    Attributes:
        w: the current weights.
        lag: their average over the steps is ``w - lag / steps``.
        steps: how many steps were taken.
    """

    w: Weights
    lag: Weights
    steps: Array


class _NoMargin(Surrogate):
    """``max_y score(y) - score(y_true)``, whose subgradient is the perceptron's update."""

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        return self.parts(x, self.decode(scores, x)), jnp.zeros((), trees.float_dtype(scores))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Perceptron(OnMesh[PerceptronState]):
    """The solver that `perceptron` builds."""

    batch_size: int | None
    average: bool

    minimizes: ClassVar[bool] = False

    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> PerceptronState:
        if isinstance(data.model, Surrogate):
            raise TypeError(
                "the perceptron minimises no objective, so it would ignore the surrogate. "
                "Leave surrogate out, or use ssvmjax.solvers.bcfw()"
            )
        Regularizer.of(data.model).refuse("the perceptron, which minimises no objective,")
        check_problem(data, 1.0)  # lam is unused
        w = WeightSpace.of(data).from_params(params)
        return PerceptronState(w, trees.zeros_like(w), jnp.zeros((), jnp.uint32))

    @trees.full_precision
    def step(
        self, state: PerceptronState, data: Data, indices: Indices, *, bucket: int | None = None
    ) -> tuple[PerceptronState, StepInfo]:
        batch = minibatch.select(data._replace(model=_NoMargin(data.model)), bucket, indices)
        # z = argmax_y <w, Phi(x_i, y)>
        scores = batch.scores(state.w)
        answer = batch.oracle(scores)
        # w += Phi(x_i, y_i) - Phi(x_i, z)
        update = combine(
            batch, batch.weight, batch.directions(answer.difference)
        ).sum_over_devices()
        return PerceptronState(
            w=update.add_to(state.w),
            lag=update.scale(state.steps.astype(data.dtype)).add_to(state.lag),
            steps=trees.add_count(state.steps, batch.n_used > 0),
        ), StepInfo(batch.where_used(answer.value(scores)))

    def params(self, state: PerceptronState, data: Data) -> Params:
        share = 1 / jnp.maximum(state.steps, 1).astype(data.dtype)
        w = trees.add_scale(state.w, -share, state.lag) if self.average else state.w
        return WeightSpace.of(data).to_params(w)

    def resume(self, state: object, data: Data, lam: Scalar, params: Params) -> PerceptronState:
        return state if isinstance(state, PerceptronState) else self.init(data, lam, params=params)


def perceptron(*, batch_size: int | None = None, average: bool = True) -> Perceptron:
    """The structured perceptron: add ``Phi(truth) - Phi(prediction)`` at each mistake.

    This is the averaged perceptron of Collins (2002).
    It uses neither `lam` nor the loss, and minimises no objective. So `fit` runs `max_passes`
    passes (say ``tol=None, max_passes=10``) and returns the last weights, not the best.

    Args:
        batch_size: how many examples a step of `run_pass` takes. None takes 1 on a CPU, and a
            large batch on an accelerator or a mesh.
        average: return the plain average of the iterates, which predicts better than the last.

    Returns:
        A `Solver`.

    >>> import ssvmjax
    >>> model, xs, solver = ssvmjax.models.binary(1), [[-1.0], [2.0]], ssvmjax.solvers.perceptron()
    >>> result = ssvmjax.fit(model, xs, [0, 1], lam=1.0, solver=solver, tol=None)
    >>> ssvmjax.predict(model, result.params, xs).tolist()
    [0, 1]
    """
    return Perceptron(check_batch_size(batch_size), bool(average))
