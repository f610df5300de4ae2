"""SVM-cluster: supervised correlation clustering (Finley and Joachims 2005). Shapes: M items."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.core.model import Exactness, Input, Loss
from ssvmjax.structures.clustering.forest import same_group
from ssvmjax.structures.clustering.greedy import greedy_clusters
from ssvmjax.structures.clustering.mention_pairs import PairModel, as_pairs
from ssvmjax.structures.common.checks import count_real, static_model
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
        return jnp.where(marked & self._real_pairs(x, len(marked)), each, 0)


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
