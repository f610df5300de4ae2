"""Training on label sets: a binary SVM for each label, and one threshold for them all.

The objectives add up to that of ``models.multilabel(edges="independent")``, and so do their gaps.
Shapes: N examples, L labels.
"""

import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from tqdm.auto import tqdm

from ssvmjax import models
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Model, Params
from ssvmjax.named.calibration import LEAST_ANSWERS
from ssvmjax.named.decoding import Scores
from ssvmjax.named.feature_dicts import Tokens
from ssvmjax.named.labels import Weights
from ssvmjax.named.scorers import Scorer
from ssvmjax.named.training import Lam, Pair
from ssvmjax.training import lam_search
from ssvmjax.training.engine_choice import pose_problem
from ssvmjax.training.fit import fit_quietly, make_settings
from ssvmjax.training.held_out import HeldOut
from ssvmjax.training.result import Result
from ssvmjax.training.settings import Settings
from ssvmjax.training.tuning import Search, Tuning
from ssvmjax.utils import memory, threads
from ssvmjax.utils.errors import IN_VALIDATION, Words, prefixing

Threshold: TypeAlias = float | Literal["auto"]
Present: TypeAlias = NDArray[np.bool_]  # (N, L) whether each example has each label

_JUDGED = 10  # the most frequent labels, whose held-out fits choose for all
_HELD_OUT_TOL = 0.05
_THRESHOLDS = sorted(np.arange(-20, 21) / 20, key=abs)  # so that a tie goes to the one nearest 0
_CHECK_EVERY = 4  # passes; measuring the objective costs a binary SVM as much as a pass does
_MOST_THREADS = 4  # more would only wait for Python
_OF_ONE_FIT = ("prior", "warm_start", "checkpoint", "callback", "mesh", "score")


class LabelSetRun(NamedTuple):
    """What `run_label_sets` gives. The `certificate` is as in a `TrainedModel`."""

    model: Model
    params: Params
    certificate: dict[str, Any]
    tuning: Tuning | None
    threshold: float
    at_least_one: bool
    temperature: float
    warnings: list[Words]


class _Answers(NamedTuple):
    """The scores of held-out examples, with their true labels and their ``(N,)`` weights."""

    scores: Scores
    present: Present
    weights: Weights

    def measure_f1(self, threshold: float) -> float:
        chosen = self.scores > threshold
        hits, size = (self.weights @ v for v in (chosen & self.present, 1 * chosen + self.present))
        return float(2 * hits.sum() / (size.sum() or 1))

    def choose_threshold(self, given: Threshold) -> float:
        if given != "auto":
            return given
        is_enough = self.scores.size >= LEAST_ANSWERS
        return float(max(_THRESHOLDS, key=self.measure_f1)) if is_enough else 0.0

    def fit_temperature(self) -> float:
        """The one with the least log loss. One more wrong answer keeps it above 0."""
        if self.scores.size < LEAST_ANSWERS:
            return 1.0
        leads = np.where(self.present, 1, -1) * self.scores

        def measure_loss(log_temperature: float) -> float:
            scale = math.exp(-log_temperature)
            losses = self.weights @ np.logaddexp(0, -scale * leads) / self.weights.mean()
            return float(losses.sum() + np.logaddexp(0, scale))

        return math.exp(minimize_scalar(measure_loss, bounds=(-7, 7), method="bounded").x)


def run_label_sets(
    table: Matrix,
    present: Present,
    weights: Weights,
    validation: Pair | None,
    *,
    lam: Lam,
    threshold: Threshold,
    bias: bool,
    calibrate: bool,
    **options: Any,
) -> LabelSetRun:
    """Choose what is left open on held-out examples, and then fit every label on all of them."""
    if unusable := [name for name in _OF_ONE_FIT if options.get(name) is not None]:
        raise TypeError(f"each label has a fit of its own, so label sets take no {unusable[0]}")
    if threshold != "auto" and (isinstance(threshold, str) or not math.isfinite(threshold)):
        raise ValueError(f"threshold must be 'auto' or a finite number, not {threshold!r}")
    n_labels, n_features = present.shape[1], table.shape[1]
    what = f"A model of {n_labels:,} labels and {n_features:,} features"
    memory.require(12 * n_labels * n_features, memory.host_bytes(), what, "Leave out rare labels.")
    binary = models.binary(n_features, bias=bias)
    options = {"check_every": _CHECK_EVERY} | options
    settings = make_settings(binary, lam=None if lam == "auto" else lam, **options)
    problem = pose_problem(binary, table, present[:, 0], weights, settings)
    scale = lam_search.measure_scale(problem.examples, problem.weights)
    fitter = _Fitter(binary, table, dataclasses.replace(settings, progress=False))
    judged = np.argsort(-(weights @ present), kind="stable")[:_JUDGED]
    held_out = _hold_out(table, present, weights, validation, judged, settings.seed, lam)

    tuning, warnings, answers = None, list[Words](), None
    if lam == "auto":
        assert held_out is not None
        tuning, answers, is_found = _search_lam(
            fitter, present[:, judged], held_out, scale, threshold
        )
        lam, warnings = tuning.lam, [] if is_found else [(tuning.status,)]
    lam = scale.typical if lam is None else lam
    if answers is None and held_out is not None and (threshold == "auto" or calibrate):
        answers, _ = fitter.answer(present[:, judged], held_out, lam)
    if answers is None:
        answers = _Answers(np.zeros((0, 0)), np.zeros((0, 0), bool), np.zeros(0))
    threshold = answers.choose_threshold(threshold)

    fits = fitter.fit_each(present, weights, lam, settings.stopping.tol)
    results = list(tqdm(fits, total=n_labels, unit="label", disable=not settings.progress))
    if short := [result._warning for result in results if result._warning]:
        warnings.append((f"{len(short)} of {n_labels} labels fell short. The first: ", *short[0]))
    return LabelSetRun(
        models.multilabel(n_labels, n_features, edges="independent", bias=bias),
        _stack(results),
        _certify(results),
        tuning,
        threshold,
        bool(present[weights > 0].any(axis=1).all()),
        answers.fit_temperature() if calibrate else 1.0,
        warnings,
    )


@dataclasses.dataclass(frozen=True)
class _Fitter:
    """Fits one table's labels, a few at a time."""

    model: Model
    table: Matrix
    settings: Settings

    def fit_each(
        self, present: Present, weights: Weights, lam: float, tol: float | None
    ) -> Iterator[Result]:
        stopping = dataclasses.replace(self.settings.stopping, tol=tol)
        settings = dataclasses.replace(self.settings, lam=lam, stopping=stopping)

        def fit(ys: NDArray[np.bool_]) -> Result:
            result = fit_quietly(self.model, self.table, ys, weights, settings)
            if result.interrupted:
                raise KeyboardInterrupt
            return dataclasses.replace(result, state=None, _finisher_state=None, _margins=None)

        yield (first := fit(present[:, 0]))  # alone, as it compiles what all will use
        if first.engine != "native":  # JAX's settings, such as its device, belong to one thread
            yield from map(fit, present.T[1:])
            return
        with threads.Pool(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            yield from pool.map(fit, present.T[1:])

    def answer(self, present: Present, held_out: HeldOut, lam: float) -> tuple[_Answers, float]:
        """The answers of loose fits for what each has not seen, and their summed objectives."""
        scores, primal = [], 0.0
        for weights, xs, _ in held_out.folds:
            results = list(self.fit_each(present, weights, lam, _HELD_OUT_TOL))
            primal += sum(result.primal for result in results)
            with prefixing(IN_VALIDATION):
                scores.append(Scorer(_stack(results), (), None).score_examples(cast(Tokens, xs)))
        true = np.concatenate([np.asarray(fold.ys) for fold in held_out.folds])
        return _Answers(np.concatenate(scores), true, held_out.weights), primal


def _hold_out(
    table: Matrix,
    present: Present,
    weights: Weights,
    validation: Pair | None,
    judged: NDArray[np.intp],
    seed: int,
    lam: Lam,
) -> HeldOut | None:
    """The user's examples, or else a part of the training data; None if that is too small."""
    if validation is not None:
        return HeldOut.from_pair((validation[0], validation[1][:, judged]), weights)
    n_examples = int(np.count_nonzero(weights))
    if lam != "auto" and (n_examples < 2 or n_examples * len(judged) < LEAST_ANSWERS):
        return None
    return HeldOut.split(table, present[:, judged], weights, n_examples * len(judged), seed)


def _search_lam(
    fitter: _Fitter,
    present: Present,
    held_out: HeldOut,
    scale: lam_search.Scale,
    threshold: Threshold,
) -> tuple[Tuning, _Answers, bool]:
    """The search of `tune` by micro F1, the answers at its `lam`, and whether the score turned."""
    answers = {}

    def attempt(lam: float, _: float) -> lam_search.Trial:
        found, primal = fitter.answer(present, held_out, lam)
        answers[lam] = found
        return lam_search.Trial(lam, found.measure_f1(found.choose_threshold(threshold)), primal)

    trials = lam_search.search(scale, attempt)
    choice = lam_search.choose(trials)
    tuning = Search(trials, choice, []).to_tuning(None)  # type: ignore[arg-type]
    return tuning, answers[choice.lam], choice.found


def _stack(results: list[Result]) -> Params:
    return {name: np.stack([r.params[name] for r in results]) for name in results[0].params}


def _certify(results: list[Result]) -> dict[str, Any]:
    gaps = [result.gap for result in results if result.gap is not None]
    n_converged = sum(result.converged for result in results)
    primal = math.fsum(result.primal for result in results)
    gap = math.fsum(gaps) if len(gaps) == len(results) else None
    proof = "" if gap is None else f" The summed gap is {gap / (primal or 1):.2%} of the objective."
    return {
        "lam": results[0].lam,
        "primal": primal,
        "gap": gap,
        "converged": n_converged == len(results),
        "passes": max(result.passes for result in results),
        "status": f"The fits of {n_converged} of {len(results)} labels converged.{proof}",
    }
