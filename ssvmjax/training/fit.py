"""`fit`: from a user's examples to trained parameters and their certificate."""

import dataclasses
import functools
import os
import warnings
from typing import Any

import jax
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from ssvmjax import checking
from ssvmjax.core import surrogates
from ssvmjax.core.latent import convex
from ssvmjax.core.model import Model
from ssvmjax.packing import fingerprint as freshness
from ssvmjax.packing import mesh as meshes
from ssvmjax.packing.data import Data
from ssvmjax.solvers import Solver, default_for
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.training import cccp as latent_driver
from ssvmjax.training import checkpoint as checkpoints
from ssvmjax.training import loop, run_identity
from ssvmjax.training import warm_start as warm_starts
from ssvmjax.training.result import ConvergenceWarning, Record, Result
from ssvmjax.training.stopping import Stopping
from ssvmjax.utils import memory, trees, validation
from ssvmjax.utils.trees import Tree

# A pass holds the state that it started from, the one that it builds, and working space.
_STATE_COPIES = 3


def fit(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    lam: float = 0.01,
    tol: float | None = 1e-3,
    max_passes: int = 1000,
    seed: int = 0,
    solver: Solver[Any] | CCCP | None = None,
    surrogate: surrogates.Name = "hinge",
    sample_weight: ArrayLike | None = None,
    warm_start: Result | Tree | None = None,
    progress: bool = False,
    callback: loop.Callback | None = None,
    check_every: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
) -> Result:
    """Minimise ``lam/2 |w|^2 + (1/n) sum_i sample_weight_i hinge_i(w)``.

    Ctrl-C returns the best result so far, marked as `interrupted`. A run that ends without
    reaching `tol` returns its best result too, with a `ConvergenceWarning`.

    A latent model is trained by `ssvmjax.solvers.cccp` around the solver. It has no dual, and its
    history and its callback see a `Round` after each round.

    Args:
        model: the structure, from `ssvmjax.models` or your own.
        xs: the inputs: NumPy, JAX or SciPy sparse arrays, in a list where their sizes vary.
        ys: the true outputs. Labels are integers from 0.
        lam: the regularisation strength.
        tol: stop once ``primal - dual <= tol * primal``, or the gap is down to rounding error.
            None runs exactly `max_passes` passes, with no warning.
        max_passes: the most passes over the data.
        seed: seeds the order of the examples. The same seed gives the same result.
        solver: one of `ssvmjax.solvers`; by default ``bcfw()``, or ``lbfgs()`` if the surrogate
            is smooth.
        surrogate: what takes the hinge's place: ``"nk_slack"``, ``"zero_one"``,
            ``"slack_rescaled"``, or the smooth ``"crf"`` and ``"softmax_margin"``.
        sample_weight: a non-negative weight for each example.
        warm_start: an earlier result, or parameters. A result for the same model and examples
            passes on its solver's state, even if `lam` or the weights differ; any other passes
            on its parameters alone.
        progress: show a progress bar with the objective and the gap.
        callback: ``callback(record, params)``, called after each pass with a `Record` and the
            best parameters so far. If it returns true, training stops with those.
        check_every: measure the objective once in this many passes. By default it is measured
            rarely while the gap is wide, and after every pass near the end.
        mesh: devices to split the examples and their dual variables over. If they belong to
            several processes, each calls `fit` with its own examples and the same settings.
        checkpoint: a file to keep the run's progress in. If it exists, the run goes on from it,
            to the result of an unbroken one. One from other data or settings is refused.
        checkpoint_seconds: how long to wait between writes. The file is also written at the end.

    >>> import ssvmjax
    >>> model = ssvmjax.models.binary(n_features=1)
    >>> result = ssvmjax.fit(model, [[-2.0], [-1.0], [1.0]], [0, 0, 1], lam=0.1)
    >>> result.converged, ssvmjax.predict(model, result.params, [[-3.0], [2.0]]).tolist()
    (True, [0, 1])
    """
    validation.number("lam", lam)
    stopping = Stopping(
        None if tol is None else validation.number("tol", tol, allow_zero=True),
        validation.integer("max_passes", max_passes, least=0),
        None if check_every is None else validation.integer("check_every", check_every),
    )
    key = jax.random.key(validation.integer("seed", seed, least=0))
    solver = default_for(surrogate) if solver is None else solver
    solve, stepper = latent_driver.choose(model, solver)
    if not isinstance(stepper, Solver):
        raise TypeError(f"solver must be a solver, such as ssvmjax.solvers.bcfw(), not {solver!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {callback!r}")
    validation.number("checkpoint_seconds", checkpoint_seconds, allow_zero=True)
    mesh = meshes.checked(mesh)
    if mesh is not None and (obstacle := stepper._unsplittable()):
        raise TypeError(f"{obstacle} does not run on a mesh. Use ssvmjax.solvers.bcfw()")
    if checkpoint is not None and meshes.spans_processes(mesh):
        raise ValueError("a checkpoint cannot be kept for a mesh that spans several processes")

    current = None if mesh is None else jax.sharding.get_mesh()
    with meshes.context(mesh):
        data, origin = warm_starts.packed(model, xs, ys, surrogate, sample_weight, mesh)
        with meshes.failing_together(mesh):
            lam = validation.regularization(lam, data.dtype)
            _require_memory(stepper, data, lam, mesh)
            start = warm_starts.reusable(warm_start, data, origin, lam)
        file = checkpoints.Checkpoint()
        if checkpoint is not None or meshes.spans_processes(mesh):
            options = {"lam": lam, "seed": int(seed), "surrogate": surrogate, **vars(stopping)}
            run = run_identity.of(model, solver, data, origin, start, mesh, options)
            meshes.require_same(mesh, "their settings", (run.shared, run.programs["optimizer"]))
            file = checkpoints.Checkpoint(checkpoint, checkpoint_seconds, run)
        data = meshes.place(data, mesh)
        if not freshness.is_built_in(model):
            checking.screen(data, linear=stepper._needs_linear_scores)

        with tqdm(total=stopping.max_passes, unit="pass", disable=not progress) as bar:
            report = functools.partial(_report, bar, callback, mesh, current)
            result, stop = solve(stepper, data, lam, stopping, key, start, report, file)
            if result.converged:
                bar.total = bar.n
        file.write(now=True)
        params = result.params if mesh is None else jax.device_put(jax.device_get(result.params))
    if stopping.fell_short(stop):
        warnings.warn(result.status, ConvergenceWarning, stacklevel=2)
    return dataclasses.replace(result, params=params, _origin=origin)


def _report(bar: Any, callback: Any, mesh: Any, current: Any, record: Record, params: Tree) -> bool:
    """Show a record, and say whether any process's callback, run in the user's mesh, would stop."""
    gap = "" if record.gap is None else f", gap={100 * record.gap / (record.primal or 1):.3g}%"
    bar.set_postfix_str(f"primal={record.primal:.6g}{gap}", refresh=False)
    bar.update(record.passes - bar.n)
    if mesh is None:
        return bool(callback and callback(record, params))
    with meshes.failing_together(mesh), jax.set_mesh(current):
        wish = bool(callback and callback(record, jax.device_get(params)))
    return bool(meshes.from_each_process(mesh, wish).any())


@jax.jit
def _init(solver: Solver[Any], data: Data, lam: float) -> Any:
    return solver.init(convex(data), lam)


def _require_memory(solver: Solver[Any], data: Data, lam: float, mesh: Any) -> None:
    state = jax.eval_shape(_init, solver, data, lam)
    memory.require(
        _STATE_COPIES * trees.n_bytes(state) + trees.n_bytes(data.buckets),
        memory.device_bytes(mesh),
        f"Training on these {data.size:,} examples",
        "ssvmjax.solvers.subgradient() keeps nothing for each example; otherwise use fewer "
        "examples, labels or features.",
    )
