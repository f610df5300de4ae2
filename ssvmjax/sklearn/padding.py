"""Small problems padded to a few shapes, so that the folds of a search share compiled code.

The objective stays the same. Added features are zero, so their weights are too. Added examples are
copies that share the weight of their original, so that no step of a solver is wasted on them.
"""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ssvmjax.core.model import Stack
from ssvmjax.packing import pack as batching

# A padded problem of more values than this takes longer to solve than to compile.
_MOST_VALUES = 1 << 21
# On fewer examples, BCFW takes about this many steps a pass anyway.
_FEWEST_EXAMPLES = 256
# A narrow table costs next to nothing to widen, but the axes of ragged examples multiply.
NARROWEST_TABLE, _SHORTEST_AXIS = 32, 8


def rounded(size: int, least: int) -> int:
    """The first power of two that reaches `size` and `least`."""
    return 1 << (max(size, least) - 1).bit_length()


def padded(
    model: Any, xs: Any, ys: Any, weights: NDArray[np.float64]
) -> tuple[Any, Any, Any, NDArray[np.float64]]:
    """The same four for `fit`: padded, with more `n_features`, or as they are if they are large."""
    stored = sum(getattr(x, "size", 0) for x in (xs if isinstance(xs, list) else [xs]))
    size, count = len(weights), rounded(len(weights), _FEWEST_EXAMPLES)
    if max(stored, count * _SHORTEST_AXIS) > _MOST_VALUES:
        return model, xs, ys, weights
    examples = batching.prepare(model, xs, ys)
    least = NARROWEST_TABLE if isinstance(examples, Stack) else _SHORTEST_AXIS
    wider = dataclasses.replace(model, n_features=rounded(model.n_features, least))
    n_params = sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(wider.init)))
    originals = np.arange(count) % size
    if n_params > _MOST_VALUES or (stack := _stacked(examples, originals, least)) is None:
        return model, xs, ys, weights
    return wider, stack, stack.y, (weights / np.bincount(originals))[originals]


def _stacked(examples: batching.Examples, chosen: NDArray[np.intp], least: int) -> Stack | None:
    """The chosen examples with every axis rounded up; None if that makes too many values."""
    if isinstance(examples, Stack):
        leaves, structure = jax.tree.flatten(tuple(examples))
        columns = [list(leaf) for leaf in leaves]
    else:
        rows, structures = zip(*map(jax.tree.flatten, examples), strict=True)
        if len(set(structures)) > 1:
            return None
        columns, structure = [list(column) for column in zip(*rows, strict=True)], structures[0]
    shapes = [
        [rounded(max(axis), least) for axis in zip(*map(np.shape, column), strict=True)]
        for column in columns
    ]
    if len(chosen) * sum(map(math.prod, shapes)) > _MOST_VALUES:
        return None
    stacks = (batching.stack_padded(*pair)[chosen] for pair in zip(columns, shapes, strict=True))
    return Stack(*jax.tree.unflatten(structure, stacks))
