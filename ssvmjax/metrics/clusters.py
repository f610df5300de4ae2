"""Coreference metrics, as the CoNLL reference scorer defines them (Pradhan et al. 2014).

Each takes a list of documents. A document is a cluster id for each mention or, where the two sides
have different mentions, a dict from mention to cluster id. Counts are summed over the documents.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ssvmjax.utils import validation


class Score(NamedTuple):
    """A recall, a precision and their harmonic mean, from 0 to 1. Zero over zero counts as 0."""

    recall: float
    precision: float
    f1: float


class _Overlap(NamedTuple):
    """The mentions that each true cluster shares with each predicted one, and their sizes."""

    shared: NDArray[Any]
    true: NDArray[Any]
    predicted: NDArray[Any]


def muc(y_true: Sequence[Any], y_pred: Sequence[Any]) -> Score:
    """The MUC score (Vilain et al. 1995): the share of the links that span the clusters.

    >>> import ssvmjax
    >>> ssvmjax.metrics.muc([["a", "a", "a", "b"]], [[0, 0, 1, 1]])
    Score(recall=0.5, precision=0.5, f1=0.5)
    """
    return _score(y_true, y_pred, lambda o: (np.maximum(o.shared - 1, 0).sum(), (o.true - 1).sum()))


def b_cubed(y_true: Sequence[Any], y_pred: Sequence[Any]) -> Score:
    """B3 (Bagga and Baldwin 1998): the share of each mention's cluster that is found with it."""
    return _score(y_true, y_pred, lambda o: ((o.shared**2 / o.true[:, None]).sum(), o.true.sum()))


def ceaf_e(y_true: Sequence[Any], y_pred: Sequence[Any]) -> Score:
    """Entity CEAF (Luo 2005): the mean similarity of clusters under the best one-to-one match."""

    def recall(overlap: _Overlap) -> tuple[float, float]:
        similarity = 2 * overlap.shared / np.add.outer(overlap.true, overlap.predicted)
        return similarity[linear_sum_assignment(similarity, maximize=True)].sum(), len(overlap.true)

    return _score(y_true, y_pred, recall)


def conll_f1(y_true: Sequence[Any], y_pred: Sequence[Any]) -> float:
    """The mean F1 of `muc`, `b_cubed` and `ceaf_e`, from 0 to 1."""
    return sum(metric(y_true, y_pred).f1 for metric in (muc, b_cubed, ceaf_e)) / 3


def mitre_loss(y_true: Sequence[Any], y_pred: Sequence[Any]) -> float:
    """One less the F1 of `muc`, from 0 to 1."""
    return 1 - muc(y_true, y_pred).f1


def pair_loss(y_true: Sequence[Any], y_pred: Sequence[Any]) -> float:
    """The share of all pairs of mentions, from 0 to 1, that only one side puts together."""

    def pairs(sizes: Any) -> int:
        return int(np.sum(sizes * (sizes - 1) // 2))

    wrong = total = 0
    for shared, true, predicted in _overlaps(y_true, y_pred):
        wrong += pairs(true) + pairs(predicted) - 2 * pairs(shared)
        total += pairs(true.sum() + predicted.sum() - shared.sum())
    return wrong / max(total, 1)


def _score(
    y_true: Sequence[Any], y_pred: Sequence[Any], recall: Callable[[_Overlap], tuple[Any, Any]]
) -> Score:
    """`recall` gives a numerator and a denominator. Precision is recall with the sides swapped."""
    overlaps = _overlaps(y_true, y_pred)
    swapped = [_Overlap(o.shared.T, o.predicted, o.true) for o in overlaps]
    sums = (np.sum([recall(o) for o in side], axis=0) for side in (overlaps, swapped))
    r, p = (float(found / wanted) if wanted else 0.0 for found, wanted in sums)
    return Score(r, p, 2 * r * p / (r + p) if r + p else 0.0)


def _overlaps(y_true: Sequence[Any], y_pred: Sequence[Any]) -> list[_Overlap]:
    if len(y_true) != len(y_pred):
        raise ValueError(f"there are {len(y_true)} true documents but {len(y_pred)} predicted")
    if len(y_true) == 0:
        raise ValueError("there are no documents to score")
    overlaps = []
    for number, pair in enumerate(zip(y_true, y_pred, strict=True)):
        with validation.naming_example(number):
            overlaps.append(_overlap(*pair))
    return overlaps


def _overlap(y_true: Any, y_pred: Any) -> _Overlap:
    keyed = isinstance(y_true, Mapping)
    if keyed != isinstance(y_pred, Mapping):
        raise TypeError("one side is a dict of mentions and the other is not")
    true, predicted = (
        dict(zip(side, validation.cluster_numbers(list(side.values())), strict=True))
        if keyed
        else dict(enumerate(validation.cluster_numbers(side)))
        for side in (y_true, y_pred)
    )
    if not keyed and len(true) != len(predicted):
        raise ValueError(f"there are {len(true)} true mentions but {len(predicted)} predicted")
    sizes = [np.bincount(np.array(list(side.values()), int)) for side in (true, predicted)]
    shared = np.zeros([len(side) for side in sizes], int)
    for mention in true.keys() & predicted.keys():
        shared[true[mention], predicted[mention]] += 1
    return _Overlap(shared, *sizes)
