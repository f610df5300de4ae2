"""sklearn-crfsuite's features, a dict or a list of names for each token, as sparse matrices."""

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse

from ssvmjax.utils import validation

_Text = str | bytes


def list_tokens(x: Any) -> Any:
    """A lazy sequence, or CRFsuite's own, as a list of tokens; anything else as it is."""
    if type(x).__name__ == "ItemSequence":  # by name, as python-crfsuite is no dependency
        return x.items()
    is_plain = isinstance(x, list | tuple | str | bytes | Mapping | Set) or hasattr(x, "shape")
    return list(x) if isinstance(x, Iterable) and not is_plain else x


def are_named(xs: list[Any]) -> bool:
    """Whether the sequences hold named features, and not rows of numbers."""
    if isinstance(xs[0], Mapping):
        return True  # one sequence in place of a list of them, which `matrices` names
    tokens = (token for x in xs if _is_listed(x) for token in x)
    for token in tokens:
        if isinstance(token, Mapping | Set | Iterator | _Text):
            return True
        if isinstance(token, list | tuple) and token:
            return any(isinstance(value, _Text) for value in token)
    return False


def matrices(
    xs: list[Any], vocabulary: dict[str, int], *, grow: bool, decode_keys: bool = True
) -> list[scipy.sparse.csr_array]:
    """Each sequence as ``(tokens, features)``. New names join `vocabulary` or are left out.

    Without `decode_keys`, the key ``b"k"`` has the name ``b'k'``, as in estimators from 0.2.0.
    """
    sequences = []
    for number, x in enumerate(xs):
        with validation.naming_example(number):
            sequences.append(_collect_entries(x, vocabulary, grow, decode_keys))
    if not vocabulary:
        raise ValueError("no token has any feature")
    return [scipy.sparse.csr_array(s, shape=(len(s[2]) - 1, len(vocabulary))) for s in sequences]


def _is_listed(x: Any) -> bool:
    return isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object)


def _collect_entries(
    x: Any, vocabulary: dict[str, int], grow: bool, decode_keys: bool
) -> tuple[Any, Any, Any]:
    """The values, the columns and the row starts of one sequence."""
    if not _is_listed(x):
        raise TypeError(
            f"the sequence is a {type(x).__name__}, but must be a list with the named features of "
            "each token"
        )
    values, columns, starts = [], [], [0]
    for position, token in enumerate(x):
        for name, value in _flatten_token(token, "", position, decode_keys):
            if grow and value:
                vocabulary.setdefault(name, len(vocabulary))
            if value and name in vocabulary:
                values.append(value)
                columns.append(vocabulary[name])
        starts.append(len(columns))
    return np.array(values, float), np.array(columns, np.int32), np.array(starts, np.int32)


def _flatten_token(
    token: Any, prefix: str, position: int, decode_keys: bool
) -> Iterator[tuple[str, float]]:
    """The name and value of each feature, as CRFsuite reads them."""
    if not isinstance(token, Mapping):
        token = list(token) if isinstance(token, Iterator) else token
        if not isinstance(token, list | tuple | Set) or not all(
            isinstance(n, _Text) for n in token
        ):
            where = f"feature {prefix[:-1]!r} of position" if prefix else "position"
            wanted = "a dict or a list of strings"
            wanted = f"a number, a string, {wanted}" if prefix else wanted
            raise TypeError(f"{where} {position} is {token!r}, but must be {wanted}")
        # A set's order changes from one process to the next, and with it the rounding.
        names = map(_decode, token)
        for name in sorted(names) if isinstance(token, Set) else names:
            yield prefix + name, 1.0
        return
    for key, value in token.items():
        key = _decode(key) if decode_keys else key
        if isinstance(value, _Text):
            yield f"{prefix}{key}:{_decode(value)}", 1.0
        elif not isinstance(value, numbers.Real | np.bool_):
            yield from _flatten_token(value, f"{prefix}{key}:", position, decode_keys)
        elif math.isfinite(value):
            yield f"{prefix}{key}", float(value)
        else:
            raise ValueError(f"feature '{prefix}{key}' of position {position} is {value}")


def _decode(name: Any) -> Any:
    """Bytes as the string that they encode in UTF-8. Other bytes stay distinct from any text."""
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name
