"""The n-slack cutting-plane method (Tsochantaridis et al. 2005), with an interior-point master.

The state's vectors are flat and in float64, and its objectives are n times the usual ones.
"""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array

from ssvmjax.core import nonnegative
from ssvmjax.core.model import Model, Params, param_shapes, unwrap, zero_params
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.packing.data import Data
from ssvmjax.solvers.base import HostSolver, check_problem
from ssvmjax.solvers.n_slack import master
from ssvmjax.solvers.n_slack.master import Objective
from ssvmjax.solvers.n_slack.mehrotra import Vector
from ssvmjax.solvers.n_slack.planes import (
    Planes,
    add_violated,
    ask_oracle,
    flatten,
    prune,
    unflatten,
)
from ssvmjax.utils import memory
from ssvmjax.utils.errors import TooLargeError
from ssvmjax.utils.trees import Scalar

MOST_DIMENSIONS = 4000  # of the matrix that each iteration factorises

_PLANES_A_WEIGHT, _PLANES_AN_EXAMPLE = 6, 4
_ACCURACY = 0.1  # the gap that the master problem is solved to, as a share of the best gap
_START_GAP = 100  # where it starts, in the last solution's gaps: from nearer, the steps are short
_CAUTION = 0.3  # the second oracle call is this share of the way from the best weights to the last
_EPSILON = float(np.finfo(np.float64).eps)
_MOST_EFFORT = 4
_PATIENCE = 12  # passes in which the gap need not fall


class InteriorPointState(NamedTuple):
    """The state of `interior_point`. Its arrays change their sizes from pass to pass.

    Attributes:
        lam: the regularisation strength.
        guess: the parameters that the first pass starts from.
        planes: the working set.
        w: the last solution of the master problem; empty before the first pass.
        value: the objective there.
        best: the weights with the lowest objective so far.
        primal: that objective.
        dual: the highest dual so far.
        size: n.
        idle: for how many passes ``primal - dual`` has hardly fallen.
    """

    lam: Scalar
    guess: Params
    planes: Planes
    w: Vector
    value: np.float64
    best: Vector
    primal: np.float64
    dual: np.float64
    size: np.int64
    idle: np.int64


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class InteriorPoint(HostSolver[InteriorPointState]):
    """The solver that `interior_point` builds."""

    takes_l1_and_prior: ClassVar[bool] = True

    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> InteriorPointState:
        lam = check_problem(data, lam)
        if reason := find_size_obstacle(data.model, data.size):
            raise TooLargeError(f"interior_point {reason}. Use ssvmjax.solvers.bcfw()")
        guess = zero_params(data.model, data.dtype) if params is None else params
        planes, none, top = Planes.at_truth(data.size), np.zeros(0), np.float64(np.inf)
        counts = np.int64(data.size), np.int64(0)
        return InteriorPointState(lam, guess, planes, none, top, none, top, -top, *counts)

    def run_pass(self, state: InteriorPointState, data: Data, key: Array) -> InteriorPointState:
        self.refuse_tracing(state, data)
        objective, before = Objective.of(data, float(state.lam)), state.primal - state.dual
        if not len(state.w):
            guess = objective.clip(flatten(state.guess))
            state = state._replace(best=np.zeros_like(guess))
            state = _add_planes(state, guess, objective, data)
        # Solve the quadratic program over the working set, the more exactly the smaller the gap
        gap = max(state.value - max(state.dual, 0), _EPSILON * state.value)
        if not 0 < gap < np.inf:  # nothing is left to gain, or the scores have overflowed
            return state._replace(dual=np.float64(0 if gap == 0 else np.nan))
        # The last solution may be far worse than the best, which is the one to improve on. A
        # rough solution does not show which planes matter, and pruning by it may go round in
        # circles. So each pass without a gain solves more exactly, and prunes less.
        effort = min(int(state.idle), _MOST_EFFORT)
        enough = _ACCURACY ** (1 + effort) * (state.primal - max(state.dual, 0))
        enough = max(enough, _EPSILON * state.primal)
        w, share = master.solve(objective, state.planes, state.w, _START_GAP * gap, enough)
        planes = state.planes._replace(share=share)
        dual = np.maximum(state.dual, objective.dual(planes)[0])
        room = _room(len(w), data.size, effort)
        state = state._replace(planes=prune(planes, room, len(w)), dual=dual)
        # Add each example's most violated constraint
        state = _add_planes(state, w, objective, data)
        has_gained = state.primal - state.dual < 0.999 * before
        return state._replace(idle=np.int64(0) if has_gained else state.idle + 1)

    def params(self, state: InteriorPointState, data: Data) -> Params:
        if not len(state.best):
            return state.guess
        return jax.device_put(unflatten(state.best.astype(data.dtype), data))

    def dual(self, state: InteriorPointState) -> Any:
        return np.maximum(state.dual, 0) / state.size

    def resume(self, state: object, data: Data, lam: Scalar, params: Params) -> InteriorPointState:
        fresh = self.init(data, lam, params=params)
        if not isinstance(state, InteriorPointState):
            return fresh
        return fresh._replace(planes=state.planes)

    def is_stuck(self, state: InteriorPointState) -> bool:
        return bool(state.idle >= _PATIENCE)


def _add_planes(
    state: InteriorPointState, w: Vector, objective: Objective, data: Data
) -> InteriorPointState:
    """Call the oracle at `w`, which may be far off, and then nearer to the best weights."""
    values = []
    for point in (w, state.best + _CAUTION * (w - state.best)):
        answers = ask_oracle(point, data)
        values.append(np.float64(objective.value(answers, point)))
        state = state._replace(planes=add_violated(state.planes, answers, point))
        if values[-1] < state.primal:
            state = state._replace(best=point, primal=values[-1])
    return state._replace(w=w, value=values[0])


def _room(n_weights: int, size: int, effort: int) -> int:
    """How many planes to keep besides each example's leading one."""
    if n_weights > MOST_DIMENSIONS:
        return MOST_DIMENSIONS - 2 * size  # a pass adds up to two for each example
    return _PLANES_A_WEIGHT * max(n_weights, 10) * (1 + effort)


def estimate_shape(model: Model, size: int) -> tuple[int, int]:
    """About how many planes the master problem has for `size` examples, and how many dimensions."""
    shapes = param_shapes(unwrap(model))
    n_weights, n_kinks = sum(like.size for like in jax.tree.leaves(shapes)), 0
    if Regularizer.of(model).l1 is not None:
        n_kinks = n_weights
    elif (mask := nonnegative.mask(model)) is not None:
        n_kinks = sum(jax.tree.leaves(jax.tree.map(lambda v, m: v.size * np.any(m), shapes, mask)))
    n_planes = _PLANES_AN_EXAMPLE * size + int(n_kinks)
    return n_planes, min(n_weights, n_planes)


def find_size_obstacle(model: Model, size: int) -> str | None:
    """Why `size` examples of this model are too many; None if they are not."""
    n_planes, dimensions = estimate_shape(model, size)
    if dimensions > MOST_DIMENSIONS:
        n_weights = sum(like.size for like in jax.tree.leaves(param_shapes(unwrap(model))))
        return (
            f"takes at most {MOST_DIMENSIONS:,} weights, or else at most "
            f"{MOST_DIMENSIONS // _PLANES_AN_EXAMPLE:,} examples (fewer with l1 or non-negative "
            f"weights), but this problem has {n_weights:,} weights and {size:,} examples"
        )
    # The planes with their columns, and two dense copies while the matrix is formed.
    if (needed := 28 * n_planes * dimensions) > 1 << 20 and needed > memory.host_bytes():
        return f"would need about {needed / 1e9:,.1f} GB of memory, which is not free"
    return None


def interior_point() -> InteriorPoint:
    """The n-slack cutting-plane method with an interior-point master, with a certificate.

    Each pass adds every example's most violated plane to a working set, and solves
    ``min lam/2 |w|^2 + (1/n) sum_i xi_i`` with ``xi_i >= loss_j - <psi_j, w>`` for each plane `j`
    of example `i` (Tsochantaridis et al. 2005), by the predictor and corrector of Mehrotra (1992).
    It needs about as many passes for a tiny `lam` or unscaled features as for any others.

    It works on the host, in float64, so it cannot run under `jax.jit` or on a mesh. A pass costs
    about ``planes x weights^2``. It takes at most 4,000 weights, or else at most 1,000 examples.

    Returns:
        A `Solver`.

    >>> import ssvmjax
    >>> model, xs = ssvmjax.models.binary(1), [[1000.0], [1002.0]]
    >>> result = ssvmjax.fit(model, xs, [0, 1], lam=1e-8, solver=ssvmjax.solvers.interior_point())
    >>> result.converged, ssvmjax.predict(model, result.params, xs).tolist()
    (True, [0, 1])
    """
    return InteriorPoint()
