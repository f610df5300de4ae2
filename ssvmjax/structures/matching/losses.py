"""The loss of a bipartite matching. Shapes: R rows, C columns."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses as common
from ssvmjax.structures.matching.decoder import matching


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
    scores = common.as_scores("scores", scores, "rows", "columns")
    batch, (n_rows, n_columns) = scores.shape[:-2], scores.shape[-2:]
    labels = common.as_labels("labels", labels, batch, (n_rows,))
    rows = common.as_mask("row_mask", row_mask, batch, (n_rows,))
    columns = common.as_mask("column_mask", column_mask, batch, (n_columns,))
    missed = common.as_cost("missed_link_cost", missed_link_cost)
    wrong = common.as_cost("wrong_link_cost", wrong_link_cost)

    real = rows[..., :, None] & columns[..., None, :]
    truth = real & _mark_links(labels, n_columns)
    is_first_user = truth & (truth.cumsum(axis=-2) == 1)
    is_good = ~rows | (labels == -1) | is_first_user.any(axis=-1)
    wanted = f"must be -1, or a real column from 0 to {n_columns - 1} that no earlier row has"
    common.check_labels("labels", labels, is_good, wanted)

    scores = jnp.where(real, scores, -jnp.inf)
    return common.map_examples(_hinge, batch, scores, truth, is_good, missed=missed, wrong=wrong)


def _hinge(
    scores: Float[Array, "R C"],
    truth: Bool[Array, "R C"],
    is_good: Bool[Array, " R"],
    missed: Float[Array, ""],
    wrong: Float[Array, ""],
) -> Float[Array, ""]:
    augmented = scores + jnp.where(truth, -missed, wrong)
    rival = _mark_links(matching(augmented), scores.shape[1])
    cost = missed * jnp.sum(truth & ~rival) + wrong * jnp.sum(rival & ~truth)
    loss = common.hinge_of_parts(scores, truth, rival, cost)
    is_forbidden = jnp.any(truth & jnp.isneginf(scores))
    return common.mark_faults(loss, scores, is_valid=is_good.all(), is_forbidden=is_forbidden)


def _mark_links(chosen: Int[Array, "*batch R"], n_columns: int) -> Bool[Array, "*batch R C"]:
    """True at each row's chosen column."""
    return jax.nn.one_hot(chosen, n_columns, dtype=bool)
