"""A data set on the device: a model with its examples, in buckets of one shape each."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import AbstractMesh
from jaxtyping import Float, Int

from ssvmjax.core.model import Input, Model, Output
from ssvmjax.packing import sharding
from ssvmjax.utils.trees import Tree


class Bucket(NamedTuple):
    """Examples padded to one shape; each leaf has them on its first axis.

    Attributes:
        x: the inputs.
        y: the true outputs.
        weight: each example's weight in the objective.
        ids: each example's number in the data set as it was given. On a mesh, a bucket is
            filled up with copies that weigh nothing, and the copy of example i has ``~i``.
    """

    x: Input
    y: Output
    weight: Float[Array, " examples"]
    ids: Int[Array, " examples"]

    @property
    def size(self) -> int:
        """How many examples the bucket holds."""
        return self.weight.shape[0]


class Data(NamedTuple):
    """What a solver trains on; a pytree. `ssvmjax.pack` builds it.

    Attributes:
        model: the model or, for a surrogate other than the hinge, a view of it.
        buckets: the examples, in groups that are padded to one shape each.
    """

    model: Model
    buckets: tuple[Bucket, ...]

    @property
    def size(self) -> int:
        """How many examples there are; within a step on a mesh, how many this device has."""
        return sum(bucket.size for bucket in self.buckets)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that training works in."""
        return self.buckets[0].weight.dtype


def _flatten(data: Data) -> tuple[tuple[Any, ...], type]:
    # JAX takes two registered dataclasses with the same fields for the same structure, and now and
    # then runs the code that it compiled for one on the other. Naming the class prevents that.
    return tuple(data), type(data.model)


jax.tree_util.register_pytree_node(Data, _flatten, lambda _, fields: Data(*fields))


def mesh_of(data: Data) -> AbstractMesh | None:
    """The mesh that the examples are split over, or None."""
    return sharding.mesh_of(data.buckets[0].weight)


def specs(data: Data) -> Tree:
    """How `sharding.run` is to pass the data."""
    model = jax.tree.map(lambda _: sharding.COPIED, data.model)
    return Data(model, tuple(sharding.SPLIT for _ in data.buckets))  # type: ignore[misc]
