"""What an estimator validates on, and by which score, to choose `lam` or to stop early."""

import copy
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing, indexable

from ssvmjax.core.model import Params
from ssvmjax.named.labels import Weights
from ssvmjax.training.held_out import FoldScore, Score

Scoring: TypeAlias = str | Callable[[Any, Any, Any], float] | None


class Validation(NamedTuple):
    """What differs between the estimators.

    Attributes:
        pair: the user's validation examples, as the model takes them; None if there are none.
        score: the score to use if there is no `scoring`; None for minus the model's mean loss.
        name_outputs: turns true outputs back into what the user gave, for a scorer.
    """

    pair: tuple[Any, Any] | None
    score: Score | None = None
    name_outputs: Callable[[Any], Any] = lambda ys: ys


def choose_score(estimator: Any, validation: Validation) -> Any:
    """The `score` for `ssvmjax.fit` or `ssvmjax.tune` that stands for the estimator's `scoring`."""
    if estimator.scoring is None:
        return validation.score
    if not isinstance(estimator.scoring, str) and not callable(estimator.scoring):
        raise TypeError(f"scoring must be one scorer or its name, not {estimator.scoring!r}")
    scorer = check_scoring(estimator, estimator.scoring)

    def score_fold(params: Params, xs: Any, ys: Any) -> Any:
        trial = copy.copy(estimator)
        trial.params_ = jax.tree.map(np.asarray, params)
        # The inputs are matrices by now, whose columns have no names.
        vars(trial).pop("feature_names_in_", None)
        if hasattr(trial, "vocabulary_"):
            trial.vocabulary_ = None
        return scorer(trial, xs, validation.name_outputs(ys))

    return FoldScore(score_fold)


def hold_out(
    estimator: Any, xs: Any, ys: Any, weights: Weights, seed: int
) -> tuple[tuple[Any, Any], Weights]:
    """The estimator's `validation_fraction` of the examples, and weights that are 0 on those."""
    fraction = estimator.validation_fraction
    if not isinstance(fraction, numbers.Real) or not 0 < float(fraction) < 1:
        raise ValueError(f"validation_fraction must be between 0 and 1, not {fraction!r}")
    rows = np.flatnonzero(weights)
    classes = ys[rows] if is_classifier(estimator) else None
    _, rows = train_test_split(
        rows, test_size=fraction, stratify=classes, random_state=seed % 2**32
    )
    kept = weights.copy()
    kept[rows] = 0
    xs, ys = (_safe_indexing(values, rows) for values in indexable(xs, ys))
    return (xs, ys), kept
