"""Metrics for links between two sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ssvmjax.utils import validation


def alignment_error_rate(
    y_true: Sequence[Any], y_pred: Sequence[Any], *, possible: Sequence[Any] | None = None
) -> float:
    """AER (Och and Ney 2000), from 0 to 1: ``1 - (|A & S| + |A & P|) / (|A| + |S|)``.

    A, S and P are the predicted, the sure and the possible links of all the examples together.
    Without `possible`, it is 1 less the F1 of the links. With no links at all, it is 0.

    An example's links are a column for each row, or -1 for none, as a matching gives them; or
    they are ``(links, 2)`` pairs of a row and a column, which need not be one-to-one.

    Args:
        y_true: each example's sure links.
        y_pred: each example's predicted links.
        possible: each example's further links, which it is no error to make or to leave out.

    >>> import ssvmjax
    >>> sure, predicted = [[(0, 0), (1, 1)]], [[0, 2, -1]]
    >>> ssvmjax.metrics.alignment_error_rate(sure, predicted, possible=[[(1, 2)]])
    0.25
    """
    possible = [()] * len(y_true) if possible is None else possible
    for name, side in (("predicted", y_pred), ("with possible links", possible)):
        if len(side) != len(y_true) or len(y_true) == 0:
            raise ValueError(f"there are {len(y_true)} true examples and {len(side)} {name}")
    errors = total = 0
    for number, sides in enumerate(zip(y_true, y_pred, possible, strict=True)):
        with validation.naming_example(number):
            sure, made, allowed = map(_links, sides)
            if np.ndim(sides[0]) == np.ndim(sides[1]) == 1 and len(sides[0]) * len(sides[1]):
                _require_same_rows(*sides[:2])
        errors += len(sure - made) + len(made - sure - allowed)
        total += len(sure) + len(made)
    return errors / total if total else 0.0


def _require_same_rows(true: Any, predicted: Any) -> None:
    if len(true) != len(predicted):
        raise ValueError(f"the true matching has {len(true)} rows, the predicted {len(predicted)}")


def _links(y: Any) -> set[tuple[int, int]]:
    given = validation.real_array("the links", list(y) if isinstance(y, set | frozenset) else y)
    limit = np.iinfo(np.int32).max
    if given.ndim == 1:
        columns = validation.labels(given, limit, item="row", least=-1).tolist()
        return {(row, column) for row, column in enumerate(columns) if column >= 0}
    if given.ndim != 2 or given.shape[1] != 2:
        raise ValueError(f"the links have shape {given.shape}, but need (rows,) or (links, 2)")
    rows, columns = (validation.labels(side, limit, item="link").tolist() for side in given.T)
    return set(zip(rows, columns, strict=True))
