"""`host_jit`: how the library compiles and runs the functions that it calls from the host."""

import contextlib
import contextvars
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import jax

from ssvmjax.utils import callbacks, xla

_Result = TypeVar("_Result")

_QUICK_TO_COMPILE = {"xla_backend_optimization_level": 1}  # half the wait, for code as fast

_version: contextvars.ContextVar[bytes] = contextvars.ContextVar("version", default=b"")


@contextlib.contextmanager
def code_version(digest: bytes) -> Iterator[None]:
    """Within this, `host_jit` reuses only code that it compiled under the same digest.

    JAX looks compiled code up by the model's equality, which cannot see a changed global or
    closure. Stale code would certify an objective that the user no longer has.
    """
    token = _version.set(digest)
    try:
        yield
    finally:
        _version.reset(token)


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back: a call uses up what is donated to it, so its result must not be lost."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if received:
        previous(*received[0])


class host_jit(Generic[_Result]):  # noqa: N801
    """`jax.jit`, except that a call waits for its result and raises what a callback raised."""

    def __init__(self, function: Callable[..., _Result], *, donate: tuple[int, ...] = ()) -> None:
        def versioned(_version: bytes, *args: Any) -> _Result:
            return function(*args)

        self.function, versioned.__name__ = function, function.__name__
        jit = functools.partial(jax.jit, static_argnums=0, donate_argnums=[i + 1 for i in donate])
        self._default = jit(versioned)
        self._quick = jit(versioned, compiler_options=_QUICK_TO_COMPILE)

    def __call__(self, *args: Any) -> _Result:
        jitted, args = self._choose(), (_version.get(), *args)
        with callbacks.guard(lambda: xla.calls_host(jitted.trace(*args).jaxpr)):
            result: _Result = jax.block_until_ready(jitted(*args))  # type: ignore[no-untyped-call]
        return result

    def eval_shape(self, *args: Any) -> Any:
        """The shapes and types of the result, found without computing it."""
        with callbacks.guard(lambda: False):
            return self._choose().eval_shape(_version.get(), *args)

    def lower(self, *args: Any) -> jax.stages.Lowered:
        """The program that a call would run. Compiling it ahead spares that call the wait."""
        with callbacks.guard(lambda: False):
            lowered: jax.stages.Lowered = self._choose().lower(_version.get(), *args)
        return lowered

    def calls_host(self, *args: Any) -> bool:
        """Whether a call would run Python code, whose exceptions would cost it its result."""
        with callbacks.guard(lambda: False):
            return xla.calls_host(self._choose().trace(_version.get(), *args).jaxpr)

    def _choose(self) -> Any:
        unoptimized = jax.config.read("jax_disable_most_optimizations")
        return self._quick if xla.platform() == "cpu" and not unoptimized else self._default
