"""Line searches on the dual. Shapes: B directions, one for each example of a batch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ssvmjax.packing import param_layout as layout
from ssvmjax.solvers.common.minibatch import Batch, each
from ssvmjax.solvers.common.weights import combine, compact
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

_ITERATIONS = 12


def line_search(slope: jax.Array, curvature: jax.Array) -> jax.Array:
    """The scalar ``t`` in [0, 1] that maximises ``t slope - t^2 curvature / 2``."""
    step = _best_step(slope, curvature)
    # XLA may recompute a cheap value for each of its users, rounding differently each time. Parts
    # and loss would then move by different steps, and the dual would be no bound. What comes out
    # of a loop, here of one turn or none, is computed once.
    turns = (slope > 0).astype(jnp.int32)
    once: jax.Array = jax.lax.fori_loop(0, turns, lambda *_: step, jnp.zeros_like(step))
    return once


def _best_step(slope: jax.Array, curvature: jax.Array) -> jax.Array:
    step = jnp.minimum(slope / jnp.maximum(curvature, jnp.finfo(curvature.dtype).tiny), 1)
    return jnp.where(slope > 0, step, 0)


def step_sizes(slopes: jax.Array, directions: Tree, batch: Batch, stored: Tree) -> jax.Array:
    """``(B,)`` steps in [0, 1] that raise ``steps.slopes - |sum_i steps_i directions_i|^2 / 2``.

    One direction is solved exactly. Several are solved roughly, by scaled projected gradient
    steps of Barzilai-Borwein length, each with an exact line search, so the value never falls.
    """
    norms = each(xla.squared_norm, directions)
    if len(slopes) == 1:
        return line_search(slopes[0], norms[0])[None]
    gram_times = _gram(directions, batch, stored)
    norms = jnp.maximum(norms, jnp.finfo(norms.dtype).tiny)

    def improve(_: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        steps, gradient, length = carry
        move = jnp.clip(steps + length * gradient / norms, 0, 1) - steps
        change = gram_times(move)
        curvature = jnp.sum(move * change)
        t = _best_step(jnp.sum(move * gradient), curvature)
        length = jnp.where(curvature > 0, jnp.sum(move * move * norms) / curvature, 1)
        return steps + t * move, gradient - t * change, length

    start = (jnp.zeros_like(slopes), slopes, jnp.ones_like(slopes[0]))
    return jnp.clip(jax.lax.fori_loop(0, _ITERATIONS, improve, start)[0], 0, 1)


def _gram(directions: Tree, batch: Batch, stored: Tree) -> Callable[[jax.Array], jax.Array]:
    """Multiplication by the matrix of the directions' inner products."""
    size = len(batch.indices)
    if not batch.rows:
        flat = [leaf.reshape(size, -1) for leaf in jax.tree.leaves(directions)]
        if size > 2 * _ITERATIONS:  # the matrix would cost more than all its uses do
            return lambda vector: jnp.asarray(sum(leaf @ (vector @ leaf) for leaf in flat))
        gram = sum(leaf @ leaf.T for leaf in flat)
        return lambda vector: gram @ vector

    # Sparse directions meet in a buffer that holds only the rows of this batch.
    rows, zeros = compact(batch.rows, stored)

    def gram_times(vector: jax.Array) -> jax.Array:
        total = combine(batch, vector, directions)._replace(rows=rows).added_to(zeros)
        return jax.vmap(lambda own, d: trees.dot(layout.gather(total, own), d))(rows, directions)

    return gram_times
