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

_SHORTEST_AXIS = 32
_MOST_WASTE = 4  # a rung serves examples of down to this fraction of its size
_NEGLIGIBLE = 1 << 13  # values; a rung this small serves any example
_MOST_LADDERS = 256

_ladders: OrderedDict[str, list[Rung]] = OrderedDict()


def choose_rung(model: Model, group: RaggedExamples, rows: Integers) -> Rung:
    """The shapes to pad these examples to: if possible, some that have been compiled for.

    A built-in model's axes are rounded up to a power of two, if its ``fixed_axes`` says which to
    leave. In a
    user's model one size may follow from another, so a rung only ever grows to hold real examples.
    """
    needed = largest_shapes(group, rows)
    if not is_paddable(model):
        return needed
    leaves = jax.tree.leaves_with_path(group.columns())
    if is_built_in(model) and (fixed_axes := getattr(model, "fixed_axes", None)):
        pairs = zip(leaves, needed, strict=True)
        needed = [_round_up(shape, fixed_axes.get(path[-1].name)) for (path, _), shape in pairs]

    form = [(path, len(shape)) for (path, _), shape in zip(leaves, needed, strict=True)]
    rungs = _ladders.setdefault(f"{jax.tree.structure(model)}{param_shapes(model)}{form}", [])
    if len(_ladders) > _MOST_LADDERS:
        _ladders.popitem(last=False)
    limit = max(_NEGLIGIBLE, _MOST_WASTE * count_values(needed))
    merged = [_merge(rung, needed) for rung in rungs]
    if known := [rung for rung in merged if rung in rungs and count_values(rung) <= limit]:
        return min(known, key=count_values)
    rung = max(
        (rung for rung in merged if count_values(rung) <= limit), key=count_values, default=needed
    )
    rungs.append(rung)
    return rung


def _round_up(shape: tuple[int, ...], fixed_axis: int | None) -> tuple[int, ...]:
    rounded = [1 << (max(size, _SHORTEST_AXIS) - 1).bit_length() for size in shape]
    if shape and fixed_axis is not None:
        rounded[fixed_axis] = shape[fixed_axis]
    return tuple(rounded)


def _merge(first: Rung, second: Rung) -> Rung:
    pairs: Any = zip(first, second, strict=True)
    return [tuple(np.maximum(*pair).astype(int).tolist()) for pair in pairs]


def count_values(rung: Rung) -> int:
    """How many values an example takes on this rung."""
    return sum(map(math.prod, rung))
