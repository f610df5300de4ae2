"""SVM-cluster: supervised correlation clustering (Finley and Joachims 2005). Shapes: M items."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap
from jaxtyping import Bool, Float, Int

from ssvmjax.core.model import Exactness, Input, Loss
from ssvmjax.structures.base import static_model
from ssvmjax.structures.clustering.forest import edge_scores, real_pairs, same_group, tree_numbers
from ssvmjax.structures.clustering.mention_pairs import PairModel, as_pairs
from ssvmjax.structures.common.checks import Length, count_real
from ssvmjax.utils import trees, validation


@static_model
class CorrelationClustering(PairModel):
    """The model that `correlation_clustering` builds. Its parts are the pairs within clusters."""

    n_features: int

    exactness: ClassVar[Exactness] = "approximate"

    def parts(self, x: Input, y: Int[Array, " M"]) -> Float[Array, "M M"]:
        return self._weigh_pairs(x, same_group(y))

    def loss(self, x: Input, y_true: Int[Array, " M"], y: Int[Array, " M"]) -> Loss:
        return jnp.sum(self._weigh_pairs(x, same_group(y_true) != same_group(y)))

    def costs(self, x: Input, y_true: Int[Array, " M"]) -> tuple[Float[Array, "M M"], Loss]:
        truth = self.parts(x, y_true)
        return jnp.where(same_group(y_true), -1, jnp.ones_like(truth)), jnp.sum(truth)

    def decode(self, scores: Float[Array, "M M"], x: Input) -> Int[Array, " M"]:
        return greedy_clusters(scores, length=as_pairs(x).length)

    def _weigh_pairs(self, x: Input, marked: Bool[Array, "M M"]) -> Float[Array, "M M"]:
        """One over the number of pairs at each real pair that is marked, else 0."""
        size = jnp.asarray(count_real(as_pairs(x).length, len(marked)), trees.float_dtype(x))
        each = 1 / jnp.maximum(size * (size - 1) / 2, 1)
        return jnp.where(marked & real_pairs(len(marked), as_pairs(x).length), each, 0)


def correlation_clustering(n_features: int) -> CorrelationClustering:
    """SVM-cluster: a clustering scores the sum over all the pairs that it puts together.

    Inputs, outputs and parameters are those of `coreference`. The score is divided by the number
    of pairs, and the loss is the share of pairs that are decided wrongly. The decoder joins
    clusters greedily, so it is **approximate**: `fit` gives no certificate, and the objective that
    it reports may be too low.

    ``score(y) = sum_(i < j) [y_i = y_j] w . x_ij / pairs`` (Finley and Joachims 2005).

    Args:
        n_features: how many features each pair has.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.correlation_clustering(n_features=5)
    >>> float(model.loss(None, np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])))
    0.5
    """
    return CorrelationClustering(validation.integer("n_features", n_features))


class _Merge(NamedTuple):
    """A candidate: clusters `a` and `b`, what joining them gains, and their joint row of gains."""

    a: Int[Array, ""]
    b: Int[Array, ""]
    gain: Float[Array, ""]
    row: Float[Array, " M"]


def greedy_clusters(scores: Float[Array, "M M"], *, length: Length = None) -> Int[Array, " M"]:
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
