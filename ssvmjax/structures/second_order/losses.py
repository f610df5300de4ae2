"""The losses of a chain that also scores each three labels in a row.

Shapes: T positions, K labels.
"""

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses
from ssvmjax.structures.losses import Batch, crf, hinge
from ssvmjax.structures.second_order.structure import SecondOrderPaths


def second_order_chain_hinge(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "K K"],
    triples: Float[ArrayLike, "K K K"],
    labels: Int[ArrayLike, "*batch T"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The hinge of a second-order chain: ``max_y [errors(y) + score(y)] - score(labels)``.

    The score is that of `chain_hinge` plus ``sum_t triples[y_(t-2), y_(t-1), y_t]`` (Altun,
    Tsochantaridis and Hofmann 2003). The other arguments are as there, but all examples and
    positions share the ``(K, K)`` transitions and the ``(K, K, K)`` triples.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((3, 2)), jnp.zeros((2, 2)), jnp.zeros((2, 2, 2)).at[1, 0, 1].set(2.5)
    >>> float(ssvmjax.losses.second_order_chain_hinge(*scores, jnp.array([1, 0, 1])))
    0.5
    """
    return hinge(_read_batch(unary, transitions, triples, labels, mask))


def second_order_chain_crf(
    unary: Float[ArrayLike, "*batch T K"],
    transitions: Float[ArrayLike, "K K"],
    triples: Float[ArrayLike, "K K K"],
    labels: Int[ArrayLike, "*batch T"],
    *,
    mask: Bool[ArrayLike, "*batch T"] | None = None,
) -> Float[Array, "*batch"]:
    """The CRF loss of a second-order chain: ``log sum_y exp(score(y)) - score(labels)``.

    This is the negative log-likelihood of Lafferty, McCallum and Pereira (2001), with the score
    and the arguments of `second_order_chain_hinge`.

    Returns:
        ``(...)`` a loss for each sequence; 0 for one with no real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((3, 2)), jnp.zeros((2, 2)), jnp.zeros((2, 2, 2))
    >>> loss = ssvmjax.losses.second_order_chain_crf(*scores, jnp.array([1, 0, 1]))
    >>> round(float(jnp.exp(-loss)), 3)  # one of eight paths
    0.125
    """
    return crf(_read_batch(unary, transitions, triples, labels, mask))


def _read_batch(
    unary: ArrayLike,
    transitions: ArrayLike,
    triples: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
) -> Batch:
    """The checked arguments."""
    unary = losses.as_scores("unary", unary, "positions", "labels")
    n_labels = unary.shape[-1]
    batch = losses.as_batch(SecondOrderPaths(n_labels=n_labels), unary, labels, mask)
    tables = {
        "transitions": losses.as_table("transitions", transitions, n_labels, 2),
        "triples": losses.as_table("triples", triples, n_labels, 3),
    }
    return batch._replace(scores={"unary": unary}, tables=tables)
