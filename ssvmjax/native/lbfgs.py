"""L-BFGS on the native engine."""

from typing import Any

import numpy as np
from jax import Array

from ssvmjax.native import handlers
from ssvmjax.native.engine import Key, NativeEngine, Pass
from ssvmjax.native.flat_data import FlatData, Table
from ssvmjax.solvers.common.dual import Number
from ssvmjax.solvers.lbfgs import LBFGS, LBFGSState
from ssvmjax.utils.compiling import host_jit


class NativeLBFGS(NativeEngine):
    """`lbfgs`, with the value and the gradient from C++."""

    def start(self, lam: float, guess: Table | None, earlier: object) -> tuple[LBFGSState, Any]:
        w = self.from_params(None) if guess is None else guess
        return _start_lbfgs(self.solver, w, np.float32(lam)), 0.0

    def advance(self, state: Any, key: Key) -> Pass:
        """`LBFGS.run_pass`."""
        state, dual = _advance_lbfgs(self.solver, state, self._data, self._surrogate)
        return state, key, dual, (state.w,)


def _lbfgs_pass(
    solver: LBFGS, state: LBFGSState, data: FlatData, surrogate: Array
) -> tuple[LBFGSState, Number]:
    w = state.w + state.move
    state = solver.update(state, w, handlers.tangent(data, w, surrogate, state.lam))
    return state, solver.dual(state)


_start_lbfgs = host_jit(LBFGS.start)
_advance_lbfgs = host_jit(_lbfgs_pass, donate=(1,))
