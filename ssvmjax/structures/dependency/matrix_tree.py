"""Sums over all dependency trees, whose arcs may cross. Shapes: N nodes, the root included.

The sum is a determinant. LU factorisation would subtract nearly equal numbers wherever a cycle
scores well, and lose every digit. So the words are eliminated in a way that only ever adds
(Grassmann, Taksar and Heyman 1985), which can be done on logarithms.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ssvmjax.structures.common.checks import Length
from ssvmjax.structures.common.lattice import argmax, safe_logsumexp
from ssvmjax.structures.dependency.arcs import ArcScores, Words, checked_arcs, with_marginals


def matrix_tree(
    scores: Float[Array, "N N"],
    *,
    length: Length = None,
    single_root: bool = True,
) -> tuple[Float[Array, ""], Float[Array, "N N"]]:
    """The marginals of ``p(tree) = exp(score(tree)) / Z``, over all dependency trees.

    ``Z`` is a minor of the Laplacian of ``exp(scores)``, by the matrix-tree theorem (Koo,
    Globerson, Carreras and Collins 2007). The score and the arguments are those of `arborescence`.
    It takes ``O(N^3)`` steps, and as much memory, and scores of any size keep their precision.

    Returns:
        ``log Z``, and the ``(N, N)`` probability of each arc, which is zero on padding. If no tree
        is allowed, they are minus infinity and zeros.

    >>> import jax.numpy as jnp, ssvmjax
    >>> log_z, arcs = ssvmjax.decoders.matrix_tree(jnp.zeros((4, 4)))
    >>> round(float(jnp.exp(log_z))), (9 * arcs[0]).round().tolist()
    (9, [0.0, 3.0, 3.0, 3.0])
    """
    found: tuple[Array, Array] = _marginals(*checked_arcs(scores, length), bool(single_root))
    return found


@functools.partial(jax.jit, static_argnums=2)
def _marginals(scores: ArcScores, is_word: Words, single_root: bool) -> tuple[Array, Array]:
    return with_marginals(lambda scores: _log_partition(scores, is_word, single_root), scores)


def _log_partition(scores: ArcScores, is_word: Words, single_root: bool) -> Float[Array, ""]:
    """The sum of the logs of the pivots. A word's pivot is the total weight that enters it."""
    nodes = jnp.arange(len(scores))

    def eliminate(scores: ArcScores, n_left: Array) -> tuple[ArcScores, Array]:
        # Trees with one root are those that remain as the root's arcs grow very weak. In that
        # limit, they add nothing to any pivot but the last.
        entering = jnp.where(single_root & (n_left > 1) & (nodes == 0)[:, None], -jnp.inf, scores)
        word = argmax(entering.max(axis=0))
        pivot = safe_logsumexp(entering[:, word])
        # Each path h -> word -> m adds to the arc h -> m.
        shares = scores[:, word] - jnp.where(jnp.isneginf(pivot), 0, pivot)
        joined = safe_logsumexp(jnp.stack([scores, shares[:, None] + scores[word][None, :]]))
        stays = nodes != word
        is_arc = stays[:, None] & stays[None, :] & (nodes[:, None] != nodes[None, :])
        return jnp.where(is_arc, joined, -jnp.inf), jnp.where(n_left > 0, pivot, 0)

    step = jax.checkpoint(eliminate, prevent_cse=False)  # type: ignore[attr-defined]
    _, pivots = jax.lax.scan(step, scores, is_word.sum() - nodes[:-1])
    return jnp.sum(pivots)
