"""The losses of a chain that also scores each three labels in a row.

Shapes: T positions, K labels.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures import losses as common
from ssvmjax.structures.chain import sequence_losses as sequences
from ssvmjax.structures.common.lattice import safe_max
from ssvmjax.structures.second_order.decoders import second_order_marginals, second_order_viterbi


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
    return _map_batch(_hinge, unary, transitions, triples, labels, mask)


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
    return _map_batch(_crf, unary, transitions, triples, labels, mask)


def _map_batch(
    loss: Callable[..., Array],
    unary: ArrayLike,
    transitions: ArrayLike,
    triples: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
) -> Array:
    """Check the arguments, and run `loss` on each sequence."""
    unary, labels, mask, is_good = sequences.as_labelled(unary, labels, mask)
    batch, n_labels = unary.shape[:-2], unary.shape[-1]
    transitions = common.as_table("transitions", transitions, n_labels, 2)
    triples = common.as_table("triples", triples, n_labels, 3)
    triples -= safe_max(triples, axis=(0, 1, 2))
    unary = unary.astype(jnp.promote_types(unary.dtype, triples.dtype))
    return common.map_examples(
        loss, batch, unary, labels, mask, is_good, transitions=transitions, triples=triples
    )


def _hinge(
    unary: Float[Array, "T K"],
    labels: Int[Array, " T"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Float[Array, "K K"],
    triples: Float[Array, "K K K"],
) -> Float[Array, ""]:
    chain, labels = sequences.close_holes(unary, transitions, labels, mask)
    is_wrong = ~jax.nn.one_hot(labels, unary.shape[1], dtype=bool)
    augmented = chain._replace(unary=chain.unary + is_wrong)
    rival = second_order_viterbi(
        *jax.lax.stop_gradient((*augmented.scores, triples)), length=chain.length
    )
    truth = _score_positions(chain, triples, labels)
    loss = common.clip_at_zero(jnp.sum(_score_positions(augmented, triples, rival) - truth))
    return common.mark_faults(
        loss, *chain.scores, triples, is_valid=is_good.all(), is_forbidden=jnp.isneginf(truth).any()
    )


def _crf(
    unary: Float[Array, "T K"],
    labels: Int[Array, " T"],
    mask: Bool[Array, " T"],
    is_good: Bool[Array, " T"],
    transitions: Float[Array, "K K"],
    triples: Float[Array, "K K K"],
) -> Float[Array, ""]:
    chain, labels = sequences.close_holes(unary, transitions, labels, mask)
    scores, truth = (*chain.scores, triples), _score_positions(chain, triples, labels).sum()
    loss = common.log_partition(second_order_marginals, *scores, length=chain.length) - truth
    return common.mark_faults(
        loss, *scores, is_valid=is_good.all(), is_forbidden=jnp.isneginf(truth)
    )


def _score_positions(
    chain: sequences.Lattice, triples: Float[Array, "K K K"], path: Int[Array, " T"]
) -> Float[Array, " T"]:
    """What each position adds to a path's score, with the triple that ends there."""
    positions = jnp.arange(len(path))
    ending = triples[jnp.roll(path, 2), jnp.roll(path, 1), path]
    has_triple = (positions >= 2) & (positions < chain.length)
    return chain.score_positions(path) + jnp.where(has_triple, ending, 0)
