"""The default BCFW on the native engine. `BCFW.run_pass` in solvers/bcfw.py is its reference.

C++ does all that touches the examples or the weights. The rules in between are the solver's own:
which examples to visit, how to tune the proximal term, and how far to move the bound. They run in
NumPy, so that XLA has nothing to compile but the calls.
"""

import functools
import math
from typing import Any

import jax
import numpy as np

from ssvmjax.native import handlers
from ssvmjax.native.engine import Key, NativeEngine, Pass
from ssvmjax.native.flat_data import Table
from ssvmjax.native.handlers import Tables
from ssvmjax.native.states import flat_blocks
from ssvmjax.solvers.acceleration import proximal, schedule
from ssvmjax.solvers.bcfw import BCFWState, mass, strength
from ssvmjax.solvers.common.dual import DualPoint, Number
from ssvmjax.solvers.common.line_search import best_step
from ssvmjax.structures.chain.model import Chain
from ssvmjax.utils import trees
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.trees import Tree

_QUICK_DECAY = 0.5  # the share of the gap that a pass may leave
_SEPARATED = 0.01  # a mean hinge below this share of the largest cost

_run_steps = host_jit(handlers.run_steps, donate=(1, 2, 3))
_rebuild = host_jit(handlers.rebuild, donate=(2,))
_measure = host_jit(handlers.measure)
_mix = host_jit(handlers.mix, donate=(1,))


class NativeBCFW(NativeEngine):
    """A classifier's steps solve their blocks exactly.

    On nearly separable data that alone converges linearly. So its passes are *plain*, with no
    average and no proximal term, for as long as the gap falls quickly. With more features than
    examples they are plain again once the classes are separated, where the term only holds back.
    """

    @functools.cached_property
    def _separated(self) -> float:
        """The mean hinge below which passes are plain."""
        size = len(self._layout.ids)
        if isinstance(self.model, Chain) or len(self._layout.columns) <= size:
            return -math.inf
        costs, weights = np.asarray(self._data.cost_matrix), np.asarray(self._data.example_weights)
        return float(_SEPARATED * (costs.max() if costs.size else 1) * weights.sum() / size)

    def start(self, lam: float, guess: Table | None, earlier: Tree) -> tuple[BCFWState, Number]:
        lam32: Any = np.float32(lam)
        zero: Any = np.float32(0)
        zeros = self.from_params(None)
        blocks, earlier = flat_blocks(earlier, self._examples, self._data, self._layout)
        centre = zeros if guess is None else guess
        # The handlers write in place, so these must be copies that XLA owns.
        arrays = zeros, zeros, centre, zeros, zeros
        w, lag, centre, bound, self._point = jax.device_put(arrays, may_alias=False)
        term = proximal.start(centre, lam32, is_guess=guess is not None, earlier=earlier, xp=np)
        count: Any = np.int32(0)
        state = BCFWState(
            lam32, w, lag, count, count, (blocks,), DualPoint(bound, zero), zero, term, None
        )
        if guess is not None:
            state = self._mix(state, self._rebuild(state), pace=zero, step=zero + 1)
        return state, state.dual

    def advance(self, state: Any, key: Key) -> Pass:
        random = np.random.default_rng(key)
        order, n_steps = self._plan_pass(state, random)
        is_plain = not isinstance(self.model, Chain) and state.proximal.kappa == 0
        state = state._replace(steps=np.int32(0) if is_plain else n_steps)
        w, lag, blocks = _run_steps(
            self._data,
            state.w,
            state.lag,
            *state.blocks,
            order,
            n_steps,
            strength(state),
            mass(state),
        )
        with np.errstate(all="ignore"):  # the loop notices an overflow by the dual
            state = self._end_pass(state._replace(w=w, lag=lag, blocks=(blocks,)), is_plain)
        candidates = state.proximal.centre, state.w
        if len(self._layout.ids) > schedule.FEW_EXAMPLES:
            candidates = candidates[:1]  # type: ignore[assignment]
        return state, random.integers(1 << 32, size=4, dtype=np.uint32), state.dual, candidates

    def _end_pass(self, state: Any, is_plain: bool) -> Any:
        lam, passes, loss = state.lam, state.passes + np.int32(1), self._rebuild(state)
        products = _measure(self._data, _tables(state), self._point, mass(state))
        squared_move, product, curvature = map(np.float32, products)
        gap = schedule.mean_gap([np.array(state.blocks[0].gap)], np.float32(len(self._layout.ids)))
        term = proximal.tune(state.proximal, squared_move, gap, lam, passes, np)  # type: ignore[arg-type]
        if is_plain and gap < _QUICK_DECAY * state.proximal.least_gap:
            term = term._replace(kappa=state.proximal.kappa)
        if loss + gap < self._separated:
            term = term._replace(kappa=0 * term.kappa)
        step = best_step(loss - state.bound.loss - lam * product, lam * curvature, np)
        return self._mix(state._replace(passes=passes, proximal=term), loss, term.pace, step)

    def _rebuild(self, state: BCFWState) -> Any:
        """Sum the blocks afresh into `_point`, and return their mean loss."""
        self._point, loss = _rebuild(self._data, *state.blocks, self._point, state.lam)
        return np.float32(loss)

    def _plan_pass(self, state: BCFWState, random: np.random.Generator) -> tuple[Any, Any]:
        """The order of the steps, with room to spare, and how many they are."""
        size = len(self._layout.ids)
        visited = np.arange(size, dtype=np.int32)
        if size > schedule.FEW_EXAMPLES:
            gaps = np.array(state.blocks[0].gap)[:size]
            is_due = schedule.is_due(gaps, visited, schedule.mean_gap([gaps], size), state.passes)
            visited = visited[is_due]
        repeats = schedule.count_repeats(size, trees.n_bytes(self._data))
        steps = np.concatenate([random.permutation(visited) for _ in range(repeats)])
        order = np.zeros(max(len(self._data.example_weights), schedule.FEW_EXAMPLES), np.int32)
        order[: len(steps)] = steps
        return order, np.int32(len(steps))

    def _mix(self, state: Any, loss: Any, pace: Any, step: Any) -> Any:
        """The state with its centre moved, and its bound moved to `_point`."""
        shares = pace, step, *proximal.shares(state.proximal, state.lam)
        tables, squared_norm = _mix(
            self._data, _tables(state), self._point, mass(state), tuple(map(np.float32, shares))
        )
        bound = DualPoint(tables.bound, (1 - step) * state.bound.loss + step * loss)
        return state._replace(
            w=tables.w,
            lag=tables.lag,
            steps=np.int32(0),
            bound=bound,
            dual=bound.loss - state.lam / 2 * np.float32(squared_norm),
            proximal=state.proximal._replace(centre=tables.centre),
        )


def _tables(state: Tree) -> Tables:
    return Tables(state.w, state.lag, state.proximal.centre, state.bound.w)
