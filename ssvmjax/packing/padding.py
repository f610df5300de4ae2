"""Which shapes to pad prepared examples to, and the padding itself."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import KeyPath
from numpy.typing import NDArray

from ssvmjax.core.axes import Axes, Shape, find_axes, is_padded, resize
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, Ragged, offers, unwrap
from ssvmjax.core.ragged import Example, Integers, RaggedExamples
from ssvmjax.packing import bucketing
from ssvmjax.packing.arrays import choose_type
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.utils.errors import InputError, Option, Place

_MOST_SHAPES = 64  # each is compiled apart, at about a second each
# In an example of up to this many values, padding costs less than launching the step does. Such an
# example's axes grow to the first of these sizes that keeps it so small.
NEGLIGIBLE = 1 << 13
_SHORTEST_AXES = (16, 4, 1)


class Plan(NamedTuple):
    """Some `rows` of a group of examples, and the shape that each of their leaves is padded to."""

    group: RaggedExamples
    rows: Integers
    shapes: list[Shape]


def plan_exact(examples: list[RaggedExamples], bucket: bool = True) -> list[Plan]:
    """Buckets that are as large as their largest examples. Unless `bucket`, there is only one."""
    plans = []
    for group in _list_groups(examples, bucket):
        shapes = group.shapes()
        cuts = bucketing.plan(shapes) if bucket and shapes else [np.arange(len(group))]
        plans += [Plan(group, rows, largest_shapes(group, rows)) for rows in cuts]
    return plans


def plan_rounded(
    model: Model, examples: list[RaggedExamples], worth: tuple[int, float] | None = None
) -> list[Plan]:
    """Buckets of few and round shapes, so that similar data sets share their compiled code.

    Only declared axes can be rounded. The plan depends on the examples alone, and not on what the
    process has compiled, so that a fit can be repeated exactly. `worth` is as in `bucketing.plan`,
    and by default suits the model.
    """
    if (axes := find_axes(model)) is None or not is_paddable(model):
        return plan_exact(examples)
    worth = worth or (bucketing.FOR_LATENT if is_latent(unwrap(model)) else bucketing.FOR_ROUNDED)
    groups = _list_groups(examples, True)
    return [plan for group in groups for plan in _round_group(axes, group, worth)]


def _round_group(axes: Axes, group: RaggedExamples, worth: tuple[int, float]) -> list[Plan]:
    shapes = [column.shapes() for column in jax.tree.leaves(group.columns())]
    largest = largest_shapes(group, np.arange(len(group)))
    names = axes.name_axes(group.x, group.y, largest)
    sizes: dict[str, Integers] = {}
    for own, shape in zip(names, shapes, strict=True):
        for name, size in zip(own, shape.T, strict=True):
            if is_padded(name):
                sizes[name] = np.maximum(sizes.get(name, 0), size)
    # An axis that is the same in all the examples will be so in similar ones too.
    varying = {name: _round_up(size) for name, size in sizes.items() if np.ptp(size)}
    largest = resize(names, largest, {name: size.max() for name, size in sizes.items()})
    for own, shape in zip(names, shapes, strict=True):
        for axis, name in enumerate(own):
            shape[:, axis] = varying.get(name, shape[:, axis])

    def choose_shapes(rows: Integers) -> list[Shape]:
        needed = {name: int(size[rows].max()) for name, size in varying.items()}
        for shortest in _SHORTEST_AXES:
            grown = {name: power_of_two(shortest, size) for name, size in needed.items()}
            if count_values(generous := resize(names, largest, grown)) <= NEGLIGIBLE:
                return generous
        return resize(names, largest, needed)

    members: dict[tuple[Shape, ...], list[Integers]] = {}
    for rows in bucketing.plan(shapes, worth):
        members.setdefault(tuple(choose_shapes(rows)), []).append(rows)
    return [Plan(group, np.sort(np.concatenate(v)), list(key)) for key, v in members.items()]


def _round_up(sizes: Integers) -> Integers:
    """Each size as the next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    ladder = np.sort(np.outer([2, 3], 1 << np.arange(40)), axis=None) // 2
    rounded: Integers = ladder[np.searchsorted(ladder, sizes)]
    return rounded


def power_of_two(*sizes: int) -> int:
    """The least one that holds each of these sizes."""
    return 1 << (max(sizes) - 1).bit_length()


def count_values(shapes: Sequence[Shape]) -> int:
    """How many values an example has, if its leaves have these shapes."""
    return sum(map(math.prod, shapes))


def _list_groups(examples: list[RaggedExamples], bucket: bool) -> list[RaggedExamples]:
    """The groups in the form that JAX takes, if they are few enough."""
    groups = [group.with_sparse_columns() for group in examples]
    if len(groups) > (_MOST_SHAPES if bucket else 1):
        first, second = (Place("example", group.ids[0]) for group in groups[:2])
        one, other = (jax.tree.map(np.shape, tuple(group[0])) for group in groups[:2])
        advice = "Pad them yourself, or let the model pad (`prepare`)"
        raise InputError(
            f"the examples come in {len(groups)} forms that cannot be padded to one another: ",
            *(first, f" has shapes {one} and ", second, f" has {other}. "),
            advice if bucket else Option("bucket", "True", before="Use "),
        )
    return groups


def pad(model: Model, plans: Sequence[Plan], weights: NDArray[Any]) -> Data:
    """The examples in a bucket of NumPy arrays for each plan."""
    buckets = []
    for group, rows, shapes in plans:
        x, y = stack(group, rows, shapes, len(rows), weights.dtype)
        ids = group.ids[rows].astype(np.int32)
        buckets.append(Bucket(x, y, weights[ids], ids))  # type: ignore[arg-type]
    return Data(model, tuple(buckets))


def largest_shapes(group: RaggedExamples, rows: Integers) -> list[tuple[int, ...]]:
    """For each leaf, the least shape that holds it in all of these examples."""
    return [column.largest_shape(rows) for column in jax.tree.leaves(group.columns())]


def stack(
    group: RaggedExamples,
    rows: Integers,
    shapes: Sequence[tuple[int, ...]],
    size: int,
    dtype: np.dtype[Any],
) -> Example:
    """Some examples in arrays of `size` rows, of the device's types, which must hold each value."""

    def convert(path: KeyPath[Any], leaf: NDArray[Any]) -> NDArray[Any]:
        name = jax.tree_util.keystr(path).lstrip(".")
        return leaf.astype(choose_type(name, leaf, dtype, group.ids[rows]), copy=False)

    columns, structure = jax.tree.flatten(group.columns())
    leaves = [v.pad(rows, (size, *shape)) for v, shape in zip(columns, shapes, strict=True)]
    stacked: Example = jax.tree.map_with_path(convert, jax.tree.unflatten(structure, leaves))
    return stacked


def is_paddable(model: Model) -> bool:
    """Whether the model lets its examples be padded with zeros."""
    return offers(unwrap(model), Ragged) or prepares_all(unwrap(model))


def prepares_all(model: Model) -> bool:
    """Whether the model has a `prepare_all` that no subclass has outdated by its own `prepare`."""
    for cls in type(model).__mro__:
        if "prepare_all" in vars(cls):
            return True
        if "prepare" in vars(cls):
            break
    return False
