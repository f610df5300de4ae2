"""Coreference with a latent spanning forest (Yu and Joachims 2009). Shapes: M mentions."""

import dataclasses
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.core.latent import LatentModel
from ssvmjax.core.model import Input, Loss, built_in
from ssvmjax.structures.clustering import forest
from ssvmjax.structures.clustering.mention_pairs import PairModel, as_pairs
from ssvmjax.structures.common.checks import is_real
from ssvmjax.utils import trees, validation

# The clusters and the forest.
_Output: TypeAlias = tuple[Int[Array, " M"], Int[Array, " M"]]


@built_in
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Coreference(PairModel, LatentModel):
    """The model that `coreference` builds. Its parts are the links of the forest."""

    n_features: int = dataclasses.field(metadata={"static": True})
    wrong_link_cost: float  # traced, so that a sweep compiles once
    algorithm: forest.Algorithm | None = dataclasses.field(metadata={"static": True})

    axes = dataclasses.replace(PairModel.axes, decoded=("M", "M"))

    def parts(self, x: Input, y: _Output) -> Float[Array, "M M"]:
        parents = jnp.asarray(y[1])
        child_of = parents[:, None] == jnp.arange(len(parents))[None, :]
        links = (child_of | child_of.T) & self._real_pairs(x, len(parents))
        return links.astype(trees.float_dtype(x))

    def loss(self, x: Input, y_true: Int[Array, " M"], y: _Output) -> Loss:
        y_true, parents = jnp.asarray(y_true), jnp.asarray(y[1])
        linked = is_real(as_pairs(x).length, len(parents)) & (parents >= 0)
        right = y_true == y_true[parents]
        missing = self._count_true_links(x, y_true) - jnp.sum(linked & right)
        wrong = jnp.sum(linked & ~right)
        dtype = trees.float_dtype(x)
        return missing.astype(dtype) + jnp.asarray(self.wrong_link_cost, dtype) * wrong

    def costs(self, x: Input, y_true: Int[Array, " M"]) -> tuple[Float[Array, "M M"], Loss]:
        dtype = trees.float_dtype(x)
        costs = jnp.where(forest.same_group(y_true), -1, jnp.asarray(self.wrong_link_cost, dtype))
        return costs, self._count_true_links(x, y_true).astype(dtype)

    def decode(self, scores: Float[Array, "M M"], x: Input) -> _Output:
        parents = self._best_forest(scores, x, None)
        return forest.tree_numbers(parents), parents

    def complete(
        self, scores: Float[Array, "M M"], x: Input, y_true: Int[Array, " M"]
    ) -> Int[Array, " M"]:
        return self._best_forest(scores, x, y_true)

    def initial_latent(self, x: Input, y_true: Int[Array, " M"]) -> Int[Array, " M"]:
        """Each cluster as a chain in text order."""
        earlier = jnp.arange(len(y_true), dtype=jnp.int32)[:, None]
        return jnp.where(self._is_coreferent(x, y_true), earlier, -1).max(axis=0)

    def _best_forest(
        self, scores: Float[Array, "M M"], x: Input, groups: Int[Array, " M"] | None
    ) -> Int[Array, " M"]:
        length, algorithm = as_pairs(x).length, self.algorithm
        return forest.spanning_forest(scores, groups=groups, length=length, algorithm=algorithm)

    def _is_coreferent(self, x: Input, y_true: Int[Array, " M"]) -> Bool[Array, "M M"]:
        return forest.same_group(y_true) & self._real_pairs(x, len(y_true))

    def _count_true_links(self, x: Input, y_true: Int[Array, " M"]) -> Int[Array, ""]:
        """How many links a true forest has: the mentions less the clusters."""
        return jnp.sum(self._is_coreferent(x, y_true).any(axis=0))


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

    ``score(y, h) = sum_((i,j) in h) w . x_ij``, for the forest ``h`` (Yu and Joachims 2009).

    Args:
        n_features: how many features each pair has.
        wrong_link_cost: the cost of a link between two true clusters, where a missing link costs
            1. A lower one gives larger clusters.
        algorithm: as in `ssvmjax.decoders.spanning_forest`.

    Returns:
        A latent model, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.coreference(n_features=5)
    >>> model.initial_latent(None, np.array([0, 1, 0])).tolist()
    [-1, -1, 0]
    """
    return Coreference(
        validation.integer("n_features", n_features),
        validation.number("wrong_link_cost", wrong_link_cost, allow_zero=True),
        forest.checked_algorithm(algorithm),
    )
