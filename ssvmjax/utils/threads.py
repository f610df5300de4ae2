"""A pool of threads that still works while Python waits for the caller's own thread to end."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")


class Pool(ThreadPoolExecutor):
    """Python closes all pools when the main thread returns, though a fit may go on in another.

    This one then does its work in the calling thread.
    """

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        with contextlib.suppress(RuntimeError):  # an error of `fn` is kept in its future
            return super().submit(fn, *args, **kwargs)
        done: Future[_T] = Future()
        done.set_result(fn(*args, **kwargs))
        return done
