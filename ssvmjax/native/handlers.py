"""The C++ handlers as JAX functions. cpp/handlers.cc has the other side of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Int

from ssvmjax.core.model import Model
from ssvmjax.core.surrogates import CRF, SoftmaxMargin
from ssvmjax.native.flat_data import FlatData, Table
from ssvmjax.solvers.common.dual import Blocks, DualPoint, Number

_NUMBER = jax.ShapeDtypeStruct((), np.float32)


class Difference(NamedTuple):
    """The `difference` of flat `Blocks`: a row for each token, and K for each chain."""

    unary: Table
    transitions: Table


class Tables(NamedTuple):
    """The weights in a `BCFWState`."""

    w: Table
    lag: Table
    centre: Table
    bound: Table


def surrogate_number(model: Model) -> np.int32:
    """The surrogate that a model is wrapped in, as `Surrogate` in cpp/sums.h numbers it."""
    numbers: dict[type, int] = {CRF: 1, SoftmaxMargin: 2}
    return np.int32(numbers.get(type(model), 0))


def run_steps(
    data: FlatData,
    w: Table,
    lag: Table,
    blocks: Blocks,
    order: Int[Array, " room"],
    n_steps: Int[Array, ""],
    strength: Number,
    mass: Number,
) -> tuple[Table, Table, Blocks]:
    """BCFW's steps on the first `n_steps` examples of `order`. A `mass` of 0 keeps no average."""
    state, structure = jax.tree.flatten((w, lag, blocks))
    updated = _call_in_place("pass", data, state, (order, n_steps, strength, mass), n_numbers=0)
    w, lag, blocks = jax.tree.unflatten(structure, updated)
    return w, lag, blocks


def rebuild(data: FlatData, blocks: Blocks, room: Table, lam: Number) -> DualPoint:
    """The dual point of the blocks, summed afresh in place of the table `room`."""
    leading = (*data, *jax.tree.leaves(blocks))
    return DualPoint(*_call_in_place("rebuild", leading, [room], (lam,), n_numbers=1))


def measure(data: FlatData, tables: Tables, point: Table, mass: Number) -> Sequence[Number]:
    """``|average - centre|^2``, ``<bound, point - bound>`` and ``|point - bound|^2``."""
    return jax.ffi.ffi_call("ssvmjax_measure", [_NUMBER] * 3)(*data, *tables, point, mass)


def mix(
    data: FlatData, tables: Tables, point: Table, mass: Number, shares: Sequence[Number]
) -> tuple[Tables, Number]:
    """The tables for the next pass, and ``|bound|^2``. cpp/tables.h names the four shares."""
    *mixed, squared_norm = _call_in_place("mix", data, tables, (point, mass, *shares), n_numbers=1)
    return Tables(*mixed), squared_norm


def primal(data: FlatData, w: Table, surrogate: Any, lam: Number) -> Number:
    """The objective."""
    return jax.ffi.ffi_call("ssvmjax_primal", _NUMBER)(*data, w, surrogate, lam)


def tangent(data: FlatData, w: Table, surrogate: Any, lam: Number) -> DualPoint:
    """The dual point of the plane that touches a smooth surrogate at `w`."""
    return DualPoint(*jax.ffi.ffi_call("ssvmjax_tangent", (w, _NUMBER))(*data, w, surrogate, lam))


def decode(data: FlatData, w: Table) -> Int[Array, " tokens"]:
    """Each token's best label; -1 in an example with no allowed path, and -2 after an overflow."""
    labels = jax.ShapeDtypeStruct(data.fixed.shape, np.int32)
    return jax.ffi.ffi_call("ssvmjax_decode", labels)(*data, w)


def _call_in_place(
    name: str, before: Sequence[Any], updated: Sequence[Any], after: Sequence[Any], n_numbers: int
) -> Sequence[Array]:
    """Call a handler that updates the middle arguments, and returns them and some numbers."""
    aliases = {len(before) + number: number for number in range(len(updated))}
    results = [*updated, *[_NUMBER] * n_numbers]
    call = jax.ffi.ffi_call(f"ssvmjax_{name}", results, input_output_aliases=aliases)
    return call(*before, *updated, *after)
