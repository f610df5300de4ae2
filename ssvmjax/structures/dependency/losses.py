"""The losses of a dependency tree. Shapes: N nodes, of which node 0 is the root."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.hinge import score_parts
from ssvmjax.structures import losses as common
from ssvmjax.structures.common.lattice import safe_max
from ssvmjax.structures.dependency.arborescence import arborescence
from ssvmjax.structures.dependency.arcs import ArcScores, Heads, checked_arcs
from ssvmjax.structures.dependency.eisner import eisner, inside_outside
from ssvmjax.structures.dependency.heads import is_tree
from ssvmjax.structures.dependency.matrix_tree import matrix_tree


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Rules:
    """Which trees are allowed."""

    projective: bool
    single_root: bool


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
    return _map_batch(_hinge, scores, labels, mask, _Rules(bool(projective), bool(single_root)))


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
    return _map_batch(_crf, scores, labels, mask, _Rules(bool(projective), bool(single_root)))


def _map_batch(
    loss: Callable[..., Array],
    scores: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
    rules: _Rules,
) -> Array:
    """Check the arguments, and run `loss` on each sentence."""
    scores = common.as_square_scores(scores, "nodes")
    batch, size = scores.shape[:-2], scores.shape[-1]
    labels = common.as_labels("labels", labels, batch, (size,))
    mask = common.as_mask("mask", mask, batch, (size,))

    verdicts = common.map_examples(_judge_heads, batch, labels, mask, rules=rules)
    demands = (
        f"must be 0 or a real word up to {size - 1}, or be masked",
        "must lead from each word to the root, with no cycle",
        "must hang one word from the root, unless single_root=False",
        "must have no arcs that cross, unless projective=False",
    )
    for is_good, wanted in zip(verdicts, demands, strict=True):
        common.check_labels("labels", labels, is_good, wanted)
    is_valid = verdicts[0].all(axis=-1) & verdicts[-1]
    return common.map_examples(loss, batch, scores, labels, mask, is_valid, rules=rules)


def _judge_heads(heads: Heads, mask: Bool[Array, " N"], rules: _Rules) -> tuple[Array, ...]:
    """Which heads are real nodes. Then whether they form a tree, as each rule is added in turn."""
    is_word, is_real = mask.at[0].set(False), mask.at[0].set(True)
    is_node = (heads >= 0) & (heads < len(heads)) & is_real[heads]
    check = functools.partial(is_tree, heads, is_word)
    return (
        ~is_word | is_node,
        check(projective=False, single_root=False),
        check(projective=False, single_root=rules.single_root),
        check(projective=rules.projective, single_root=rules.single_root),
    )


def _close_holes(
    scores: ArcScores, heads: Heads, mask: Bool[Array, " N"]
) -> tuple[ArcScores, Bool[Array, "N N"], Int[Array, ""]]:
    """The centred scores and the true arcs, with the real nodes first, and how many those are."""
    is_real = mask.at[0].set(True)
    order, length = common.order_real_first(is_real), is_real.sum()
    scores, is_word = checked_arcs(scores[order][:, order], length)
    truth = (order[:, None] == heads[order][None, :]) & is_word[None, :]
    return scores - safe_max(scores, axis=0), truth, length


def _hinge(
    scores: ArcScores,
    heads: Heads,
    mask: Bool[Array, " N"],
    is_valid: Bool[Array, ""],
    rules: _Rules,
) -> Float[Array, ""]:
    scores, truth, length = _close_holes(scores, heads, mask)
    decode = eisner if rules.projective else arborescence
    best = decode(scores + ~truth, length=length, single_root=rules.single_root)
    rival = jax.nn.one_hot(best, len(best), dtype=bool, axis=0)
    loss = common.hinge_of_parts(scores, truth, rival, jnp.sum(rival & ~truth))
    is_forbidden = jnp.any(truth & jnp.isneginf(scores))
    return common.mark_faults(loss, scores, is_valid=is_valid, is_forbidden=is_forbidden)


def _crf(
    scores: ArcScores,
    heads: Heads,
    mask: Bool[Array, " N"],
    is_valid: Bool[Array, ""],
    rules: _Rules,
) -> Float[Array, ""]:
    scores, truth, length = _close_holes(scores, heads, mask)
    marginals = inside_outside if rules.projective else matrix_tree
    total = common.log_partition(
        functools.partial(marginals, single_root=rules.single_root), scores, length=length
    )
    true_score = score_parts(scores, truth)
    return common.mark_faults(
        total - true_score, scores, is_valid=is_valid, is_forbidden=jnp.isneginf(true_score)
    )
