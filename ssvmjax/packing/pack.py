"""From what users hold to checked, padded and bucketed arrays."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import nonnegative, surrogates
from ssvmjax.core.model import Model, Ragged, Stack, Tabular, require_model
from ssvmjax.core.ragged import Joined
from ssvmjax.packing import bucketing
from ssvmjax.packing import fingerprint as freshness
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.utils import memory, trees, validation
from ssvmjax.utils.trees import Tree

# Each shape is compiled apart, at about a second each.
_MOST_SHAPES = 64

Examples = Stack | Sequence[tuple[Tree, Tree]]


class _Group(NamedTuple):
    ids: NDArray[np.intp]
    stack: Stack


def pack(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    surrogate: surrogates.Name = "hinge",
    sample_weight: ArrayLike | None = None,
    bucket: bool = False,
) -> Data:
    """Check a data set and put it on the device, for use with a solver's `init` and `step`.

    Args:
        model: the model, which the result carries.
        xs: the inputs, as `ssvmjax.fit` takes them.
        ys: the true outputs.
        surrogate: the objective that solvers and `ssvmjax.primal` will see, as in `ssvmjax.fit`.
        sample_weight: a non-negative weight for each example.
        bucket: split the examples by size, as `fit` does, to save padding. By default all are
            padded to one shape and stay in order, so that an index is an example's number.
    """
    examples = prepare(model, xs, require_outputs(ys))
    data = surrogates.attach(padded(model, examples, sample_weight, bucket), surrogate)
    freshness.refresh(data)
    return jax.device_put(data)  # type: ignore[no-any-return]


def require_outputs(ys: Any) -> Any:
    """Refuse a missing `ys`, which `prepare` would take to mean prediction."""
    if ys is None:
        raise TypeError("ys is None, but must hold the true output of each example")
    return ys


def prepare(model: Model, xs: Any, ys: Any | None) -> Examples:
    """Check the examples and convert them to NumPy arrays. `ys` is None at prediction."""
    require_model(model)
    if isinstance(xs, Stack):
        return xs  # the estimators prepare and pad their own
    if hasattr(model, "prepare") and not isinstance(model, Ragged):
        raise TypeError(f"{type(model).__name__} defines `prepare`, so it needs `unpad` too")
    xs, ys = _plain(xs), _plain(ys)
    size = count("xs", xs)
    if size == 0:
        raise ValueError("there are no examples: xs is empty")
    if isinstance(model, Ragged) and getattr(xs, "ndim", None) == 2:
        _refuse_flat(model, xs)
    if ys is not None and count("ys", ys) != size:
        raise ValueError(f"there are {size} inputs but {count('ys', ys)} outputs")
    if isinstance(model, Tabular):
        return model.prepare_table(xs, ys)
    if prepare_all := vars(type(model)).get("_prepare_all"):  # an heir may have its own `prepare`
        # The quick way names no example, so a fault is left for the loop below to find again.
        with contextlib.suppress(ValueError, TypeError):
            if together := prepare_all(model, xs, ys):
                return together  # type: ignore[no-any-return]
    examples = []
    for number, (x, y) in enumerate(zip(xs, [None] * size if ys is None else ys, strict=True)):
        with validation.naming_example(number):
            if ys is not None and y is None:
                raise ValueError("the true output is None")
            example = model.prepare(x, y) if isinstance(model, Ragged) else (x, y)
            examples.append(example if freshness.is_built_in(model) else _as_arrays(*example))
    return examples


def on_host(model: Model, examples: Examples) -> Data:
    """Prepared examples as a `Data` of NumPy arrays, with no stale code left for the model."""
    data = padded(model, examples, None, bucket=True)
    freshness.refresh(data)
    return data


def padded(model: Model, examples: Examples, sample_weight: ArrayLike | None, bucket: bool) -> Data:
    """`on_host` with options, for a caller that runs `freshness.refresh` itself."""
    if isinstance(examples, Stack):
        groups = [_Group(np.arange(len(jax.tree.leaves(examples)[0])), examples)]
    elif isinstance(examples, Joined):
        plan = bucketing.plan(examples.shapes()) if bucket else [np.arange(len(examples))]
        groups = [_Group(members, examples.stacked(members)) for members in plan]
    else:
        groups = _pad(examples, paddable=isinstance(model, Ragged | Tabular), bucket=bucket)
    size = sum(len(group.ids) for group in groups)
    dtype = trees.float_dtype([group.stack.x for group in groups])
    weights = validation.example_weights(sample_weight, size)
    buckets = []
    for group in groups:
        x, y = _converted(group, dtype)
        weight, ids = weights[group.ids].astype(dtype), group.ids.astype(np.int32)
        buckets.append(Bucket(x, y, weight, ids))  # type: ignore[arg-type]
    return Data(model, tuple(buckets))


def checked_params(data: Data, params: Tree, name: str = "params") -> Tree:
    """Parameters on the device in the data's float type, if they are finite and fit the model."""
    wanted = jax.eval_shape(lambda model: model.init(), data.model)
    structure: Any = jax.tree.structure(wanted)
    try:
        leaves = structure.flatten_up_to(params)
    except (ValueError, TypeError) as error:
        found = f"keys {sorted(params)}" if isinstance(params, dict) else type(params).__name__
        shapes = jax.tree.map(lambda leaf: leaf.shape, wanted)
        raise ValueError(f"{name} has {found}, but the model needs {shapes}") from error
    arrays = []
    for (path, twin), leaf in zip(jax.tree.leaves_with_path(wanted), leaves, strict=True):
        label = name + jax.tree_util.keystr(path)
        array = validation.real_array(label, leaf)
        if array.shape != twin.shape:
            raise ValueError(f"{label} has shape {array.shape}, but the model needs {twin.shape}")
        if unusable := validation.first_unusable(array, data.dtype):
            raise ValueError(f"{label}{list(unusable[0])} is {unusable[1]}")
        arrays.append(array.astype(data.dtype, copy=False))
    nonnegative.check(data.model, structure.unflatten(arrays), name)
    return jax.device_put(structure.unflatten(arrays))


def _plain(values: Any) -> Any:
    """A JAX or pandas container as a NumPy one, and an array of objects as a list."""
    if isinstance(values, jax.Array | np.matrix) or hasattr(values, "to_numpy"):
        values = np.asarray(values)
    return list(values) if getattr(values, "dtype", None) == np.dtype(object) else values


def _as_arrays(x: Any, y: Any) -> tuple[Tree, Tree]:
    return validation.real_tree("x", x), validation.real_tree("y", y)


def count(name: str, values: Any) -> int:
    """How many examples a list, an array or a sparse matrix holds."""
    if getattr(values, "shape", ()):
        return int(values.shape[0])
    if not isinstance(values, Sequence) or isinstance(values, str):
        raise TypeError(
            f"{name} must be a list or an array of examples, not {type(values).__name__}"
        )
    return len(values)


def _refuse_flat(model: Ragged, xs: Any) -> None:
    """Say so if one matrix was given where a list of them is needed."""
    try:
        # A row of a SciPy matrix stays a matrix, and would pass for a sequence of one.
        model.prepare(xs.tocsr()[[0]].toarray()[0] if scipy.sparse.issparse(xs) else xs[0], None)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"xs is one array of shape {xs.shape}, so each row was read as an example, and then "
            f"{error}. Pass a list with one array for each example"
        ) from error


def _pad(examples: Sequence[tuple[Tree, Tree]], *, paddable: bool, bucket: bool) -> list[_Group]:
    """Stack examples that have one structure, padding them with zeros if the model allows it."""
    flat = [jax.tree.flatten(example) for example in examples]
    kinds = defaultdict(list)
    for number, (leaves, structure) in enumerate(flat):
        form = tuple(np.ndim(leaf) if paddable else np.shape(leaf) for leaf in leaves)
        kinds[structure, form].append(number)
    if len(kinds) > (_MOST_SHAPES if bucket else 1):
        first, second = (numbers[0] for numbers in list(kinds.values())[:2])
        forms = [jax.tree.map(np.shape, examples[number]) for number in (first, second)]
        raise ValueError(
            f"the examples come in {len(kinds)} forms that cannot be padded to one another: "
            f"example {first} has shapes {forms[0]} and example {second} has {forms[1]}. "
            + (
                "Pad them yourself, or let the model pad (`prepare`)"
                if bucket
                else "Use bucket=True"
            )
        )
    groups = []
    for (structure, _), numbers in kinds.items():
        columns = list(zip(*(flat[number][0] for number in numbers), strict=True))
        shapes = [np.array([np.shape(leaf) for leaf in column], np.int64) for column in columns]
        for members in bucketing.plan(shapes) if bucket else [np.arange(len(numbers))]:
            stacks = [
                stack_padded(
                    [column[member] for member in members], shape[members].max(axis=0).tolist()
                )
                for column, shape in zip(columns, shapes, strict=True)
            ]
            groups.append(
                _Group(np.array(numbers)[members], Stack(*jax.tree.unflatten(structure, stacks)))
            )
    return groups


def stack_padded(arrays: list[Any], shape: list[int]) -> NDArray[Any]:
    """The arrays on a new first axis, each padded with zeros to `shape`."""
    if not shape:
        return np.array(arrays)
    dtype = np.result_type(*{array.dtype for array in arrays})
    stack = memory.padded_zeros(len(arrays), shape, dtype)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stack


def _converted(group: _Group, dtype: np.dtype[Any]) -> Stack:
    """The group's arrays in the device's types, refusing a value that those cannot hold."""

    def convert(path: Any, leaf: NDArray[Any]) -> NDArray[Any]:
        found = None
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            target, found = dtype, validation.first_unusable(leaf, dtype)
        else:
            target = np.dtype(jax.dtypes.canonicalize_dtype(leaf.dtype))
            if target != leaf.dtype and (lost := leaf.astype(target) != leaf).any():
                index = tuple(np.argwhere(lost)[0].tolist())
                found = index, f"{leaf[index]}, which is past the range of {target.name}"
        if found:
            (row, *place), problem = found
            name = jax.tree_util.keystr(path).lstrip(".") + (str(place) if place else "")
            raise ValueError(f"example {group.ids[row]}: {name} is {problem}")
        return leaf.astype(target, copy=False)

    stack: Stack = jax.tree.map_with_path(convert, group.stack)
    return stack
