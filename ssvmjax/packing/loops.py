"""Loops over all the examples. They go a chunk at a time, so that their temporaries stay small."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from ssvmjax.core.model import Input, Model, Output, Scores, zero_params
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Bucket, Data, mesh_of, specs
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

# A CPU wants a chunk to fit its cache, and an accelerator wants few launches.
_CHUNK_BYTES = {"cpu": 1 << 20, "accelerator": 1 << 25}


def map_examples(function: Callable[..., Tree], *args: Tree) -> Tree:
    """`jax.vmap`, except that a batch of one runs unbatched, which is faster on a CPU."""
    if len(jax.tree.leaves(args)[0]) > 1:
        return jax.vmap(function)(*args)
    return jax.tree.map(lambda v: v[None], function(*jax.tree.map(lambda v: v[0], args)))


def score_shapes(data: Data, bucket: Bucket) -> Scores:
    """The shapes and types of the scores of a bucket's examples."""

    def scores(model: Model, x: Input) -> Scores:
        return jax.vmap(model.scores, (None, 0))(zero_params(model, data.dtype), x)

    return jax.eval_shape(scores, data.model, bucket.x)


def per_example(function: Callable[[Input, Output], Tree], data: Data) -> list[Tree]:
    """``function(x, y)`` of every example, stacked for each bucket."""

    def in_bucket(data: Data, bucket: Bucket) -> Tree:
        size = _chunk_size(data, bucket)
        rows = jnp.minimum(jnp.arange(-(-bucket.size // size) * size), bucket.size - 1)
        results = jax.lax.map(
            lambda i: map_examples(function, *jax.tree.map(lambda v: v[i], (bucket.x, bucket.y))),
            rows.reshape(-1, size),
        )
        return jax.tree.map(lambda v: v.reshape(len(rows), *v.shape[2:])[: bucket.size], results)

    def in_share(data: Data) -> list[Tree]:
        return [in_bucket(data, bucket) for bucket in data.buckets]

    return list(sharding.run(mesh_of(data), in_share, (specs(data),), sharding.SPLIT, data))


def fold(
    add_chunk: Callable[[Tree, Bucket, Tree], Tree],
    zeros: Tree,
    data: Data,
    extras: Sequence[Tree] | None = None,
) -> Tree:
    """Sum over all examples by ``total = add_chunk(total, chunk, extra)``.

    `extras` holds further per-example arrays for each bucket. The last chunk of a bucket
    overlaps the one before it, so that one shape is compiled; its repeats have weight 0.
    """

    def add_bucket(total: Tree, bucket: Bucket, extra: Tree, size: int) -> Tree:
        def body(number: Array, total: Tree) -> Tree:
            start = jnp.minimum(number * size, bucket.size - size)
            chunk, chunk_extra = jax.tree.map(
                lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), (bucket, extra)
            )
            is_new = start + jnp.arange(size) >= number * size
            return add_chunk(total, chunk._replace(weight=chunk.weight * is_new), chunk_extra)

        return jax.lax.fori_loop(0, -(-bucket.size // size), body, total)

    def in_share(total: Tree, data: Data, extras: Sequence[Tree]) -> Tree:
        for bucket, extra in zip(data.buckets, extras, strict=True):
            total = add_bucket(total, bucket, extra, _chunk_size(data, bucket))
        return sharding.psum(total)

    extras = [None] * len(data.buckets) if extras is None else extras
    passing = (sharding.COPIED, specs(data), sharding.SPLIT)
    return sharding.run(mesh_of(data), in_share, passing, sharding.COPIED, zeros, data, extras)


def _chunk_size(data: Data, bucket: Bucket) -> int:
    n_chunks = -(-trees.n_bytes((bucket.x, score_shapes(data, bucket))) // _CHUNK_BYTES[xla.kind()])
    return -(-bucket.size // max(1, n_chunks))
