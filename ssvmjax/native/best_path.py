"""Viterbi for one sentence, called with no JAX in between: dispatch would cost more than it does."""

import ctypes
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

from ssvmjax.native.shared_object import is_turned_off, open_library

Decoder: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], list[int] | None]


def load_decoder() -> Decoder | None:
    """``decode(unary, transitions)``, or None if the library is missing or turned off.

    It takes float32 scores of shapes ``(T, K)`` and ``(K, K)``, and gives None if no path has a
    finite score.
    """
    return None if is_turned_off() else _bind_decoder()


@functools.cache
def _bind_decoder() -> Decoder | None:
    try:
        function = open_library().ssvmjax_best_path
    except (OSError, AttributeError) as error:
        logging.getLogger("ssvmjax").warning("ssvmjax tags in NumPy, not natively: %s", error)
        return None
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2 + [ctypes.c_void_p, ctypes.c_size_t]

    def decode(unary: NDArray[Any], transitions: NDArray[Any]) -> list[int] | None:
        scores, steps = unary.tobytes(), transitions.tobytes()
        path = (ctypes.c_int32 * len(unary))()
        outcome = function(scores, len(scores), steps, len(steps), path, len(path))
        if outcome < 0:
            raise RuntimeError(f"the native decoder failed on scores of shape {unary.shape}")
        return path[:] if outcome else None

    return decode
