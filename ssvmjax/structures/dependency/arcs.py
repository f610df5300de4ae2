"""What the decoders of dependency trees share. Shapes: N nodes, of which node 0 is the root.

A tree is the ``(N,)`` head of each node, with -1 for the root and for padding.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.structures.common.checks import Length, count_real
from ssvmjax.structures.common.lattice import safe_max
from ssvmjax.utils import validation
from ssvmjax.utils.trees import float_dtype, is_known

ArcScores = Float[Array, "N N"]
Heads = Int[Array, " N"]
Words = Bool[Array, " N"]  # true at the real nodes other than the root


def checked_arcs(scores: ArcScores, length: Length) -> tuple[ArcScores, Words]:
    """The scores in float32 at least, with ``-inf`` where no arc can be, and the words."""
    scores = jnp.asarray(scores)
    if scores.ndim != 2 or scores.shape[0] != scores.shape[1] or scores.size == 0:
        raise ValueError(
            f"scores has shape {scores.shape}, but needs shape (nodes, nodes), the root included"
        )
    nodes, length = np.arange(len(scores)), count_real(length, len(scores))
    is_real, is_word = nodes < length, (nodes > 0) & (nodes < length)
    is_arc = is_real[:, None] & is_word[None, :] & (nodes[:, None] != nodes[None, :])
    scores = jnp.where(is_arc, scores.astype(float_dtype(scores)), -jnp.inf)
    if is_known(scores):
        allowed = np.where(np.isneginf(scores), 0, scores)
        if found := validation.first_unusable(allowed, scores.dtype):
            raise ValueError(f"scores{list(found[0])} is {found[1]}, but must be finite or -inf")
    return scores, jnp.asarray(is_word)


def heads_if_allowed(heads: Heads, scores: ArcScores, is_word: Words, single_root: bool) -> Heads:
    """The heads that a search ended with, or all -1 if even they break a rule."""
    chosen = scores[heads, jnp.arange(len(heads))]
    is_allowed = jnp.where(is_word, chosen > -jnp.inf, True).all() & (scores < jnp.inf).all()
    if single_root:
        is_allowed &= jnp.sum(is_word & (heads == 0)) <= 1
    return jnp.where(is_word & is_allowed, heads, -1)


def with_marginals(
    log_partition: Callable[[ArcScores], Float[Array, ""]], scores: ArcScores
) -> tuple[Float[Array, ""], ArcScores]:
    """``log Z`` and its gradient, which is the probability of each arc."""
    # Each word has one head, so a shift of its column changes no probability and saves precision.
    tops = safe_max(scores, axis=0)
    value, marginals = jax.value_and_grad(log_partition)(scores - tops)
    is_impossible = jnp.isneginf(value) | jnp.isneginf(scores) | (marginals < 0)
    return value + tops.sum(), jnp.where(is_impossible, 0, jnp.where(marginals > 1, 1, marginals))
