"""Compiling a loop over single examples into one CPU kernel.

XLA on a CPU launches each operation of a loop body apart, which costs more than the arithmetic of
a small step. A call that carries the attributes below is compiled as one function instead. That
code generator has no scatter and a poor matrix product, but cheap loops and branches, so the few
functions that matter ask `active` and then loop over the real, non-zero rows alone.

One kernel also compiles sooner than many. Results change only by rounding. It applies within this
module's `jit`, and never within a user's own. SSVMJAX_KERNELS=0 in the environment turns it off.
"""

import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr

from ssvmjax.utils.trees import Tree

# The attributes and the option are no stable interface, so a JAX that is newer than those tested
# goes without them.
_TESTED = jax.__version_info__ < (0, 13)
_ONE_KERNEL = {"xla_cpu_small_call": "true", "inlineable": "false"}
_NO_LIBRARY_CALLS = {"xla_cpu_experimental_ynn_fusion_type": ""}
_QUICK_TO_COMPILE = {"xla_backend_optimization_level": 1}  # half the wait, for code as fast

_SUPPORTED = frozenset(
    """abs add add_any and argmax argmin broadcast_in_dim clamp concatenate cond
    convert_element_type copy custom_jvp_call custom_vjp_call div dot_general dynamic_slice
    dynamic_update_slice eq exp gather ge gt integer_pow iota is_finite jit le log log1p lt max min
    mul ne neg not or pad random_bits random_split reduce_and reduce_max reduce_min reduce_or
    reduce_sum rem reshape rev scan select_n sign slice split sqrt square squeeze stack
    stop_gradient sub transpose unstack while xor""".split()  # noqa: SIM905
)
_LARGEST_PRODUCT = 4096  # multiplications: a larger product of two matrices needs a library's
_LIBRARY_PRODUCT = 1 << 25  # and beyond this, the library that kernels rule out is much quicker
_REMEMBERED = 128  # forms of arguments, each of which keeps its model alive

# Every jit looks at this before it reuses a trace, so none outlives the mode that it was made in.
_mode: Any = jax.make_user_context(None)


def platform() -> str:
    """The kind of device that new arrays go to."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.default_backend() if device is None else str(getattr(device, "platform", device))


class jit:  # noqa: N801
    """`jax.jit` for a function that is called from the host, within which `fused` takes effect."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        @functools.wraps(function)
        def allowing(*args: Any) -> Any:
            with _mode("allowed"):
                return function(*args)

        self._gains: dict[Any, bool] = {}
        self._plain = jax.jit(function, **options)
        self._fusing = [
            jax.jit(allowing, compiler_options=_NO_LIBRARY_CALLS | level, **options)
            for level in (_QUICK_TO_COMPILE, {})
        ]

    def __call__(self, *args: Any) -> Any:
        return self._chosen(args)(*args)

    def lower(self, *args: Any) -> Any:
        """As the method of a jitted function."""
        return self._chosen(args).lower(*args)

    def _chosen(self, args: Any) -> Any:
        config: Any = jax.config
        off = config.jax_disable_jit or os.environ.get("SSVMJAX_KERNELS") == "0"
        if off or not _TESTED or platform() != "cpu":
            return self._plain
        fusing = self._fusing[bool(config.read("jax_disable_most_optimizations"))]
        leaves, structure = jax.tree.flatten(args)
        form = structure, tuple(getattr(leaf, "shape", None) for leaf in leaves)
        if form not in self._gains:
            if len(self._gains) > _REMEMBERED:
                self._gains.clear()
            steps = [v for program in programs(fusing.trace(*args).jaxpr) for v in program.eqns]
            has_kernel = any(step.primitive.name == "xla_metadata_call" for step in steps)
            self._gains[form] = has_kernel and max(map(_multiplications, steps)) <= _LIBRARY_PRODUCT
        return fusing if self._gains.get(form) else self._plain


def active() -> bool:
    """Whether the code that is being traced will be part of one kernel."""
    return bool(_mode.value == "active")


def fused(
    function: Callable[[Tree], Tree], start: Tree, *, wanted: bool, if_uneven: bool = False
) -> Tree:
    """``function(start)``, as one kernel if that is wanted and can be done.

    `if_uneven` asks for one only if some loop's length depends on the data. Even work on
    independent examples is quicker under `jax.vmap`.
    """
    if not wanted or _mode.value != "allowed":
        return function(start)
    try:
        with _mode("active"):
            traced, shapes = jax.make_jaxpr(lambda v: function(v), return_shape=True)(start)
    except (TypeError, ValueError, NotImplementedError):
        # Not every derivative passes through the loops here. A model's own fault is raised again.
        return function(start)
    steps = [step for program in programs(traced) for step in program.eqns]
    even = all(step.primitive.name != "while" for step in steps)
    if (if_uneven and even) or not all(map(_is_supported, steps)):
        return function(start)
    results = _as_kernel(traced.jaxpr, traced.consts, jax.tree.leaves(start))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _as_kernel(program: Jaxpr, *inputs: list[Any]) -> Any:
    from jax.experimental.scheduling_groups import xla_metadata_call

    # XLA aborts the process if it finds an argument of such a call unused. So the call returns its
    # arguments too, and barriers keep them from being folded away on either side.
    def run(constants: list[Any], arguments: list[Any]) -> Any:
        return jax.core.eval_jaxpr(program, constants, *arguments), constants, arguments

    barrier = jax.lax.optimization_barrier
    return barrier(xla_metadata_call(run, **_ONE_KERNEL)(*barrier(inputs)))[0]


def programs(traced: Any) -> Iterator[Any]:
    """A traced program, and all those within it."""
    yield traced
    for step in traced.eqns:
        for value in jax.tree.leaves(dict(step.params)):
            if hasattr(value, "eqns"):
                yield from programs(value)


def _is_supported(step: Any) -> bool:
    if step.primitive.name != "dot_general":
        return step.primitive.name in _SUPPORTED
    sizes = (v.aval.size for v in (*step.invars, *step.outvars))
    return bool(_multiplications(step) <= max(_LARGEST_PRODUCT, *sizes))


def _multiplications(step: Any) -> int:
    if step.primitive.name != "dot_general":
        return 0
    (summed, _), _ = step.params["dimension_numbers"]
    length = math.prod(step.invars[0].aval.shape[axis] for axis in summed)
    return int(length * step.outvars[0].aval.size)


def row(table: Any, index: Any) -> Any:
    """``table[index]`` for an index that is not negative."""
    return jax.lax.dynamic_index_in_dim(table, index, keepdims=False, allow_negative_indices=False)


def with_row(table: jax.Array, index: Any, value: jax.Array) -> Any:
    """`table` with `value` at an index that is not negative."""
    return jax.lax.dynamic_update_index_in_dim(table, value, index, 0, allow_negative_indices=False)


def vmap(function: Callable[..., Tree], *args: Tree) -> Tree:
    """``jax.vmap(function)(*args)``; in a kernel, one after another."""
    return jax.lax.map(lambda v: function(*v), args) if active() else jax.vmap(function)(*args)


def scan(step: Callable[..., Any], carry: Tree, xs: Tree, length: Any, reverse: bool) -> Any:
    """The outputs of `jax.lax.scan`, of which those from `length` on may be anything."""
    if not active():
        return jax.lax.scan(step, carry, xs, reverse=reverse)[1]

    def body(i: jax.Array, both: tuple[Tree, jax.Array]) -> tuple[Tree, jax.Array]:
        place = length - 1 - i if reverse else i
        carry, output = step(both[0], jax.tree.map(lambda leaf: row(leaf, place), xs))
        return carry, with_row(both[1], place, output)

    like = jax.eval_shape(lambda: jax.lax.scan(step, carry, xs)[1])
    return jax.lax.fori_loop(0, length, body, (carry, jnp.zeros_like(like)))[1]


def over_nonzero(add: Callable[..., jax.Array], rows: jax.Array, total: jax.Array) -> Any:
    """``total = add(i, total)`` for each `i` whose row is not all zero."""
    wanted = jnp.abs(rows).reshape(len(rows), -1).sum(axis=1) != 0

    def note(i: jax.Array, found: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        places, count = found
        return with_row(places, count, i), count + row(wanted, i)

    zero, places = jnp.int32(0), jnp.zeros(len(rows), jnp.int32)
    places, count = jax.lax.fori_loop(zero, jnp.int32(len(rows)), note, (places, zero))
    return jax.lax.fori_loop(zero, count, lambda i, total: add(row(places, i), total), total)


def add_at(table: jax.Array, indices: jax.Array, values: jax.Array, factor: Any = 1) -> Any:
    """``table.at[indices].add(factor * values)``."""
    if not active():
        return table.at[indices].add(factor * values)
    if not indices.size:
        return table
    indices, values = indices.ravel(), values.reshape(-1, *table.shape[1:])

    def add(i: jax.Array, table: jax.Array) -> Any:
        index = row(indices, i)
        index = jnp.where(index < 0, index + len(table), index)
        scale = jnp.where((index >= 0) & (index < len(table)), factor, 0)
        return with_row(table, index, row(table, index) + scale * row(values, i))

    return over_nonzero(add, values, table)


def squared_norm(tree: Tree) -> jax.Array:
    """The sum of the squares of all the leaves."""

    def one(leaf: jax.Array) -> jax.Array:
        if not active() or leaf.ndim < 2 or not leaf.size:
            return jnp.sum(leaf * leaf)
        # In a kernel, a product with a vector is the one sum that is vectorised.
        squares = (leaf * leaf).reshape(-1, leaf.shape[-1])
        return jnp.sum(jnp.ones(len(squares), leaf.dtype) @ squares)

    total: jax.Array = functools.reduce(jnp.add, map(one, jax.tree.leaves(tree)))
    return total
