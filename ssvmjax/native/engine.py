"""Training on the native engine. The loops are C++; what steers them is the solvers' own Python.

Each class here is a `ssvmjax.training.engine.Engine`, whose weights are one table.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ssvmjax.core.model import Params, param_shapes, unwrap
from ssvmjax.core.ragged import RaggedExamples
from ssvmjax.models.chain import Chain
from ssvmjax.native import handlers
from ssvmjax.native.flat_data import FlatData, Table, flatten
from ssvmjax.native.handlers import Tables
from ssvmjax.native.states import NativeState, flat_blocks
from ssvmjax.solvers.acceleration import proximal, schedule
from ssvmjax.solvers.bcfw import BCFWState, mass, strength
from ssvmjax.solvers.common.dual import Blocks, DualPoint, Number
from ssvmjax.solvers.common.line_search import best_step
from ssvmjax.solvers.lbfgs import LBFGS, LBFGSState
from ssvmjax.utils import trees
from ssvmjax.utils.compiling import host_jit

_QUICK_DECAY = 0.5  # the share of the gap that a pass may leave

_Key = NDArray[Any]
_Pass = tuple[Any, _Key, Any, tuple[Table, ...]]


class _NativeEngine:
    name = "native"
    dtype = np.dtype(np.float32)

    def __init__(
        self, solver: Any, model: Any, examples: list[RaggedExamples], weights: Any
    ) -> None:
        self.solver, self.model, self._examples = solver, model, examples
        self._data, self._layout = flatten(unwrap(model), examples, weights, for_training=True)  # type: ignore[arg-type]
        self._surrogate = handlers.surrogate_number(model)

    def make_key(self, seed: int) -> _Key:
        return np.random.SeedSequence(seed).generate_state(4)

    def from_params(self, params: Params | None) -> Table:
        return self._layout.from_params(params)

    def to_params(self, w: Table) -> Params:
        return jax.device_put(self._layout.to_params(w, param_shapes(unwrap(self.model))))

    def primal(self, w: Table, lam: float) -> float:
        return float(_primal(self._data, w, self._surrogate, np.float32(lam)))

    def precompile(self, state: Any, key: _Key) -> None:
        return None

    def release(self, state: Any) -> NativeState:
        return NativeState(state, self._layout, self._examples)

    @contextlib.contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Hold Ctrl-C back: a pass uses up the old state, so the new one must not be lost."""
        previous = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(previous):
            yield
            return
        received = []
        signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
        if received:
            previous(*received[0])


class NativeBCFW(_NativeEngine):
    """The default `bcfw`. Its numbers are NumPy's, so that XLA compiles nothing but the calls.

    A classifier's steps solve their blocks exactly. On nearly separable data that alone converges
    linearly, so averaging and the proximal term wait until the gap no longer falls quickly.
    """

    @property
    def _solves_blocks(self) -> bool:
        return not isinstance(self.model, Chain)

    def start(self, lam: float, guess: Table | None, earlier: Any) -> tuple[BCFWState, Number]:
        lam32: Any = np.float32(lam)
        zero: Any = np.float32(0)
        zeros = self.from_params(None)
        blocks, earlier = flat_blocks(earlier, self._examples, self._data, self._layout)
        centre = zeros if guess is None else guess
        # The handlers write in place, so these must be copies that XLA owns.
        arrays = zeros, zeros, centre, zeros, zeros, blocks
        w, lag, centre, bound, self._point, blocks = jax.device_put(arrays, may_alias=False)
        term = proximal.start(centre, lam32, is_guess=guess is not None, earlier=earlier, xp=np)
        count: Any = np.int32(0)
        state = BCFWState(
            lam32, w, lag, count, count, (blocks,), DualPoint(bound, zero), zero, term, None
        )
        if guess is not None:
            self._point, loss = _rebuild(self._data, blocks, self._point, lam32)
            state = self._mix(state, np.float32(loss), pace=zero, step=zero + 1)
        return state, state.dual

    def advance(self, state: Any, key: _Key) -> _Pass:
        """`BCFW.run_pass`."""
        random, size = np.random.default_rng(key), len(self._layout.ids)
        order, n_steps = self._plan_pass(state, random)
        is_plain = self._solves_blocks and state.proximal.kappa == 0
        state = state._replace(steps=n_steps * (not is_plain), passes=state.passes + np.int32(1))
        numbers = n_steps, strength(state), state.lam, mass(state)
        w, lag, blocks, self._point, products = _run_pass(
            self._data, state.w, state.lag, state.blocks[0], self._point,
            state.proximal.centre, state.bound.w, order, *numbers,
        )  # fmt: skip
        loss, squared_move, product, curvature = (np.float32(v) for v in products)
        with np.errstate(all="ignore"):  # the loop notices an overflow by the dual
            gap = schedule.mean_gap([np.array(blocks.gap)], np.float32(size))
            term = proximal.tune(state.proximal, squared_move, gap, state.lam, state.passes, np)  # type: ignore[arg-type]
            if is_plain and gap < _QUICK_DECAY * state.proximal.least_gap:
                term = term._replace(kappa=state.proximal.kappa)
            slope = loss - state.bound.loss - state.lam * product
            state = state._replace(w=w, lag=lag, blocks=(blocks,), proximal=term)
            state = self._mix(state, loss, term.pace, best_step(slope, state.lam * curvature, np))
        centre = state.proximal.centre
        candidates = (centre,) if size > schedule.FEW_EXAMPLES else (centre, state.w)
        return state, random.integers(1 << 32, size=4, dtype=np.uint32), state.dual, candidates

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
        """The state with its centre moved, and its bound moved to the last rebuilt dual point."""
        tables = Tables(state.w, state.lag, state.proximal.centre, state.bound.w)
        shares = pace, step, *proximal.shares(state.proximal, state.lam)
        tables, squared_norm = _mix(
            self._data, tables, self._point, mass(state), tuple(map(np.float32, shares))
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


class NativeLBFGS(_NativeEngine):
    """`lbfgs`, with the value and the gradient from C++."""

    def start(self, lam: float, guess: Table | None, earlier: Any) -> tuple[LBFGSState, Any]:
        w = self.from_params(None) if guess is None else guess
        return _start_lbfgs(self.solver, w, np.float32(lam)), 0.0

    def advance(self, state: Any, key: _Key) -> _Pass:
        """`LBFGS.run_pass`."""
        state, dual = _advance_lbfgs(self.solver, state, self._data, self._surrogate)
        return state, key, dual, (state.w,)


def _pass(
    data: FlatData, w: Table, lag: Table, blocks: Blocks, room: Table,
    centre: Table, bound: Table, order: Array, n_steps: Array,
    step_lam: Number, lam: Number, total: Number,
) -> tuple[Table, Table, Blocks, Table, tuple[Number, ...]]:  # fmt: skip
    """The steps, the rebuilt dual point, and then its loss and what `handlers.measure` gives."""
    w, lag, blocks = handlers.run_steps(data, w, lag, blocks, order, n_steps, step_lam, total)
    point = handlers.rebuild(data, blocks, room, lam)
    products = handlers.measure(data, Tables(w, lag, centre, bound), point.w, total)
    return w, lag, blocks, point.w, (point.loss, *products)


def _lbfgs_pass(
    solver: LBFGS, state: LBFGSState, data: FlatData, surrogate: Array
) -> tuple[LBFGSState, Number]:
    w = state.w + state.move
    state = solver.update(state, w, handlers.tangent(data, w, surrogate, state.lam))
    return state, solver.dual(state)


_run_pass = host_jit(_pass, donate=(1, 2, 3, 4))
_rebuild = host_jit(handlers.rebuild, donate=(2,))
_mix = host_jit(handlers.mix, donate=(1,))
_primal = host_jit(handlers.primal)
_start_lbfgs = host_jit(LBFGS.start)
_advance_lbfgs = host_jit(_lbfgs_pass, donate=(1,))
