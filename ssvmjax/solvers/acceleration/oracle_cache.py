"""A cache of the oracle's answers (Osokin et al. 2016). Shapes: C answers for each example.

Any earlier answer is a feasible corner, so a step towards it keeps the certificate. It stands in
for the oracle while it promises a fair share of the gap that the oracle last found.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ssvmjax.core.hinge import violation
from ssvmjax.core.model import Model
from ssvmjax.solvers.common.dual import Blocks
from ssvmjax.solvers.common.minibatch import Answer, Batch, each
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Tree

_OWN_SHARE = 0.25  # of the example's last gap
_MEAN_SHARE = 0.01  # of the mean gap
_ROUNDING = 64  # in epsilons of the losses: a promise this small is no progress
_MOST_HITS = 20  # in a row, so that no example can do without the oracle for ever


class Corners(NamedTuple):
    """The answers kept for a bucket's examples. An unused slot holds the truth, which is zero.

    Attributes:
        difference: as in `Answer`, with C on the second axis.
        loss: their losses.
        age: how many visits ago each was last used.
        hits: how many visits ago the oracle was last called; one for each example.
    """

    difference: Tree
    loss: jax.Array
    age: jax.Array
    hits: jax.Array


class Cache(NamedTuple):
    """The corners of each bucket, and the mean gap as of the last pass."""

    corners: tuple[Corners, ...]
    mean_gap: jax.Array


def empty(blocks: Sequence[Blocks], size: int) -> Cache:
    """A cache with `size` slots for each example."""

    def slots(leaf: jax.Array) -> jax.Array:
        return jnp.zeros((len(leaf), size, *leaf.shape[1:]), leaf.dtype)

    corners = tuple(
        Corners(
            jax.tree.map(slots, b.difference),
            slots(b.loss),
            slots(b.loss),
            jnp.zeros(len(b.loss), jnp.int32),
        )
        for b in blocks
    )
    return Cache(corners, jnp.zeros((), blocks[0].loss.dtype))


def consult(
    model: Model, scores: Tree, batch: Batch, old: Blocks, kept: Corners, mean_gap: jax.Array
) -> tuple[Answer, Corners, jax.Array]:
    """Answer from the batch's kept corners if all its examples can, and else from the oracle.

    Returns:
        The answers, the corners to keep, and whether the oracle was spared.
    """
    values = kept.loss - each(jax.vmap(trees.dot, (None, 0)), scores, kept.difference)
    best, value = jnp.argmax(values, axis=1), values.max(axis=1)
    gap = batch.weight * (value - old.loss + each(trees.dot, scores, old.difference))
    noise = _ROUNDING * jnp.finfo(gap.dtype).eps * batch.weight * (kept.loss.max(axis=1) + old.loss)
    least = jnp.maximum(_OWN_SHARE * old.gap, _MEAN_SHARE * mean_gap) + noise
    enough = (gap > least) & (kept.hits < _MOST_HITS)
    hit = jnp.all(enough | (batch.weight == 0))
    recalled = jax.tree.map(lambda v: v[jnp.arange(len(v)), best], (kept.difference, kept.loss))
    difference, loss = jax.lax.cond(
        hit,
        lambda: recalled,
        lambda: each(lambda *one: violation(model, *one), scores, batch.x, batch.y),
    )

    def keep(kept: Corners, best: jax.Array, known: Tree, found: Tree) -> Corners:
        change = trees.sub(found, known)
        slot = jnp.where(trees.dot(change, change) == 0, best, jnp.argmax(kept.age))
        difference, loss = jax.tree.map(lambda v, u: v.at[slot].set(u), kept[:2], found)
        age = (kept.age + 1).at[slot].set(0)
        return Corners(difference, loss, age, jnp.where(hit, kept.hits + 1, 0))

    new = each(keep, kept, best, recalled, (difference, loss))
    answer = Answer(scores, difference, loss, loss - each(trees.dot, scores, difference))
    return answer, trees.where(batch.used.any(), new, kept), hit
