"""`host_jit`: how the library compiles and runs the functions that it calls from the host."""

import contextlib
import contextvars
import copy
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import jax

from ssvmjax.utils import callbacks, forks, threads, xla

_Result = TypeVar("_Result")

_FOR_SMALL_STEPS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # half the wait, for code as fast
    # Operations that share buffers run in turn. Handing them to threads costs more than they do.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
# Loops and conditionals stay within one CUDA graph, so the GPU never waits for the host.
_ONE_GRAPH: dict[str, Any] = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
    # This pass turns a loop's slices into copies that the host drives, which splits the graph.
    "xla_disable_hlo_passes": "fusion-dynamic-memcpy-rewriter",
}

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
        self._versioned, self._donated = versioned, [i + 1 for i in donate]
        self._by_options: dict[tuple[tuple[str, object], ...], Any] = {}

    def __call__(self, *args: Any) -> _Result:
        with callbacks.guard(lambda: xla.calls_host(self._trace(*args).jaxpr)):
            result: _Result = jax.block_until_ready(self.launch(*args))  # type: ignore[no-untyped-call]
        return result

    def launch(self, *args: Any) -> _Result:
        """A call that does not wait. Its caller must, within a `callbacks.guard`."""
        forks.note_jax_use()
        result: _Result = self._choose()(_version.get(), *args)
        return result

    def without_donation(self) -> "host_jit[_Result]":
        """The same function, traced once for both, that leaves its arguments whole."""
        other = copy.copy(self)
        other._donated, other._by_options = [], {}
        return other

    def eval_shape(self, *args: Any) -> Any:
        """The shapes and types of the result, found without computing it."""
        with callbacks.guard(lambda: False):
            return self._choose().eval_shape(_version.get(), *args)

    def lower(self, *args: Any) -> jax.stages.Lowered:
        """The program that a call would run. Compiling it ahead spares that call the wait."""
        with callbacks.guard(lambda: False):
            lowered: jax.stages.Lowered = self._trace(*args).lower()
        return lowered

    def compile(self, *args: Any) -> Callable[..., _Result]:
        """`launch` for arguments like these, which never traces again."""
        forks.note_jax_use()
        return self._trace(*args).lower().compile()  # type: ignore[no-any-return]

    def calls_host(self, *args: Any) -> bool:
        """Whether a call would run Python code, whose exceptions would cost it its result."""
        with callbacks.guard(lambda: False):
            return xla.calls_host(self._trace(*args).jaxpr)

    def _trace(self, *args: Any) -> Any:
        return self._choose().trace(_version.get(), *args)

    def _choose(self) -> Any:
        options = choose_options()
        if (key := tuple(options.items())) not in self._by_options:
            self._by_options[key] = jax.jit(
                self._versioned,
                static_argnums=0,
                donate_argnums=self._donated,
                compiler_options=options,
            )
        return self._by_options[key]


def choose_options() -> dict[str, Any]:
    """The compiler's options for the default device. They hold for one program, never globally."""
    if (platform := xla.platform()) == "cpu" and jax.config.read("jax_disable_most_optimizations"):
        return {}
    return _find_options(platform)


@functools.cache
def _find_options(platform: str) -> dict[str, Any]:
    """None, if this JAX refuses them. They are no stable part of XLA, and only save time."""
    options = {"cpu": _FOR_SMALL_STEPS, "gpu": _ONE_GRAPH}.get(platform, {})
    try:
        jax.jit(lambda: None).lower().compile(options)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def compile_side_by_side(programs: Iterable[jax.stages.Lowered]) -> None:
    """Compile each program on a thread, while the next one is being traced."""
    with threads.Pool(os.cpu_count()) as pool:
        for compiling in [pool.submit(program.compile) for program in programs]:
            compiling.result()
