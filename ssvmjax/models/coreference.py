"""Coreference with a latent spanning forest (Yu and Joachims 2009). Shapes: M mentions."""

import dataclasses
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from numpy.typing import NDArray

from ssvmjax.core.latent import LatentModel
from ssvmjax.core.model import built_in
from ssvmjax.decoders import forest
from ssvmjax.models.mention_pairs import PairModel, Pairs, as_pairs
from ssvmjax.utils import trees, validation

_Output: TypeAlias = tuple[jax.Array, jax.Array]  # the clusters and the forest, each (M,)


@built_in
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Coreference(PairModel, LatentModel):
    """The model that `coreference` builds. Its parts are the links of the forest."""

    n_features: int = dataclasses.field(metadata={"static": True})
    wrong_link_cost: float  # traced, so that a sweep compiles once
    algorithm: forest.Algorithm | None = dataclasses.field(metadata={"static": True})

    def parts(self, x: Any, y: _Output) -> jax.Array:
        parents = jnp.asarray(y[1])
        child_of = parents[:, None] == jnp.arange(len(parents))[None, :]
        links = (child_of | child_of.T) & self._real(x, len(parents))
        return links.astype(trees.float_dtype(x))

    def loss(self, x: Any, y_true: jax.Array, y: _Output) -> jax.Array:
        y_true, parents = jnp.asarray(y_true), jnp.asarray(y[1])
        length = as_pairs(x).length
        real = jnp.arange(len(parents)) < (len(parents) if length is None else length)
        linked, right = real & (parents >= 0), y_true == y_true[parents]
        missing, wrong = self._needed(x, y_true) - jnp.sum(linked & right), jnp.sum(linked & ~right)
        dtype = trees.float_dtype(x)
        return missing.astype(dtype) + jnp.asarray(self.wrong_link_cost, dtype) * wrong

    def costs(self, x: Any, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        dtype = trees.float_dtype(x)
        costs = jnp.where(forest.same_group(y_true), -1, jnp.asarray(self.wrong_link_cost, dtype))
        return costs, self._needed(x, y_true).astype(dtype)

    def decode(self, scores: jax.Array, x: Any) -> _Output:
        parents = self._forest(scores, x, None)
        return forest.tree_numbers(parents), parents

    def complete(self, scores: jax.Array, x: Any, y_true: jax.Array) -> jax.Array:
        return self._forest(scores, x, y_true)

    def initial_latent(self, x: Any, y_true: jax.Array) -> jax.Array:
        """Each cluster as a chain in text order."""
        earlier = jnp.arange(len(y_true), dtype=jnp.int32)[:, None]
        return jnp.where(self._coreferent(x, y_true), earlier, -1).max(axis=0)

    def unpad(self, x: Pairs, y: tuple[NDArray[Any], NDArray[Any]]) -> tuple[Any, Any]:
        return y[0][: x.length], y[1][: x.length]

    def _forest(self, scores: jax.Array, x: Any, groups: jax.Array | None) -> jax.Array:
        length = as_pairs(x).length
        return forest.spanning_forest(
            scores, groups=groups, length=length, algorithm=self.algorithm
        )

    def _coreferent(self, x: Any, y_true: jax.Array) -> jax.Array:
        return forest.same_group(y_true) & self._real(x, len(y_true))

    def _needed(self, x: Any, y_true: jax.Array) -> jax.Array:
        """How many links a true forest has: the mentions less the clusters."""
        return jnp.sum(self._coreferent(x, y_true).any(axis=0))


def coreference(
    n_features: int, *, wrong_link_cost: float = 1.0, algorithm: forest.Algorithm | None = None
) -> Coreference:
    """Clustering by links: mentions corefer if a path in a latent forest joins them.

    An input is a ``(M, M, n_features)`` array, read at ``[i, j]`` for ``i < j``, with the M
    mentions in text order; or a SciPy sparse matrix whose row ``i * M + j`` holds that pair. Add
    a constant feature for a threshold. An output is a cluster id, of any kind, for each mention.
    The latent value is the ``(M,)`` parent of each mention, or -1 for the first of a cluster.
    The parameters are ``"weights"`` ``(features,)``.

    The loss is ``mentions - true clusters - right links + wrong_link_cost * wrong links``.

    Args:
        n_features: how many features each pair has.
        wrong_link_cost: the cost of a link between two true clusters, where a missing link costs
            1. A lower one gives larger clusters.
        algorithm: as in `ssvmjax.decoders.spanning_forest`.
    """
    return Coreference(
        validation.integer("n_features", n_features),
        validation.number("wrong_link_cost", wrong_link_cost, allow_zero=True),
        forest.checked_algorithm(algorithm),
    )
