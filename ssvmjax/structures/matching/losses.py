"""The loss of a bipartite matching. Shapes: R rows, C columns."""

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses
from ssvmjax.structures.losses import Batch, hinge
from ssvmjax.structures.matching.structure import Matchings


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
