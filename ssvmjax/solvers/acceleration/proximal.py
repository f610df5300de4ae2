"""Proximal-point acceleration: each pass works on ``P(w) + kappa/2 |w - centre|^2``.

The extra term makes a pass behave as at the larger ``lam + kappa``, where dual ascent is quick.
The dual variables stay feasible for the original problem, so its certificate is untouched. That
problem's gap is the gap of the pass plus ``kappa^2 / (2 lam) |w - centre|^2``; `advance` tunes
`kappa` to keep the two in balance, and moves the centre. Both rules are empirical.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ssvmjax.packing.param_layout import Weights
from ssvmjax.solvers.common.dual import Number
from ssvmjax.utils import trees

_BALANCED = (0.25, 1.0)  # the proximal term's share of the gap, over the pass's own
_KAPPA_RANGE = (0.1, 1e5)  # in units of lam
_STRIDE_RANGE = (0.02, math.log(1.5))
_TUNED_PASSES = 150
_SLOWING, _SLOWEST = 0.7, 0.2


class Proximal(NamedTuple):
    """The extra term of the objective.

    Attributes:
        centre: the weights that it pulls towards.
        kappa: its strength.
        stride: the last change of ``log(kappa)``.
        pace: how far the centre moves towards a pass's average weights, from 0 to 1.
        least_gap: the lowest estimate of the gap so far.
    """

    centre: Weights
    kappa: Number
    stride: Number
    pace: Number
    least_gap: Number


def start(centre: Weights, kappa: Number) -> Proximal:
    """A term that is about to be tuned."""
    stride, pace, gap = (jnp.full_like(kappa, v) for v in (_STRIDE_RANGE[1], 1, jnp.inf))
    return Proximal(centre, kappa, stride, pace, gap)


def advance(term: Proximal, average: Weights, gap: Number, lam: Number, passes: Array) -> Proximal:
    """The term for the next pass, given this pass's average weights and summed block gaps."""
    move = trees.sub(average, term.centre)
    residual = term.kappa / lam * term.kappa / 2 * trees.dot(move, move)
    up, down = residual < _BALANCED[0] * gap, residual > _BALANCED[1] * gap
    direction = up.astype(lam.dtype) - down.astype(lam.dtype)
    # On tens of examples a fixed stride makes kappa swing for ever, so halve it at each reversal.
    size = jnp.abs(term.stride) * jnp.where(direction * term.stride < 0, 0.5, 1.2)
    stride = direction * jnp.clip(size, *_STRIDE_RANGE)
    # Slower swings survive that, so in a long run the tuning dies down.
    change = stride * jnp.minimum(_TUNED_PASSES / passes.astype(lam.dtype), 1) ** 3
    kappa = jnp.clip(term.kappa * jnp.exp(change), _KAPPA_RANGE[0] * lam, _KAPPA_RANGE[1] * lam)
    kappa = jnp.where(term.kappa > 0, kappa, lam)
    # The full pace is quickest on thousands of examples, but on fewer it ends in a cycle.
    improved = gap + residual < term.least_gap
    pace = jnp.where(improved, term.pace, jnp.maximum(_SLOWING * term.pace, _SLOWEST))
    centre = trees.add_scale(term.centre, pace, move)
    stride = jnp.where(up | down, stride, term.stride)
    return Proximal(centre, kappa, stride, pace, jnp.minimum(gap + residual, term.least_gap))


def weights(term: Proximal, dual_w: Weights, lam: Number) -> Weights:
    """The weights of the proximal problem at the dual point whose own weights are `dual_w`."""
    pull = term.kappa / (lam + term.kappa)
    return trees.add(trees.scale(lam / (lam + term.kappa), dual_w), trees.scale(pull, term.centre))
