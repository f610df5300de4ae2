"""What the decoders of graphs share: their arguments, checked. Shapes: N nodes, E edges, K labels.

A fault raises `ValueError` wherever the values are known. Traced values can raise nothing, so
there a decoder marks every entry of its answer with -1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import DisjointSet

from ssvmjax.core.model import Scores
from ssvmjax.structures.common.checks import checked_scores
from ssvmjax.utils import validation
from ssvmjax.utils.errors import InputError, Word
from ssvmjax.utils.trees import is_known


class PairwiseGraph(NamedTuple):
    """A pairwise graph whose self-loops have moved their scores to their nodes.

    Attributes:
        unary: the scores of the nodes.
        edges: node numbers, all in range.
        pairwise: the scores of the edges, zero at a self-loop.
        valid: whether the edges were in range as they were given.
    """

    unary: Float[Array, "N K"]
    edges: Int[Array, "E 2"]
    pairwise: Float[Array, "E K K"]
    valid: Bool[Array, ""]


def node_pairs(edges: ArrayLike, n_nodes: int, *, item: str = "node") -> Int[np.ndarray, "E 2"]:
    """`edges` on the host as ``(E, 2)`` whole numbers below `n_nodes`."""
    pairs = validation.real_array("edges", edges)
    pairs = pairs.reshape(0, 2) if pairs.shape == (0,) else pairs
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind == "b":
        raise ValueError(
            f"edges has shape {pairs.shape} and type {pairs.dtype}, but needs shape (edges, 2): "
            f"a pair of {item} numbers for each edge"
        )
    good = (pairs >= 0) & (pairs < n_nodes)
    if pairs.dtype.kind == "f":
        good &= pairs == np.floor(pairs)
    if not good.all():
        e = int(np.argmin(good.all(axis=1)))
        raise ValueError(
            f"edge {e} joins {pairs[e, 0]} and {pairs[e, 1]}, but the {n_nodes} {item}s are "
            "numbered by integers from 0"
        )
    return pairs.astype(np.int32, copy=False)


def first_loop(edges: Int[np.ndarray, "E 2"], n_nodes: int) -> int | None:
    """The first edge between two distinct nodes that earlier edges already connect, if any."""
    components = DisjointSet(range(n_nodes))
    for number, (i, j) in enumerate(edges.tolist()):
        if i != j and not components.merge(i, j):
            return number
    return None


def require_forest(edges: Int[np.ndarray, "E 2"], n_nodes: int, *advice: Word) -> None:
    """Refuse a graph with a loop, naming an edge of it."""
    if (e := first_loop(edges, n_nodes)) is not None:
        raise InputError(
            f"edge {e}, from {edges[e, 0]} to {edges[e, 1]}, closes a loop or repeats an edge, "
            "but exact decoding needs a tree or a forest. ",
            *advice,
        )


def checked_edges(edges: ArrayLike, n_nodes: int) -> Int[Array, "E 2"]:
    """``(E, 2)`` integers; refused if they are known and out of range."""
    if is_known(edges):
        return jnp.asarray(node_pairs(edges, n_nodes))
    array = jnp.asarray(edges)
    if array.shape[1:] != (2,) or not jnp.issubdtype(array.dtype, jnp.integer):
        raise ValueError(f"edges must be integers of shape (edges, 2), not {jax.typeof(array)}")
    if n_nodes == 0 and len(array):
        raise ValueError(f"there are {len(array)} edges but no nodes")
    return array.astype(jnp.promote_types(array.dtype, jnp.int32))


def checked_graph(unary: ArrayLike, edges: ArrayLike, pairwise: ArrayLike) -> PairwiseGraph:
    """The arguments of a decoder of pairwise graphs, checked."""
    unary, pairwise = checked_scores(unary=unary, pairwise=pairwise)
    return assemble_graph(unary, edges, pairwise)


def assemble_graph(unary: Array, edges: ArrayLike, pairwise: Array) -> PairwiseGraph:
    """`checked_graph` for scores that are taken on trust, and that keep their gradient."""
    if unary.ndim != 2 or unary.shape[1] == 0:
        raise ValueError(f"unary has shape {unary.shape}, but needs shape (nodes, labels)")
    edges = checked_edges(edges, len(unary))
    inside = (edges >= 0) & (edges < len(unary))
    edges, valid = jnp.where(inside, edges, 0).astype(jnp.int32), inside.all()
    shape = (len(edges), unary.shape[1], unary.shape[1])
    if pairwise.shape not in (shape, shape[1:]):
        raise ValueError(f"pairwise has shape {pairwise.shape}, but needs {shape} or {shape[1:]}")
    pairwise, loops = jnp.broadcast_to(pairwise, shape), edges[:, 0] == edges[:, 1]
    if len(edges):
        own = jnp.where(loops[:, None], jnp.diagonal(pairwise, axis1=1, axis2=2), 0)
        unary = unary.at[edges[:, 0]].add(own)
    return PairwiseGraph(unary, edges, jnp.where(loops[:, None, None], 0, pairwise), valid)


def argmax_nodes(graph: PairwiseGraph) -> Int[Array, " N"]:
    """Each node's best label, which is the answer if there are no edges."""
    return jax.lax.argmax(graph.unary, 1, jnp.int32)


def make_finite(scores: Scores, most_uses: Float[Array, ""] | float = 1.0) -> Scores:
    """Replace minus infinity, which a graph's decoders refuse, by a score too low to be chosen.

    `most_uses` bounds how often one output counts a score.
    """
    leaves = jax.tree.leaves(scores)
    total = sum(jnp.sum(jnp.where(jnp.isneginf(leaf), 0, jnp.abs(leaf))) for leaf in leaves)
    lowest = -most_uses * (1 + 4 * total)
    return jax.tree.map(lambda leaf: jnp.where(jnp.isneginf(leaf), lowest, leaf), scores)
