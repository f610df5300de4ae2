"""What the losses share. `multiclass.py` is the shortest use of it.

A loss checks its arguments with the ``as_`` functions and `check_labels`. Then `map_examples` runs
a function of one example, which ends with `mark_faults`. The scores set the batch's shape.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.hinge import score_parts
from ssvmjax.decoders.edges import is_known
from ssvmjax.utils import trees, validation

Shape = tuple[int, ...]


def as_scores(name: str, value: ArrayLike, *axes: str) -> Float[Array, "..."]:
    """`value` in float32 at least. `axes` names the axes of one example, which come last."""
    scores = jnp.asarray(value)
    if scores.ndim < len(axes) or 0 in scores.shape[scores.ndim - len(axes) :]:
        raise ValueError(
            f"{name} has shape {scores.shape}, but needs shape (..., {', '.join(axes)}), "
            "where no named axis is empty"
        )
    return scores.astype(trees.float_dtype(scores))


def as_labels(name: str, value: ArrayLike, batch: Shape, example: Shape) -> Int[Array, "..."]:
    """`value` as signed integers of shape ``batch + example``."""
    labels = jnp.asarray(value)
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise TypeError(f"{name} must hold integers, not {labels.dtype}")
    return broadcast(name, labels.astype(int), batch, example)


def as_mask(name: str, value: ArrayLike | None, batch: Shape, example: Shape) -> Bool[Array, "..."]:
    """`value` as booleans of shape ``batch + example``. None is true everywhere."""
    mask = jnp.ones(example, bool) if value is None else jnp.asarray(value)
    if mask.dtype != bool:
        raise TypeError(
            f"{name} must be boolean, true at what is real, not {mask.dtype}. "
            "For ones and zeros, pass `mask == 1`"
        )
    return broadcast(name, mask, batch, example)


def as_cost(name: str, value: ArrayLike) -> Float[Array, ""] | float:
    """`value` as one number that is not negative. A traced one that is becomes NaN."""
    if is_known(value):
        return validation.number(name, value, allow_zero=True)
    cost = broadcast(name, jnp.asarray(value), (), ())
    return jnp.where(cost >= 0, cost, jnp.nan)


def broadcast(name: str, array: Array, batch: Shape, example: Shape) -> Array:
    """`array` in the shape ``batch + example``. Only batch axes may be missing, or of size 1."""
    wanted = batch + example
    if len(example) <= array.ndim <= len(wanted):
        n_missing = len(wanted) - array.ndim
        choices = [(size, 1) for size in batch[n_missing:]] + [(size, size) for size in example]
        if all(size in choice for size, choice in zip(array.shape, choices, strict=True)):
            return jnp.broadcast_to(array, wanted)
    raise ValueError(f"{name} has shape {array.shape}, but these scores need shape {wanted}")


def check_labels(
    name: str, labels: Int[Array, "*shape"], is_good: Bool[Array, "*shape"], wanted: str
) -> None:
    """Name the first label that is not good. Traced ones pass: give `mark_faults` the verdict."""
    if is_known(labels, is_good) and not np.all(is_good):
        index = tuple(np.argwhere(~np.asarray(is_good))[0].tolist())
        place = f"{name}{list(index)}" if index else name
        raise ValueError(f"{place} is {np.asarray(labels)[index]}, but {wanted}")


@functools.partial(jax.jit, static_argnums=(0, 1))
def map_examples(
    loss: Callable[..., Array], batch: Shape, /, *arrays: Array, **shared: Any
) -> Float[Array, "*batch"]:
    """``loss(*arrays, **shared)`` for each example of `arrays`, whose shapes start with `batch`.

    It is compiled once for each `loss`, so that should be no fresh closure.
    """
    mapped: Callable[..., Array] = functools.partial(loss, **shared)
    for _ in batch:
        mapped = jax.vmap(mapped)
    return mapped(*arrays)


def hinge_of_parts(
    scores: Float[Array, "*parts"],
    truth: Bool[Array, "*parts"],
    rival: Bool[Array, "*parts"],
    task_loss: Float[Array, ""],
) -> Float[Array, ""]:
    """``task_loss + score(rival) - score(truth)``, where each output is true at its parts."""
    difference = rival.astype(scores.dtype) - truth.astype(scores.dtype)
    value = task_loss.astype(scores.dtype) + score_parts(scores, difference)
    return jnp.where(value < 0, 0, value)  # only rounding can make it negative


def mark_faults(
    loss: Float[Array, ""],
    *scores: Array,
    is_valid: Bool[Array, ""] | bool,
    is_forbidden: Bool[Array, ""],
) -> Float[Array, ""]:
    """The loss of one example, unless something is wrong with it.

    Args:
        loss: the loss, if all is well.
        scores: the scores, cleared of what is masked. NaN or plus infinity makes the loss NaN.
        is_valid: whether the labels are an output at all. If not, the loss is NaN.
        is_forbidden: whether they score minus infinity. That gives infinity, and no gradient.
    """
    for array in scores:
        is_valid &= jnp.all(array < jnp.inf)
    # Unlike a choice, a product with NaN shows in the gradient too.
    poison = jnp.where(is_valid, 1, jnp.nan).astype(loss.dtype)
    return jnp.where(is_valid & is_forbidden, jnp.inf, loss) * poison
