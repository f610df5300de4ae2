"""The dual variables, held as one block for each example, and the weights that they stand for.

An example's dual variables are a distribution over its outputs. A block keeps only that
distribution's mean parts and mean loss, so its size does not depend on the number of features.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ssvmjax.core import nonnegative
from ssvmjax.core.hinge import violation
from ssvmjax.core.model import Model, zero_params
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Bucket, Data, fold, mesh_of, score_shapes
from ssvmjax.solvers.common.line_search import line_search
from ssvmjax.solvers.common.minibatch import times
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Scalar, Tree

_HALVINGS = 40


class Blocks(NamedTuple):
    """The blocks of a bucket's examples. They depend on neither `lam` nor the example weights.

    Attributes:
        difference: the parts of the truth less the mean parts. Storing the difference itself
            keeps the small values that float32 would lose beside a 1.
        loss: the mean loss.
        gap: the example's share of the duality gap, times n, when it was last visited.
    """

    difference: Tree
    loss: jax.Array
    gap: jax.Array


class DualPoint(NamedTuple):
    """A feasible point of the dual, as the stored weights ``w(alpha)`` and the mean loss."""

    w: Tree
    loss: jax.Array

    def value(self, lam: jax.Array, model: Model | None) -> jax.Array:
        """The dual objective, a lower bound on the optimum. `model` says what to clip."""
        w = nonnegative.clip(model, self.w)
        return self.loss - lam / 2 * trees.dot(w, w)

    def best_step(self, other: "DualPoint", lam: jax.Array, model: Model | None) -> jax.Array:
        """How far towards another point, from 0 to 1, the dual objective is highest."""
        move = trees.sub(other, self)

        def slope(step: Scalar) -> jax.Array:
            w = nonnegative.clip(model, trees.add_scale(self.w, step, move.w))
            return jnp.asarray(move.loss - lam * trees.dot(w, move.w))

        if nonnegative.mask(model) is None:
            return line_search(slope(0), lam * trees.dot(move.w, move.w))

        def halve(number: jax.Array, step: jax.Array) -> jax.Array:
            further = step + jnp.ldexp(jnp.ones_like(step), -number)
            return jnp.where((further <= 1) & (slope(further) >= 0), further, step)

        step: jax.Array = jax.lax.fori_loop(0, _HALVINGS, halve, jnp.zeros_like(self.loss))
        return step

    def best_mixture(self, other: "DualPoint", lam: jax.Array, model: Model | None) -> "DualPoint":
        """The best point between two feasible ones, which is feasible too."""
        step = self.best_step(other, lam, model)
        mixture: DualPoint = trees.add(trees.scale(1 - step, self), trees.scale(step, other))
        return mixture


def at_truth(data: Data) -> tuple[tuple[Blocks, ...], DualPoint]:
    """The blocks that put all weight on the true outputs, and their dual point, which is zero."""
    blocks = tuple(
        Blocks(trees.zeros_like(score_shapes(data, bucket)), *[jnp.zeros_like(bucket.weight)] * 2)
        for bucket in data.buckets
    )
    return sharding.split(mesh_of(data), blocks), origin(data)


def rebuild(blocks: Sequence[Tree], data: Data, lam: jax.Array) -> DualPoint:
    """The dual point of the blocks, summed afresh: running weights drift too far to certify."""
    return _summed(lambda _, block: (block.difference, block.loss), data, lam, blocks)


def corner(w: Tree, data: Data, lam: jax.Array) -> DualPoint:
    """The dual point that puts all weight on the oracle's answers at the stored weights `w`."""
    model, names, w = data.model, layout.sparse_names(data), nonnegative.clip(data.model, w)

    def answer(x: Tree, y: Tree) -> tuple[Tree, jax.Array]:
        return violation(model, model.scores(layout.restore(names, w), x), x, y)

    return _summed(lambda chunk, _: xla.vmap(answer, chunk.x, chunk.y), data, lam)


def origin(data: Data) -> DualPoint:
    """The dual point that puts all weight on the true outputs."""
    return DualPoint(stored_guess(data, None), jnp.zeros((), data.dtype))


def stored_guess(data: Data, params: Tree | None) -> Tree:
    """The given parameters, or else zeros, in the stored layout and the data's float type."""
    w = zero_params(data.model, data.dtype) if params is None else trees.cast(params, data.dtype)
    return layout.store(layout.sparse_names(data), w)


@trees.full_precision
def _summed(
    describe: Callable[[Bucket, Tree], tuple[Tree, jax.Array]],
    data: Data,
    lam: jax.Array,
    extras: Sequence[Tree] | None = None,
) -> DualPoint:
    """The dual point whose differences and losses are ``describe(chunk, extra)``."""
    model, names = data.model, layout.sparse_names(data)

    def add_at_once(total: Tree, x: Tree, difference: Tree, weight: jax.Array) -> Tree:
        rows, x = jax.vmap(lambda x: layout.localize(model, x))(x)
        axes = {name: 0 if name in rows else None for name in total} if rows else None
        scores = jax.vmap(lambda w, x: model.scores(layout.restore(names, w), x), (axes, 0))
        _, transpose = jax.vjp(lambda w: scores(w, x), trees.zeros_like(layout.gather(total, rows)))
        return layout.scatter_add(total, rows, transpose(times(weight, difference))[0])

    def add_one(total: Tree, example: tuple[Tree, Tree, jax.Array]) -> tuple[Tree, None]:
        (rows, x), zeros = layout.localize(model, example[0]), trees.zeros_like
        _, transpose = jax.vjp(
            lambda w: model.scores(layout.restore(names, w), x), zeros(layout.gather(total, rows))
        )
        return layout.scatter_add(total, rows, transpose(example[1])[0], example[2]), None

    def add_chunk(total: DualPoint, chunk: Bucket, extra: Tree) -> DualPoint:
        difference, losses = describe(chunk, extra)
        loss = total.loss + jnp.sum(chunk.weight * losses)
        if not xla.active():
            return DualPoint(add_at_once(total.w, chunk.x, difference, chunk.weight), loss)
        # Every example adds to the dense weights, so the chunk's sum is kept apart, for accuracy.
        dense = {name: w for name, w in total.w.items() if name not in names}
        start = total.w | trees.zeros_like(dense)
        w = jax.lax.scan(add_one, start, (chunk.x, difference, chunk.weight))[0]
        return DualPoint(w | trees.add(dense, {name: w[name] for name in dense}), loss)

    total = fold(add_chunk, origin(data), data, extras, kernel=bool(names))
    return DualPoint(trees.scale(1 / (lam * data.size), total.w), total.loss / data.size)
