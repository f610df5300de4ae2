"""The host loop that runs an engine's passes and keeps the best bounds."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ssvmjax.core.model import Params, exactness
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.packing.fingerprint import probe_params
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.engine import Engine
from ssvmjax.training.result import Record, Result
from ssvmjax.training.stopping import Stop, Stopping
from ssvmjax.training.warm_start import WarmStart
from ssvmjax.utils.trees import Tree

# Sees each record and the best parameters so far, and says whether to stop.
Report = Callable[[Record, Params], bool]

# Below this many epsilons of the objective at zero, a gap is rounding error: 1e-6 in float32.
_FLOOR = 8
_ARRAYS = ("state", "key", "params", "unmeasured")


@dataclasses.dataclass(frozen=True)
class _Run:
    """A run between passes. It is replaced whole, so Ctrl-C never finds it half updated.

    Checkpoints hold its fields by name. `unmeasured` are weights in the engine's own form.
    """

    state: Any
    key: Any
    passes: int
    params: Params
    primal: float
    dual: float | None
    unmeasured: tuple[Tree, ...]
    overflowed: bool = False
    next_check: int = 1

    def advance(self, engine: Engine) -> "_Run":
        state, key, dual, candidates = engine.advance(self.state, self.key)
        if dual is not None and not math.isfinite(dual):
            return dataclasses.replace(self, state=state, unmeasured=(), overflowed=True)
        best = None if self.dual is None or dual is None else max(self.dual, float(dual))
        return dataclasses.replace(
            self, state=state, key=key, passes=self.passes + 1, dual=best, unmeasured=candidates
        )

    def measure(self, engine: Engine, lam: float) -> "_Run":
        run = dataclasses.replace(self, unmeasured=())
        for w in self.unmeasured:
            value = engine.primal(w, lam)
            if not math.isfinite(value):
                run = dataclasses.replace(run, overflowed=True)
            elif value < run.primal or not engine.solver.minimizes:
                run = dataclasses.replace(run, params=engine.to_params(w), primal=value)
        return run

    def keep(self, checkpoint: Checkpoint, history: list[Record], probe: float) -> None:
        if checkpoint.is_kept:
            arrays = {name: getattr(self, name) for name in _ARRAYS}
            values = {name: v for name, v in vars(self).items() if name not in _ARRAYS}
            about = {"history": history[:], "probe": probe, "waiting": len(self.unmeasured)}
            checkpoint.keep("passes", about | {"run": values}, arrays)

    def resume(
        self, checkpoint: Checkpoint, engine: Engine, lam: float, probe: float
    ) -> tuple["_Run", list[Record]]:
        def template(about: Any) -> Tree:
            waiting = {"unmeasured": (engine.from_params(None),) * about["waiting"]}
            return {name: getattr(self, name) for name in _ARRAYS} | waiting

        if not (found := checkpoint.resume("passes", template)):
            return self, []
        about, arrays = found
        run = _Run(**about["run"], **arrays)
        checkpoint.require_objective(about["probe"], probe)
        checkpoint.require_objective(run.primal, engine.primal(engine.from_params(run.params), lam))
        return run, [Record(**record) for record in about["history"]]


def solve(
    engine: Engine,
    lam: float,
    stopping: Stopping,
    key: Any,
    warm: WarmStart,
    report: Report = lambda *_: False,
    checkpoint: Checkpoint | None = None,
) -> tuple[Result, Stop]:
    """Run passes until `stopping`, the report or Ctrl-C says to stop."""
    began, kind = time.perf_counter(), exactness(engine.model)
    checkpoint = checkpoint or Checkpoint()
    run, floor = _start(engine, lam, key, warm, precompile=stopping.max_passes > 0)

    def verdict(run: _Run) -> Stop | None:
        found = stopping.verdict(run.primal, run.dual, floor, exact=kind != "approximate")
        return found or (Stop.OVERFLOWED if run.overflowed else None)

    def record(run: _Run) -> Record:
        dual = None
        if run.dual is not None and kind != "approximate" and verdict(run) is not Stop.CONTRADICTED:
            dual = min(run.dual, run.primal)
        seconds = time.perf_counter() - began
        return Record(passes=run.passes, primal=run.primal, dual=dual, seconds=seconds)

    def remember(run: _Run) -> None:
        history[run.passes - 1 :] = [record(run)] if run.passes else []

    def save_progress(run: _Run) -> _Run:
        """Keep the run as a longer one would have it, and then measure it if it is to end here."""
        remember(run)
        run.keep(checkpoint, history, probe)
        if run.passes >= stopping.max_passes:
            run = run.measure(engine, lam)
            remember(run)
        return run

    probe = _probe(engine, run.params) if checkpoint.is_kept else 0.0
    run, history = run.resume(checkpoint, engine, lam, probe)
    began -= history[-1].seconds if history else 0
    run = save_progress(run)
    stop = verdict(run)
    try:
        while stop is None and run.passes < stopping.max_passes:
            checkpoint.write()
            with engine.uninterrupted():
                run = run.advance(engine)
                if run.passes >= run.next_check or verdict(run):
                    run = run.measure(engine, lam)
                    wait = stopping.wait(run.passes, run.primal, run.dual, floor)
                    run = dataclasses.replace(run, next_check=run.passes + wait)
                run = save_progress(run)
            asked_to_stop = report(record(run), run.params)
            stop = verdict(run) or (Stop.CALLBACK if asked_to_stop else None)
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
    # What the callback last saw is what it chose to stop at; after Ctrl-C, more may be to hand.
    if stop is Stop.INTERRUPTED:
        with contextlib.suppress(KeyboardInterrupt):
            run = run.measure(engine, lam)
        remember(run)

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
        state=engine.release(run.state),
        engine=engine.name,
    )
    return result, stop


def _start(
    engine: Engine, lam: float, key: Any, warm: WarmStart, *, precompile: bool
) -> tuple[_Run, float]:
    """The run before its first pass, and the gap below which all is rounding error."""
    zeros = engine.from_params(None)
    guess = None if warm.params is None else engine.from_params(warm.params)
    state, dual = engine.start(lam, guess, warm.state)
    with ThreadPoolExecutor(1) as pool:
        # Compiling is most of a first fit, so the pass compiles while the objective does.
        if precompile and (program := engine.precompile(state, key)):
            pool.submit(program.compile)
        at_zero = engine.primal(zeros, lam)
    if not math.isfinite(at_zero):
        raise ValueError(
            f"the objective at the initial parameters is {at_zero}: the loss or sample_weight is "
            f"too large for {engine.dtype.name}, or the oracle returns a value that is not finite"
        )
    bound = None if dual is None else max(warm.dual, float(dual))
    run = _Run(
        state, key, 0, engine.to_params(zeros), at_zero, bound, () if guess is None else (guess,)
    )
    # The distance from zero to a prior says nothing about rounding near the optimum.
    scale = at_zero if Regularizer.of(engine.model).prior is None else engine.primal(zeros, 0.0)
    return run.measure(engine, lam), _FLOOR * float(np.finfo(engine.dtype).eps) * scale


def _probe(engine: Engine, like: Params) -> float:
    """The mean hinge at fixed weights, by which a checkpoint notices a change in NumPy code."""
    params = probe_params(engine.model, like)
    return float(np.nan_to_num(engine.primal(engine.from_params(params), 0.0)))
