"""One-to-one links as a structure, and its hinge on arrays. Shapes: R rows, C columns."""

from typing import Self, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.model import Loss
from ssvmjax.structures import losses
from ssvmjax.structures.base import Fault, Structure, structure, traced
from ssvmjax.structures.common.checks import Length, checked_labels, is_real
from ssvmjax.structures.losses import Batch, hinge
from ssvmjax.structures.matching.decoder import matching
from ssvmjax.utils.trees import Scalar

_Choices: TypeAlias = Int[Array, " R"]  # a column for each row, or -1
_Masks: TypeAlias = tuple[Bool[Array, " R"], Bool[Array, " C"]]


@structure
class Matchings(Structure):
    """An output is a column or -1 for each row, and its ``(R, C)`` parts are the links.

    Attributes:
        shape: ``(R, C)``, of which `length` rows and `n_columns` columns are real.
        loss_weights: ``(R, C)`` a factor on the cost of deciding each link wrongly.
    """

    shape: tuple[int, ...]
    n_columns: Length = traced()
    missed_link_cost: Scalar = traced()
    wrong_link_cost: Scalar = traced()
    loss_weights: ArrayLike | None = traced()

    def decode(self, scores: Float[Array, "R C"]) -> _Choices:
        rows, columns = self._mark_real()
        return matching(jnp.where(rows[:, None] & columns[None, :], scores, 0))

    def parts(self, y: _Choices) -> Bool[Array, "R C"]:
        return jax.nn.one_hot(y, self.shape[1], dtype=bool)

    def costs(self, y_true: _Choices) -> tuple[Float[Array, "R C"], Loss]:
        truth = self.parts(y_true)
        costs = self._weigh_errors(truth)
        return jnp.where(truth, -costs, costs), jnp.sum(jnp.where(truth, costs, 0))

    def loss(self, y_true: _Choices, y: _Choices) -> Loss:
        truth = self.parts(y_true)
        return jnp.sum(jnp.where(truth != self.parts(y), self._weigh_errors(truth), 0))

    def find_faults(self, y: _Choices, mask: _Masks) -> list[Fault]:
        rows, columns = mask
        links = self.parts(y) & rows[:, None] & columns[None, :]
        is_first_user = (links & (links.cumsum(axis=0) == 1)).any(axis=1)
        wanted = (
            f"must be -1, or a real column from 0 to {len(columns) - 1} that no earlier row has"
        )
        return [Fault(rows & (y != -1) & ~is_first_user, (wanted,))]

    def screen(self, y: _Choices) -> tuple[_Choices, Bool[Array, ""]]:
        rows, columns = self._mark_real()
        return checked_labels(y, columns.sum(dtype=jnp.int32), rows, item="row", least=-1)

    def close_holes(
        self, scores: Float[Array, "R C"], y: _Choices, mask: _Masks
    ) -> tuple[Self, Float[Array, "R C"], _Choices]:
        """Nothing needs to move, since a row or a column with no allowed link is as if absent."""
        rows, columns = mask
        allowed = jnp.where(rows[:, None] & columns[None, :], scores, -jnp.inf)
        return self, allowed, jnp.where(rows, y, -1)

    def _mark_real(self) -> _Masks:
        rows = is_real(self.length, self.shape[0], "n_rows")
        return rows, is_real(self.n_columns, self.shape[1], "n_columns")

    def _weigh_errors(self, truth: Bool[Array, "R C"]) -> Float[Array, "R C"]:
        """The cost of deciding each link wrongly."""
        costs = jnp.where(truth, self.missed_link_cost, self.wrong_link_cost)
        return costs if self.loss_weights is None else costs * jnp.asarray(self.loss_weights, float)


def matching_hinge(
    scores: Float[ArrayLike, "*batch R C"],
    labels: Int[ArrayLike, "*batch R"],
    *,
    row_mask: Bool[ArrayLike, "*batch R"] | None = None,
    column_mask: Bool[ArrayLike, "*batch C"] | None = None,
    missed_link_cost: float = 1.0,
    wrong_link_cost: float = 1.0,
) -> Float[Array, "*batch"]:
    """The structured hinge of one-to-one links: ``max_y [cost(y) + score(y)] - score(labels)``.

    Here ``score(y)`` sums the scores of the links of ``y``, and any row or column may have none
    (Taskar, Lacoste-Julien and Klein 2005). A row that is linked to the wrong column pays both
    costs.

    Args:
        scores: ``(..., R, C)`` the score of each link. Minus infinity forbids one.
        labels: ``(..., R)`` the true column of each row, or -1 for none. No column is used twice.
        row_mask: ``(..., R)`` booleans, true at the real rows. The others are as if absent,
            whatever they hold.
        column_mask: ``(..., C)`` the same for columns. Masked ones still count in the numbering.
        missed_link_cost: the cost of leaving out a true link.
        wrong_link_cost: the cost of making a link that is not true.

    Returns:
        ``(...)`` a loss for each example.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.array([[3.0, -2.0], [-2.0, -0.5]])
    >>> float(ssvmjax.losses.matching_hinge(scores, jnp.array([0, -1])))
    0.5
    """
    scores = losses.as_scores("scores", scores, "rows", "columns")
    shape, (n_rows, n_columns) = scores.shape[:-2], scores.shape[-2:]
    labels = losses.as_labels(labels, shape, (n_rows,))
    rows = losses.as_mask("row_mask", row_mask, shape, (n_rows,))
    columns = losses.as_mask("column_mask", column_mask, shape, (n_columns,))
    matchings = Matchings(
        shape=(n_rows, n_columns),
        missed_link_cost=losses.as_cost("missed_link_cost", missed_link_cost),
        wrong_link_cost=losses.as_cost("wrong_link_cost", wrong_link_cost),
    )
    return hinge(Batch(matchings, shape, scores, labels, (rows, columns)))
