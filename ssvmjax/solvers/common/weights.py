"""The change that a step makes to the weights. Shapes: B examples in the batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ssvmjax.packing import param_layout as layout
from ssvmjax.packing import sharding
from ssvmjax.solvers.common.minibatch import Batch, times
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree


class Update(NamedTuple):
    """``factor * values``, to be added to stored weights; to the sparse ones at `rows`."""

    rows: layout.Rows
    values: Tree
    factor: Any

    def scaled(self, factor: Any) -> "Update":
        """This update, times a number."""
        return self._replace(factor=factor * self.factor)

    def added_to(self, stored: Tree) -> Tree:
        """The weights after this update."""
        return layout.scatter_add(stored, self.rows, self.values, self.factor)

    def of_all_devices(self) -> "Update":
        """The sum of every device's update. Of sparse weights, only the touched rows travel."""
        if not sharding.inside():
            return self
        values = trees.scale(self.factor, self.values)
        if not self.rows:
            return Update({}, sharding.total(values), 1)
        dense = sharding.total({name: v for name, v in values.items() if name not in self.rows})
        rows, sparse = sharding.joined((self.rows, {name: values[name] for name in self.rows}))
        return Update(rows, dense | sparse, 1)

    def squared_norm(self, stored: Tree) -> jax.Array:
        """That of the change, in which a row that is named twice counts as its sum."""
        rows, zeros = compact(self.rows, stored)
        return xla.squared_norm(self._replace(rows=rows).added_to(zeros))


def combine(batch: Batch, factors: jax.Array, directions: Tree) -> Update:
    """``sum_i factors_i directions_i``, for a factor and a direction of each example."""
    factor: Any = 1
    if len(factors) == 1:
        factor = factors[0]
    else:
        directions = times(factors, directions)

    def summed(tree: Tree) -> Tree:
        return jax.tree.map(lambda v: v.sum(axis=0), tree)

    if not batch.rows:
        return Update({}, summed(directions), factor)
    values = {name: v if name in batch.rows else summed(v) for name, v in directions.items()}
    return Update(batch.rows, values, factor)


def compact(rows: layout.Rows, stored: Tree) -> tuple[layout.Rows, Tree]:
    """Zero weights that hold only the named rows, and the places of those rows in them."""
    places, zeros = {}, trees.zeros_like(stored)
    for name, index in rows.items():
        count = min(index.size, len(stored[name]))
        places[name] = jnp.unique(index, size=count, return_inverse=True)[1].reshape(index.shape)
        zeros[name] = zeros[name][:count]
    return places, zeros
