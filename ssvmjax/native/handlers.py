"""The C++ handlers as JAX functions. cpp/handlers.cc has the other side of each."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from ssvmjax.core.model import Model
from ssvmjax.core.surrogates import CRF, SoftmaxMargin
from ssvmjax.native.flat_data import FlatData, Table
from ssvmjax.solvers.common.dual import Blocks, DualPoint, Number

_NUMBER = jax.ShapeDtypeStruct((), np.float32)


class Difference(NamedTuple):
    """The `difference` of flat `Blocks`: a row for each token, and K for each chain."""

    unary: Table
    transitions: Table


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
) -> tuple[Table, Table, Blocks]:
    """BCFW's steps on the first `n_steps` examples of `order`, which update the state in place."""
    state, structure = jax.tree.flatten((w, lag, blocks))
    aliases = {len(data) + number: number for number in range(len(state))}
    call = jax.ffi.ffi_call("ssvmjax_pass", state, input_output_aliases=aliases)
    w, lag, blocks = jax.tree.unflatten(structure, call(*data, *state, order, n_steps, strength))
    return w, lag, blocks


def rebuild(data: FlatData, blocks: Blocks, lam: Number, like: Table) -> DualPoint:
    """The dual point of the blocks, summed afresh."""
    call = jax.ffi.ffi_call("ssvmjax_rebuild", (like, _NUMBER))
    return DualPoint(*call(*data, *jax.tree.leaves(blocks), lam))


def risk(data: FlatData, w: Table, surrogate: Any) -> Float[Array, ""]:
    """The weighted mean of the examples' terms in the objective."""
    return jax.ffi.ffi_call("ssvmjax_risk", _NUMBER)(*data, w, surrogate)


def tangent(data: FlatData, w: Table, surrogate: Any, lam: Number) -> DualPoint:
    """The dual point of the plane that touches a smooth surrogate at `w`."""
    return DualPoint(*jax.ffi.ffi_call("ssvmjax_tangent", (w, _NUMBER))(*data, w, surrogate, lam))


def decode(data: FlatData, w: Table) -> Int[Array, " tokens"]:
    """Each token's best label; -1 in an example with no allowed path, and -2 after an overflow."""
    labels = jax.ShapeDtypeStruct(data.fixed.shape, np.int32)
    return jax.ffi.ffi_call("ssvmjax_decode", labels)(*data, w)
