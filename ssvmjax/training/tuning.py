"""`tune`: choose `lam` on held-out examples, and then train with it."""

import dataclasses
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, Params, unwrap
from ssvmjax.native.states import NativeState
from ssvmjax.packing.mesh import spans_processes, suspend_current_mesh
from ssvmjax.solvers.bcfw import BCFW
from ssvmjax.training import driver, lam_search
from ssvmjax.training.engine_choice import PackedProblem, pack_problem, pose_problem
from ssvmjax.training.fit import fit_quietly, make_settings
from ssvmjax.training.held_out import Fold, HeldOut, Score, count_labels
from ssvmjax.training.lam_search import Choice, Trial
from ssvmjax.training.problem import Problem
from ssvmjax.training.result import ConvergenceWarning, Result, warn_if_short
from ssvmjax.training.settings import Settings
from ssvmjax.training.stopping import Stopping
from ssvmjax.training.warm_start import WarmStart, plan_warm_start

_SEARCH_TOL, _TRUSTED_GAP = 0.01, 0.1
# On much data, BCFW's predictions settle long before its gap does. So a fit of the search ends
# once it has made all of: so many passes, so many steps, and steps over so many labels.
_ENOUGH_PASSES, _ENOUGH_STEPS, _ENOUGH_LABELS = 8, 50_000, 1_500_000
_MOST_PASSES = 300
_HELD_OUT_LABELS = 1000  # which `fit_held_out` makes do with


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    """The outcome of `tune`.

    Attributes:
        lam: the chosen regularisation strength.
        result: the fit at `lam` on all the training examples.
        lams: the values that were tried, from the largest to the least.
        scores: the validation score at each of them.
        status: what was chosen, or why the scores could not choose, in words.
    """

    lam: float
    result: Result = dataclasses.field(repr=False)
    lams: tuple[float, ...]
    scores: tuple[float, ...]
    status: str


def tune(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    validation: tuple[Any, Any] | None = None,
    score: Score | None = None,
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> Tuning:
    """Find the `lam` that predicts held-out examples best, and `fit` all the examples with it.

    The search starts near ``10 |x|^2 / n``, and walks down the values 1, 0.3, 0.1, ... Each fit is
    a loose one that starts from the last (Friedman, Hastie and Tibshirani 2010). It stops once the
    score has turned, and walks up if the best value is near the top. If the score never turns or
    never changes, there is a `ConvergenceWarning`.

    Args:
        model: the structure.
        xs: the inputs.
        ys: the true outputs.
        validation: ``(xs, ys)`` to score on, which are never trained on. By default `seed` picks
            a tenth of the examples or, if those are too few, up to five folds.
        score: ``score(ys_true, ys_predicted)``, where higher is better. It gets the predictions
            of all folds at once. By default it is minus the mean of the model's loss.
        sample_weight: as in `fit`. It also weighs the default score of held-out examples.
        **options: any options of `fit` but `lam`. `tol`, `callback` and `checkpoint` are for the
            last fit alone. Ctrl-C before that fit raises `KeyboardInterrupt`.

    Returns:
        A `Tuning`, whose `result` is that of ``fit(model, xs, ys, lam=tuning.lam, ...)``.

    >>> import numpy as np, ssvmjax
    >>> rng = np.random.default_rng(0)
    >>> xs = rng.normal(size=(200, 20))
    >>> ys = xs[:, 0] + rng.normal(size=200) > 1
    >>> tuning = ssvmjax.tune(ssvmjax.models.binary(n_features=20), xs, ys)
    >>> tuning.lams[-1] < tuning.lam < tuning.lams[0], tuning.result.converged
    (True, True)
    """
    if "lam" in options:
        raise TypeError("tune chooses lam, so it takes none; to give one, use fit")
    if score is not None and not callable(score):
        raise TypeError(f"score must be a function of (ys_true, ys_predicted), not {score!r}")
    settings = make_settings(model, **options)
    if spans_processes(settings.mesh):
        raise ValueError("tune cannot use a mesh that spans several processes; use fit_path")

    search = search_lam(model, xs, ys, sample_weight, validation, score, settings)._replace(fits=[])
    if not search.choice.found:
        warnings.warn(search.choice.status, ConvergenceWarning, stacklevel=2)
    settings = dataclasses.replace(settings, lam=search.choice.lam)
    return search.to_tuning(warn_if_short(fit_quietly(model, xs, ys, sample_weight, settings)))


class HeldOutFit(NamedTuple):
    """Parameters, and a fold whose examples they were not trained on."""

    params: Params
    fold: Fold


class Search(NamedTuple):
    """The outcome of `search_lam`: what it tried, what it chose, and the fits at that `lam`."""

    trials: list[Trial]
    choice: Choice
    fits: list[HeldOutFit]

    def to_tuning(self, result: Result) -> Tuning:
        """The search as a user sees it."""
        lams, scores, _ = zip(*self.trials, strict=True)
        lam, _, status = self.choice
        return Tuning(lam=lam, result=result, lams=lams, scores=scores, status=status)


def search_lam(
    model: Model,
    xs: object,
    ys: object,
    sample_weight: ArrayLike | None,
    validation: tuple[Any, Any] | None,
    score: Score | None,
    settings: Settings,
) -> Search:
    """The search of `tune`, with no warning. Its engines are freed before the last fit begins."""
    problem = pose_problem(model, xs, ys, sample_weight, settings)
    path = _Path(problem, xs, ys, validation, settings)
    thorough = Stopping(_TRUSTED_GAP, settings.stopping.max_passes - path.quick.max_passes)
    leaders: dict[float, list[HeldOutFit]] = {}  # the fits that share the best score

    def attempt(lam: float, best_score: float) -> Trial:
        path.fit(lam, path.quick)
        value = path.evaluate(score)
        # A fit that was cut short predicts like one at a larger lam, so it must not win as it is.
        if value >= best_score and thorough.max_passes and not all(map(_is_trusted, path.results)):
            path.fit(lam, thorough)
            value = path.evaluate(score)
        if value > best_score:
            leaders.clear()
        if value >= best_score:
            leaders[lam] = path.list_fits()
        bar.set_postfix_str(f"lam={lam:g}, score={value:.4g}", refresh=False)
        bar.update()
        return Trial(lam, value, sum(result.primal for result in path.results))

    with tqdm(desc="choosing lam", unit=" values", disable=not settings.progress) as bar:
        scale = lam_search.measure_scale(problem.examples, problem.weights)
        trials = lam_search.search(scale, attempt)
    choice = lam_search.choose(trials)
    return Search(trials, choice, leaders[choice.lam])


def fit_held_out(
    model: Model,
    xs: object,
    ys: object,
    sample_weight: ArrayLike | None,
    lam: float,
    settings: Settings,
    *,
    least_labels: int,
) -> list[HeldOutFit]:
    """Loose fits at one `lam`, on as few of a search's folds as hold a thousand labels.

    There are none if the examples have fewer than `least_labels`, or if there is only one.
    """
    problem = pose_problem(model, xs, ys, sample_weight, settings)
    weights, n_labels = problem.weights.astype(np.float64), count_labels(problem.examples)
    if n_labels < least_labels or np.count_nonzero(weights) < 2:
        return []
    tol, passes = settings.stopping.tol or 0, settings.stopping.max_passes
    quiet = dataclasses.replace(settings, progress=False, callback=None, checkpoint=None)

    def train(packed: PackedProblem, gap: float, passes: int, start: Result | None) -> Result:
        stopping = Stopping(max(gap, tol), passes)
        result = driver.train(
            packed, lam, dataclasses.replace(quiet, stopping=stopping, warm_start=start)
        )
        if result.interrupted:
            raise KeyboardInterrupt
        return result

    fits, n_held_out = [], 0.0
    for fold in HeldOut.split(xs, ys, weights, n_labels, settings.seed).folds:
        kept = problem._replace(weights=fold.training_weights.astype(problem.weights.dtype))
        packed = pack_problem(kept, quiet)
        result = train(packed, _TRUSTED_GAP, passes, None)  # the user's start has seen the fold
        # On noisy data the gap is small at once, long before the weights have their size.
        if (left := min(_ENOUGH_PASSES, passes) - result.passes) > 0:
            result = train(packed, _SEARCH_TOL, left, result)
        fits.append(HeldOutFit(result.params, fold))
        n_held_out += n_labels * np.mean((weights > 0) & (fold.training_weights == 0))
        if n_held_out >= _HELD_OUT_LABELS:
            break
    return fits


def _is_trusted(result: Result) -> bool:
    return result.gap is not None and result.gap <= _TRUSTED_GAP * result.primal


class _Path:
    """Each fold's problem, which is packed once, and its latest result."""

    def __init__(
        self,
        problem: Problem,
        xs: object,
        ys: object,
        validation: tuple[Any, Any] | None,
        settings: Settings,
    ) -> None:
        weights, n_labels = problem.weights.astype(np.float64), count_labels(problem.examples)
        if validation is None:
            self._held_out = HeldOut.split(xs, ys, weights, n_labels, settings.seed)
        else:
            self._held_out = HeldOut.from_pair(validation, weights)
        self._model, folds = unwrap(problem.model), self._held_out.folds
        self._settings = dataclasses.replace(
            settings, progress=False, callback=None, checkpoint=None, validation=None
        )
        fold_weights = (fold.training_weights.astype(problem.weights.dtype) for fold in folds)
        self._folds = [
            pack_problem(problem._replace(weights=kept), self._settings) for kept in fold_weights
        ]
        self.quick = self._limit_fits(len(folds) * len(weights), len(folds) * n_labels)
        self.results: list[Result] = []

    def fit(self, lam: float, stopping: Stopping) -> None:
        """Fit each fold."""
        earlier, self.results = self.results, []
        settings = dataclasses.replace(self._settings, stopping=stopping)
        for packed in self._folds:
            warm = self._choose_start(earlier.pop(0) if earlier else None, packed, lam)
            self.results.append(driver.train(packed, lam, settings, warm))
            if self.results[-1].interrupted:
                raise KeyboardInterrupt

    def evaluate(self, score: Score | None) -> float:
        """The score of the latest fits."""
        with suspend_current_mesh():
            return self._held_out.evaluate(self._model, [r.params for r in self.results], score)

    def list_fits(self) -> list[HeldOutFit]:
        """The latest fits, without their solvers' states."""
        pairs = zip(self.results, self._held_out.folds, strict=True)
        return [HeldOutFit(result.params, fold) for result, fold in pairs]

    def _limit_fits(self, n_examples: int, n_labels: int) -> Stopping:
        """When a loose fit is to stop. The counts are over all the folds."""
        passes = self._settings.stopping.max_passes
        if isinstance(self._settings.solver, BCFW) and not is_latent(self._model):
            enough = _ENOUGH_PASSES, _ENOUGH_STEPS // n_examples, _ENOUGH_LABELS // max(n_labels, 1)
            passes = min(passes, max(enough), _MOST_PASSES)
        return Stopping(_SEARCH_TOL, passes)

    def _choose_start(
        self, earlier: Result | None, packed: PackedProblem, lam: float
    ) -> WarmStart | None:
        if is_latent(self._model):  # its start decides its optimum, so it starts as the last fit
            return None
        # The user's start may have seen the held-out examples, so the search does without it.
        start = earlier if earlier is not None and earlier.lam >= lam else self._settings.prior
        warm = plan_warm_start(start, packed.engine, packed.fingerprint, lam)
        is_native = isinstance(warm.state, NativeState)  # and used once, so it may be written over
        return warm._replace(state=warm.state.give_up()) if is_native else warm
