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

from ssvmjax import batching, surrogates, warm_starts
from ssvmjax.contract import Stack

# A padded problem of more values than this takes longer to solve than to compile.
_MOST_VALUES = 1 << 21
# On fewer examples, BCFW takes about this many steps a pass anyway.
_FEWEST_EXAMPLES = 256
# A narrow table costs next to nothing to widen, but the axes of ragged examples multiply.
NARROWEST_TABLE, _SHORTEST_AXIS = 32, 8


def rounded(size: int, least: int) -> int:
    """The first power of two that reaches `size` and `least`."""
    return 1 << (max(size, least) - 1).bit_length()


def packed(
    model: Any, xs: Any, ys: Any, surrogate: surrogates.Name, weights: NDArray[np.float64]
) -> warm_starts.Packed:
    """The examples ready for `fit`. If they are padded, its model has more `n_features`."""
    examples = batching.prepare(model, xs, ys)
    size, count = len(weights), rounded(len(weights), _FEWEST_EXAMPLES)
    least = NARROWEST_TABLE if isinstance(examples, Stack) else _SHORTEST_AXIS
    wider = dataclasses.replace(model, n_features=rounded(model.n_features, least))
    n_params = sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(wider.init)))
    originals = np.arange(count) % size
    if n_params <= _MOST_VALUES and (stack := _stacked(examples, originals, least)) is not None:
        model, examples = wider, stack
        weights = (weights / np.bincount(originals))[originals] * (count / size)
    data = surrogates.attach(batching.on_host(model, examples, weights), surrogate)
    return warm_starts.Packed(data, warm_starts.origin_of(data))


def _stacked(examples: batching.Examples, chosen: NDArray[np.intp], least: int) -> Stack | None:
    """The chosen examples with every axis rounded up; None if that makes too many values."""
    if len(chosen) * least > _MOST_VALUES:
        return None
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
