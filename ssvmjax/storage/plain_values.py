"""Labels and options as JSON, so that each comes back with its type."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_CONTAINERS = {"list": list, "tuple": tuple, "frozenset": frozenset}


def to_json(value: Any) -> Any:
    """A scalar as it is, and anything else as ``{type: content}``.

    Raises:
        TypeError: only a pickle could keep the value.
    """
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) in _CONTAINERS.values():
        items = sorted(value, key=repr) if type(value) is frozenset else value
        return {type(value).__name__: [to_json(item) for item in items]}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    raise TypeError(
        f"{value!r} cannot be saved: a file holds only None, booleans, numbers, strings, bytes, "
        "and tuples, lists, frozensets and dicts of those"
    )


def from_json(stored: Any) -> Any:
    """The value that `to_json` was given."""
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "dict":
        return {from_json(key): from_json(item) for key, item in content}
    return _CONTAINERS[kind](from_json(item) for item in content)
