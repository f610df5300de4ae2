"""`features.linear` and its transpose, a row at a time, for use within a kernel.

They skip the padding, and the rows whose cotangent is zero, as it is wherever a label was right.
Shapes: T rows, D features, K outputs, S stored values in a row.
"""

from typing import Any

import jax
import jax.numpy as jnp

from ssvmjax.utils.xla import over_nonzero, row, with_row


def _by_row(score: Any, shape: tuple[int, int], dtype: Any, length: Any) -> jax.Array:
    zeros = jnp.zeros(shape, dtype)
    rows: jax.Array = jax.lax.fori_loop(0, length, lambda t, v: with_row(v, t, score(t)), zeros)
    return rows


@jax.custom_vjp
def dense(weights: jax.Array, x: jax.Array, length: Any) -> jax.Array:
    """``x @ weights.T`` for ``(T, D)`` and ``(K, D)``, with zeros from `length` on."""
    return _by_row(lambda t: weights @ row(x, t), (len(x), len(weights)), x.dtype, length)


def _dense_backward(inputs: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array, None]:
    weights, x, length = inputs

    def add(t: jax.Array, total: jax.Array) -> Any:
        return total + jnp.where(t < length, row(cotangent, t), 0)[:, None] * row(x, t)[None, :]

    for_x = _by_row(lambda t: row(cotangent, t) @ weights, x.shape, x.dtype, length)
    return over_nonzero(add, cotangent, jnp.zeros_like(weights)), for_x, None


@jax.custom_vjp
def sparse(table: jax.Array, indices: jax.Array, values: jax.Array, length: Any) -> jax.Array:
    """The sums of ``values * table[indices]`` over S, for ``(D, K)`` and two of ``(T, S)``."""

    def score(t: jax.Array) -> Any:
        def add(s: jax.Array, total: jax.Array) -> Any:
            return total + _entry(values, t, s) * row(table, _entry(indices, t, s))

        return jax.lax.fori_loop(0, indices.shape[1], add, jnp.zeros_like(table[0]))

    return _by_row(score, (len(indices), table.shape[1]), values.dtype, length)


def _sparse_backward(inputs: Any, cotangent: jax.Array) -> tuple[jax.Array, None, jax.Array, None]:
    table, indices, values, length = inputs

    def add_row(t: jax.Array, total: jax.Array) -> Any:
        def add(s: jax.Array, total: jax.Array) -> Any:
            index = _entry(indices, t, s)
            return with_row(
                total, index, row(total, index) + _entry(values, t, s) * row(cotangent, t)
            )

        return jax.lax.fori_loop(0, (t < length) * indices.shape[1], add, total)

    for_values = _by_row(
        lambda t: table[row(indices, t)] @ row(cotangent, t), values.shape, values.dtype, length
    )
    return over_nonzero(add_row, cotangent, jnp.zeros_like(table)), None, for_values, None


def _entry(table: jax.Array, t: jax.Array, s: jax.Array) -> jax.Array:
    places = (jnp.int32(t), jnp.int32(s))
    return jax.lax.dynamic_slice(table, places, (1, 1), allow_negative_indices=False)[0, 0]


dense.defvjp(lambda *inputs: (dense(*inputs), inputs), _dense_backward)
sparse.defvjp(lambda *inputs: (sparse(*inputs), inputs), _sparse_backward)
