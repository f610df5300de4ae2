"""Labels of any type, made ready to be compared."""

import numbers
from collections.abc import Hashable, Iterable, Set
from typing import Any

import numpy as np
import scipy.sparse


def list_examples(outputs: Iterable[Any]) -> list[Any]:
    """The rows of a table of any kind, or the items of anything else."""
    if scipy.sparse.issparse(outputs):
        outputs = scipy.sparse.csr_array(outputs).toarray()
    return list(np.asanyarray(outputs) if hasattr(outputs, "shape") else outputs)


def checked_label(label: Any) -> Hashable:
    """One label as a plain Python value."""
    value = label.item() if getattr(label, "shape", None) == () else label
    if isinstance(value, Set) or not isinstance(value, Hashable):
        raise TypeError(f"a label must be a number, a string or a tuple, not {value!r}")
    return value


def require_comparable(true: Iterable[object], predicted: Iterable[object], sides: str) -> None:
    """Refuse two sides that can have no label in common, such as numbers and strings."""
    ours, theirs = ({_kind(t) for t in set(map(type, side))} for side in (true, predicted))
    if ours.isdisjoint(theirs):
        first, second = sorted([min(ours), min(theirs)], reverse=True)
        raise TypeError(f"{sides} have {first} on one side and {second} on the other")


def _kind(label_type: type) -> str:
    if issubclass(label_type, numbers.Number):
        return "numbers"
    if issubclass(label_type, bytes):
        return "bytes"
    return "tuples" if issubclass(label_type, tuple) else "names"
