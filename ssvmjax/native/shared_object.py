"""Opening the compiled library. This imports no model, so that serving starts quickly."""

import ctypes
import os
from pathlib import Path

from ssvmjax.native import build


def is_turned_off() -> bool:
    """Whether the user has asked for no native code."""
    return os.environ.get("SSVMJAX_KERNELS") == "0"


def open_library() -> ctypes.CDLL:
    """The quickest build that this processor can run.

    Raises:
        OSError: there is none.
    """
    # Tests name another build here, such as one with sanitisers.
    folder = Path(os.environ.get("SSVMJAX_NATIVE_FOLDER", Path(__file__).parent))
    library = ctypes.CDLL(str(folder / build.BASELINE))
    if (folder / build.AVX2).exists() and library.ssvmjax_has_avx2():
        return ctypes.CDLL(str(folder / build.AVX2))
    return library
