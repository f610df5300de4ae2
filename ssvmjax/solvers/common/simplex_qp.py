"""A small quadratic program on the simplex, by sequential minimal optimisation."""

import jax
import jax.numpy as jnp

_MOST_SWEEPS = 100

_Carry = tuple[jax.Array, jax.Array, jax.Array]


def maximize(start: jax.Array, gradient: jax.Array, curvature: jax.Array) -> jax.Array:
    """The point of the simplex that maximises ``gradient.d - d.curvature.d / 2`` at ``start + d``.

    Each step moves weight to the steepest coordinate from the one that gains most by it.
    It stops when the program's own gap has fallen by half the float type's digits.
    """
    limits, diagonal = jnp.finfo(start.dtype), jnp.diagonal(curvature)
    places = jnp.arange(len(start))

    def gap(alpha: jax.Array, gradient: jax.Array) -> jax.Array:
        return jnp.sum(alpha * (gradient.max() - gradient))

    def unfinished(carry: _Carry) -> jax.Array:
        alpha, gradient, steps = carry
        return (gap(alpha, gradient) > wanted) & (steps < _MOST_SWEEPS * len(start))

    def improve(carry: _Carry) -> _Carry:
        alpha, gradient, steps = carry
        to = jnp.argmax(gradient)
        slopes = gradient[to] - gradient
        bends = jnp.maximum(diagonal[to] + diagonal - 2 * curvature[to], limits.tiny)
        sizes = jnp.minimum(slopes / bends, alpha)
        source = jnp.argmax(sizes * (slopes - sizes * bends / 2))
        size = sizes[source]
        alpha += jnp.where(places == to, size, 0) - jnp.where(places == source, size, 0)
        return alpha, gradient - size * (curvature[to] - curvature[source]), steps + 1

    wanted = jnp.sqrt(limits.eps) * gap(start, gradient)
    steps = jnp.zeros_like(start[0], jnp.int32)
    alpha = jnp.maximum(jax.lax.while_loop(unfinished, improve, (start, gradient, steps))[0], 0)
    return alpha / alpha.sum()
