"""The best binary labels of a graph whose edges favour agreement. Shapes: N nodes, E edges."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from ssvmjax.structures.graph.edges import checked_edges, checked_scores
from ssvmjax.structures.graph.min_cut import best_subset
from ssvmjax.utils.callbacks import call_stacked
from ssvmjax.utils.trees import is_known

# Small graphs are cut side by side as one of about this many edges, to share SciPy's overhead.
_EDGES_AT_ONCE = 16_000


def graph_cut(
    unary: Float[Array, "N 2"], edges: Int[Array, "E 2"], weights: Float[Array, " E"]
) -> Int[Array, " N"]:
    """The 0/1 labels that maximise ``sum_i unary[i, y_i] - sum_e weights[e] [e is cut]``.

    An edge is cut if its two nodes differ in label. The answer is exact on any graph, whatever the
    sizes of the scores. It is a minimum cut (Greig, Porteous and Seheult 1989), which SciPy's
    maximum flow finds on the host.

    Args:
        unary: ``(N, 2)`` finite scores of each label at each node.
        edges: ``(E, 2)`` pairs of nodes. Repeated edges add up. A self-loop is never cut, so
            ``(0, 0)`` serves as padding.
        weights: ``(E,)`` finite and not negative.

    Returns:
        ``(N,)`` labels; on a tie, those with the fewest ones. A node out of range, a negative
        weight or a score that is not finite raises `ValueError` or, where `jax.jit` or `jax.vmap`
        hides the values, makes every label -1.

    >>> import jax.numpy as jnp, ssvmjax
    >>> unary = jnp.array([[0.0, 3.0], [1.0, 0.0], [2.0, 0.0]])
    >>> edges, weights = jnp.array([[0, 1], [1, 2]]), jnp.array([2.0, 0.5])
    >>> ssvmjax.decoders.graph_cut(unary, edges, weights).tolist()
    [1, 1, 0]
    """
    if is_known(weights) and (negative := np.flatnonzero(np.asarray(weights) < 0)).size:
        value = np.ravel(weights)[negative[0]]
        raise ValueError(f"edge {negative[0]} has weight {value:g}, but must not be negative")
    unary, weights = checked_scores(unary=unary, weights=weights)
    if unary.shape[1:] != (2,):
        raise ValueError(f"unary has shape {unary.shape}, but needs shape (nodes, 2)")
    edges = checked_edges(edges, len(unary))
    if weights.shape != (len(edges),):
        raise ValueError(f"weights has shape {weights.shape}, but there are {len(edges)} edges")
    if len(edges) == 0:
        return jnp.where(jnp.isfinite(unary).all(), jax.lax.argmax(unary, 1, jnp.int32), -1)
    declared = jax.ShapeDtypeStruct((len(unary),), jnp.int32)
    labels: Array = call_stacked(_cut_batch, declared, unary, edges, weights)
    return labels


def _cut_batch(unary: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> Int[np.ndarray, "B N"]:
    size, step = unary.shape[1], max(1, _EDGES_AT_ONCE // edges.shape[1])
    valid = np.isfinite(unary).all((1, 2)) & ((edges >= 0) & (edges < size)).all((1, 2))
    numbers = np.flatnonzero(valid & (np.isfinite(weights) & (weights >= 0)).all(1))
    labels = np.full(unary.shape[:2], -1, np.int32)
    for start in range(0, len(numbers), step):
        group = numbers[start : start + step]
        gains = np.subtract(unary[group, :, 1], unary[group, :, 0], dtype=np.float64)
        joined = edges[group] + size * np.arange(len(group), dtype=np.int32)[:, None, None]
        chosen = best_subset(gains.ravel(), joined.reshape(-1, 2), weights[group].ravel())
        labels[group] = chosen.reshape(-1, size)
    return labels
