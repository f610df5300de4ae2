"""The losses of a dependency tree. Shapes: N nodes, of which node 0 is the root."""

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.structures.dependency.structure import Trees
from ssvmjax.structures.losses import as_batch, as_square_scores, crf, hinge


def dependency_tree_hinge(
    scores: Float[ArrayLike, "*batch N N"],
    labels: Int[ArrayLike, "*batch N"],
    *,
    mask: Bool[ArrayLike, "*batch N"] | None = None,
    projective: bool = False,
    single_root: bool = True,
) -> Float[Array, "*batch"]:
    """The hinge of a dependency tree: ``max_y [errors(y) + score(y)] - score(labels)``.

    Here ``score(y) = sum_m scores[y_m, m]``, and ``errors`` counts the words with the wrong head
    (McDonald, Pereira, Ribarov and Hajic 2005).

    Args:
        scores: ``(..., N, N)`` the score of head ``h`` for word ``m``, at ``[h, m]``. Node 0 is the
            root. Minus infinity forbids an arc. Column 0 and the diagonal are not read.
        labels: ``(..., N)`` the head of each node. That of the root is not read.
        mask: ``(..., N)`` booleans, true at the real words. The others are as if absent, whatever
            they hold, but still count in the numbering. The root is real, whatever its entry.
        projective: whether to allow only trees whose arcs do not cross.
        single_root: whether exactly one word hangs from the root, or else any number.

    Returns:
        ``(...)`` a loss for each sentence; 0 for one with no word.

    >>> import jax.numpy as jnp, ssvmjax
    >>> scores = jnp.zeros((3, 3)).at[2, 1].set(1.5)
    >>> float(ssvmjax.losses.dependency_tree_hinge(scores, jnp.array([-1, 2, 0])))
    0.5
    """
    trees = Trees(projective=bool(projective), single_root=bool(single_root))
    return hinge(as_batch(trees, as_square_scores(scores, "nodes"), labels, mask))


def dependency_tree_crf(
    scores: Float[ArrayLike, "*batch N N"],
    labels: Int[ArrayLike, "*batch N"],
    *,
    mask: Bool[ArrayLike, "*batch N"] | None = None,
    projective: bool = False,
    single_root: bool = True,
) -> Float[Array, "*batch"]:
    """The CRF loss of a dependency tree: ``log sum_y exp(score(y)) - score(labels)``.

    The sum is by the matrix-tree theorem (Koo, Globerson, Carreras and Collins 2007), or by the
    inside algorithm for projective trees. The score and the arguments are those of
    `dependency_tree_hinge`.

    Returns:
        ``(...)`` a loss for each sentence; 0 for one with no word.

    >>> import jax.numpy as jnp, ssvmjax
    >>> loss = ssvmjax.losses.dependency_tree_crf(jnp.zeros((4, 4)), jnp.array([-1, 2, 0, 2]))
    >>> round(float(jnp.exp(loss)))  # one of nine trees
    9
    """
    trees = Trees(projective=bool(projective), single_root=bool(single_root))
    return crf(as_batch(trees, as_square_scores(scores, "nodes"), labels, mask))
