"""`fit`: from a user's examples to trained parameters and their certificate."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from ssvmjax.core import surrogates
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, Params, unwrap
from ssvmjax.packing.mesh import (
    failing_together,
    from_each_process,
    require_same,
    spans_processes,
    suspend_current_mesh,
)
from ssvmjax.solvers import Solver
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.solvers.interior_point import InteriorPoint
from ssvmjax.training import cccp, hand_over, loop
from ssvmjax.training.checkpoint import Checkpoint
from ssvmjax.training.early_stopping import EarlyStopping
from ssvmjax.training.held_out import Score
from ssvmjax.training.problem import Problem, pack_problem
from ssvmjax.training.result import ConvergenceWarning, Record, Result, amend
from ssvmjax.training.run_identity import RunIdentity
from ssvmjax.training.settings import Callback, EngineName, Settings
from ssvmjax.training.stopping import Stop
from ssvmjax.training.warm_start import WarmStart, plan_warm_start
from ssvmjax.utils.compiling import code_version
from ssvmjax.utils.validation import regularization


def fit(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    lam: float = 0.01,
    l1: float = 0.0,
    prior: Params | None = None,
    tol: float | None = 1e-3,
    max_passes: int = 1000,
    seed: int = 0,
    solver: Solver[Any] | CCCP | None = None,
    surrogate: surrogates.Name = "hinge",
    sample_weight: ArrayLike | None = None,
    warm_start: Result | Params | None = None,
    validation: tuple[Any, Any] | None = None,
    score: Score | None = None,
    patience: int = 10,
    progress: bool = False,
    callback: Callback | None = None,
    check_every: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    engine: EngineName = "auto",
) -> Result:
    """Minimise ``lam/2 |w|^2 + (1/n) sum_i sample_weight_i hinge_i(w)``.

    This is the structured SVM of Taskar, Guestrin and Koller (2003) and of Tsochantaridis,
    Joachims, Hofmann and Altun (2005).

    Ctrl-C returns the best result so far, marked as `interrupted`. A run that ends without
    reaching `tol` returns its best result too, with a `ConvergenceWarning`.

    A latent model is trained by `ssvmjax.solvers.cccp` around the solver. It has no dual, and its
    history and its callback see a `Round` after each round.

    Args:
        model: the structure, from `ssvmjax.models` or your own.
        xs: the inputs: NumPy, JAX or SciPy sparse arrays, in a list where their sizes vary.
        ys: the true outputs. Labels are integers from 0.
        lam: the regularisation strength.
        l1: add ``l1 |w|_1``, which makes weights exactly zero (the elastic net).
        prior: parameters to shrink towards, by ``lam/2 |w - prior|^2``, and to start from.
        tol: stop once ``primal - dual <= tol * primal``, or the gap is down to rounding error.
            None runs exactly `max_passes` passes, with no warning.
        max_passes: the most passes over the data.
        seed: seeds the order of the examples. The same seed gives the same result.
        solver: one of `ssvmjax.solvers`; by default ``lbfgs()`` if the surrogate is smooth, and
            else ``bcfw()``, which hands over to ``interior_point()`` if that will finish sooner.
            A solver that is given never hands over.
        surrogate: what takes the hinge's place: ``"nk_slack"``, ``"zero_one"``,
            ``"slack_rescaled"``, or the smooth ``"crf"`` and ``"softmax_margin"``.
        sample_weight: a non-negative weight for each example.
        warm_start: an earlier result, or parameters. A result for the same model and examples
            passes on its solver's state, even if `lam` or the weights differ; any other passes
            on its parameters alone.
        validation: ``(xs, ys)`` to stop early on. The parameters are scored on them after each
            pass, and those that scored best are returned, with their own objective.
        score: ``score(ys_true, ys_predicted)``, where higher is better. By default it is minus
            the mean of the model's loss.
        patience: stop once new parameters have failed to raise the score this many times in a row.
        progress: show a progress bar with the objective and the gap.
        callback: ``callback(record, params)``, called after each pass with a `Record` and the
            best parameters so far. If it returns true, training stops with those.
        check_every: measure the objective once in this many passes. By default it is measured
            rarely while the gap is wide, and after every pass near the end.
        mesh: devices to split the examples and their dual variables over. If they belong to
            several processes, each calls `fit` with its own examples and the same settings.
        checkpoint: a file to keep the run's progress in. If it exists, the run goes on from it,
            to the result of an unbroken one. One from other data or settings is refused, but
            `max_passes` may grow. Further processes of a mesh add ``.process-1`` and so on.
        checkpoint_seconds: how long to wait between writes. The file is also written at the end.
        engine: ``"native"`` runs the passes in C++, which it can for the chain and the two
            classifiers with their default solvers, in float32 on one CPU; elsewhere it is an
            error that says why. ``"jax"`` runs them in JAX. ``"auto"`` takes the first that can.

    Returns:
        A `Result`, with the best parameters and the bounds on the optimum.

    >>> import ssvmjax
    >>> model = ssvmjax.models.binary(n_features=1)
    >>> result = ssvmjax.fit(model, [[-2.0], [-1.0], [1.0]], [0, 0, 1], lam=0.1)
    >>> result.converged, ssvmjax.predict(model, result.params, [[-3.0], [2.0]]).tolist()
    (True, [0, 1])
    """
    settings = Settings.check(
        model,
        {
            "lam": lam,
            "l1": l1,
            "prior": prior,
            "tol": tol,
            "max_passes": max_passes,
            "seed": seed,
            "solver": solver,
            "surrogate": surrogate,
            "warm_start": warm_start,
            "validation": validation,
            "score": score,
            "patience": patience,
            "progress": progress,
            "callback": callback,
            "check_every": check_every,
            "mesh": mesh,
            "checkpoint": checkpoint,
            "checkpoint_seconds": checkpoint_seconds,
            "engine": engine,
        },
    )
    with suspend_current_mesh(settings.mesh):
        problem = pack_problem(model, xs, ys, sample_weight, settings)
    return fit_packed(problem, settings)


def make_settings(model: Model, **options: Any) -> Settings:
    """The settings of a `fit` that is given these of its options."""
    defaults = dict(fit.__kwdefaults__ or {})
    del defaults["sample_weight"]
    if unknown := options.keys() - defaults.keys():
        raise TypeError(f"fit has no option {min(unknown)!r}")
    return Settings.check(model, defaults | options)


def _warn(status: str) -> None:
    warnings.warn(status, ConvergenceWarning, stacklevel=4)


def fit_packed(problem: Problem, settings: Settings, warn: Callable[[str], None] = _warn) -> Result:
    """Train on examples that `pack_problem` has handed to an engine."""
    engine, mesh, stopping = problem.engine, settings.mesh, settings.stopping
    with (
        _reporting(settings) as report,
        suspend_current_mesh(mesh),
        code_version(problem.code.digest),
    ):
        with failing_together(mesh):
            lam = regularization(settings.lam, engine.dtype)
            earlier = settings.prior if settings.warm_start is None else settings.warm_start
            warm = plan_warm_start(
                earlier, unwrap(engine.model), engine.dtype, problem.fingerprint, lam
            )
        checkpoint, key = _open_checkpoint(problem, settings, warm), engine.make_key(settings.seed)
        solve = functools.partial(_choose_loop(problem, settings), engine, lam)
        if settings.validation is None:
            result, stop = solve(stopping, key, warm, report, checkpoint)
        else:
            early = EarlyStopping(unwrap(engine.model), settings, checkpoint, engine.dtype)
            limits = dataclasses.replace(stopping, max_passes=0) if early.is_over else stopping
            result, stop = early.conclude(
                *solve(limits, key, warm, early.after(report), checkpoint)
            )
        # Ctrl-C may reach several processes at different passes.
        if not (stop is Stop.INTERRUPTED and spans_processes(mesh)):
            checkpoint.write(now=True)
        params = result.params if mesh is None else jax.device_put(jax.device_get(result.params))
    if stop is Stop.MAX_PASSES and stopping.tol is not None and not settings.hands_over:
        result = _advise_default(result, problem)
    if stopping.fell_short(stop) or result.status.startswith(cccp.COLLAPSED):
        warn(result.status)
    # Without a fingerprint, a result passes on its parameters alone, and not a state that is NaN.
    fingerprint = None if stop is Stop.OVERFLOWED else problem.fingerprint
    return amend(result, params=params, _fingerprint=fingerprint, _margins=problem.training_set)


def _choose_loop(problem: Problem, settings: Settings) -> Callable[..., tuple[Result, Stop]]:
    if is_latent(problem.engine.model):
        return functools.partial(cccp.solve, settings.solver)
    if settings.hands_over and problem.finisher is not None:
        return functools.partial(hand_over.solve, problem.finisher)
    return loop.solve


def _advise_default(result: Result, problem: Problem) -> Result:
    """Point out the finisher to a user whose own solver fell short."""
    finisher, solver = problem.finisher, problem.engine.solver
    if finisher is None or not finisher.fits or isinstance(solver, InteriorPoint):
        return result
    advice = "Or leave solver out, so that ssvmjax.solvers.interior_point() can finish."
    return amend(result, status=f"{result.status} {advice}")


def _open_checkpoint(problem: Problem, settings: Settings, warm: WarmStart) -> Checkpoint:
    if settings.checkpoint is None and not spans_processes(settings.mesh):
        return Checkpoint()
    run = RunIdentity.from_fit(problem, settings, warm)
    require_same(settings.mesh, "their settings", (run.shared, run.programs["optimizer"]))
    path, seconds = settings.checkpoint, settings.checkpoint_seconds
    require_same(settings.mesh, "whether they keep a checkpoint", "one" if path else "none")
    return Checkpoint(path, seconds, run, problem.engine.name, settings.mesh)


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
            return bool(callback and callback(record, params))
        with failing_together(mesh), jax.set_mesh(users_mesh):
            asked_to_stop = bool(callback and callback(record, jax.device_get(params)))
        return bool(from_each_process(mesh, asked_to_stop).any())

    with tqdm(
        total=settings.stopping.max_passes, unit="pass", disable=not settings.progress
    ) as bar:
        yield report
        bar.total = bar.n
