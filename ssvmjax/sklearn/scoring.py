"""What an estimator validates on, and by which score, to choose `lam` or to stop early."""

import copy
import itertools
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing, indexable

from ssvmjax.core.model import Params
from ssvmjax.named.encoder import number_names
from ssvmjax.named.labels import number_labels
from ssvmjax.named.training import Job
from ssvmjax.training.held_out import FoldScore

Scoring: TypeAlias = str | Callable[[Any, Any, Any], float] | None
NameOutputs: TypeAlias = Callable[[Any], object]


class _TokenClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A tagger as scikit-learn's own scorers need it: a classifier of the tokens with a label."""

    def __init__(self, tagger: BaseEstimator, ys: Any) -> None:
        labels = list(itertools.chain.from_iterable(ys))
        self.tagger, self.is_known = tagger, np.array([type(v) is not set for v in labels])
        true, classes = list(itertools.compress(labels, self.is_known)), tagger.classes_.tolist()
        self.numbers = number_names(dict.fromkeys([*classes, *true]))
        self.classes_, self.true = self._as_vector(classes), self._as_vector(true)

    def predict(self, xs: object) -> NDArray[Any]:
        labels = list(itertools.chain.from_iterable(self.tagger.predict(xs)))
        return self._as_vector(labels).compress(self.is_known)

    def predict_proba(self, xs: object) -> NDArray[np.float64]:
        tokens = itertools.chain.from_iterable(self.tagger.predict_marginals(xs))
        rows = np.array([list(token.values()) for token in tokens])[self.is_known]
        return rows / rows.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def _as_vector(self, labels: list[Any]) -> NDArray[Any]:
        """The scorers take strings and numbers, so any other labels are numbered."""
        is_plain = self.tagger.classes_.dtype != object
        return np.array(labels) if is_plain else number_labels(labels, self.numbers)


def adapt_scorer(estimator: BaseEstimator, name_outputs: NameOutputs) -> Any:
    """The `score` for `ssvmjax.fit` or `ssvmjax.tune` that stands for the estimator's `scoring`."""
    if not isinstance(estimator.scoring, str) and not callable(estimator.scoring):
        raise TypeError(f"scoring must be one scorer or its name, not {estimator.scoring!r}")
    scorer = check_scoring(estimator, estimator.scoring)

    def score_fold(params: Params, xs: object, ys: object) -> float:
        trial = copy.copy(estimator)
        trial.params_ = jax.tree.map(np.asarray, params)
        trial.temperature_ = 1.0  # which is fitted last
        # The inputs are matrices by now, whose columns have no names.
        vars(trial).pop("feature_names_in_", None)
        if hasattr(trial, "vocabulary_"):
            trial.vocabulary_ = None
        true = name_outputs(ys)
        if isinstance(estimator.scoring, str) and hasattr(trial, "vocabulary_"):
            trial = _TokenClassifier(trial, true)
            true = trial.true
        score: float = scorer(trial, xs, true)
        return score

    return FoldScore(score_fold)


def hold_out(estimator: BaseEstimator, job: Job, seed: int) -> Job:
    """A job with examples to validate on: by default some of its own, which then weigh nothing."""
    if job.validation is not None or job.weights is None:
        return job
    fraction = estimator.validation_fraction
    if not isinstance(fraction, numbers.Real) or not 0 < float(fraction) < 1:
        raise ValueError(f"validation_fraction must be between 0 and 1, not {fraction!r}")
    rows = np.flatnonzero(job.weights)
    classes = np.asarray(job.ys)[rows] if is_classifier(estimator) else None
    _, rows = train_test_split(
        rows, test_size=fraction, stratify=classes, random_state=seed % 2**32
    )
    counts = job.weights if job.counts is None else job.counts
    kept = job.weights.copy()
    kept[rows] = 0
    xs, ys = (_safe_indexing(values, rows) for values in indexable(job.xs, job.ys))
    return job._replace(weights=kept, validation=(xs, ys), counts=counts[rows])
