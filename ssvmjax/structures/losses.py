"""What the losses share. `multiclass.py` is the shortest use of it.

A loss checks its arguments with the ``as_`` functions and `check_labels`. Then `map_examples` runs
a function of one example, which ends with `mark_faults`. The scores set the batch's shape.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from ssvmjax.core.hinge import score_parts
from ssvmjax.core.model import Parts, Scores
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import is_known

Shape = tuple[int, ...]
_Result = TypeVar("_Result")


def as_scores(name: str, value: ArrayLike, *axes: str) -> Float[Array, "..."]:
    """`value` in float32 at least. `axes` names the axes of one example, which come last."""
    scores = jnp.asarray(value)
    if scores.ndim < len(axes) or 0 in scores.shape[scores.ndim - len(axes) :]:
        raise ValueError(
            f"{name} has shape {scores.shape}, but needs shape (..., {', '.join(axes)}), "
            "where no named axis is empty"
        )
    return scores.astype(trees.float_dtype(scores))


def as_square_scores(value: ArrayLike, axis: str) -> Float[Array, "*batch N N"]:
    """`as_scores`, for a score of each pair of what `axis` names."""
    scores = as_scores("scores", value, axis, axis)
    if scores.shape[-2] != scores.shape[-1]:
        raise ValueError(f"scores has shape {scores.shape}, but its last two axes must be equal")
    return scores


def as_table(name: str, value: ArrayLike, n_labels: int, n_axes: int) -> Float[Array, "..."]:
    """`as_scores`, for a table that all examples and positions share."""
    table, shape = as_scores(name, value), (n_labels,) * n_axes
    if table.shape != shape:
        raise ValueError(
            f"{name} has shape {table.shape}, but {n_labels} labels need shape {shape}. "
            "For a table that differs by example, use jax.vmap"
        )
    return table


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


def check_labels(name: str, labels: Array, is_good: Bool[Array, "..."], wanted: str) -> None:
    """Name the first label that is not good. Traced ones pass: give `mark_faults` the verdict.

    `is_good` may lack the last axes of `labels`, to judge whole rows.
    """
    if is_known(labels, is_good) and not np.all(is_good):
        index = tuple(np.argwhere(~np.asarray(is_good))[0].tolist())
        place = f"{name}{list(index)}" if index else name
        raise ValueError(f"{place} is {np.asarray(labels)[index].tolist()}, but {wanted}")


def check_range(
    labels: Int[Array, "*shape"], mask: Bool[Array, "*shape"], n_labels: int, *, least: int = 0
) -> Bool[Array, "*shape"]:
    """True where a label is masked or in its range. A known one that is neither is an error."""
    is_good = ~mask | ((labels >= least) & (labels < n_labels))
    check_labels("labels", labels, is_good, f"must be from {least} to {n_labels - 1}, or be masked")
    return is_good


def order_real_first(mask: Bool[Array, " T"]) -> Int[Array, " T"]:
    """The real positions in order, and then the others. The decoders want padding at the end."""
    return jnp.argsort(~mask, stable=True)


def map_examples(
    function: Callable[..., _Result], batch: Shape, /, *arrays: Array, **shared: Any
) -> _Result:
    """``function(*arrays, **shared)`` for each example of `arrays`, which start with `batch` axes.

    It is compiled once for each `function`, so that should be no fresh closure.
    """
    result: _Result = _map_examples(function, batch, arrays, shared)
    return result


@functools.partial(jax.jit, static_argnums=(0, 1))
def _map_examples(
    function: Callable[..., Any], batch: Shape, arrays: tuple[Array, ...], shared: dict[str, Any]
) -> Any:
    mapped: Callable[..., Any] = functools.partial(function, **shared)
    for _ in batch:
        mapped = jax.vmap(mapped)
    return mapped(*arrays)


def hinge_of_parts(
    scores: Scores, truth: Parts, rival: Parts, task_loss: Array
) -> Float[Array, ""]:
    """``task_loss + score(rival) - score(truth)``, where each output counts or marks its parts."""
    dtype = trees.float_dtype(scores)
    difference = jax.tree.map(lambda r, t: r.astype(dtype) - t.astype(dtype), rival, truth)
    return clip_at_zero(task_loss.astype(dtype) + score_parts(scores, difference))


def clip_at_zero(hinge: Float[Array, ""]) -> Float[Array, ""]:
    """Only rounding can make a hinge negative. Unlike `maximum`, this keeps the gradient at 0."""
    return jnp.where(hinge < 0, 0, hinge)


def log_partition(marginals: Callable[..., Any], *scores: Array, length: Array) -> Float[Array, ""]:
    """``log Z`` from a decoder that returns it and then the marginals of each of the `scores`."""
    return _log_partition(marginals, scores, length)


# The marginals are the gradient. Differentiating the decoder for it would repeat their work.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_partition(
    marginals: Callable[..., Any], scores: tuple[Array, ...], length: Array
) -> Array:
    value: Array = marginals(*scores, length=length)[0]
    return value


@_log_partition.defjvp
def _log_partition_jvp(
    marginals: Callable[..., Any], primals: tuple[Any, Array], tangents: tuple[Any, Any]
) -> tuple[Array, Array]:
    scores, length = primals
    value, *expected = marginals(*scores, length=length)
    return value, trees.dot(tuple(expected), tangents[0])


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
