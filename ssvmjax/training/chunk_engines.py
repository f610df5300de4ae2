"""The JAX engine for each solver. The default ones run chunk by chunk: see chunk_base.py."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax

from ssvmjax.core.model import Params
from ssvmjax.packing.chunks import is_chunked
from ssvmjax.packing.data import Data, each_bucket, one_of_each
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers import Solver
from ssvmjax.solvers.acceleration.feature_scales import Scales
from ssvmjax.solvers.base import HostSolver
from ssvmjax.solvers.bcfw import BCFW
from ssvmjax.solvers.common import dual
from ssvmjax.solvers.common.dual import DualPoint, Number
from ssvmjax.solvers.lbfgs import LBFGS, LBFGSState, require_smooth
from ssvmjax.training.chunk_base import ChunkEngine, Pass
from ssvmjax.training.chunk_bcfw import ChunkBCFW
from ssvmjax.training.engine import Engine, JaxEngine
from ssvmjax.utils import callbacks, trees
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.trees import Tree


def runs_on_chunks(solver: Solver[Any]) -> bool:
    """Whether one of the engines here can run this solver."""
    if type(solver) is BCFW:
        return solver.accelerate and not solver.gap_sampling and not solver.cache_size
    return type(solver) is LBFGS or isinstance(solver, HostSolver)


def make_engine(solver: Solver[Any], data: Data, scales: Scales | None = None) -> JaxEngine:
    """The engine that runs this solver on packed data."""
    if isinstance(solver, HostSolver):
        return HostEngine(solver, data)
    if not is_chunked(data):
        return JaxEngine(solver, data, scales)
    return ChunkBCFW(solver, data, scales) if isinstance(solver, BCFW) else ChunkLBFGS(solver, data)


class ChunkLBFGS(ChunkEngine):
    """`LBFGS.run_pass`."""

    solver: LBFGS

    def start(self, lam: float, guess: Params | None, earlier: Tree) -> tuple[Tree, Any]:
        return _start_lbfgs(self._space, self.solver, guess, self.dtype.type(lam))

    def list_programs(self, state: Tree, key: Any) -> Iterator[jax.stages.Lowered]:
        for chunk in each_bucket(one_of_each(self.data)):
            yield _add_vertex.lower(self._zero_point(), state.w, chunk, self._space)
        yield from super().list_programs(state, key)

    def advance(self, state: LBFGSState, key: Any) -> Pass:
        w = _add(state.w, state.move)
        total = self._add_up(_add_vertex, lambda _: w)
        state, bound, params = _update_lbfgs(self._space, state, self.solver, w, total, self._size)
        return state, key, bound, (params,)


class HostEngine(ChunkEngine):
    """The engine of a `HostSolver`, of whose work only the oracle is compiled."""

    def __init__(self, solver: Any, data: Data, measuring: Engine | None = None) -> None:
        """`measuring` is an engine on the same problem, whose objective is compiled already."""
        super().__init__(solver, data)
        self._measuring = measuring

    def start(self, lam: float, guess: Params | None, earlier: Tree) -> tuple[Tree, Any]:
        state = self.solver.resume(earlier, self.data, lam, guess)
        return state, self.solver.dual(state)

    def list_programs(self, state: Tree, key: Any) -> Iterator[jax.stages.Lowered]:
        return iter(())

    def advance(self, state: Tree, key: Any) -> Pass:
        state = self.solver.run_pass(state, self.data, key)
        return state, key, self.solver.dual(state), self.solver.candidates(state, self.data)

    def primal(self, w: Params, lam: float) -> float:
        if self._measuring is None:
            return super().primal(w, lam)
        return self._measuring.primal(self._measuring.from_params(w), lam)

    def uninterrupted(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def _guard(self) -> contextlib.AbstractContextManager[None]:
        return callbacks.guard(lambda: True)


@host_jit
def _start_lbfgs(
    space: WeightSpace, solver: LBFGS, guess: Params | None, lam: Number
) -> tuple[LBFGSState, Number]:
    require_smooth(space.model)
    state = solver.start(dual.first_weights(space, guess, lam), lam, space)
    return trees.cast_like(state, state), solver.dual(state)


@trees.full_precision
def _end_lbfgs_pass(
    space: WeightSpace, state: LBFGSState, solver: LBFGS, w: Weights, total: DualPoint, size: Number
) -> tuple[LBFGSState, Number, Params]:
    state = solver.update(state, w, dual.average(total, state.lam, size), space)
    return state, solver.dual(state), space.to_params(state.w)


_add = host_jit(trees.add)
_add_vertex = host_jit(dual.add_vertex, donate=(0,))
_update_lbfgs = host_jit(_end_lbfgs_pass, donate=(1,))
