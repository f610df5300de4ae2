"""Calling NumPy code from compiled code, and getting its exceptions back out."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from ssvmjax.utils import xla
from ssvmjax.utils.trees import Tree

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError:  # it is experimental, so a later JAX may move it
    buffer_callback = None  # type: ignore[assignment]

_R = TypeVar("_R")

# One list of caught exceptions for each `guarded` call that is running. Callbacks may run on
# XLA's threads, so this cannot be thread-local.
_guards: dict[object, list[BaseException]] = {}


def call(function: Callable[..., Tree], result: Tree, *args: Tree) -> Tree:
    """``function(*args)`` on NumPy arrays, under `jit` and `vmap`, with no gradient.

    `result` gives the shapes and types that come back. `function` must not use JAX.
    """

    def on_host(*args: Tree) -> Tree:
        return _attempt(function, result, args)

    return _callback(on_host, result, args, "sequential")


def call_stacked(function: Callable[..., Tree], result: Tree, *args: jax.Array) -> Tree:
    """`call` for a function of problems stacked on a first axis: it gets a whole `vmap` at once.

    `result` and `args` describe one problem.
    """
    rank = args[0].ndim

    def on_host(*args: jax.Array) -> Tree:
        batch = args[0].shape[: args[0].ndim - rank]
        size = math.prod(batch)
        stacks = [np.asarray(v).reshape(size, *v.shape[len(batch) :]) for v in args]
        wanted = jax.tree.map(lambda v: jax.ShapeDtypeStruct((size, *v.shape), v.dtype), result)
        found = _attempt(function, wanted, stacks)
        return jax.tree.map(lambda v: v.reshape(batch + v.shape[1:]), found)

    return _callback(on_host, result, args, "broadcast_all")


def guarded(function: Callable[..., _R], *args: Any) -> _R:
    """Run compiled code to its end, and raise what a `call` inside it raised."""
    token = object()
    caught = _guards[token] = []
    try:
        value: _R = jax.block_until_ready(function(*args))  # type: ignore[no-untyped-call]
    finally:
        del _guards[token]
    if caught:
        raise caught[0]
    return value


def _callback(on_host: Callable[..., Tree], result: Tree, args: Tree, vmap_method: str) -> Tree:
    """`jax.pure_callback`, except on a CPU, where that can hang.

    It copies a large argument on a thread of the pool that runs the caller, and on one core there
    is no second thread. `buffer_callback` copies nothing.
    """
    args = jax.lax.stop_gradient(args)
    if xla.platform() != "cpu" or buffer_callback is None:
        return jax.pure_callback(on_host, result, *args, vmap_method=vmap_method)

    def in_place(_: Any, outputs: Tree, *buffers: Tree) -> None:
        values = on_host(*jax.tree.map(np.asarray, buffers))
        jax.tree.map(lambda output, value: np.copyto(np.asarray(output), value), outputs, values)

    return buffer_callback(in_place, result, vmap_method=vmap_method)(*args)


def _attempt(function: Callable[..., Tree], result: Tree, args: Tree) -> Tree:
    """The function's value or, once a guard holds an exception, zeros."""
    guards = list(_guards.values())
    try:
        if not any(guards):
            return jax.tree.map(_as_declared, result, function(*jax.tree.map(np.array, args)))
    except BaseException as error:
        # An exception that passes through XLA loses its type, so a guard takes it if one
        # is waiting. With none, it must still not go unseen.
        if not guards:
            raise
        for caught in guards:
            caught.append(error)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), result)


def _as_declared(declared: jax.ShapeDtypeStruct, value: Any) -> Any:
    array = np.asarray(value, declared.dtype)
    if array.shape != declared.shape:
        raise ValueError(f"a NumPy function returned shape {array.shape}, not {declared.shape}")
    return array
