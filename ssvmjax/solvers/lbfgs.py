"""L-BFGS for the smooth surrogates: optax's directions, with one evaluation for each pass."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ssvmjax.core import nonnegative
from ssvmjax.core.model import (
    Params,
)
from ssvmjax.core.surrogates import SoftmaxMargin
from ssvmjax.packing.data import Data
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.base import (
    BatchSolver,
    check_problem,
)
from ssvmjax.solvers.common.dual import (
    DualPoint,
    Number,
    batch_vertex,
)
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import Scalar

_SUFFICIENT = 1e-4  # Armijo's share of the decrease that the slope promises
_NOISE = 100  # in epsilons of the objective: a rise this small may be rounding error
_SHRINK = (0.1, 0.5)


class LBFGSState(NamedTuple):
    """The state of `lbfgs`. All weights are in the stored layout.

    Attributes:
        lam: the regularisation strength.
        w: the last accepted weights.
        value: their objective; infinite before the first pass.
        move: the next pass tries ``w + move``.
        slope: the objective's derivative along `move`.
        bound: the best mixture of the tangent planes so far.
        memory: optax's record of the curvature.
    """

    lam: Number
    w: Weights
    value: Number
    move: Weights
    slope: Number
    bound: DualPoint
    memory: optax.OptState


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class LBFGS(BatchSolver[LBFGSState]):
    """The solver that `lbfgs` builds."""

    memory_size: int

    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> LBFGSState:
        if not isinstance(data.model, SoftmaxMargin):
            raise TypeError(
                "lbfgs needs a smooth objective, and would stall at the kinks of this one. Use "
                "surrogate='crf' or 'softmax_margin', or ssvmjax.solvers.bcfw()"
            )
        nonnegative.refuse(data.model, "lbfgs")
        return self.start(WeightSpace.of(data).from_params(params), check_problem(data, lam))

    @trees.full_precision
    def run_pass(self, state: LBFGSState, data: Data, key: Array) -> LBFGSState:
        w = trees.add(state.w, state.move)
        return self.update(state, w, batch_vertex(w, data, state.lam))

    def params(self, state: LBFGSState, data: Data) -> Params:
        return WeightSpace.of(data).to_params(state.w)

    def dual(self, state: LBFGSState) -> Number:
        return state.bound.value(state.lam, WeightSpace())

    def start(self, w: Weights, lam: Number) -> LBFGSState:
        """The state before a first pass at the weights `w`."""
        memory = _cast_floats(optax.scale_by_lbfgs(self.memory_size).init(w), lam.dtype)
        zeros, zero = trees.zeros_like(w), jnp.zeros_like(lam)
        return LBFGSState(lam, w, zero + jnp.inf, zeros, zero, DualPoint(zeros, zero), memory)

    def update(self, state: LBFGSState, w: Weights, tangent: DualPoint) -> LBFGSState:
        """Accept the trial weights `w` or backtrack, given the loss's tangent there."""
        lam = state.lam
        # The tangent's own dual value is ``value - |grad|^2 / (2 lam)``.
        value = tangent.loss + lam * (trees.dot(w, w) / 2 - trees.dot(w, tangent.w))
        grad = trees.scale(lam, trees.sub(w, tangent.w))
        rise, slope = value - state.value, trees.dot(grad, state.move)
        state = state._replace(bound=state.bound.best_mixture(tangent, lam, WeightSpace()))

        def accept() -> LBFGSState:
            uphill, memory = optax.scale_by_lbfgs(self.memory_size).update(grad, state.memory, w)
            # Near the optimum, rounding can spoil the curvature; the gradient still points uphill.
            steepness = trees.dot(grad, uphill)
            move = trees.where(jnp.isfinite(steepness) & (steepness > 0), uphill, grad)
            move = trees.cast(trees.scale(-1, move), lam.dtype)
            memory = _cast_floats(memory, lam.dtype)
            return LBFGSState(lam, w, value, move, trees.dot(grad, move), state.bound, memory)

        def backtrack() -> LBFGSState:
            # To where the slope would vanish if it changed evenly.
            shrink = jnp.clip(jnp.nan_to_num(state.slope / (state.slope - slope)), *_SHRINK)
            return state._replace(move=trees.scale(shrink, state.move), slope=shrink * state.slope)

        # Strong convexity makes every step fit for the memory, so a decrease is all that is asked.
        # Where floats cannot show one, the slopes at the two ends do.
        flat = rise <= _NOISE * jnp.finfo(lam.dtype).eps * tangent.loss
        good = (rise <= _SUFFICIENT * state.slope) | (flat & (slope <= -0.9 * state.slope))
        result: LBFGSState = jax.lax.cond(good, accept, backtrack)
        return result


def _cast_floats(memory: optax.OptState, dtype: trees.DType) -> optax.OptState:
    """optax keeps some of its state in JAX's default float type, whatever that of the weights."""
    return jax.tree.map(
        lambda v: v.astype(dtype) if jnp.issubdtype(v.dtype, jnp.floating) else v, memory
    )


def lbfgs(*, memory_size: int = 10) -> LBFGS:
    """L-BFGS, the default for ``surrogate="crf"`` and ``"softmax_margin"``, with a certificate.

    It steps along ``-H grad``, where `H` estimates the inverse Hessian from the last steps (Liu and
    Nocedal 1989). A pass is one evaluation of the objective and its gradient, so the
    line search is counted.

    Args:
        memory_size: how many past steps estimate the curvature. Each keeps two sets of weights.

    Returns:
        A `Solver`.

    >>> import ssvmjax
    >>> model, xs, solver = ssvmjax.models.binary(1), [[-1.0], [2.0]], ssvmjax.solvers.lbfgs()
    >>> result = ssvmjax.fit(model, xs, [0, 1], lam=1.0, solver=solver, surrogate="crf")
    >>> ssvmjax.predict(model, result.params, xs).tolist()
    [0, 1]
    """
    return LBFGS(validation.integer("memory_size", memory_size))
