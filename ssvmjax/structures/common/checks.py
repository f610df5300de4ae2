"""What all the built-in models share. Shapes: N entries of an example, padding included."""

import dataclasses
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.core.model import Scores, built_in
from ssvmjax.structures.common.padding import checked_length
from ssvmjax.utils import memory, validation
from ssvmjax.utils.trees import is_known

_T = TypeVar("_T")
_WORTH_ASKING = 1 << 24  # bytes; asking the system for each small example would be slow
Length: TypeAlias = Any  # how many entries are real: an integer, an array of one, or None for all


@dataclass_transform(frozen_default=True)
def static_model(cls: type[_T]) -> type[_T]:
    """Make a class a built-in model: a frozen dataclass, all of whose fields are static."""
    return built_in(jax.tree_util.register_static(dataclasses.dataclass(frozen=True)(cls)))


def count_real(length: Length, size: int, name: str = "length") -> Int[Array, ""] | int:
    """How many of `size` entries are real. `name` is what the user calls that number."""
    try:
        return checked_length(length, size)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("length", name, 1)) from None


def is_real(length: Length, size: int, name: str = "length") -> Bool[Array, " N"]:
    """True before `length`, and false on the padding."""
    return jnp.arange(size) < count_real(length, size, name)


def checked_labels(
    y: Int[Array, "*N"],
    n_labels: Int[Array, ""] | int,
    real: Bool[Array, " N"] | bool = True,
    *,
    item: str = "position",
    least: int = 0,
) -> tuple[Int[Array, "*N"], Bool[Array, ""]]:
    """The labels, with `least` in place of padding and of faults, and whether there is no fault.

    Known labels that are out of range raise an error. Traced ones cannot: use `nan_unless`.
    """
    if np.shape(y) != np.shape(real):
        raise ValueError(f"the labels have shape {np.shape(y)}, but need shape {np.shape(real)}")
    if is_known(y, n_labels, real):
        known = np.where(real, y, least).ravel()
        validation.labels(known, int(n_labels), item=item, least=least)
    given = jnp.asarray(y)
    labels = given.astype(jnp.int32)
    is_label = (labels >= least) & (labels < n_labels) & (labels.astype(given.dtype) == given)
    return jnp.where(is_label & real, labels, least), jnp.where(real, is_label, True).all()


def nan_unless(is_valid: Bool[Array, ""], values: _T) -> _T:
    """The arrays in `values` as they are, or else full of NaN."""
    marked: _T = jax.tree.map(lambda leaf: jnp.where(is_valid, leaf, jnp.nan), values)
    return marked


def make_finite(scores: Scores, most_uses: Float[Array, ""] | float = 1.0) -> Scores:
    """Replace minus infinity, which a graph's decoders refuse, by a score too low to be chosen.

    `most_uses` bounds how often one output counts a score.
    """
    leaves = jax.tree.leaves(scores)
    total = sum(jnp.sum(jnp.where(jnp.isneginf(leaf), 0, jnp.abs(leaf))) for leaf in leaves)
    lowest = -most_uses * (1 + 4 * total)
    return jax.tree.map(lambda leaf: jnp.where(jnp.isneginf(leaf), lowest, leaf), scores)


def require_memory(n_bytes: int, what: str, way_out: str) -> None:
    """Refuse `what` before it is allocated, if the host has no room for it."""
    if n_bytes > _WORTH_ASKING:
        memory.require(n_bytes, memory.host_bytes(), what, way_out)
