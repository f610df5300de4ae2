"""Tagging one sentence in one call. It bypasses JAX, whose dispatch costs more than the work."""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ssvmjax.native.shared_object import is_turned_off, open_library

Decoder: TypeAlias = Callable[[list[int], list[int], dict[int, float]], list[int] | None]


class _Chain(ctypes.Structure):
    """`ServedChain` in cpp/best_path.h."""

    _fields_ = (
        ("n_features", ctypes.c_size_t),
        ("n_labels", ctypes.c_size_t),
        ("feature_stride", ctypes.c_size_t),
        ("label_stride", ctypes.c_size_t),
        ("weights", ctypes.c_void_p),
        ("constants", ctypes.c_void_p),
    )


def bind_decoder(weights: NDArray[Any], constants: NDArray[Any]) -> Decoder | None:
    """``decode(columns, starts, values)`` for these weights; None if C++ cannot take them.

    `weights` is ``(D, K)``. The rows of `constants` are the bias, the first and the last label's
    scores, and the K rows of transitions. A column of -1 counts for nothing, and `values` has by
    its place each value that is not 1. `decode` gives None if it finds no finite best path.
    """
    n_labels = weights.shape[1]
    is_plain = weights.dtype == np.float32 and weights.flags.forc and weights.flags.aligned
    if not is_plain or is_turned_off() or (function := _load_function()) is None:
        return None
    constants = np.ascontiguousarray(constants, np.float32).reshape(3 + n_labels, n_labels)
    strides = (stride // weights.itemsize for stride in weights.strides)
    chain = _Chain(*weights.shape, *strides, weights.ctypes.data, constants.ctypes.data)
    chain.arrays = weights, constants  # which must live as long as the pointers to them

    def decode(columns: list[int], starts: list[int], values: dict[int, float]) -> list[int] | None:
        n_tokens, n_entries, n_values = len(starts) - 1, len(columns), len(values)
        layout = f"{n_tokens + 1 + n_entries + n_values}i{n_values}f"
        try:
            sentence = struct.pack(layout, *starts, *columns, *values, *values.values())
        except OverflowError:
            return None
        path = (ctypes.c_int32 * n_tokens)()
        return path[:] if function(chain, sentence, n_tokens, n_entries, n_values, path) else None

    return decode


@functools.cache
def _load_function() -> Any:
    try:
        function = open_library().ssvmjax_best_path
    except (OSError, AttributeError) as error:
        import logging  # late, as a first answer would wait for it

        logging.getLogger("ssvmjax").warning("ssvmjax tags in NumPy, not natively: %s", error)
        return None
    sizes = [ctypes.c_size_t] * 3
    function.argtypes = [ctypes.POINTER(_Chain), ctypes.c_char_p, *sizes, ctypes.c_void_p]
    return function
