"""Training on the native engine. Only the loops over examples are C++; the rest is the solvers'."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ssvmjax.core.model import Model, Params, param_shapes, unwrap
from ssvmjax.core.ragged import RaggedExamples
from ssvmjax.native import handlers
from ssvmjax.native.flat_data import FlatData, Table, flatten
from ssvmjax.native.states import NativeState, flat_blocks
from ssvmjax.packing.param_layout import WeightSpace
from ssvmjax.solvers.acceleration import schedule
from ssvmjax.solvers.bcfw import BCFW, BCFWState, finish_pass, strength
from ssvmjax.solvers.common.dual import Blocks, Number
from ssvmjax.solvers.lbfgs import LBFGS, LBFGSState
from ssvmjax.utils import trees
from ssvmjax.utils.compiling import host_jit

_Key = NDArray[Any]
_Step = tuple[Any, _Key, Array, tuple[Table, ...]]


class NativeEngine:
    """A `ssvmjax.training.engine.Engine` whose weights are one table, and whose key is NumPy's."""

    name = "native"
    dtype = np.dtype(np.float32)

    def __init__(
        self, solver: BCFW | LBFGS, model: Model, examples: list[RaggedExamples], weights: Any
    ) -> None:
        self.solver, self.model, self._examples = solver, model, examples
        self._data, self._layout = flatten(unwrap(model), examples, weights, for_training=True)  # type: ignore[arg-type]
        self._surrogate = handlers.surrogate_number(model)

    def make_key(self, seed: int) -> _Key:
        return np.random.SeedSequence(seed).generate_state(4)

    def from_params(self, params: Params | None) -> Table:
        return jax.device_put(self._layout.from_params(params))

    def to_params(self, w: Table) -> Params:
        return jax.device_put(self._layout.to_params(w, param_shapes(unwrap(self.model))))

    def start(self, lam: float, guess: Table | None, earlier: Any) -> tuple[Any, Array]:
        lam32 = np.float32(lam)
        if isinstance(self.solver, LBFGS):
            w = self.from_params(None) if guess is None else guess
            return _start_lbfgs(self.solver, w, lam32), jnp.float32(0)
        blocks, earlier = flat_blocks(earlier, self._examples, self._data, self._layout)
        zeros = self.from_params(None)
        state = _start_bcfw(self.solver, self._data, lam32, zeros, blocks, guess, earlier)
        return state, state.dual

    def precompile(self, state: Any, key: _Key) -> Any:
        if isinstance(state, LBFGSState):
            return _advance_lbfgs.lower(self.solver, state, self._data, self._surrogate)
        return _advance_bcfw.lower(state, *self._plan_pass(state, np.random.default_rng(key)))

    def advance(self, state: Any, key: _Key) -> _Step:
        if isinstance(state, LBFGSState):
            state, dual, w = _advance_lbfgs(self.solver, state, self._data, self._surrogate)
            return state, key, dual, (w,)
        random = np.random.default_rng(key)
        state, iterates = _advance_bcfw(state, *self._plan_pass(state, random))
        return state, random.integers(1 << 32, size=4, dtype=np.uint32), state.dual, iterates

    def primal(self, w: Table, lam: float) -> float:
        return float(_primal(self._data, w, self._surrogate, np.float32(lam)))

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

    def _plan_pass(self, state: BCFWState, random: np.random.Generator) -> tuple[Any, ...]:
        """The other arguments of `_advance_bcfw`. NumPy shuffles, which compiles nothing."""
        size, gaps = len(self._layout.ids), np.array(state.blocks[0].gap)
        visited, gaps = np.arange(size, dtype=np.int32), gaps[:size]
        if size > schedule.FEW_EXAMPLES:
            mean = schedule.mean_gap([gaps], size)
            visited = visited[schedule.is_due(gaps, visited, mean, int(state.passes))]
        repeats = schedule.count_repeats(size, trees.n_bytes(self._data))
        steps = np.concatenate([random.permutation(visited) for _ in range(repeats)])
        order = np.zeros(max(len(self._data.example_weights), schedule.FEW_EXAMPLES), np.int32)
        order[: len(steps)] = steps
        n_iterates = 1 if size > schedule.FEW_EXAMPLES else 2
        return self._data, order, np.int32(len(steps)), (None,) * n_iterates


@host_jit
def _start_bcfw(
    solver: BCFW,
    data: FlatData,
    lam: Number,
    zeros: Table,
    blocks: Blocks,
    guess: Table | None,
    earlier: BCFWState | None,
) -> BCFWState:
    point = handlers.rebuild(data, blocks, lam, zeros)
    return solver.start(lam, (blocks,), point, guess, earlier, WeightSpace())


def _run_bcfw_pass(
    state: BCFWState, data: FlatData, order: Array, n_steps: Array, wanted: tuple[None, ...]
) -> tuple[BCFWState, tuple[Table, ...]]:
    w, lag, blocks = handlers.run_steps(
        data, state.w, state.lag, state.blocks[0], order, n_steps, strength(state)
    )
    state = state._replace(w=w, lag=lag, blocks=(blocks,), steps=n_steps)
    point = handlers.rebuild(data, blocks, state.lam, w)
    gap = schedule.mean_gap([blocks.gap], data.settings[0].astype(np.float32))
    state = finish_pass(state, point, gap, WeightSpace())
    return state, (state.proximal.centre, state.w)[: len(wanted)]  # type: ignore[union-attr]


_advance_bcfw = host_jit(_run_bcfw_pass, donate=(0,))
_start_lbfgs = host_jit(LBFGS.start)


def _run_lbfgs_pass(
    solver: LBFGS, state: LBFGSState, data: FlatData, surrogate: Array
) -> tuple[LBFGSState, Number, Table]:
    w = state.w + state.move
    state = solver.update(state, w, handlers.tangent(data, w, surrogate, state.lam))
    return state, solver.dual(state), state.w


_advance_lbfgs = host_jit(_run_lbfgs_pass, donate=(1,))


@host_jit
def _primal(data: FlatData, w: Table, surrogate: Array, lam: Number) -> Number:
    return lam / 2 * trees.dot(w, w) + handlers.risk(data, w, surrogate)
