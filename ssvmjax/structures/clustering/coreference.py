"""Coreference with a latent spanning forest (Yu and Joachims 2009). Shapes: M mentions."""

import dataclasses
from typing import Self, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.latent import LatentModel
from ssvmjax.core.model import Input, Loss, built_in
from ssvmjax.structures.base import Structure, StructuredModel, structure, traced
from ssvmjax.structures.clustering import forest
from ssvmjax.structures.clustering.mention_pairs import PairModel, as_pairs
from ssvmjax.structures.common.checks import is_real
from ssvmjax.structures.losses import as_batch, as_cost, as_square_scores, hinge
from ssvmjax.utils import trees, validation

_Clusters: TypeAlias = Int[Array, " M"]  # an id for each mention
_Parents: TypeAlias = Int[Array, " M"]
_Output: TypeAlias = tuple[_Clusters, _Parents]


@structure
class Forests(Structure):
    """An output is clusters and a forest that spans them. Its parts are the links ``i < j``."""

    wrong_link_cost: trees.Scalar = traced()
    algorithm: forest.Algorithm | None = None

    def decode(self, scores: Float[Array, "M M"]) -> _Output:
        parents = self.complete(scores, None)
        return forest.tree_numbers(parents), parents

    def complete(self, scores: Float[Array, "M M"], y_true: _Clusters | None) -> _Parents:
        """The best forest whose trees are these clusters; with None, the best of all."""
        length, algorithm = self.length, self.algorithm
        return forest.spanning_forest(scores, groups=y_true, length=length, algorithm=algorithm)

    def parts(self, y: _Output) -> Bool[Array, "M M"]:
        is_child = jax.nn.one_hot(y[1], len(y[1]), dtype=bool)
        return (is_child | is_child.T) & forest.real_pairs(len(is_child), self.length)

    def costs(self, y_true: _Clusters) -> tuple[Float[Array, "M M"], Loss]:
        costs = jnp.where(forest.same_group(y_true), -1, self.wrong_link_cost)
        return costs, self._count_true_links(y_true)

    def loss(self, y_true: _Clusters, y: _Output) -> Loss:
        linked = is_real(self.length, len(y_true)) & (y[1] >= 0)
        right = y_true == y_true[y[1]]
        missing = self._count_true_links(y_true) - jnp.sum(linked & right)
        return missing + self.wrong_link_cost * jnp.sum(linked & ~right, dtype=float)

    def close_holes(
        self, scores: Float[Array, "M M"], y: _Clusters, mask: Bool[Array, " M"]
    ) -> tuple[Self, Float[Array, "M M"], _Clusters]:
        """Nothing needs to move: a masked mention is left alone, with no allowed link."""
        real = forest.real_pairs(len(mask), None) & mask[:, None] & mask[None, :]
        is_with = (real & forest.same_group(y)) | jnp.eye(len(mask), dtype=bool)
        return self, jnp.where(real, scores, -jnp.inf), jnp.argmax(is_with, axis=0)

    def score_truth(self, scores: Float[Array, "M M"], y_true: _Clusters) -> Float[Array, "M M"]:
        parents = self.complete(scores, y_true)
        is_spanned = jnp.sum(parents >= 0) == self._count_true_links(y_true)
        return jnp.where(is_spanned, self.score_terms(scores, (y_true, parents)), -jnp.inf)

    def mark_coreferent(self, y_true: _Clusters) -> Bool[Array, "M M"]:
        """True at the real pairs ``i < j`` of one cluster."""
        return forest.same_group(y_true) & forest.real_pairs(len(y_true), self.length)

    def _count_true_links(self, y_true: _Clusters) -> Int[Array, ""]:
        """How many links a true forest has: the mentions less the clusters."""
        return jnp.sum(self.mark_coreferent(y_true).any(axis=0))


@built_in
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Coreference(PairModel, StructuredModel, LatentModel):
    """The model that `coreference` builds. Its parts are the links of the forest."""

    n_features: int = dataclasses.field(metadata={"static": True})
    wrong_link_cost: float  # traced, so that a sweep compiles once
    algorithm: forest.Algorithm | None = dataclasses.field(metadata={"static": True})

    axes = dataclasses.replace(PairModel.axes, decoded=("M", "M"))

    def make_structure(self, x: Input) -> Forests:
        length, cost = as_pairs(x).length, self.wrong_link_cost
        return Forests(length=length, wrong_link_cost=cost, algorithm=self.algorithm)

    def complete(self, scores: Float[Array, "M M"], x: Input, y_true: _Clusters) -> _Parents:
        return self.make_structure(x).complete(scores, y_true)

    def initial_latent(self, x: Input, y_true: _Clusters) -> _Parents:
        """Each cluster as a chain in text order."""
        earlier = jnp.arange(len(y_true), dtype=jnp.int32)[:, None]
        return jnp.where(self.make_structure(x).mark_coreferent(y_true), earlier, -1).max(axis=0)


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


def coreference_hinge(
    scores: Float[ArrayLike, "*batch M M"],
    labels: Int[ArrayLike, "*batch M"],
    *,
    mask: Bool[ArrayLike, "*batch M"] | None = None,
    wrong_link_cost: float = 1.0,
) -> Float[Array, "*batch"]:
    """The latent hinge of coreference: ``max_h [cost(h) + score(h)] - max_(true h) score(h)``.

    Here ``h`` is a forest over the mentions, ``score(h)`` sums the scores of its links, and a true
    forest is one whose trees are the clusters. The cost is ``mentions - true clusters - right links
    + wrong_link_cost * wrong links`` (Yu and Joachims 2009). This loss is not convex.

    Args:
        scores: ``(..., M, M)`` the score of linking two mentions, read at ``[i, j]`` for ``i < j``
            only. Minus infinity forbids a link.
        labels: ``(..., M)`` a cluster id for each mention: any integers, equal within a cluster.
            A mention that is alone needs an id of its own.
        mask: ``(..., M)`` booleans, true at the real mentions. The others are as if absent,
            whatever they hold.
        wrong_link_cost: the cost of a link between two true clusters, where a missing link costs
            1. A lower one gives larger clusters.

    Returns:
        ``(...)`` a loss for each document.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.array([[0.0, -2.0, 0.25], [0.0, 0.0, -2.0], [0.0, 0.0, 0.0]])
    >>> float(ssvmjax.losses.coreference_hinge(scores, jnp.array([7, 3, 7])))
    0.75
    """
    scores = as_square_scores(scores, "mentions")
    forests = Forests(wrong_link_cost=as_cost("wrong_link_cost", wrong_link_cost))
    return hinge(as_batch(forests, scores, labels, mask))
