"""Calling NumPy code from compiled code, and getting its exceptions back out.

An exception that passes through XLA loses its type, and leaves the other devices of a mesh
waiting. So a callback hands it to the `guard` around the compiled call, and returns zeros.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback

from ssvmjax.utils import xla
from ssvmjax.utils.trees import Tree

_NO_GRADIENT = (
    "this value enters NumPy code, as the inputs of models.custom(numpy=True) do, so there is no "
    "gradient in it. Write the model in JAX"
)

# A callback may run on any of XLA's threads, so it learns its guard's number when it is traced.
# The number is part of jit's key: calls that overlap in time get a compiled program each.
_guard_number: Any = jax.make_user_context(None)
_caught: dict[int, list[BaseException]] = {}


@contextlib.contextmanager
def guard(has_callbacks: Callable[[], bool]) -> Iterator[None]:
    """Raise, on leaving, what a callback raised in the compiled code that ran within.

    Code without callbacks shares the first guard's program. `has_callbacks` is asked only while
    another thread holds that guard.
    """
    caught: list[BaseException] = []
    number = next(n for n in itertools.count() if _caught.setdefault(n, caught) is caught)
    try:
        with _guard_number(0):
            needs_own = number > 0 and has_callbacks()
        with _guard_number(number if needs_own else 0):
            yield
    finally:
        del _caught[number]
    if caught:
        raise caught[0]


def call(function: Callable[..., Tree], result: Tree, *args: Tree) -> Tree:
    """``function(*args)`` on NumPy arrays, under `jit` and `vmap`.

    `result` gives the shapes and types that come back. `function` must not use JAX. Floats that
    come back have no derivative to be had, so asking for one is an error.
    """
    number = _guard_number.value
    if any(np.issubdtype(leaf.dtype, np.floating) for leaf in jax.tree.leaves(result)):
        args = xla.require_fixed(TypeError(_NO_GRADIENT), args)

    def on_host(*args: Tree) -> Tree:
        return _run_guarded(number, function, result, args)

    return _callback(on_host, result, args, "sequential")


def call_stacked(function: Callable[..., Tree], result: Tree, *args: Array) -> Tree:
    """`call` for a function of problems stacked on a first axis: it gets a whole `vmap` at once.

    `result` and `args` describe one problem.
    """
    number, rank = _guard_number.value, args[0].ndim

    def on_host(*args: Array) -> Tree:
        batch = args[0].shape[: args[0].ndim - rank]
        size = math.prod(batch)
        stacks = [np.asarray(v).reshape(size, *v.shape[len(batch) :]) for v in args]
        declared = jax.tree.map(lambda v: jax.ShapeDtypeStruct((size, *v.shape), v.dtype), result)
        found = _run_guarded(number, function, declared, stacks)
        return jax.tree.map(lambda v: v.reshape(batch + v.shape[1:]), found)

    return _callback(on_host, result, args, "broadcast_all")


def _callback(on_host: Callable[..., Tree], result: Tree, args: Tree, vmap_method: str) -> Tree:
    """`jax.pure_callback`, except on a CPU, where that can hang.

    It copies a large argument on a thread of the pool that runs the caller, and on one core there
    is no second thread. `buffer_callback` copies nothing.
    """

    def in_place(_: Any, outputs: Tree, *buffers: Tree) -> None:
        values = on_host(*jax.tree.map(np.asarray, buffers))
        jax.tree.map(lambda output, value: np.copyto(np.asarray(output), value), outputs, values)

    return jax.lax.platform_dependent(
        *jax.lax.stop_gradient(args),
        cpu=buffer_callback(in_place, result, vmap_method=vmap_method),
        default=lambda *args: jax.pure_callback(on_host, result, *args, vmap_method=vmap_method),
    )


def _run_guarded(
    number: int | None, function: Callable[..., Tree], result: Tree, args: Tree
) -> Tree:
    """The function's value or, once the guard with this number holds an exception, zeros."""
    caught = None if number is None else _caught.get(number)
    try:
        if not caught:
            return jax.tree.map(_as_declared, result, function(*jax.tree.map(np.array, args)))
    except BaseException as error:
        if caught is None:  # under the user's own jit, XLA must report it
            raise
        caught.append(error)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), result)


def _as_declared(declared: jax.ShapeDtypeStruct, value: Any) -> Any:
    array = np.asarray(value, declared.dtype)
    if array.shape != declared.shape:
        raise ValueError(f"a NumPy function returned shape {array.shape}, not {declared.shape}")
    return array
