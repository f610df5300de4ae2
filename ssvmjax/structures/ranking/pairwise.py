"""The pairwise ranking SVM (Herbrich, Graepel and Obermayer 2000; Joachims 2002).

Shapes: N documents, P preferred pairs.
"""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Shaped
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features
from ssvmjax.core.model import Input, Loss
from ssvmjax.structures.base import static_model
from ssvmjax.structures.common.checks import require_memory
from ssvmjax.structures.ranking.queries import Query, QueryModel, order_to_grades, sort_documents
from ssvmjax.utils import trees, validation

_PAIR_BYTES = 64  # in training: a pair's copies on the host and the device, and its margins


class Ranking(NamedTuple):
    """An output on the device. Preferences may be cyclic, so each pair is decided on its own.

    Attributes:
        grades: ``(N,)`` how many documents each is ranked above; unused in a true output.
        swapped: ``(P,)`` whether each of the query's pairs is the wrong way round.
    """

    grades: Any
    swapped: Any


@static_model
class PairwiseRanking(QueryModel):
    """The model that `pairwise_ranking` builds. A document's part is half its net wins."""

    n_features: int
    normalize_loss: bool

    axes = dataclasses.replace(QueryModel.axes, y={"grades": "N", "swapped": "P"})

    def parts(self, x: Query, y: Ranking) -> Float[Array, " N"]:
        real, scale = self._weigh_pairs(x)
        # Whole numbers are summed, so that the pairs which two outputs share cancel exactly.
        wins = jnp.where(real, jnp.where(y.swapped, -1, 1), 0)
        net = jnp.zeros(len(y.grades), wins.dtype).at[x.pairs[:, 0]].add(wins)
        return net.at[x.pairs[:, 1]].add(-wins).astype(scale.dtype) * (scale / 2)

    def loss(self, x: Query, y_true: Ranking, y: Ranking) -> Loss:
        real, scale = self._weigh_pairs(x)
        return jnp.sum(real & (y.swapped != y_true.swapped)).astype(scale.dtype) * scale

    def decode(self, scores: Float[Array, " N"], x: Query) -> Ranking:
        grades = order_to_grades(x, sort_documents(x, scores))
        return Ranking(grades, _margins(grades, x) < 0)

    def oracle(
        self, scores: Float[Array, " N"], x: Query, y_true: Ranking
    ) -> tuple[Float[Array, " N"], Loss]:
        y = y_true._replace(swapped=_margins(scores, x) < 1)
        return self.parts(x, y), self.loss(x, y_true, y)

    def check_example(self, x: Input, y: ArrayLike | None) -> tuple[Query, Ranking | None]:
        query, _ = super().check_example(x, None)
        size = query.features.shape[0]
        pairs = np.zeros((0, 2), np.int32) if y is None else _list_pairs(y, size)
        pairs = pairs if len(pairs) else np.zeros((1, 2), np.int32)
        truth = Ranking(np.zeros(size, np.int32), np.zeros(len(pairs), bool))
        return query._replace(pairs=pairs), None if y is None else truth

    def unpad(self, x: Query, y: Ranking) -> NDArray[np.int32]:
        """A prediction is its grades alone."""
        return np.asarray(super().unpad(x, y).grades)

    def _weigh_pairs(self, x: Query) -> tuple[Bool[Array, " P"], Float[Array, ""]]:
        """Which pairs are real, and what each one weighs."""
        real = jnp.not_equal(x.pairs[:, 0], x.pairs[:, 1])
        count = jnp.maximum(jnp.sum(real), 1) if self.normalize_loss else 1
        return real, 1 / jnp.asarray(count, trees.float_dtype(x))


def _margins(scores: Float[Array, " N"], x: Query) -> Shaped[Array, " P"]:
    return features.lookup(scores, x.pairs[:, 0]) - features.lookup(scores, x.pairs[:, 1])


def _list_pairs(y: ArrayLike, size: int) -> NDArray[np.int32]:
    """``(P, 2)`` the better and the worse document of each preference."""
    given = validation.real_array("the grades or pairs", y)
    if given.size == 0:
        return np.zeros((0, 2), np.int32)
    if given.ndim != 2 or given.shape[1] != 2:
        return _pair_by_grade(validation.checked_grades(given, size))
    usable = np.isin(given, np.arange(size)).all(axis=1) & (given[:, 0] != given[:, 1])
    if not usable.all():
        number = int(usable.argmin())
        raise ValueError(
            f"pair {number} is {given[number].tolist()}, but must name two different documents "
            f"from 0 to {size - 1}"
        )
    return given.astype(np.int32)


def _pair_by_grade(grades: NDArray[Any]) -> NDArray[np.int32]:
    """Every two documents of unequal grades, the better first, in time linear in their number."""
    n_worse = np.searchsorted(np.sort(grades), grades)
    n_pairs = int(n_worse.sum())
    require_memory(
        _PAIR_BYTES * n_pairs,
        f"The {n_pairs:,} preferred pairs of a query with {len(grades):,} documents",
        "Split the query, give a sample of its pairs, or use average_precision.",
    )
    worse = {grade: np.flatnonzero(grades < grade).astype(np.int32) for grade in np.unique(grades)}
    better = np.repeat(np.arange(len(grades), dtype=np.int32), n_worse)
    return np.stack([better, np.concatenate([worse[grade] for grade in grades])], axis=1)


def pairwise_ranking(n_features: int, *, normalize_loss: bool = False) -> PairwiseRanking:
    """The ranking SVM: the sum over a query's preferred pairs of ``max(0, 1 - w.(x_i - x_j))``.

    An input is one query's ``(documents, n_features)`` matrix, dense or SciPy sparse. A true
    output is either a grade for each document, where a higher one is preferred, or a
    ``(pairs, 2)`` list of ``(better, worse)`` documents. A predicted output is a grade for each
    document: how many it is ranked above. The parameters are ``"weights"`` ``(features,)``.

    This is the model of Herbrich, Graepel and Obermayer (2000) and of Joachims (2002).

    Args:
        n_features: how many features each document has.
        normalize_loss: take the mean over a query's pairs, so that every query counts the same.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import ssvmjax
    >>> model = ssvmjax.models.pairwise_ranking(n_features=1)
    >>> query, _ = model.prepare([[0.5], [2.0], [1.0]], [0, 1, 0])
    >>> query.pairs.tolist()
    [[1, 0], [1, 2]]
    """
    return PairwiseRanking(validation.integer("n_features", n_features), bool(normalize_loss))
