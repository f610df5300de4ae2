"""One fit from start to end: the loop that suits the problem, and then its `Result`."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import jax
from tqdm.auto import tqdm

from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Params, exactness, unwrap
from ssvmjax.packing.mesh import (
    failing_together,
    from_each_process,
    require_same,
    spans_processes,
    suspend_current_mesh,
)
from ssvmjax.training import cccp, loop, states, status
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.early_stopping import EarlyStopping
from ssvmjax.training.engine_choice import PackedProblem
from ssvmjax.training.finisher import Finisher
from ssvmjax.training.loop import Job, Outcome
from ssvmjax.training.result import Record, Result, TrainingSet
from ssvmjax.training.run_identity import identify_run
from ssvmjax.training.settings import Settings
from ssvmjax.training.stopping import Stop
from ssvmjax.training.warm_start import WarmStart, plan_warm_start
from ssvmjax.utils.compiling import code_version
from ssvmjax.utils.errors import spell
from ssvmjax.utils.validation import regularization

# The ways in which the finisher can end with the gap still open, though there are passes left.
_FAILURES = (Stop.STUCK, Stop.OVERFLOWED, Stop.CONTRADICTED)


def train(
    packed: PackedProblem, lam: float, settings: Settings, warm: WarmStart | None = None
) -> Result:
    """Train at `lam`, with no warning. `warm` takes the place of the settings' own start."""
    engine, mesh = packed.engine, settings.mesh
    finisher = Finisher(packed, settings)
    with (
        _reporting(settings) as report,
        suspend_current_mesh(),
        code_version(packed.code.digest),
    ):
        with failing_together(mesh):
            lam = regularization(lam, engine.dtype)
            earlier = settings.prior if settings.warm_start is None else settings.warm_start
            warm = warm or plan_warm_start(earlier, engine, packed.fingerprint, lam)
        checkpoint = _open_checkpoint(packed, lam, settings, warm)
        warm = warm._replace(state=states.for_engine(warm.state, engine))
        job = Job(lam, settings.stopping, engine.make_key(settings.seed), report, checkpoint)
        early = None
        if settings.validation is not None:
            early = EarlyStopping(unwrap(engine.model), settings, checkpoint, engine.dtype)
            job = early.watch(job)

        if is_latent(engine.model):
            outcome = cccp.run_rounds(settings.solver, engine, job, warm)
        elif settings.hands_over and finisher.applies:
            outcome = _run_with_finisher(packed, finisher, job, warm)
        else:
            outcome = loop.run_passes(engine, job, warm)

        outcome = early.conclude(outcome) if early else outcome
        # Ctrl-C may reach several processes at different passes.
        if not (outcome.stop is Stop.INTERRUPTED and spans_processes(mesh)):
            checkpoint.write(now=True)
        return _build_result(packed, lam, settings, outcome, finisher)


def _run_with_finisher(
    packed: PackedProblem, finisher: Finisher, job: Job, warm: WarmStart
) -> Outcome:
    """BCFW; the finisher, if that is too slow; and BCFW again, if the finisher fails."""

    def is_too_slow(history: Sequence[Record]) -> bool:
        return warm.finisher_state is not None or finisher.is_sooner(history)

    bcfw = functools.partial(loop.run_passes, packed.engine, job)
    first = outcome = bcfw(warm, is_too_slow=is_too_slow)
    if not (first.stop is Stop.TOO_SLOW or (first.stop is Stop.STUCK and finisher.fits)):
        return first
    try:
        start = WarmStart(first.params, warm.finisher_state, first.last.dual or 0.0)
        engine, keyless = finisher.make_engine(), job._replace(key=None)
        second = loop.run_passes(engine, keyless, start, after=first, part="finish")
        outcome = dataclasses.replace(
            second, state=first.state, finisher_state=second.state, hand_overs=(first.last.passes,)
        )
        if second.stop in _FAILURES and first.stop is Stop.TOO_SLOW:
            start = WarmStart(second.params, first.state, second.last.dual or 0.0)
            third = bcfw(start, after=second, part="passes again")
            outcome = dataclasses.replace(third, hand_overs=(first.last.passes, second.last.passes))
    except KeyboardInterrupt:  # between two solvers
        return dataclasses.replace(outcome, stop=Stop.INTERRUPTED)
    return outcome


def _build_result(
    packed: PackedProblem, lam: float, settings: Settings, outcome: Outcome, finisher: Finisher
) -> Result:
    stop, params, kind = outcome.stop, outcome.params, exactness(packed.engine.model)
    words = status.explain(outcome, packed.problem, settings, finisher)
    return Result(
        passes=outcome.last.passes,
        primal=outcome.last.primal if outcome.best is None else outcome.best.primal,
        dual=outcome.last.dual,
        seconds=outcome.last.seconds,
        params=params if settings.mesh is None else jax.device_put(jax.device_get(params)),
        lam=lam,
        converged=stop is Stop.CONVERGED and not outcome.is_rolled_back,
        certificate=None if outcome.last.dual is None or kind == "approximate" else kind,
        interrupted=stop is Stop.INTERRUPTED,
        status=spell(words),
        history=outcome.history,
        state=states.for_result(outcome.state, packed.engine),
        engine=packed.engine.name,
        validation_scores=outcome.validation_scores,
        _warning=words if status.deserves_warning(outcome, settings) else (),
        # Without a fingerprint, a result passes on its parameters, and not a state that is NaN.
        _fingerprint=None if stop is Stop.OVERFLOWED else packed.fingerprint,
        _finisher_state=outcome.finisher_state,
        _margins=TrainingSet(packed.problem, is_whole=not spans_processes(settings.mesh)),
    )


def _open_checkpoint(
    packed: PackedProblem, lam: float, settings: Settings, warm: WarmStart
) -> Checkpoint:
    if settings.checkpoint is None and not spans_processes(settings.mesh):
        return Checkpoint()
    run = identify_run(packed, lam, settings, warm)
    require_same(settings.mesh, "their settings", (run.shared, run.programs["optimizer"]))
    path, seconds = settings.checkpoint, settings.checkpoint_seconds
    require_same(settings.mesh, "whether they keep a checkpoint", "one" if path else "none")
    return Checkpoint(path, seconds, run, packed.engine.name, packed.layout, settings.mesh)


@contextlib.contextmanager
def _reporting(settings: Settings) -> Iterator[loop.Report]:
    """What the loop calls after each pass, to move the progress bar and to run the callback."""
    callback, mesh, users_mesh = settings.callback, settings.mesh, jax.sharding.get_mesh()

    def report(record: Record, params: Params) -> bool:
        if settings.progress:
            gap = (
                ""
                if record.gap is None
                else f", gap={100 * record.gap / (record.primal or 1):.3g}%"
            )
            bar.set_postfix_str(f"primal={record.primal:.6g}{gap}", refresh=False)
            bar.update(record.passes - bar.n)
        if mesh is None:
            with jax.set_mesh(users_mesh):
                return bool(callback and callback(record, params))
        with failing_together(mesh), jax.set_mesh(users_mesh):
            asked_to_stop = bool(callback and callback(record, jax.device_get(params)))
        return bool(from_each_process(mesh, asked_to_stop).any())

    with tqdm(
        total=settings.stopping.max_passes, unit="pass", disable=not settings.progress
    ) as bar:
        yield report
        bar.total = bar.n
