"""The minimum cut for real capacities, on the host. Shapes: N nodes, E edges.

SciPy's maximum flow takes 32-bit integers. So each round sends the flow that the leading bits of
the capacities allow. What is left across the cut that it finds bounds the flow still to come, and
no arc with more room than that can be cut. That settles nearly every node; the next round works on
the others, at a finer unit. The result is exact, however the capacities differ in size.
"""

import math

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csgraph, csr_array

# An arc's room can reach its own capacity plus that of its reverse, and must fit an int32.
_BITS = 30


def best_subset(
    gains: Float[np.ndarray, " N"], edges: Int[np.ndarray, "E 2"], weights: Float[np.ndarray, " E"]
) -> Bool[np.ndarray, " N"]:
    """The smallest set with the highest sum of gains, less the weight of its boundary."""
    gains, weights = gains.astype(np.float64), weights.astype(np.float64)
    size, real = len(gains), (weights > 0) & (edges[:, 0] != edges[:, 1])
    i, j, weights = edges[real, 0], edges[real, 1], weights[real]
    # A node whose gain outweighs all its edges takes its own side, and joins that terminal.
    pull = np.bincount(i, weights, size) + np.bincount(j, weights, size)
    inside, free = gains > pull, (gains <= pull) & (gains > -pull)
    places = _renumber_nodes(inside, free)
    nodes, source = np.flatnonzero(free), int(free.sum())
    own, rising = np.arange(source, dtype=np.int32), gains[nodes] > 0
    i, j = places[i], places[j]
    tails = np.concatenate([i, j, np.where(rising, source, own)])
    heads = np.concatenate([j, i, np.where(rising, own, source + 1)])
    capacities = np.concatenate([weights, weights, np.abs(gains[nodes])])
    inside[nodes] = _source_side(tails, heads, capacities, source, math.inf)
    return inside


def _renumber_nodes(inside: np.ndarray, free: np.ndarray) -> Int[np.ndarray, " N"]:
    """New node numbers: the free nodes in order, then the source, and then the sink."""
    numbers = np.cumsum(free, dtype=np.int32)
    return np.where(free, numbers - 1, numbers[-1] + ~inside)


def _source_side(
    tails: np.ndarray, heads: np.ndarray, capacities: np.ndarray, size: int, most: float
) -> Bool[np.ndarray, " size"]:
    """Which of `size` nodes lie with the source, node `size`, in a cut of less than `most`."""
    source, sink = size, size + 1
    useful = (tails != sink) & (heads != source) & ((tails < size) | (heads < size))
    if not (useful & (tails == source)).any():
        return np.zeros(size, bool)
    network = csr_array((capacities[useful], (tails[useful], heads[useful])), (size + 2, size + 2))
    np.minimum(network.data, most, out=network.data)
    unit = math.ldexp(1, max(math.frexp(network.data.max())[1] - _BITS, -1074))
    whole = _replace_values(network, (network.data / unit).astype(np.int32))
    room = network - csgraph.maximum_flow(whole, source, sink).flow * unit

    tails = np.repeat(np.arange(size + 2, dtype=np.int32), np.diff(room.indptr))
    side = _find_reachable(room, room.data >= unit, source)
    left = room.data[side[tails] & ~side[room.indices]].sum()
    if left > 0:
        wide = room.data > left
        inside = _find_reachable(room, wide, source)
        free = ~inside & ~_find_reachable(room.T, wide, sink)
        places = _renumber_nodes(inside, free)
        rest = places[tails], places[room.indices], room.data
        inside[free] = _source_side(*rest, int(free.sum()), 2 * left)
        side = inside
    return side[:size]


def _replace_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """A matrix with other values in the same places."""
    return type(matrix)((values, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def _find_reachable(network: csr_array, usable: np.ndarray, start: int) -> Bool[np.ndarray, " N"]:
    """Which nodes the usable arcs lead to from `start`."""
    paths = _replace_values(network, usable.astype(np.float64))
    paths.eliminate_zeros()
    reached = csgraph.breadth_first_order(paths, start, return_predecessors=False)
    return np.isin(np.arange(network.shape[0]), reached, kind="table")
