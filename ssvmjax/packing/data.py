"""A data set on the device: a model with its examples, in buckets of one shape each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ssvmjax.core.model import Model, zero_params
from ssvmjax.packing import sharding
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

# Whole-data sums go a chunk at a time, so that their temporaries stay small.
_CHUNK_BYTES = 1 << 20
# An example beyond this has enough arithmetic to be worth XLA's separate, threaded operations.
_SMALL_EXAMPLE = 1 << 18


class Bucket(NamedTuple):
    """Examples padded to one shape; each leaf has them on its first axis.

    Attributes:
        x: the inputs.
        y: the true outputs.
        weight: each example's weight in the objective.
        ids: each example's number in the data set as it was given. On a mesh, a bucket is
            filled up with copies that weigh nothing, and the copy of example i has ``~i``.
    """

    x: Tree
    y: Tree
    weight: jax.Array
    ids: jax.Array

    @property
    def size(self) -> int:
        """How many examples the bucket holds."""
        return self.weight.shape[0]


class Data(NamedTuple):
    """What a solver trains on; a pytree. `ssvmjax.pack` builds it."""

    model: Model
    buckets: tuple[Bucket, ...]

    @property
    def size(self) -> int:
        """How many examples there are."""
        return sum(bucket.size for bucket in self.buckets) * sharding.count()

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that training works in."""
        return self.buckets[0].weight.dtype


def _flatten(data: Data) -> tuple[Any, Any]:
    # JAX takes two registered dataclasses with the same fields for the same structure, and now and
    # then runs the code that it compiled for one on the other. Naming the class prevents that.
    return tuple(data), type(data.model)


jax.tree_util.register_pytree_node(Data, _flatten, lambda _, fields: Data(*fields))


def mesh_of(data: Data) -> Any:
    """The mesh that the examples are split over, or None."""
    return sharding.mesh_of(data.buckets[0].weight)


def specs(data: Data) -> Tree:
    """How `sharding.run` is to pass the data."""
    model = jax.tree.map(lambda _: sharding.COPIED, data.model)
    return Data(model, tuple(sharding.SPLIT for _ in data.buckets))  # type: ignore[misc]


def fits_kernel(data: Data) -> bool:
    """Whether a loop over these examples, one at a time, gains by being one kernel."""
    small = all(trees.n_bytes(b.x) <= _SMALL_EXAMPLE * b.size for b in data.buckets)
    return small and not sharding.inside() and mesh_of(data) is None


def score_shapes(data: Data, bucket: Bucket) -> Tree:
    """The shapes and types of the scores of a bucket's examples."""

    def scores(model: Model, x: Tree) -> Tree:
        return jax.vmap(model.scores, (None, 0))(zero_params(model, data.dtype), x)

    return jax.eval_shape(scores, data.model, bucket.x)


def chunk_size(data: Data, bucket: Bucket) -> int:
    """How many of a bucket's examples to treat at once."""
    n_chunks = -(-trees.n_bytes((bucket.x, score_shapes(data, bucket))) // _CHUNK_BYTES)
    return -(-bucket.size // max(1, n_chunks))


def per_example(function: Callable[[Tree, Tree], Tree], data: Data) -> list[Tree]:
    """``function(x, y)`` of every example, stacked for each bucket, a chunk at a time."""

    def in_bucket(data: Data, bucket: Bucket) -> Tree:
        if xla.active():
            return xla.vmap(function, bucket.x, bucket.y)
        size = chunk_size(data, bucket)
        ids = jnp.minimum(jnp.arange(-(-bucket.size // size) * size), bucket.size - 1)
        results = jax.lax.map(
            lambda i: jax.vmap(function)(*jax.tree.map(lambda v: v[i], (bucket.x, bucket.y))),
            ids.reshape(-1, size),
        )
        return jax.tree.map(lambda v: v.reshape(len(ids), *v.shape[2:])[: bucket.size], results)

    def in_share(data: Data) -> Tree:
        return xla.fused(
            lambda _: [in_bucket(data, b) for b in data.buckets],
            None,
            wanted=fits_kernel(data),
            if_uneven=True,
        )

    results: list[Tree] = sharding.run(
        mesh_of(data), in_share, (specs(data),), sharding.SPLIT, data
    )
    return results


def fold(
    add_chunk: Callable[[Tree, Bucket, Tree], Tree],
    zeros: Tree,
    data: Data,
    extras: Sequence[Tree] | None = None,
    *,
    kernel: bool = True,
) -> Tree:
    """Sum over all examples by ``total = add_chunk(total, chunk, extra)``, a chunk at a time.

    `extras` holds further per-example arrays for each bucket. The last chunk of a bucket
    overlaps the one before it, so that one shape is compiled; its repeats have weight 0.
    `kernel` says whether `add_chunk` is written for `xla.fused`.
    """

    def in_share(total: Tree, data: Data, extras: Sequence[Tree]) -> Tree:
        sizes = [chunk_size(data, bucket) for bucket in data.buckets]

        def add_all(total: Tree) -> Tree:
            for bucket, extra, size in zip(data.buckets, extras, sizes, strict=True):
                total = _fold_bucket(add_chunk, total, bucket, extra, size)
            return total

        wanted = kernel and fits_kernel(data)
        return sharding.total(xla.fused(add_all, total, wanted=wanted, if_uneven=True))

    extras = [None] * len(data.buckets) if extras is None else extras
    passing = (sharding.COPIED, specs(data), sharding.SPLIT)
    return sharding.run(mesh_of(data), in_share, passing, sharding.COPIED, zeros, data, extras)


def _fold_bucket(
    add_chunk: Callable[[Tree, Bucket, Tree], Tree],
    total: Tree,
    bucket: Bucket,
    extra: Tree,
    size: int,
) -> Tree:
    def body(number: jax.Array, total: Tree) -> Tree:
        start = jnp.minimum(number * size, bucket.size - size)
        chunk, chunk_extra = jax.tree.map(
            lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), (bucket, extra)
        )
        fresh = start + jnp.arange(size) >= number * size
        return add_chunk(total, chunk._replace(weight=chunk.weight * fresh), chunk_extra)

    return jax.lax.fori_loop(0, -(-bucket.size // size), body, total)
