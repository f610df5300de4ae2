"""Greedy correlation clustering (Finley and Joachims 2005). Shapes: M nodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap
from jaxtyping import Float, Int

from ssvmjax.structures.clustering.forest import edge_scores, real_pairs, tree_numbers


class _Merge(NamedTuple):
    """A candidate: clusters `a` and `b`, what joining them gains, and their joint row of gains."""

    a: Int[Array, ""]
    b: Int[Array, ""]
    gain: Float[Array, ""]
    row: Float[Array, " M"]


def greedy_clusters(
    scores: Float[Array, "M M"], *, length: Int[Array, ""] | int | None = None
) -> Int[Array, " M"]:
    """Clusters, numbered from 0, with a high sum of scores over the pairs within them.

    From single nodes, it joins the two clusters that gain the most, until no two gain. That is
    approximate: finding the best clusters is NP-hard.

    Args:
        scores: ``(M, M)`` finite scores, read at ``[i, j]`` for ``i < j``.
        length: how many nodes are real, if the scores are padded.
    """
    scores = edge_scores(scores)
    gains = jnp.where(real_pairs(len(scores), length), scores, -jnp.inf)
    return tree_numbers(_merge_clusters(jnp.maximum(gains, gains.T)))


# Under a plain `vmap`, each step would select between two copies of the whole matrix.
@sequential_vmap  # type: ignore[untyped-decorator]
def _merge_clusters(gains: Float[Array, "M M"]) -> Int[Array, " M"]:
    """For each node, the earlier one whose cluster took its own in; -1 if none did."""
    nodes = jnp.arange(len(gains))

    def best_merge(gains: Array, bounds: Array, parents: Array) -> tuple[Array, _Merge]:
        """`bounds` is at least each row's best gain; rows are read until one's gain tops them."""

        def read(state: tuple[Array, _Merge]) -> tuple[Array, _Merge]:
            a = jax.lax.argmax(state[0], 0, jnp.int32)
            row = jnp.where(parents < 0, gains[a], -jnp.inf)
            b = jax.lax.argmax(row, 0, jnp.int32)
            gain = jnp.where(jnp.isnan(row[b]), -jnp.inf, row[b])
            return jnp.where(nodes == a, gain, state[0]), _Merge(a, b, gain, row + gains[b])

        none = _Merge(jnp.int32(0), jnp.int32(0), jnp.full_like(bounds[0], -jnp.inf), bounds)
        return jax.lax.while_loop(
            lambda state: state[0].max() > jnp.maximum(state[1].gain, 0), read, (bounds, none)
        )

    def merge(state: tuple[Array, Array, Array, _Merge]) -> tuple[Array, ...]:
        gains, parents, bounds, (a, b, _, row) = state
        kept, gone = jnp.minimum(a, b), jnp.maximum(a, b)
        gains = gains.at[kept].set(row).at[:, kept].set(row)
        parents = jnp.where(nodes == gone, kept, parents)
        bounds = jnp.where(nodes == kept, row.max(), jnp.maximum(bounds, row))
        bounds = jnp.where(parents < 0, bounds, -jnp.inf)
        return gains, parents, *best_merge(gains, bounds, parents)  # type: ignore[return-value]

    parents = jnp.full_like(gains[0], -1, jnp.int32)
    start = gains, parents, *best_merge(gains, gains.max(axis=1), parents)
    return jax.lax.while_loop(lambda state: state[3].gain > 0, merge, start)[1]  # type: ignore
