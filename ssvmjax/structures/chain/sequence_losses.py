"""What the losses of chains share. Shapes: T positions, K labels."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses as common
from ssvmjax.structures.common.lattice import Transitions, centre_scores, mask_scores


class Lattice(NamedTuple):
    """One chain's centred scores, whose first `length` positions are the real ones."""

    unary: Float[Array, "T K"]
    transitions: Transitions
    length: Int[Array, ""]

    @property
    def scores(self) -> tuple[Float[Array, "T K"], Transitions]:
        return self.unary, self.transitions

    def score_positions(self, path: Int[Array, " T"]) -> Float[Array, " T"]:
        """What each position adds to a path's score: its label, and the transition into it."""
        positions = jnp.arange(len(path))
        if self.transitions.ndim == 2:
            steps = self.transitions[path[:-1], path[1:]]
        else:
            steps = self.transitions[positions[:-1], path[:-1], path[1:]]
        added = self.unary[positions, path] + jnp.pad(steps, (1, 0))
        return jnp.where(positions < self.length, added, 0)


def close_holes(
    unary: Float[Array, "T K"], transitions: Transitions, truth: Array, mask: Bool[Array, " T"]
) -> tuple[Lattice, Array]:
    """Move the real positions to the front, in the scores and in the truth."""
    unary, transitions = mask_scores(unary, transitions, None, None)
    order = common.order_real_first(mask)
    if transitions.ndim == 3:
        transitions = transitions[order[1:] - 1]
    unary, transitions, _ = centre_scores(unary[order], transitions, mask[order])
    return Lattice(unary, transitions, mask.sum()), truth[order]


def as_labelled(
    unary: ArrayLike, labels: ArrayLike, mask: ArrayLike | None, *, least: int = 0
) -> tuple[Array, Array, Array, Array]:
    """The checked scores, labels and mask, and where the labels are in their range."""
    unary = common.as_scores("unary", unary, "positions", "labels")
    batch, (size, n_labels) = unary.shape[:-2], unary.shape[-2:]
    labels = common.as_labels("labels", labels, batch, (size,))
    mask = common.as_mask("mask", mask, batch, (size,))
    is_good = common.check_range(labels, mask, n_labels, least=least)
    return unary, jnp.where(mask, labels, 0), mask, is_good


def map_chains(
    loss: Callable[..., Array], transitions: ArrayLike, unary: Array, *others: Array
) -> Float[Array, "*batch"]:
    """Check the transitions, and run ``loss(unary, *others, transitions)`` on each sequence."""
    batch, (size, n_labels) = unary.shape[:-2], unary.shape[-2:]
    transitions = common.as_scores("transitions", transitions, "labels", "labels")
    table = n_labels, n_labels
    if transitions.shape == table:
        return common.map_examples(loss, batch, unary, *others, transitions=transitions)
    if transitions.shape[-3:] not in ((size - 1, *table), (1, *table)):
        raise ValueError(
            f"transitions has shape {transitions.shape}, but {size} positions and {n_labels} "
            f"labels need shape {table} or (..., {size - 1}, {n_labels}, {n_labels})"
        )
    transitions = common.broadcast("transitions", transitions, batch, transitions.shape[-3:])
    by_position = jnp.broadcast_to(transitions, (*batch, size - 1, *table))
    return common.map_examples(loss, batch, unary, *others, by_position)
