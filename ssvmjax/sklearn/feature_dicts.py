"""sklearn-crfsuite's features, a dict or a list of names for each token, as sparse matrices."""

import math
import numbers
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse

from ssvmjax.utils import validation


def are_named(xs: list[Any]) -> bool:
    """Whether the sequences hold named features, and not rows of numbers."""
    if isinstance(xs[0], Mapping):
        return True  # one sequence in place of a list of them, which `matrices` names
    tokens = (token for x in xs if _is_listed(x) for token in x)
    for token in tokens:
        if isinstance(token, Mapping | Set | str):
            return True
        if isinstance(token, list | tuple) and token:
            return any(isinstance(value, str) for value in token)
    return False


def matrices(
    xs: list[Any], vocabulary: dict[str, int], *, grow: bool
) -> list[scipy.sparse.csr_array]:
    """Each sequence as ``(tokens, features)``. New names join `vocabulary` or are left out."""
    sequences = []
    for number, x in enumerate(xs):
        with validation.naming_example(number):
            sequences.append(_collect_entries(x, vocabulary, grow))
    if not vocabulary:
        raise ValueError("no token has any feature")
    return [scipy.sparse.csr_array(s, shape=(len(s[2]) - 1, len(vocabulary))) for s in sequences]


def _is_listed(x: Any) -> bool:
    return isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object)


def _collect_entries(x: Any, vocabulary: dict[str, int], grow: bool) -> tuple[Any, Any, Any]:
    """The values, the columns and the row starts of one sequence."""
    if not _is_listed(x):
        raise TypeError(
            f"the sequence is a {type(x).__name__}, but must be a list with the named features of "
            "each token"
        )
    values, columns, starts = [], [], [0]
    for position, token in enumerate(x):
        for name, value in _flatten_token(token, "", position):
            if grow and value:
                vocabulary.setdefault(name, len(vocabulary))
            if value and name in vocabulary:
                values.append(value)
                columns.append(vocabulary[name])
        starts.append(len(columns))
    return np.array(values, float), np.array(columns, np.int32), np.array(starts, np.int32)


def _flatten_token(token: Any, prefix: str, position: int) -> Iterator[tuple[str, float]]:
    """The name and value of each feature, as CRFsuite reads them."""
    if not isinstance(token, Mapping):
        if not isinstance(token, list | tuple | Set) or not all(isinstance(n, str) for n in token):
            where = f"feature {prefix[:-1]!r} of position" if prefix else "position"
            wanted = "a dict or a list of strings"
            wanted = f"a number, a string, {wanted}" if prefix else wanted
            raise TypeError(f"{where} {position} is {token!r}, but must be {wanted}")
        # A set's order changes from one process to the next, and with it the rounding.
        for name in sorted(token) if isinstance(token, Set) else token:
            yield prefix + name, 1.0
        return
    for key, value in token.items():
        if isinstance(value, str):
            yield f"{prefix}{key}:{value}", 1.0
        elif not isinstance(value, numbers.Real | np.bool_):
            yield from _flatten_token(value, f"{prefix}{key}:", position)
        elif math.isfinite(value):
            yield f"{prefix}{key}", float(value)
        else:
            raise ValueError(f"feature '{prefix}{key}' of position {position} is {value}")
