"""Cross-validated predictions of outputs that differ in size."""

# ruff: noqa: N803
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed


def cross_val_predict(
    estimator: BaseEstimator,
    X: object,
    y: object,
    *,
    groups: ArrayLike | None = None,
    cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    n_jobs: int | None = None,
) -> list[Any]:
    """Predict each example with a clone of the estimator that was trained on the other folds.

    scikit-learn's function of this name, whose arguments these are, stacks the predictions into
    one array. Sequences of unequal lengths do not fit into one.

    Returns:
        A list with the prediction for each example, in the order of `X`.

    >>> from ssvmjax.sklearn import ChainSVM, cross_val_predict
    >>> X, y = [[["a"]], [["a"], ["b"]]] * 2, [["A"], ["A", "B"]] * 2
    >>> cross_val_predict(ChainSVM(), X, y, cv=2)
    [['A'], ['A', 'B'], ['A'], ['A', 'B']]
    """
    xs, ys, groups = indexable(X, y, groups)
    folds = list(check_cv(cv, ys, classifier=is_classifier(estimator)).split(xs, ys, groups))
    tested = np.concatenate([test for _, test in folds])
    if not np.array_equal(
        np.sort(tested), np.arange(ys.shape[0] if hasattr(ys, "shape") else len(ys))
    ):
        raise ValueError("cv must put each example into exactly one test fold")
    jobs = (delayed(_predict_fold)(clone(estimator), xs, ys, *fold) for fold in folds)
    outputs = [output for fold in Parallel(n_jobs=n_jobs)(jobs) for output in fold]
    return [outputs[place] for place in np.argsort(tested)]


def _predict_fold(
    estimator: BaseEstimator,
    xs: object,
    ys: object,
    train: NDArray[np.intp],
    test: NDArray[np.intp],
) -> Any:
    estimator.fit(_safe_indexing(xs, train), _safe_indexing(ys, train))
    return estimator.predict(_safe_indexing(xs, test))
