"""The host loop that runs any solver on packed data and keeps the best bounds."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from ssvmjax.core import nonnegative
from ssvmjax.core.hinge import primal
from ssvmjax.core.model import exactness, zero_params
from ssvmjax.packing.data import Data, fits_kernel
from ssvmjax.solvers import Solver
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.result import Record, Result
from ssvmjax.training.stopping import Stop, Stopping
from ssvmjax.training.warm_start import WarmStart
from ssvmjax.utils import trees, xla
from ssvmjax.utils.callbacks import guarded
from ssvmjax.utils.trees import Tree

Callback = Callable[[Record, Tree], object]

# Below this many epsilons of the objective at zero, a gap is rounding error: 1e-6 in float32.
_FLOOR = 8

compiled_primal = xla.jit(primal)


@xla.jit
def _start(solver: Solver[Any], data: Data, lam: jax.Array, params: Tree, earlier: Any) -> Any:
    if earlier is None:
        state = solver.init(data, lam, params=params)
    else:
        state = solver._resume(earlier, data, lam, params)
    zeros = zero_params(data.model, data.dtype)
    return trees.cast_like(state, state), solver.dual(state), zeros


@xla.jit
def _advance(solver: Solver[Any], state: Any, data: Data, key: jax.Array) -> Any:
    key, now = xla.fused(jax.random.split, key, wanted=fits_kernel(data))
    state = solver.run_pass(state, data, now)
    return state, key, solver.dual(state), solver._candidates(state, data)


@dataclasses.dataclass(frozen=True)
class _Run:
    """A run between passes. It is replaced whole, so Ctrl-C never finds it half updated."""

    state: Any
    key: jax.Array
    passes: int
    params: Tree
    primal: float
    dual: float | None
    unmeasured: tuple[Tree, ...]
    overflowed: bool = False
    next_check: int = 1

    def advanced(self, solver: Solver[Any], data: Data) -> "_Run":
        state, key, dual, candidates = guarded(_advance, solver, self.state, data, self.key)
        if dual is not None and not math.isfinite(dual):
            return dataclasses.replace(self, overflowed=True)
        best = None if self.dual is None else max(self.dual, float(dual))
        return dataclasses.replace(
            self, state=state, key=key, passes=self.passes + 1, dual=best, unmeasured=candidates
        )

    def measured(self, solver: Solver[Any], data: Data, lam: Any) -> "_Run":
        run = dataclasses.replace(self, unmeasured=())
        for params in self.unmeasured:
            value = float(guarded(compiled_primal, params, data, lam))
            if not math.isfinite(value):
                run = dataclasses.replace(run, overflowed=True)
            elif value < run.primal or not solver._minimizes:
                run = dataclasses.replace(run, params=params, primal=value)
        return run

    def keep(self, checkpoint: Checkpoint, history: list[Record], probe: float) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        values = {name: v for name, v in vars(self).items() if name not in _ARRAYS}
        about = {"history": history[:], "probe": probe}
        checkpoint.keep("passes", about | {"run": values, "waiting": len(self.unmeasured)}, arrays)

    def resumed(
        self, checkpoint: Checkpoint, data: Data, lam: Any, probe: float
    ) -> tuple["_Run", list[Record]]:
        def like(about: Any) -> Tree:
            waiting = {"unmeasured": (self.params,) * about["waiting"]}
            return {name: getattr(self, name) for name in _ARRAYS} | waiting

        if not (found := checkpoint.resume("passes", like)):
            return self, []
        about, run = found[0], _Run(**found[0]["run"], **found[1])
        checkpoint.require_objective(about["probe"], probe)
        checkpoint.require_objective(
            run.primal, float(guarded(compiled_primal, run.params, data, lam))
        )
        return run, [Record(**record) for record in about["history"]]


_ARRAYS = ("state", "key", "params", "unmeasured")


def _probe(zeros: Tree, data: Data, lam: Any) -> float:
    """The mean hinge at fixed, irregular weights: it shows a change in code that cannot be read."""

    def irregular(number: int, leaf: jax.Array) -> Any:
        places = np.arange(leaf.size, dtype=np.int64) + 1009 * number + 1
        return (places**2 % 1013 / 506.5 - 1).reshape(leaf.shape).astype(leaf.dtype)

    leaves, structure = jax.tree.flatten(zeros)
    params = jax.tree.unflatten(structure, [irregular(*pair) for pair in enumerate(leaves)])
    value = guarded(compiled_primal, nonnegative.reflect(data.model, params), data, lam * 0)
    return float(np.nan_to_num(value))


def solve(
    solver: Solver[Any],
    data: Data,
    lam: float,
    stopping: Stopping,
    key: jax.Array,
    start: WarmStart,
    callback: Callback,
    checkpoint: Checkpoint | None = None,
) -> tuple[Result, Stop]:
    """Run passes until `stopping`, the callback or Ctrl-C says to stop."""
    began, strength, kind = time.perf_counter(), data.dtype.type(lam), exactness(data.model)
    state, dual, zeros = guarded(_start, solver, data, strength, start.params, start.state)
    with ThreadPoolExecutor(1) as pool:
        # Compiling is most of a first fit, so the pass compiles while the objective does.
        if stopping.max_passes:
            pool.submit(_advance.lower(solver, state, data, key).compile)
        at_zero = float(guarded(compiled_primal, zeros, data, strength))
    if not math.isfinite(at_zero):
        raise ValueError(
            f"the objective at the initial parameters is {at_zero}: the loss or sample_weight is "
            f"too large for {data.dtype.name}, or the oracle returns a value that is not finite"
        )
    floor = _FLOOR * float(np.finfo(data.dtype).eps) * at_zero
    dual = None if dual is None else max(start.dual, float(dual))
    guesses = () if start.params is None else (start.params,)
    run = _Run(state, key, 0, zeros, at_zero, dual, guesses).measured(solver, data, strength)

    def verdict(run: _Run) -> Stop | None:
        found = stopping.verdict(run.primal, run.dual, floor, exact=kind != "approximate")
        return found or (Stop.OVERFLOWED if run.overflowed else None)

    def record(run: _Run) -> Record:
        dual = None
        if run.dual is not None and kind != "approximate" and verdict(run) is not Stop.CONTRADICTED:
            dual = min(run.dual, run.primal)
        seconds = time.perf_counter() - began
        return Record(passes=run.passes, primal=run.primal, dual=dual, seconds=seconds)

    checkpoint = checkpoint or Checkpoint()
    probe = _probe(zeros, data, strength) if checkpoint.is_kept else 0.0
    run, history = run.resumed(checkpoint, data, strength, probe)
    began -= history[-1].seconds if history else 0
    run.keep(checkpoint, history, probe)
    stop = verdict(run)
    try:
        while stop is None and run.passes < stopping.max_passes:
            checkpoint.write()
            run = run.advanced(solver, data)
            if run.passes >= min(run.next_check, stopping.max_passes) or verdict(run):
                run = run.measured(solver, data, strength)
                wait = stopping.wait(run.passes, run.primal, run.dual, floor)
                run = dataclasses.replace(run, next_check=run.passes + wait)
            history[run.passes - 1 :] = [record(run)] if run.passes else []
            run.keep(checkpoint, history, probe)
            wish = callback(record(run), run.params)
            stop = verdict(run) or (Stop.CALLBACK if wish else None)
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
    # What the callback last saw is what it chose to stop at; after Ctrl-C, more may be to hand.
    if stop is Stop.INTERRUPTED:
        with contextlib.suppress(KeyboardInterrupt):
            run = run.measured(solver, data, strength)
        history[run.passes - 1 :] = [record(run)] if run.passes else []

    stop, last = stop or Stop.MAX_PASSES, record(run)
    result = Result(
        **vars(last),
        params=run.params,
        lam=lam,
        converged=stop is Stop.CONVERGED,
        certificate=None if last.dual is None or kind == "approximate" else kind,
        interrupted=stop is Stop.INTERRUPTED,
        status=stopping.explain(stop, last),
        history=tuple(history),
        state=run.state,
    )
    return result, stop
