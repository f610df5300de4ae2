"""Coreference metrics, as the CoNLL reference scorer defines them (Pradhan et al. 2014).

Each takes a list of documents. A document is a cluster id for each mention or, where the two sides
have different mentions, a dict from mention to cluster id. Counts are summed over the documents.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example

_Ids = Collection[Hashable]
_Documents = Sequence[_Ids]


class Score(NamedTuple):
    """A recall, a precision and their harmonic mean, from 0 to 1. Zero over zero counts as 0."""

    recall: float
    precision: float
    f1: float


class _Overlap(NamedTuple):
    """The mentions that each true cluster shares with each predicted one, and their sizes."""

    shared: NDArray[np.int_]
    true: NDArray[np.int_]
    predicted: NDArray[np.int_]


def muc(y_true: _Documents, y_pred: _Documents) -> Score:
    """The MUC score (Vilain et al. 1995): the share of the links that span the clusters.

    ``recall = sum_K (|K| - p(K)) / sum_K (|K| - 1)``, where the prediction splits the true
    cluster ``K`` into ``p(K)`` parts.

    Returns:
        `recall`, `precision` and `f1`. Precision is recall with the two sides swapped.

    >>> import ssvmjax
    >>> ssvmjax.metrics.muc([["a", "a", "a", "b"]], [[0, 0, 1, 1]])
    Score(recall=0.5, precision=0.5, f1=0.5)
    """
    return _pool(y_true, y_pred, lambda o: (np.maximum(o.shared - 1, 0).sum(), (o.true - 1).sum()))


def b_cubed(y_true: _Documents, y_pred: _Documents) -> Score:
    """B3 (Bagga and Baldwin 1998): the share of each mention's cluster that is found with it.

    ``recall = sum_K sum_R |K & R|^2 / |K| / sum_K |K|``, for true clusters ``K`` and predicted
    ones ``R``.

    Returns:
        `recall`, `precision` and `f1`. Precision is recall with the two sides swapped.

    >>> import ssvmjax
    >>> ssvmjax.metrics.b_cubed([["a", "a", "a", "b"]], [[0, 0, 1, 1]]).precision
    0.75
    """
    return _pool(y_true, y_pred, lambda o: ((o.shared**2 / o.true[:, None]).sum(), o.true.sum()))


def ceaf_e(y_true: _Documents, y_pred: _Documents) -> Score:
    """Entity CEAF (Luo 2005): the mean similarity of clusters under the best one-to-one match.

    A true cluster ``K`` and a predicted one ``R`` have the similarity ``2 |K & R| / (|K| + |R|)``.
    Recall is the sum over the matched pairs, divided by the number of true clusters.

    Returns:
        `recall`, `precision` and `f1`. Precision is recall with the two sides swapped.

    >>> import ssvmjax
    >>> round(ssvmjax.metrics.ceaf_e([["a", "a", "a", "b"]], [[0, 0, 1, 1]]).f1, 3)
    0.733
    """

    def recall(overlap: _Overlap) -> tuple[float, float]:
        similarity = 2 * overlap.shared / np.add.outer(overlap.true, overlap.predicted)
        return similarity[linear_sum_assignment(similarity, maximize=True)].sum(), len(overlap.true)

    return _pool(y_true, y_pred, recall)


def conll_f1(y_true: _Documents, y_pred: _Documents) -> float:
    """The mean F1 of `muc`, `b_cubed` and `ceaf_e`, from 0 to 1.

    Returns:
        The official score of the CoNLL-2012 task (Pradhan et al. 2012).

    >>> import ssvmjax
    >>> round(ssvmjax.metrics.conll_f1([["a", "a", "a", "b"]], [[0, 0, 1, 1]]), 3)
    0.646
    """
    return sum(metric(y_true, y_pred).f1 for metric in (muc, b_cubed, ceaf_e)) / 3


def mitre_loss(y_true: _Documents, y_pred: _Documents) -> float:
    """One less the F1 of `muc`, from 0 to 1.

    Returns:
        The MITRE loss of Finley and Joachims (2005).

    >>> import ssvmjax
    >>> ssvmjax.metrics.mitre_loss([["a", "a", "a", "b"]], [[0, 0, 1, 1]])
    0.5
    """
    return 1 - muc(y_true, y_pred).f1


def pair_loss(y_true: _Documents, y_pred: _Documents) -> float:
    """The share of all pairs of mentions, from 0 to 1, that only one side puts together.

    Returns:
        One less the index of Rand (1971), with the pairs of all documents pooled.

    >>> import ssvmjax
    >>> ssvmjax.metrics.pair_loss([["a", "a", "a", "b"]], [[0, 0, 1, 1]])
    0.5
    """

    def count_pairs(sizes: NDArray[np.int_]) -> int:
        return int(np.sum(sizes * (sizes - 1) // 2))

    wrong = total = 0
    for shared, true, predicted in _count_overlaps(y_true, y_pred):
        wrong += count_pairs(true) + count_pairs(predicted) - 2 * count_pairs(shared)
        total += count_pairs(true.sum() + predicted.sum() - shared.sum())
    return wrong / max(total, 1)


def _pool(
    y_true: _Documents, y_pred: _Documents, recall: Callable[[_Overlap], tuple[float, float]]
) -> Score:
    """`recall` gives a numerator and a denominator. Precision is recall with the sides swapped."""
    overlaps = _count_overlaps(y_true, y_pred)
    swapped = [_Overlap(o.shared.T, o.predicted, o.true) for o in overlaps]
    sums = (np.sum([recall(o) for o in side], axis=0) for side in (overlaps, swapped))
    r, p = (float(found / wanted) if wanted else 0.0 for found, wanted in sums)
    return Score(r, p, 2 * r * p / (r + p) if r + p else 0.0)


def _count_overlaps(y_true: _Documents, y_pred: _Documents) -> list[_Overlap]:
    if len(y_true) != len(y_pred):
        raise ValueError(f"there are {len(y_true)} true documents but {len(y_pred)} predicted")
    if len(y_true) == 0:
        raise ValueError("there are no documents to score")
    overlaps = []
    for number, pair in enumerate(zip(y_true, y_pred, strict=True)):
        with naming_example(number):
            overlaps.append(_count_overlap(*pair))
    return overlaps


def _count_overlap(y_true: _Ids, y_pred: _Ids) -> _Overlap:
    if isinstance(y_true, Mapping) != isinstance(y_pred, Mapping):
        raise TypeError("one side is a dict of mentions and the other is not")
    true, predicted = _number_clusters(y_true), _number_clusters(y_pred)
    if not isinstance(y_true, Mapping) and len(true) != len(predicted):
        raise ValueError(f"there are {len(true)} true mentions but {len(predicted)} predicted")
    sizes = [np.bincount(np.array(list(side.values()), int)) for side in (true, predicted)]
    shared = np.zeros([len(side) for side in sizes], int)
    for mention in true.keys() & predicted.keys():
        shared[true[mention], predicted[mention]] += 1
    return _Overlap(shared, *sizes)


def _number_clusters(ids: _Ids) -> dict[Hashable, int]:
    """Map each mention, or else its place, to the number of its cluster."""
    if isinstance(ids, Mapping):
        checked = [_checked_id(mention, value) for mention, value in ids.items()]
        return dict(zip(ids, validation.cluster_numbers(checked), strict=True))
    if isinstance(ids, Sequence) or getattr(ids, "dtype", None) == np.dtype(object):
        for place, value in enumerate(ids):
            if _is_collection(value):
                raise _cluster_as_id(place, value)
    return dict(enumerate(validation.cluster_numbers(ids)))


def _checked_id(mention: Hashable, value: Hashable) -> Hashable:
    """A dict may map a mention to its whole cluster, which then serves as the id."""
    if not _is_collection(value):
        return value
    if mention not in (members := list(value)):
        raise _cluster_as_id(mention, value)
    return frozenset(members)


def _is_collection(value: object) -> TypeGuard[Collection[Hashable]]:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return isinstance(value, Collection) and not is_scalar


def _cluster_as_id(mention: Hashable, value: object) -> TypeError:
    return TypeError(
        f"mention {mention!r} has the cluster id {value!r}, which looks like a cluster. Give a "
        "number or a string for each mention: {m: i for i, c in enumerate(clusters) for m in c}"
    )
