"""Metrics for ranked documents. Each is its own mean over the orders of the documents that tie."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example

_Queries = Sequence[ArrayLike]


def precision_at_k(y_true: _Queries, y_pred: _Queries, *, k: int) -> float:
    """The mean over the queries of the number of relevant documents in the top `k`, over `k`.

    Documents that tie share the places that they compete for, so their order is never credited.
    A query with no relevant document scores 0; one with fewer than `k` is still divided by `k`.

    Args:
        y_true: each query's grades. A grade above 0 means relevant.
        y_pred: each query's scores or predicted grades; the highest is ranked first.
        k: how many documents count.

    Returns:
        The mean of ``|relevant & top k| / k``, from 0 to 1 (Manning, Raghavan and Schütze 2008).

    >>> import ssvmjax
    >>> ssvmjax.metrics.precision_at_k([[2, 0, 1, 0]], [[0.9, 0.5, 0.5, 0.1]], k=2)
    0.75
    """
    k = validation.integer("k", k)
    queries = _rank_queries(y_true, y_pred)
    found = [_average_ties(grades > 0, ties)[:k].sum() for grades, ties in queries]
    return float(sum(found) / (k * len(found)))


def mean_average_precision(y_true: _Queries, y_pred: _Queries) -> float:
    """MAP: the mean over the queries of the mean precision at the ranks of the relevant documents.

    Where documents tie, it is the mean over their orders. A query with no relevant document
    scores 0.

    Args:
        y_true: each query's grades. A grade above 0 means relevant.
        y_pred: each query's scores or predicted grades; the highest is ranked first.

    Returns:
        The mean of ``sum_(relevant d) precision at rank(d) / |relevant|``, from 0 to 1. Ties are
        treated as in McSherry and Najork (2008).

    >>> import ssvmjax
    >>> ssvmjax.metrics.mean_average_precision([[1, 0, 0, 2]], [[0.9, 0.5, 0.3, 0.1]])
    0.75
    """
    values = []
    for grades, ties in _rank_queries(y_true, y_pred):
        relevant, places = grades > 0, np.arange(len(grades))
        first, size = np.searchsorted(ties, ties), np.bincount(ties)[ties]
        chance = _average_ties(relevant, ties)
        # If a place holds a relevant document, each earlier place of its tie does with this chance.
        others = (chance * size - 1) / np.maximum(size - 1, 1)
        hits = (np.cumsum(relevant) - relevant)[first] + (places - first) * others + 1
        values.append(np.sum(chance * hits / (places + 1)) / max(relevant.sum(), 1))
    return float(np.mean(values))


def ndcg(y_true: _Queries, y_pred: _Queries, *, k: int | None = None) -> float:
    """The mean over the queries of the normalised discounted cumulative gain, from 0 to 1.

    A document gains ``(2**grade - 1) / log2(1 + rank)``, and a query's sum is divided by that of
    its best order. Where documents tie, it is the mean over their orders. A query with no relevant
    document scores 0. LETOR's published figures use another formula, which does not discount the
    second place.

    Args:
        y_true: each query's grades. One below 0 counts as 0.
        y_pred: each query's scores or predicted grades; the highest is ranked first.
        k: how many documents count; by default all.

    Returns:
        The mean of ``DCG / best DCG`` (Järvelin and Kekäläinen 2002).

    >>> import ssvmjax
    >>> ssvmjax.metrics.ndcg([[0, 0, 2]], [[0.9, 0.5, 0.1]])
    0.5
    """
    k = None if k is None else validation.integer("k", k)
    values = []
    for grades, ties in _rank_queries(y_true, y_pred):
        grades = np.maximum(grades, 0)
        gains = np.exp2(grades - grades.max()) - np.exp2(-grades.max())  # scaled, not to overflow
        discounts = 1 / np.log2(np.arange(len(gains))[:k] + 2)
        best = np.sort(gains)[::-1][:k] @ discounts
        values.append(_average_ties(gains, ties)[:k] @ discounts / best if best else 0)
    return float(np.mean(values))


def _rank_queries(y_true: _Queries, y_pred: _Queries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each query's grades in the predicted order, and for each place the number of its tie."""
    if len(y_true) != len(y_pred) or len(y_true) == 0:
        raise ValueError(f"there are {len(y_true)} true queries and {len(y_pred)} predicted")
    for number, (true, predicted) in enumerate(zip(y_true, y_pred, strict=True)):
        with naming_example(number):
            if np.ndim(true) != 1 or np.size(true) == 0:
                raise ValueError(f"the grades have shape {np.shape(true)}, not one for a document")
            grades, scores = (
                validation.checked_grades(side, np.size(true)) for side in (true, predicted)
            )
        levels = np.unique(scores, return_inverse=True)[1]
        order = np.argsort(-levels)
        yield grades[order].astype(np.float64), levels.max() - levels[order]


def _average_ties(values: np.ndarray, ties: NDArray[np.intp]) -> np.ndarray:
    """For each place, the mean of the values in its tie."""
    return (np.bincount(ties, values) / np.bincount(ties))[ties]
