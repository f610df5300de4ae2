"""The objective and its optimum, by enumeration and an interior-point QP solver."""

import clarabel
import jax
import numpy as np
import scipy.sparse


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]).astype(float)


def nonnegative(model):
    """For each weight, whether it must not be negative."""
    zeros = model.init()
    mask = model.nonnegative() if hasattr(model, "nonnegative") else None
    mask = jax.tree.map(lambda _: False, zeros) if mask is None else mask
    return jax.tree.map(lambda m, v: np.broadcast_to(m, v.shape), mask, zeros)


def random_params(model, rng, dtype, scale=1.0):
    def draw(mask):
        values = scale * rng.normal(size=mask.shape)
        return np.asarray(np.where(mask, np.abs(values), values), dtype)

    return jax.tree.map(draw, nonnegative(model))


def planes(case, x, y_true):
    """``Phi(x, y_true) - Phi(x, y)`` and the loss, for every output ``y``."""
    truth, outputs = flat(case.feature(x, y_true)), list(case.outputs(x))
    psi = np.array([truth - flat(case.feature(x, y)) for y in outputs])
    return psi, np.array([case.loss(x, y_true, y) for y in outputs], float)


def hinge(case, params, x, y_true):
    psi, losses = planes(case, x, y_true)
    return np.max(losses - psi @ flat(params))


def objective(case, params, xs, ys, lam, weights=1.0):
    hinges = np.array([hinge(case, params, x, y) for x, y in zip(xs, ys, strict=True)])
    return lam / 2 * np.sum(flat(params) ** 2) + np.mean(weights * hinges)


def optimum(case, xs, ys, lam, weights=1.0):
    """The minimum over weights and slacks, with one constraint for each output of each example."""
    psis, losses = zip(*(planes(case, x, y) for x, y in zip(xs, ys, strict=True)), strict=True)
    n, size = len(psis), psis[0].shape[1]
    slacks = scipy.sparse.block_diag([scipy.sparse.coo_array(np.ones((len(p), 1))) for p in psis])
    constraints = -scipy.sparse.hstack([np.vstack(psis), slacks], format="csc")
    signs = -scipy.sparse.eye_array(size, size + n, format="csr")[flat(nonnegative(case.model)) > 0]
    constraints = scipy.sparse.vstack([constraints, signs], format="csc")
    limits = np.concatenate([*losses, np.zeros(signs.shape[0])])
    quadratic = scipy.sparse.diags_array([lam] * size + [0.0] * n, format="csc")
    linear = np.concatenate([np.zeros(size), weights * np.ones(n) / n])
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-10, 1e-10
    cones = [clarabel.NonnegativeConeT(constraints.shape[0])]
    solution = clarabel.DefaultSolver(
        quadratic, linear, constraints, -limits, cones, settings
    ).solve()
    assert solution.status == clarabel.SolverStatus.Solved
    return solution.obj_val


def lp_optimum(unary, edges, pairwise):
    """The LP over the local polytope, written out row by row for an interior-point solver."""
    nodes = np.arange(unary.size).reshape(unary.shape)
    tables = unary.size + np.arange(pairwise.size).reshape(pairwise.shape)
    unit = np.eye(unary.size + pairwise.size)
    rows = [unit[node].sum(axis=0) for node in nodes]
    for (i, j), table in zip(edges, tables, strict=True):
        rows += [*(unit[table].sum(axis=1) - unit[nodes[i]])]
        rows += [*(unit[table].sum(axis=0) - unit[nodes[j]])]
        if i == j:
            rows += [*unit[table[~np.eye(len(table), dtype=bool)]]]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        scipy.sparse.csc_array(unit.shape),
        -np.append(unary, pairwise).astype(float),
        scipy.sparse.csc_array(np.vstack([rows, -unit])),
        (np.arange(len(rows) + len(unit)) < len(nodes)).astype(float),
        [clarabel.ZeroConeT(len(rows)), clarabel.NonnegativeConeT(len(unit))],
        settings,
    ).solve()
    assert solution.status == clarabel.SolverStatus.Solved
    return -solution.obj_val
