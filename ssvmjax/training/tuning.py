"""`tune`: choose `lam` on held-out examples, and then train with it."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, Params
from ssvmjax.packing import pack
from ssvmjax.packing.mesh import spans_processes, suspend_current_mesh
from ssvmjax.solvers.bcfw import BCFW
from ssvmjax.training import lam_search
from ssvmjax.training.fit import fit_packed, make_settings
from ssvmjax.training.held_out import HeldOut, Score, count_labels
from ssvmjax.training.lam_search import Trial
from ssvmjax.training.problem import pack_problem
from ssvmjax.training.result import ConvergenceWarning, Result, give_up
from ssvmjax.training.settings import Settings
from ssvmjax.training.stopping import Stopping

_SEARCH_TOL, _TRUSTED_GAP = 0.01, 0.1
# On much data, BCFW's predictions settle long before its gap does. So a fit of the search ends
# once it has made all of: so many passes, so many steps, and steps over so many labels.
_ENOUGH_PASSES, _ENOUGH_STEPS, _ENOUGH_LABELS = 8, 50_000, 1_500_000
_MOST_PASSES = 300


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

    trials = try_lams(model, xs, ys, sample_weight, validation, score, settings)
    choice = lam_search.choose(trials)
    if not choice.found:
        warnings.warn(choice.status, ConvergenceWarning, stacklevel=2)
    settings = dataclasses.replace(settings, lam=choice.lam)
    with suspend_current_mesh(settings.mesh):
        problem = pack_problem(model, xs, ys, sample_weight, settings)
    return Tuning(
        lam=choice.lam,
        result=fit_packed(problem, settings),
        lams=tuple(trial.lam for trial in trials),
        scores=tuple(trial.score for trial in trials),
        status=choice.status,
    )


def try_lams(
    model: Model,
    xs: Any,
    ys: Any,
    sample_weight: ArrayLike | None,
    validation: tuple[Any, Any] | None,
    score: Score | None,
    settings: Settings,
) -> list[Trial]:
    """The search of `tune`. All that it holds is freed before the last fit begins."""
    with suspend_current_mesh(settings.mesh):
        examples = pack.prepare(model, xs, pack.require_outputs(ys))
    weights = pack.example_weights(examples, sample_weight).astype(np.float64)
    scale, n_labels = lam_search.measure_scale(examples, weights), count_labels(examples)
    del examples
    if validation is None:
        held_out = HeldOut.split(xs, ys, weights, n_labels, settings.seed)
    else:
        held_out = HeldOut.from_pair(validation, weights)
    path = _Path(model, xs, ys, held_out, settings)
    n_folds = len(held_out.folds)
    quick = _limit_fits(model, settings, n_folds * len(weights), n_folds * n_labels)
    thorough = Stopping(_TRUSTED_GAP, settings.stopping.max_passes - quick.max_passes)

    def evaluate() -> float:
        with suspend_current_mesh(settings.mesh):
            return held_out.evaluate(model, [result.params for result in path.results], score)

    def attempt(lam: float, best_score: float) -> Trial:
        path.fit(lam, quick)
        value = evaluate()
        # A fit that was cut short predicts like one at a larger lam, so it must not win as it is.
        if value >= best_score and thorough.max_passes and not all(map(_is_trusted, path.results)):
            path.fit(lam, thorough)
            value = evaluate()
        bar.set_postfix_str(f"lam={lam:g}, score={value:.4g}", refresh=False)
        bar.update()
        return Trial(lam, value, sum(result.primal for result in path.results))

    with tqdm(desc="choosing lam", unit=" values", disable=not settings.progress) as bar:
        return lam_search.search(scale, attempt)


def _limit_fits(model: Model, settings: Settings, n_examples: int, n_labels: int) -> Stopping:
    """When a fit of the search is to stop. The counts are over all the folds."""
    passes = settings.stopping.max_passes
    if isinstance(settings.solver, BCFW) and not is_latent(model):
        enough = _ENOUGH_PASSES, _ENOUGH_STEPS // n_examples, _ENOUGH_LABELS // max(n_labels, 1)
        passes = min(passes, max(enough), _MOST_PASSES)
    return Stopping(_SEARCH_TOL, passes)


def _is_trusted(result: Result) -> bool:
    return result.gap is not None and result.gap <= _TRUSTED_GAP * result.primal


class _Path:
    """Each fold's problem, which is packed once, and its latest result."""

    def __init__(self, model: Model, xs: Any, ys: Any, held_out: HeldOut, settings: Settings):
        settings = dataclasses.replace(settings, progress=False, callback=None, checkpoint=None)
        self._settings, self._is_latent = settings, is_latent(model)
        with suspend_current_mesh(settings.mesh):
            self._problems = [
                pack_problem(model, xs, ys, fold.training_weights, settings)
                for fold in held_out.folds
            ]
        self.results: list[Result] = []

    def fit(self, lam: float, stopping: Stopping) -> None:
        """Fit each fold, with no warnings."""
        earlier, self.results = self.results, []
        for problem in self._problems:
            start = self._choose_start(earlier.pop(0) if earlier else None, lam)
            settings = dataclasses.replace(
                self._settings, lam=lam, stopping=stopping, warm_start=start
            )
            self.results.append(fit_packed(problem, settings, warn=lambda _: None))
            if self.results[-1].interrupted:
                raise KeyboardInterrupt

    def _choose_start(self, earlier: Result | None, lam: float) -> Result | Params | None:
        if self._is_latent:  # its start decides its local optimum, so it starts as the last fit
            return self._settings.warm_start
        # The user's start may have seen the held-out examples, so the search does without it.
        return give_up(earlier) if earlier is not None and earlier.lam >= lam else None
