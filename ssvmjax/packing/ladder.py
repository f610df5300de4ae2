"""The few shapes that prediction pads to, so that a server soon stops compiling."""

import math
from collections import OrderedDict
from typing import Any, TypeAlias

import jax
import numpy as np

from ssvmjax.core.model import Model, is_built_in, param_shapes
from ssvmjax.core.ragged import Integers, RaggedExamples
from ssvmjax.packing.pack import is_paddable, largest_shapes

Rung: TypeAlias = list[tuple[int, ...]]  # the shape of each leaf of one example

_SHORTEST_AXES = (32, 8, 1)
_MOST_WASTE = 4  # a rung serves examples of down to this fraction of its size
_NEGLIGIBLE = 1 << 13  # values; a rung this small serves any example
_MOST_LADDERS = 256

_ladders: OrderedDict[str, list[Rung]] = OrderedDict()


def find_ladder(model: Model, group: RaggedExamples) -> list[Rung]:
    """The rungs that examples of this form have run on. The caller adds one once it has worked."""
    sizes = jax.tree.map(np.shape, (jax.tree.leaves(model), param_shapes(model)))
    ranks = jax.tree.map(lambda column: column[0].ndim, group.columns())
    ladder = _ladders.setdefault(f"{jax.tree.structure(model)}{sizes}{ranks}", [])
    if len(_ladders) > _MOST_LADDERS:
        _ladders.popitem(last=False)
    return ladder


def choose_rung(model: Model, group: RaggedExamples, rows: Integers, ladder: list[Rung]) -> Rung:
    """The shapes to pad these examples to: if possible, some that have been compiled for.

    A built-in model's axes are rounded up, but for those that its ``fixed_axes`` names. In a user's
    model one size may follow from another, so a rung only ever grows to hold real examples.
    """
    needed = largest_shapes(group, rows)
    if not is_paddable(model):
        return needed
    if is_built_in(model) and (fixed_axes := getattr(model, "fixed_axes", None)):
        pairs = zip(jax.tree.leaves_with_path(group.columns()), needed, strict=True)
        needed = [_round_up(shape, fixed_axes.get(path[-1].name)) for (path, _), shape in pairs]
    limit = max(_NEGLIGIBLE, _MOST_WASTE * count_values(needed))
    merged = [_merge(rung, needed) for rung in ladder]
    affordable = [rung for rung in merged if count_values(rung) <= limit]
    if known := [rung for rung in affordable if rung in ladder]:
        return min(known, key=count_values)
    return max(affordable, key=count_values, default=needed)


def _round_up(shape: tuple[int, ...], fixed_axis: int | None) -> tuple[int, ...]:
    """Powers of two. Short axes grow further, unless that would make a large array much larger."""
    for shortest in _SHORTEST_AXES:
        rounded = [1 << (max(size, shortest) - 1).bit_length() for size in shape]
        if shape and fixed_axis is not None:
            rounded[fixed_axis] = shape[fixed_axis]
        if math.prod(rounded) <= _MOST_WASTE * max(_NEGLIGIBLE, math.prod(shape)):
            break
    return tuple(rounded)


def _merge(first: Rung, second: Rung) -> Rung:
    pairs: Any = zip(first, second, strict=True)
    return [tuple(np.maximum(*pair).astype(int).tolist()) for pair in pairs]


def count_values(rung: Rung) -> int:
    """How many values an example takes on this rung."""
    return sum(map(math.prod, rung))
