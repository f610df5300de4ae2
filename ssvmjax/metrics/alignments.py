"""Metrics for links between two sets."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example

_Links = ArrayLike | Collection[tuple[int, int]]


def alignment_error_rate(
    y_true: Sequence[_Links], y_pred: Sequence[_Links], *, possible: Sequence[_Links] | None = None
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

    Returns:
        The error rate over all the examples.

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
        with naming_example(number):
            sure, made, allowed = map(_link_set, sides)
            shapes = [np.asarray(side).shape for side in sides[:2]]
            rows = [shape[0] for shape in shapes if len(shape) == 1]
            if len(rows) == 2 and 0 not in rows and rows[0] != rows[1]:
                raise ValueError(f"the true matching has {rows[0]} rows, the predicted {rows[1]}")
        errors += len(sure - made) + len(made - sure - allowed)
        total += len(sure) + len(made)
    return errors / total if total else 0.0


def _link_set(y: _Links) -> set[tuple[int, int]]:
    given = validation.real_array("the links", list(y) if isinstance(y, set | frozenset) else y)
    limit = np.iinfo(np.int32).max
    if given.ndim == 1:
        columns = validation.labels(given, limit, item="row", least=-1).tolist()
        return {(row, column) for row, column in enumerate(columns) if column >= 0}
    if given.ndim != 2 or given.shape[1] != 2:
        raise ValueError(f"the links have shape {given.shape}, but need (rows,) or (links, 2)")
    rows, columns = (validation.labels(side, limit, item="link").tolist() for side in given.T)
    return set(zip(rows, columns, strict=True))
