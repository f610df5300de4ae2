"""Reading a mini-batch and calling the oracle on it. Shapes: B examples in the batch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ssvmjax.core import nonnegative
from ssvmjax.core.hinge import violation
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Data
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree


class Batch(NamedTuple):
    """The examples of one step. Each leaf has B on its first axis.

    Attributes:
        indices: where they stand in their bucket; 0 for a skipped one.
        used: false for a skipped one.
        weight: their weights in the objective; 0 for a skipped one.
        rows: the stored parameter rows that each touches.
        x: their inputs, re-indexed to `rows`.
        y: their true outputs.
    """

    indices: jax.Array
    used: jax.Array
    weight: jax.Array
    rows: layout.Rows
    x: Tree
    y: Tree

    @property
    def n_used(self) -> jax.Array:
        """How many examples the step uses, on all devices together."""
        return jnp.asarray(sharding.total(jnp.sum(self.used, dtype=jnp.uint32)))


class Answer(NamedTuple):
    """The oracle's answer for one example, or for each of a batch.

    Attributes:
        scores: the scores that it was asked about.
        difference: the parts of the truth less those of the most violated output.
        loss: the loss of that output.
        hinge: the size of the violation.
    """

    scores: Tree
    difference: Tree
    loss: jax.Array
    hinge: jax.Array


def which_bucket(data: Data, bucket: int | None) -> int:
    """The bucket that a step's indices refer to."""
    if bucket is None and len(data.buckets) > 1:
        raise ValueError(f"the data has {len(data.buckets)} buckets, so step needs bucket=")
    return bucket or 0


def select(data: Data, bucket: int, indices: jax.Array, *, local: bool = True) -> Batch:
    """The examples at `indices`, skipping those that are out of range or repeated."""
    source = data.buckets[bucket]
    indices = jnp.atleast_1d(jnp.asarray(indices))
    if indices.ndim != 1 or not jnp.issubdtype(indices.dtype, jnp.integer):
        raise ValueError(f"indices must be a vector of integers, not {jax.typeof(indices)}")
    used = (indices >= 0) & (indices < source.size)
    if len(indices) > 1:
        used &= ~jnp.tril(indices[:, None] == indices[None, :], -1).any(axis=1)
    indices = jnp.where(used, indices, 0)
    x, y, weight = take((source.x, source.y, source.weight), indices)
    rows, x = each(lambda x: layout.localize(data.model, x), x) if local else ({}, x)
    return Batch(indices, used, jnp.where(used, weight, 0), rows, x, y)


def each(function: Callable[..., Tree], *args: Tree) -> Tree:
    """`jax.vmap`, except that a batch of one runs unbatched, which is faster on a CPU."""
    if len(jax.tree.leaves(args)[0]) > 1:
        return jax.vmap(function)(*args)
    return jax.tree.map(lambda v: v[None], function(*jax.tree.map(lambda v: v[0], args)))


def take(tree: Tree, indices: jax.Array) -> Tree:
    """Each leaf at the given places on its first axis."""
    if len(indices) > 1:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[indices], tree)
    return jax.tree.map(
        lambda leaf: jax.lax.dynamic_slice_in_dim(
            leaf, indices[0], 1, allow_negative_indices=False
        ),
        tree,
    )


def put(tree: Tree, batch: Batch, values: Tree) -> Tree:
    """Write the batch's values at its indices. A skipped example's value must be as it was read."""
    if len(batch.indices) == 1:
        return jax.tree.map(
            lambda leaf, value: jax.lax.dynamic_update_slice_in_dim(
                leaf, value, batch.indices[0], 0, allow_negative_indices=False
            ),
            tree,
            values,
        )
    return jax.tree.map(
        lambda leaf, value: leaf.at[jnp.where(batch.used, batch.indices, len(leaf))].set(
            value, mode="drop"
        ),
        tree,
        values,
    )


def replaced(
    buckets: tuple[Tree, ...], bucket: int, batch: Batch, values: Tree
) -> tuple[Tree, ...]:
    """Arrays that are kept for each bucket, after `put` on one of them."""
    return (*buckets[:bucket], put(buckets[bucket], batch, values), *buckets[bucket + 1 :])


def read_before_write(batch: Batch, read: Callable[[], Tree]) -> Tree:
    """Call `read` on buffers that the step will also write.

    XLA on a CPU otherwise fuses the read into its users and copies each whole buffer at every
    step; a conditional that it cannot remove makes the read happen first. The condition always
    holds: a skipped example is written back as it was read, so it must be read too.
    """
    if xla.platform() != "cpu":
        return read()  # an accelerator would wait for the host at each conditional
    shapes = jax.eval_shape(read)
    return jax.lax.cond(batch.indices[0] >= 0, read, lambda: trees.zeros_like(shapes))


def local_params(stored: Tree, batch: Batch) -> Tree:
    """For each example, its rows of the sparse parameters; the dense ones are left out."""
    return {name: stored[name][rows] for name, rows in batch.rows.items()}


def ask_oracle(
    data: Data, stored: Tree, local: Tree, batch: Batch
) -> tuple[Answer, Callable[[Tree], Tree]]:
    """Decode the batch at the stored parameters, of which `local` holds the gathered rows.

    Returns:
        The answers, and the map from parts to each example's stored, local parameters.
    """
    model, names = data.model, layout.sparse_names(data)

    def scores_at(own: Tree, x: Tree) -> tuple[Tree, Callable[[Tree], Tree]]:
        params = nonnegative.clip(model, stored | own if own else stored)
        return jax.vjp(lambda w: model.scores(layout.restore(names, w), x), params)

    def answer(own: Tree, x: Tree, y: Tree) -> Answer:
        scores = scores_at(own, x)[0]
        difference, loss = violation(model, scores, x, y)
        return Answer(scores, difference, loss, loss - trees.dot(scores, difference))

    def transpose(parts: Tree) -> Tree:
        return each(lambda own, x, p: scores_at(own, x)[1](p)[0], local, batch.x, parts)

    return each(answer, local, batch.x, batch.y), transpose


def times(factors: jax.Array, tree: Tree) -> Tree:
    """Scale each example's entries by its own one of the ``(B,)`` factors."""
    return jax.tree.map(lambda v: v * factors.reshape(-1, *(1,) * (v.ndim - 1)), tree)
