"""A sum of hinges, minimised by the interior-point method of Mehrotra (1992).

    min  strength/2 |w|^2 - pull.w + sum_i weight_i max(0, max_(j of i) loss_j - psi_j.w)

Each hinge has a variable ``xi_i``. Each of its planes, the zero plane included, has a slack
``s_j = xi_i + psi_j.w - loss_j >= 0`` and a multiplier ``a_j >= 0``. Shapes: N hinges, M planes
besides their N zero planes, which follow them in `a` and `s`; P weights.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.core.features import Matrix

Vector: TypeAlias = NDArray[np.float64]

_MOST_ITERATIONS = 80
_TO_BOUNDARY = 0.99  # the share of the way to the boundary that a step may go
_JITTER = 1e-13  # relative; it lets the factorisation survive rounding


@dataclasses.dataclass(frozen=True)
class Hinges:
    """The problem. `psi` is ``(M, P)``, dense or sparse, and `owner` names each plane's hinge."""

    strength: float
    pull: Vector
    psi: Matrix
    loss: Vector
    owner: NDArray[Any]
    weight: Vector

    @functools.cached_property
    def owners(self) -> NDArray[Any]:
        """The hinge of each plane, and then of each zero plane."""
        return np.concatenate([self.owner, np.arange(len(self.weight))])

    def with_zeros(self, values: Vector) -> Vector:
        """A value for each plane, and then 0 for each zero plane."""
        return np.concatenate([values, np.zeros(len(self.weight))])

    def total(self, values: Vector) -> Vector:
        """For each plane, the sum of the values of its hinge's planes."""
        sums = np.bincount(self.owners, values, len(self.weight))
        return np.asarray(sums[self.owners], np.float64)

    def combine(self, a: Vector) -> Vector:
        """``sum_j a_j psi_j``."""
        combined: Vector = a[: len(self.loss)] @ self.psi
        return combined


class Point(NamedTuple):
    """An iterate, or a step from one. The multipliers of a hinge add up to its weight."""

    w: Vector
    a: Vector
    s: Vector


def minimize(problem: Hinges, w: Vector, start_gap: float, enough: float) -> Point:
    """From about `start_gap` off the optimum, iterate until the gap is below `enough`."""
    if not len(problem.loss):
        return Point(problem.pull / problem.strength, np.zeros(0), np.zeros(0))
    point = best = _start(problem, w, start_gap)
    least_gap = np.inf
    for _ in range(_MOST_ITERATIONS):
        w, a, s = point
        unprojected = (problem.pull + problem.combine(a)) / problem.strength
        gap = float(a @ s + problem.strength / 2 * np.sum((w - unprojected) ** 2))
        if gap < least_gap:
            best, least_gap = point, gap
        if gap <= enough:
            break
        try:
            newton = _factorize(problem, point, problem.strength * (unprojected - w))
        except np.linalg.LinAlgError:  # rounding has the last word, and the caller sees the gap
            break
        # The predictor aims at a s = 0. How far it gets says how much centring is needed.
        predictor = newton(-a * s)
        reached = _advance(point, predictor, 1.0)
        target = float(np.mean(a * s) * (reached.a @ reached.s / (a @ s)) ** 3)
        target = max(target, enough / (4 * len(a)))
        corrector = newton(target - a * s - predictor.a * predictor.s)
        point = _advance(point, corrector, _TO_BOUNDARY)
    return best


def _start(problem: Hinges, w: Vector, gap: float) -> Point:
    """A point at `w` whose products ``a s`` are alike, and add up to about `gap`."""
    values, weight = problem.with_zeros(problem.loss - problem.psi @ w), problem.weight
    xi = np.zeros(len(weight))
    np.maximum.at(xi, problem.owners, values)
    s = (xi + gap / len(values) / weight)[problem.owners] - values
    return Point(w, weight[problem.owners] / s / problem.total(1 / s), s)


def _factorize(problem: Hinges, point: Point, residual: Vector) -> Callable[[Vector], Point]:
    """The Newton step that cancels the residual of `w`, as a function of the change in ``a s``."""
    d = point.a / point.s
    share = d / problem.total(d)
    factor = _cholesky(_normal_matrix(problem, d, share))

    def newton(change: Vector) -> Point:
        scaled = change / point.s
        free = scaled - share * problem.total(scaled)
        dw = scipy.linalg.cho_solve(factor, residual + problem.combine(free), check_finite=False)
        moved = problem.with_zeros(problem.psi @ dw)
        da = free - d * (moved - problem.total(share * moved))
        return Point(dw, da, (change - point.s * da) / point.a)

    return newton


def _normal_matrix(problem: Hinges, d: Vector, share: Vector) -> Vector:
    """``strength I + sum_j d_j (psi_j - m_i) (psi_j - m_i)^T``; ``m_i`` is a mean by `share`.

    With the mean shrunk by ``1 + sqrt(share of the zero plane)``, the zero planes need no rows.
    """
    size, owner = len(problem.loss), problem.owner
    shrunk = share[:size] / (1 + np.sqrt(share[size:]))[owner]
    average = scipy.sparse.csr_array(
        (shrunk, (owner, np.arange(size))), (len(problem.weight), size)
    )
    rows = problem.psi - (average @ problem.psi)[owner]
    rows = rows.toarray() if scipy.sparse.issparse(rows) else rows
    rows *= np.sqrt(d[:size, None])
    matrix: Vector = rows.T @ rows
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + _JITTER) + problem.strength)
    return matrix


def _cholesky(matrix: Vector) -> tuple[Vector, bool]:
    # NumPy's and SciPy's threads would compete, so NumPy does all the work that takes threads.
    return np.asarray(np.linalg.cholesky(matrix).T, np.float64), False


def _advance(point: Point, step: Point, share: float) -> Point:
    """The whole step, or this share of the way to where some `a` or `s` would reach zero."""
    steepest = max(np.max(-step.a / point.a, initial=0), np.max(-step.s / point.s, initial=0))
    length = share / max(steepest, share)
    return Point(*(value + length * change for value, change in zip(point, step, strict=True)))
