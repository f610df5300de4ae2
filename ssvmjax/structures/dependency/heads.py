"""Which vectors of heads are dependency trees. Shapes: N nodes, of which node 0 is the root."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int
from numpy.typing import NDArray

from ssvmjax.utils import validation
from ssvmjax.utils.errors import InputError, Option


def checked_tree(y: Any, size: int, *, projective: bool, single_root: bool) -> NDArray[np.int32]:
    """`y` as the heads of `size` nodes, on the host, or else an error that names the fault."""
    heads = validation.real_array("the heads", y)
    if heads.shape != (size,) or heads[0] != -1:
        found = f"start with {heads[0]}" if heads.shape == (size,) else f"have shape {heads.shape}"
        raise ValueError(
            f"the heads {found}, but must be -1 for the root and then a head for each of the "
            f"{size - 1} words"
        )
    if not (is_node := np.isin(heads[1:], np.arange(size))).all():
        word = 1 + is_node.argmin()
        raise ValueError(f"word {word} has head {heads[word]}, but needs one from 0 to {size - 1}")
    heads, is_word = heads.astype(np.int32), np.arange(size) > 0
    if (stranded := np.flatnonzero(_is_stranded(heads, is_word, np))).size:
        raise ValueError(
            f"the heads from word {stranded[0]} lead into a cycle, and not to the root"
        )
    if single_root and len(tops := np.flatnonzero(heads == 0)) > 1:
        raise ValueError(
            f"words {tops[0]} and {tops[1]} both hang from the root, which needs single_root=False"
        )
    if projective and (crossing := np.argwhere(_do_cross(heads, is_word, np))).size:
        first, second = (f"{heads[word]} -> {word}" for word in crossing[0])
        raise InputError(
            f"the tree is not projective: the arcs {first} and {second} cross. Leave the sentence "
            "out, or ",
            Option("projective", "False", before="use "),
        )
    return heads


def is_tree(
    heads: Int[Array, " N"], is_word: Bool[Array, " N"], *, projective: bool, single_root: bool
) -> Bool[Array, ""]:
    """`checked_tree` for traced heads, once each word's head is known to be a real node."""
    is_faulty = jnp.any(_is_stranded(heads, is_word, jnp))
    if single_root:
        is_faulty |= jnp.sum(is_word & (heads == 0)) > 1
    if projective:
        is_faulty |= jnp.any(_do_cross(heads, is_word, jnp))
    return ~is_faulty


def _is_stranded(heads: Any, is_word: Any, xp: Any) -> Any:
    """``(N,)`` true at the words from which the heads never lead to the root."""
    ancestors, n_rounds = xp.where(is_word, heads, 0), (len(heads) - 1).bit_length()
    if xp is jnp:  # a loop compiles as one step
        return jax.lax.fori_loop(0, n_rounds, lambda _, above: above[above], ancestors) != 0
    for _ in range(n_rounds):  # each round looks twice as far up
        ancestors = ancestors[ancestors]
    return ancestors != 0


def _do_cross(heads: Any, is_word: Any, xp: Any) -> Any:
    """``(N, N)`` true where the second word's arc starts under the first's and ends beyond it."""
    nodes = xp.arange(len(heads))
    heads = xp.where(is_word, heads, nodes)
    left, right = xp.minimum(heads, nodes), xp.maximum(heads, nodes)
    starts_under = (left[:, None] < left[None, :]) & (left[None, :] < right[:, None])
    return starts_under & (right[:, None] < right[None, :])
