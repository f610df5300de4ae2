"""What all the built-in models share. Shapes: N entries of an example, padding included."""

import dataclasses
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from ssvmjax.core.model import built_in

_T = TypeVar("_T")
Length: TypeAlias = Any  # how many entries are real: an integer, an array of one, or None for all


@dataclass_transform(frozen_default=True)
def static_model(cls: type[_T]) -> type[_T]:
    """Make a class a built-in model: a frozen dataclass, all of whose fields are static."""
    return built_in(jax.tree_util.register_static(dataclasses.dataclass(frozen=True)(cls)))


def count_real(length: Length, size: int) -> Int[Array, ""] | int:
    """How many of `size` entries are real."""
    return size if length is None else length


def is_real(length: Length, size: int) -> Bool[Array, " N"]:
    """True before `length`, and false on the padding."""
    return jnp.arange(size) < count_real(length, size)
