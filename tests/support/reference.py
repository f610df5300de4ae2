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


def objective(case, params, xs, ys, lam, weights=1.0, l1=0.0, prior=None):
    hinges = np.array([hinge(case, params, x, y) for x, y in zip(xs, ys, strict=True)])
    offset = flat(params) - (0 if prior is None else flat(prior))
    return lam / 2 * offset @ offset + l1 * abs(flat(params)).sum() + np.mean(weights * hinges)


def optimum(case, xs, ys, lam, weights=1.0, l1=0.0, prior=None, units=1.0):
    """The minimum over weights and slacks, with one constraint for each output of each example.

    The variables are ``(w - prior) * units``, the slacks and, with `l1`, bounds on ``|w| * units``.
    """
    psis, losses = zip(*(planes(case, x, y) for x, y in zip(xs, ys, strict=True)), strict=True)
    n, psi, size = len(psis), np.vstack(psis), psis[0].shape[1]
    prior, units = np.zeros(size) if prior is None else flat(prior), units * np.ones(size)
    slacks = scipy.sparse.block_diag([scipy.sparse.coo_array(np.ones((len(p), 1))) for p in psis])
    eye, is_signed = scipy.sparse.eye_array(size, format="csr"), flat(nonnegative(case.model)) > 0
    rows = [[psi / units, slacks], [eye[is_signed], None]]
    limits = [np.concatenate(losses) - psi @ prior, -(prior * units)[is_signed]]
    linear = [np.zeros(size), weights * np.ones(n) / n]
    if l1:
        rows = [*([*row, None] for row in rows), [-eye, None, eye], [eye, None, eye]]
        limits, linear = [*limits, prior * units, -prior * units], [*linear, l1 / units]
    constraints, linear = -scipy.sparse.block_array(rows, format="csc"), np.concatenate(linear)
    curvature = np.pad(lam / units**2, (0, len(linear) - size))
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-10, 1e-10
    cones = [clarabel.NonnegativeConeT(constraints.shape[0])]
    quadratic = scipy.sparse.diags_array(curvature, format="csc")
    solution = clarabel.DefaultSolver(
        quadratic, linear, constraints, -np.concatenate(limits), cones, settings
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
