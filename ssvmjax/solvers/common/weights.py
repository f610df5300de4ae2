"""The change that a step makes to the weights. Shapes: B examples in the batch."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ssvmjax.core.model import Columns
from ssvmjax.packing import sharding
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.common.minibatch import Batch, PerExample
from ssvmjax.utils import trees


@dataclasses.dataclass(frozen=True)
class Update:
    """``factor * values``, to be added to the weights; to the sparse ones at `columns`."""

    space: WeightSpace
    columns: Columns
    values: Weights
    factor: trees.Scalar = 1

    def scale(self, factor: trees.Scalar) -> "Update":
        """This update, times a number."""
        return dataclasses.replace(self, factor=factor * self.factor)

    def add_to(self, w: Weights) -> Weights:
        """The weights after this update."""
        return self.space.add(w, self.columns, self.values, self.factor)

    def sum_over_devices(self) -> "Update":
        """The sum of every device's update. Of sparse weights, only the touched rows travel."""
        if not sharding.is_inside():
            return self
        values = trees.scale(self.factor, self.values)
        if not self.columns:
            return Update(self.space, {}, sharding.psum(values))
        dense = {name: leaf for name, leaf in values.items() if name not in self.columns}
        sparse = {name: values[name] for name in self.columns}
        columns, sparse = sharding.all_gather((self.columns, sparse))
        return Update(self.space, columns, sharding.psum(dense) | sparse)

    def squared_norm(self) -> Float[Array, ""]:
        """That of the change, in which a column that is named twice counts as its sum."""
        places, zeros = compact(self.space, self.columns)
        change = self.space.add(zeros, places, self.values, self.factor)
        return trees.dot(change, change)


def combine(batch: Batch, factors: PerExample, directions: Weights) -> Update:
    """``sum_i factors_i directions_i`` over this device's examples."""
    factor: trees.Scalar = 1
    if len(factors) == 1:
        factor = factors[0]
    else:
        directions = trees.scale_rows(factors, directions)

    def add_up(tree: Weights) -> Weights:
        return jax.tree.map(lambda leaf: leaf.sum(axis=0), tree)

    if not batch.columns:
        return Update(batch.space, {}, add_up(directions), factor)
    values = {name: v if name in batch.columns else add_up(v) for name, v in directions.items()}
    return Update(batch.space, batch.columns, values, factor)


def compact(space: WeightSpace, columns: Columns) -> tuple[Columns, Weights]:
    """The places of some columns in zero weights that hold only those, and the zero weights."""
    places, zeros = {}, space.from_params(None)
    for name, index in columns.items():
        count = min(index.size, len(zeros[name]))
        places[name] = jnp.unique(index, size=count, return_inverse=True)[1].reshape(index.shape)
        zeros[name] = zeros[name][:count]
    return places, zeros
