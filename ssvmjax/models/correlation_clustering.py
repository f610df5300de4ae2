"""SVM-cluster: supervised correlation clustering (Finley and Joachims 2005). Shapes: M items."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from numpy.typing import NDArray

from ssvmjax.core.model import Exactness, built_in
from ssvmjax.decoders.forest import same_group
from ssvmjax.decoders.greedy_clusters import greedy_clusters
from ssvmjax.models.mention_pairs import PairModel, Pairs, as_pairs
from ssvmjax.utils import trees, validation


@built_in
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class CorrelationClustering(PairModel):
    """The model that `correlation_clustering` builds. Its parts are the pairs within clusters."""

    n_features: int

    exactness: ClassVar[Exactness] = "approximate"

    def parts(self, x: Any, y: jax.Array) -> jax.Array:
        return self._share(x, same_group(y))

    def loss(self, x: Any, y_true: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.sum(self._share(x, same_group(y_true) != same_group(y)))

    def costs(self, x: Any, y_true: jax.Array) -> tuple[jax.Array, jax.Array]:
        truth = self.parts(x, y_true)
        return jnp.where(same_group(y_true), -1, jnp.ones_like(truth)), jnp.sum(truth)

    def decode(self, scores: jax.Array, x: Any) -> jax.Array:
        return greedy_clusters(scores, length=as_pairs(x).length)

    def unpad(self, x: Pairs, y: NDArray[Any]) -> NDArray[Any]:
        return y[: x.length]

    def _share(self, x: Any, marked: jax.Array) -> jax.Array:
        """``(M, M)``: one over the number of pairs at each real pair that is marked, else 0."""
        length = as_pairs(x).length
        size = jnp.asarray(len(marked) if length is None else length, trees.float_dtype(x))
        each = 1 / jnp.maximum(size * (size - 1) / 2, 1)
        return jnp.where(marked & self._real(x, len(marked)), each, 0)


def correlation_clustering(n_features: int) -> CorrelationClustering:
    """SVM-cluster: a clustering scores the sum over all the pairs that it puts together.

    Inputs, outputs and parameters are those of `coreference`. The score is divided by the number
    of pairs, and the loss is the share of pairs that are decided wrongly. The decoder joins
    clusters greedily, so it is **approximate**: `fit` gives no certificate, and the objective that
    it reports may be too low.

    Args:
        n_features: how many features each pair has.
    """
    return CorrelationClustering(validation.integer("n_features", n_features))
