"""A cache of the oracle's answers (Osokin et al. 2016). Shapes: C answers for each example.

Any earlier answer is a feasible corner, so a step towards it keeps the certificate. It stands in
for the oracle while it promises a fair share of the gap that the oracle last found.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from ssvmjax.core.model import Parts, Scores
from ssvmjax.packing.loops import map_examples
from ssvmjax.solvers.common.dual import Blocks, Number
from ssvmjax.solvers.common.minibatch import Answer, Batch
from ssvmjax.utils import trees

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

    difference: Parts
    loss: Float[Array, "examples C"]
    age: Float[Array, "examples C"]
    hits: Int[Array, " examples"]

    def answers(self) -> Answer:
        """The answers alone."""
        return Answer(self.difference, self.loss)


class Cache(NamedTuple):
    """The corners of each bucket, and the mean gap as of the last pass."""

    corners: tuple[Corners, ...]
    mean_gap: Number


def empty(blocks: Sequence[Blocks], size: int) -> Cache:
    """A cache with `size` slots for each example."""

    def slots(leaf: Array) -> Array:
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
    cache: Cache, batch: Batch, scores: Scores, block: Blocks
) -> tuple[Answer, Cache, Array]:
    """An oracle that answers from the cache if all the batch's examples can, and else decodes.

    Returns:
        The answers, the cache that holds them, and whether they were decoded.
    """
    cached = batch.read(cache.corners)
    values = cached.loss - map_examples(jax.vmap(trees.dot, (None, 0)), scores, cached.difference)
    best, value = jnp.argmax(values, axis=1), values.max(axis=1)
    gap = batch.weight * (value - block.loss + map_examples(trees.dot, scores, block.difference))
    noise = _ROUNDING * jnp.finfo(gap.dtype).eps * (cached.loss.max(axis=1) + block.loss)
    least = jnp.maximum(_OWN_SHARE * block.gap, _MEAN_SHARE * cache.mean_gap) + batch.weight * noise
    is_enough = (gap > least) & (cached.hits < _MOST_HITS)
    hit = jnp.all(is_enough | (batch.weight == 0))
    recalled = jax.tree.map(lambda v: v[jnp.arange(len(v)), best], cached.answers())
    answer = jax.lax.cond(hit, lambda: recalled, lambda: batch.oracle(scores))

    def store(cached: Corners, best: Array, recalled: Answer, answer: Answer) -> Corners:
        change = trees.sub(answer, recalled)
        slot = jnp.where(trees.dot(change, change) == 0, best, jnp.argmax(cached.age))
        difference, loss = jax.tree.map(lambda v, u: v.at[slot].set(u), cached.answers(), answer)
        age = (cached.age + 1).at[slot].set(0)
        return Corners(difference, loss, age, jnp.where(hit, cached.hits + 1, 0))

    stored = map_examples(store, cached, best, recalled, answer)
    corners = batch.write(cache.corners, trees.where(batch.used.any(), stored, cached))
    return answer, cache._replace(corners=corners), ~hit
