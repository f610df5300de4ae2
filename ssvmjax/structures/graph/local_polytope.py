"""The LP of a pairwise graph, by HiGHS on the host. Shapes: N nodes, E edges, K labels.

Moving scores between an edge and its nodes changes no solution. Once they are moved well, most
nodes and edges agree on what is best for each alone, and only the region where they do not needs
an LP. If its solution keeps the preferred labels along its border, every part is at its own
optimum, so the whole is too. If not, the region grows.
"""

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

_TOLERANCE = 1e-10  # the least that HiGHS takes, as a share of the largest cost


def solve(
    unary: Float[np.ndarray, "N K"],
    edges: Int[np.ndarray, "E 2"],
    pairwise: Float[np.ndarray, "E K K"],
    shifts: Float[np.ndarray, "2*E K"],
) -> tuple[Float[np.ndarray, "N K"], Float[np.ndarray, "E K K"]]:
    """The best distributions, ``(N, K)`` and ``(E, K, K)``. Self-loops are ignored.

    `shifts` is ``(2E, K)``: what moves from each edge to its second node, and then to its first.
    Any values give the optimum; good ones give it sooner.
    """
    (first, second), real = edges.T, edges[:, 0] != edges[:, 1]
    usable = np.tile(real, 2)[:, None] & np.isfinite(shifts)
    to_second, to_first = np.split(np.where(usable, shifts, 0).astype(np.float64), 2)
    own, tables = unary.astype(np.float64), pairwise - to_first[:, :, None] - to_second[:, None, :]
    np.add.at(own, np.append(first, second), np.vstack([to_first, to_second]))
    own, tables = own.max(1, keepdims=True) - own, tables.max((1, 2), keepdims=True) - tables

    labels = own.argmin(axis=1)
    nodes = np.eye(own.shape[1])[labels]
    pairs = nodes[first, :, None] * nodes[second, None, :]
    region, unsettled = np.zeros((2, len(own)), bool)
    regrets = tables[np.arange(len(edges)), labels[first], labels[second]]
    unsettled[edges[real & (regrets > 0)]] = True
    while unsettled.any():
        region |= unsettled
        for _ in range(2):  # add a border that is two edges wide
            region[edges[region[edges].any(axis=1)]] = True
        inner, places = real & region[first] & region[second], np.cumsum(region) - 1
        nodes[region], pairs[inner] = _run_highs(own[region], places[edges[inner]], tables[inner])
        unsettled[:] = False
        unsettled[edges[real & ~inner]] = True
        unsettled &= nodes[np.arange(len(own)), labels] < 1 - _TOLERANCE
    return nodes, pairs


def _run_highs(own: np.ndarray, edges: np.ndarray, tables: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distributions with the least expected cost, from costs that are not all zero."""
    from scipy.optimize import linprog  # slow to import, and rarely needed

    costs, matrix = np.append(own, tables), _constraint_matrix(edges, *own.shape)
    solved = linprog(
        costs / costs.max(),
        A_eq=matrix,
        b_eq=np.arange(matrix.shape[0]) < len(own),
        method="highs-ds",
        options={"presolve": False, "dual_feasibility_tolerance": _TOLERANCE},
    )
    if not solved.success:
        raise RuntimeError(f"HiGHS did not solve the LP relaxation: {solved.message}")
    nodes, pairs = np.split(np.clip(solved.x, 0, 1), [own.size])
    return nodes.reshape(own.shape), pairs.reshape(tables.shape)


def _constraint_matrix(edges: Int[np.ndarray, "E 2"], size: int, k: int) -> scipy.sparse.csr_array:
    """The LP's constraints: the sum of each node, and then each edge's margins less its nodes."""
    nodes = np.arange(size * k).reshape(size, k)
    pairs = nodes.size + np.arange(len(edges) * k * k).reshape(-1, k, k)
    # The last margin of each edge follows from the others.
    summed = np.concatenate([pairs, pairs.mT[:, :-1]], axis=1).reshape(-1, k)
    wanted = np.concatenate([nodes[edges[:, 0]], nodes[edges[:, 1], :-1]], axis=1).reshape(-1, 1)
    columns = np.append(nodes, np.hstack([wanted, summed]))
    values = np.append(np.ones(nodes.size), np.tile([-1.0] + [1.0] * k, len(summed)))
    starts = np.append(k * np.arange(size), nodes.size + (k + 1) * np.arange(len(summed) + 1))
    return scipy.sparse.csr_array((values, columns, starts))
