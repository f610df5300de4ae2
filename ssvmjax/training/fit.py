"""`fit`: from a user's examples to trained parameters and their certificate."""

import math
import os
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from ssvmjax.core import surrogates
from ssvmjax.core.model import Model, Params
from ssvmjax.packing.mesh import from_each_process, suspend_current_mesh
from ssvmjax.solvers import Solver
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.storage.migrations import FORMER_DEFAULT_LAM
from ssvmjax.training import driver
from ssvmjax.training.checkpoint import read_header
from ssvmjax.training.default_lam import find_default_lam
from ssvmjax.training.engine_choice import PackedProblem, pack_problem, pose_problem
from ssvmjax.training.held_out import Score
from ssvmjax.training.result import Result, warn_if_short
from ssvmjax.training.settings import Callback, EngineName, Settings

_SAME_LAM = 1e-3  # relative; other hardware rounds differently


def fit(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    lam: float | None = None,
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
        lam: the regularisation strength. By default it is computed from the size of the features,
            the size of the loss and the number of examples, and `Result.lam` says what it was.
            `tune` finds a better one, with several fits.
        l1: add ``l1 |w|_1``, which makes weights exactly zero (the elastic net).
        prior: parameters to shrink towards, by ``lam/2 |w - prior|^2``, and to start from.
        tol: stop once ``primal - dual <= tol * primal``, or `primal` is down to rounding error.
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
    options = {name: value for name, value in locals().items() if name in _OPTIONS}
    return warn_if_short(fit_quietly(model, xs, ys, sample_weight, make_settings(model, **options)))


_OPTIONS = {k: v for k, v in (fit.__kwdefaults__ or {}).items() if k != "sample_weight"}


def make_settings(model: Model, **options: Any) -> Settings:
    """The settings of a `fit` that is given these of its options."""
    if unknown := options.keys() - _OPTIONS.keys():
        raise TypeError(f"fit has no option {min(unknown)!r}")
    return Settings.check(model, _OPTIONS | options)


def fit_quietly(
    model: Model, xs: object, ys: object, sample_weight: ArrayLike | None, settings: Settings
) -> Result:
    """`fit`, for a caller that gives the warning itself."""
    packed = pack_problem(pose_problem(model, xs, ys, sample_weight, settings), settings)
    return driver.train(packed, settings.lam or _choose_default(packed, xs, ys, settings), settings)


def _choose_default(packed: PackedProblem, xs: object, ys: object, settings: Settings) -> float:
    """The default `lam`. A checkpoint that was begun with a default goes on at that one."""
    with suspend_current_mesh():
        lam = find_default_lam(packed, xs, ys, settings.mesh)
        if header := read_header(settings.checkpoint):
            then = header["settings"]["lam"]
            if then == FORMER_DEFAULT_LAM or math.isclose(then, lam, rel_tol=_SAME_LAM):
                lam = then
        # The first process has the file of that name. Its number travels as bytes, unrounded.
        sent = from_each_process(settings.mesh, np.array([lam], np.float64).view(np.uint8))
    return float(sent[0].view(np.float64)[0])
