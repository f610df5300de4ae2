"""Line searches on the dual. Shapes: B directions, one for each example of a batch."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ssvmjax.core.model import Parts
from ssvmjax.packing import sharding
from ssvmjax.packing.loops import map_examples
from ssvmjax.packing.param_layout import Weights
from ssvmjax.solvers.common.minibatch import Batch, PerExample
from ssvmjax.solvers.common.weights import Update, combine, compact
from ssvmjax.utils import trees

_ITERATIONS = 12

_Number = Float[Array, ""]


def line_search(slope: _Number, curvature: _Number) -> _Number:
    """The ``t`` in [0, 1] that maximises ``t slope - t^2 curvature / 2``."""
    step = best_step(slope, curvature)
    # XLA may recompute a cheap value for each of its users, rounding differently each time. Parts
    # and loss would then move by different steps, and the dual would be no bound. What comes out
    # of a loop, here of one turn or none, is computed once.
    turns = (slope > 0).astype(jnp.int32)
    once: _Number = jax.lax.fori_loop(0, turns, lambda *_: step, jnp.zeros_like(step))
    return once


def search_blocks(
    batch: Batch, gap: PerExample, move: Parts, lam: _Number
) -> tuple[PerExample, Update]:
    """The share of its `move` that each block should make, and the change of the weights.

    For one example with the direction ``d = weight Phi(move)``, the step is
    ``gamma = clip(lam n gap / |d|^2, 0, 1)`` and the change is ``gamma d / (lam n)``. The steps of
    a batch, and of the devices of a mesh, are chosen together, so that the dual never falls.
    """
    directions, scale = batch.directions(trees.scale_rows(batch.weight, move)), batch.n * lam
    gamma = _step_sizes(batch, scale * gap, directions)
    update = combine(batch, gamma / scale, directions).sum_over_devices()
    if not sharding.is_inside():
        return gamma, update
    # Each device's steps would be best alone. Together they may overshoot.
    shared = line_search(sharding.psum(jnp.sum(gamma * gap)) / scale, update.squared_norm())
    return shared * gamma, update.scale(shared)


def best_step(slope: _Number, curvature: _Number, xp: Any = jnp) -> Any:
    """`line_search` for a step that is used once, in JAX or in NumPy."""
    step = xp.minimum(slope / xp.maximum(curvature, xp.finfo(curvature.dtype).tiny), 1)
    return xp.where(slope > 0, step, 0)


def _step_sizes(batch: Batch, slopes: PerExample, directions: Weights) -> PerExample:
    """Steps in [0, 1] that raise ``steps.slopes - |sum_i steps_i directions_i|^2 / 2``.

    One direction is solved exactly. Several are solved roughly, by scaled projected gradient
    steps of Barzilai-Borwein length, each with an exact line search, so the value never falls.
    """
    norms = map_examples(trees.dot, directions, directions)
    if len(slopes) == 1:
        return line_search(slopes[0], norms[0])[None]
    gram_times = _gram(batch, directions)
    norms = jnp.maximum(norms, jnp.finfo(norms.dtype).tiny)

    def improve(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        steps, gradient, length = carry
        move = jnp.clip(steps + length * gradient / norms, 0, 1) - steps
        change = gram_times(move)
        curvature = jnp.sum(move * change)
        t = best_step(jnp.sum(move * gradient), curvature)
        length = jnp.where(curvature > 0, jnp.sum(move * move * norms) / curvature, 1)
        return steps + t * move, gradient - t * change, length

    start = (jnp.zeros_like(slopes), slopes, jnp.ones_like(slopes[0]))
    return jnp.clip(jax.lax.fori_loop(0, _ITERATIONS, improve, start)[0], 0, 1)


def _gram(batch: Batch, directions: Weights) -> Callable[[PerExample], PerExample]:
    """Multiplication by the matrix of the directions' inner products."""
    size, space = len(batch.indices), batch.space
    if not batch.columns:
        flat = [leaf.reshape(size, -1) for leaf in jax.tree.leaves(directions)]
        if size > 2 * _ITERATIONS:  # the matrix would cost more than all its uses do
            return lambda vector: jnp.asarray(sum(leaf @ (vector @ leaf) for leaf in flat))
        gram = sum(leaf @ leaf.T for leaf in flat)
        return lambda vector: gram @ vector

    # Sparse directions meet in a buffer that holds only the columns of this batch.
    places, zeros = compact(space, batch.columns)

    def gram_times(vector: PerExample) -> PerExample:
        total = space.add(zeros, places, combine(batch, vector, directions).values, 1)
        return jax.vmap(lambda own, d: trees.dot(space.gather(total, own), d))(places, directions)

    return gram_times
