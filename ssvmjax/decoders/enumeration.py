"""The best binary labels of a small graph, by trying them all. Shapes: N nodes, E edges."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ssvmjax.decoders.argmax import argmax

MOST_NODES = 20


def best_of_all(gains: jax.Array, edges: NDArray[Any], pairwise: jax.Array) -> jax.Array:
    """The 0/1 labels that maximise ``gains . y + sum_(e=(i,j)) pairwise[e, y_i, y_j]``.

    The score is a quadratic form. Split between two halves of the nodes, its ``2^N`` values are
    one product of two thin matrices.

    Args:
        gains: ``(N,)``.
        edges: ``(E, 2)`` nodes in range, known while tracing.
        pairwise: ``(E, 2, 2)``.
    """
    size, half, (first, second) = len(gains), len(gains) // 2, edges.T
    (neither, only_second), (only_first, both) = jnp.moveaxis(pairwise, 0, -1)
    terms = [gains, only_first - neither, only_second - neither]
    terms.append((both - only_first) + (neither - only_second))
    rows = np.concatenate([np.arange(size), first, second, edges.min(axis=1)])
    columns = np.concatenate([np.arange(size), first, second, edges.max(axis=1)])
    form = jnp.zeros(size * size, gains.dtype).at[rows * size + columns].add(jnp.concatenate(terms))
    form = form.reshape(size, size)
    head, tail = (jnp.asarray(_subsets(n), gains.dtype) for n in (half, size - half))

    def product(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.matmul(a, b, precision="highest")

    in_head = jnp.sum(product(head, form[:half, :half]) * head, axis=1)
    in_tail = jnp.sum(product(tail, form[half:, half:]) * tail, axis=1)
    totals = product(product(head, form[:half, half:]), tail.T) + in_tail[None, :]
    row = argmax(in_head + totals.max(axis=1))
    return jnp.concatenate([head[row], tail[argmax(totals[row])]]).astype(jnp.int32)


def _subsets(size: int) -> NDArray[Any]:
    """``(2^size, size)``: every vector of zeros and ones."""
    return np.arange(2**size)[:, None] >> np.arange(size) & 1
