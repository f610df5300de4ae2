"""Examples that are padded already, and may be traced, in the form that solvers take.

Shapes: N examples. A fault in a known value raises an error. One in a traced value cannot, so it
makes the example's weight NaN, and with it every objective.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.tree_util import KeyPath
from jax.typing import ArrayLike
from jaxtyping import Bool, Float
from numpy.typing import NDArray

from ssvmjax.core.features import Sparse
from ssvmjax.core.hinge import true_parts
from ssvmjax.core.latent import complete_truth
from ssvmjax.core.model import (
    BUILT_IN,
    Input,
    Model,
    Output,
    Params,
    is_built_in,
    localize,
    param_shapes,
    zero_params,
)
from ssvmjax.core.ragged import Integers
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.utils import trees, validation
from ssvmjax.utils.errors import InputError, Place, in_example
from ssvmjax.utils.trees import Scalar, Tree, is_known


def check_examples(
    model: Model, x: Input, y: Output, weight: ArrayLike | None
) -> tuple[Input, Output, Float[Array, " N"]]:
    """The arguments of `Data.from_arrays` as checked JAX arrays, with one float type."""
    x, y = _as_arrays("x", x), _as_arrays("y", y)
    size, dtype = _count_examples({"x": x, "y": y}), trees.float_dtype(x)
    weight = _check_weight(weight, size, dtype)
    x, y = _put_on_device("x", x, dtype), _put_on_device("y", y, dtype)
    if isinstance(model, tuple(BUILT_IN.values())):
        x, is_valid = _list_columns(model, x)
        weight = jnp.where(is_valid, weight, jnp.nan)
    _check_against_model(model, x, y)
    return x, y, weight


def convert_params(model: Model, params: Params, dtype: trees.DType, name: str) -> Params:
    """Parameters that may be traced, as JAX arrays, if they have the model's shapes."""
    params = _as_arrays(name, params)
    found, wanted = (jax.tree.map(jnp.shape, tree) for tree in (params, param_shapes(model)))
    if found != wanted:
        raise ValueError(f"{name} has shape {found}, but the model needs {wanted}")
    for path, leaf in jax.tree.leaves_with_path(params):
        if is_known(leaf) and (lost := first_lost(np.asarray(leaf), dtype)):
            raise ValueError(f"{name}{jax.tree_util.keystr(path)}{list(lost[0])} is {lost[1]}")
    return trees.cast(params, dtype)


def convert_regularizer(
    model: Model, l1: Scalar, prior: Params | None, dtype: trees.DType
) -> Regularizer:
    """The options `l1` and `prior`, which may be traced."""
    strength: Array | None
    if not is_known(l1):
        strength = jnp.where(require_scalar("l1", l1) >= 0, l1, jnp.nan).astype(dtype)
    else:
        strength = jnp.asarray(l1, dtype) if validation.number("l1", l1, allow_zero=True) else None
    return Regularizer(
        strength, None if prior is None else convert_params(model, prior, dtype, "prior")
    )


def require_scalar(name: str, value: Scalar) -> Scalar:
    """Refuse an array where one number is needed."""
    if np.shape(value):
        raise ValueError(
            f"{name} must be one number, but has shape {np.shape(value)}. For several, use jax.vmap"
        )
    return value


def first_lost(array: NDArray[Any], dtype: trees.DType) -> tuple[tuple[int, ...], str] | None:
    """The index and a description of the first value that `dtype` cannot hold, if any."""
    if jnp.issubdtype(dtype, jnp.floating):
        return validation.first_unusable(array, dtype)
    if dtype == array.dtype or not (lost := array.astype(dtype) != array).any():
        return None
    index = tuple(np.argwhere(lost)[0].tolist())
    return index, f"{array[index]}, which is past the range of {np.dtype(dtype).name}"


def choose_type(
    name: str, stack: Array | NDArray[Any], dtype: trees.DType, ids: Integers
) -> trees.DType:
    """The device's type for an array of the examples `ids`. It must hold each known value."""
    is_float = jnp.issubdtype(stack.dtype, jnp.floating)
    target = dtype if is_float else jax.dtypes.canonicalize_dtype(stack.dtype)
    if is_known(stack) and (found := first_lost(np.asarray(stack), target)):
        (row, *place), problem = found
        raise InputError(in_example(ids[row]), f"{name}{place or ''} is {problem}")
    return target


def _as_arrays(name: str, tree: Tree) -> Tree:
    """The tree with arrays for its leaves. A list is read as an array."""
    if tree is None:
        raise TypeError(f"{name} is None, but must hold an entry for each example")

    def convert(leaf: object) -> ArrayLike:
        if scipy.sparse.issparse(leaf):
            raise TypeError(
                f"{name} holds a SciPy matrix. Pad its rows into an ssvmjax.Sparse, or use "
                "ssvmjax.pack"
            )
        if isinstance(leaf, jax.Array) or not is_known(leaf):
            return jnp.asarray(leaf)
        return validation.real_array(name, leaf)

    return jax.tree.map(convert, tree, is_leaf=lambda leaf: isinstance(leaf, list))


def _count_examples(trees_by_name: dict[str, Tree]) -> int:
    """The length of the first axis, which all the arrays must share."""
    shapes = {
        name + jax.tree_util.keystr(path): leaf.shape
        for name, tree in trees_by_name.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    sizes = {shape[:1] for shape in shapes.values()}
    if len(sizes) != 1 or sizes == {()}:
        found = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"every array needs the examples on its first axis, but {found}")
    ((size,),) = sizes
    if size == 0:
        raise ValueError("there are no examples: x is empty")
    return int(size)


def _check_weight(weight: ArrayLike | None, size: int, dtype: trees.DType) -> Float[Array, " N"]:
    if weight is None:
        return jnp.ones(size, dtype)
    if is_known(weight):
        return jnp.asarray(validation.weights("weight", weight, (size,)), dtype)
    traced = jnp.asarray(weight, dtype)
    if traced.shape != (size,):
        raise ValueError(f"weight has shape {traced.shape}, but needs shape {(size,)}")
    return jnp.where(traced >= 0, traced, jnp.nan)


def _put_on_device(name: str, tree: Tree, dtype: trees.DType) -> Tree:
    """The tree as JAX arrays, whose types must hold each known value."""

    def convert(path: KeyPath[Any], leaf: Array) -> Array:
        place = name + jax.tree_util.keystr(path)
        return jnp.asarray(leaf, choose_type(place, leaf, dtype, np.arange(len(leaf))))

    return jax.tree.map_with_path(convert, tree)


def _list_columns(model: Model, x: Input) -> tuple[Input, Bool[Array, " N"] | bool]:
    """The inputs with the columns that each `Sparse` uses, and whether all of those exist."""
    leaves, structure = jax.tree.flatten(x, is_leaf=lambda leaf: isinstance(leaf, Sparse))
    is_valid: Bool[Array, " N"] | bool = True
    for number, rows in enumerate(leaves):
        if not isinstance(rows, Sparse) or rows.columns is not None:
            continue
        width = _find_width(model, x, rows)
        _check_rows(rows, width)
        leaves[number], in_range = _renumber(rows, width)
        is_valid &= in_range
    return jax.tree.unflatten(structure, leaves), is_valid


def _find_width(model: Model, x: Input, rows: Sparse) -> int:
    """How many features these rows of `x` have, by the parameter that the model applies to them."""

    def mark(leaf: object) -> object:
        if not isinstance(leaf, Sparse):
            return leaf
        return leaf._replace(columns=np.zeros(1, int) if leaf is rows else None)

    marked = jax.tree.map(mark, x, is_leaf=lambda leaf: isinstance(leaf, Sparse))
    for name in localize(model, marked)[0]:
        return int(param_shapes(model)[name].shape[-1])
    raise TypeError(f"{type(model).__name__} needs a dense array where x has sparse rows")


def _check_rows(rows: Sparse, width: int) -> None:
    indices, values = rows.indices, rows.values
    if indices.shape != values.shape or indices.ndim < 2 or not indices.size:
        raise ValueError(
            f"the sparse rows have indices of shape {indices.shape} and values of shape "
            f"{values.shape}, but need one shape: (examples, ..., values in a row)"
        )
    if not jnp.issubdtype(indices.dtype, jnp.integer):
        raise TypeError(f"the indices of sparse rows must be integers, not {indices.dtype}")
    if not is_known(rows):
        return
    indices, values = np.asarray(indices), np.asarray(values)
    if (is_stray := ((indices < 0) | (indices >= width)) & (values != 0)).any():
        place = tuple(np.argwhere(is_stray)[0])
        raise InputError(
            in_example(place[0]),
            f"a sparse row has the index {indices[place]}, but the model's "
            f"features run from 0 to {width - 1}",
        )


@jax.jit(static_argnums=1)
def _renumber(rows: Sparse, width: int) -> tuple[Sparse, Bool[Array, " N"]]:
    """Each example's rows as places in its own columns, and whether its indices are in range."""

    def renumber(indices: Array, values: Array) -> tuple[Sparse, Array]:
        indices = indices.astype(int)
        exists = (indices >= 0) & (indices < width)
        columns, places = jnp.unique(
            jnp.where(exists, indices, 0), size=min(indices.size, width), return_inverse=True
        )
        local = Sparse(places.reshape(indices.shape), jnp.where(exists, values, 0), columns)
        return local, jnp.all(exists | (values == 0))

    return jax.vmap(renumber)(rows.indices, rows.values)


def _check_against_model(model: Model, x: Input, y: Output) -> None:
    """Refuse shapes that the model cannot take, and known labels or lengths that it cannot."""
    try:
        jax.eval_shape(lambda x, y: jax.vmap(_is_usable, (None, 0, 0))(model, x, y), x, y)
    except (ValueError, TypeError, IndexError) as error:
        shapes = jax.tree.map(lambda leaf: leaf.shape[1:], (x, y))
        raise ValueError(
            f"{type(model).__name__} cannot take examples whose x has shape {shapes[0]} and "
            f"whose y has shape {shapes[1]}: {error}"
        ) from error
    if not is_built_in(model) or not is_known(x, y):
        return
    if not is_known(usable := _are_usable(model, x, y)):
        return

    def check_alone(number: int) -> None:
        """Given known values, the model names a fault itself."""
        try:
            _is_usable(model, *jax.tree.map(lambda leaf: np.asarray(leaf)[number], (x, y)))
        except ValueError as error:
            # A classifier takes the one label that it is shown for that of example 0.
            words = error.words if isinstance(error, InputError) else (str(error),)
            fault = ("it" if word == Place("example", 0) else word for word in words)
            raise InputError(in_example(number), *fault) from error

    if not np.all(usable):
        number = int(np.argmin(usable))
        check_alone(number)
        raise InputError(in_example(number), "the parts or the loss of its output are not finite")
    # A model clips a traced length. Tracing the shortest and the longest example shows it those.
    lengths = [np.asarray(v) for v in jax.tree.leaves(x) if v.ndim == 1 and v.dtype.kind in "iu"]
    for number in {int(find(v)) for v in lengths for find in (np.argmin, np.argmax)}:
        jax.eval_shape(functools.partial(check_alone, number))


def _is_usable(model: Model, x: Input, y: Output) -> Bool[Array, ""]:
    scores = model.scores(zero_params(model, trees.float_dtype(x)), x)
    model, y = complete_truth(model, scores, x, y)
    parts = true_parts(model, scores, x, y)
    return jnp.isfinite(trees.dot(parts, parts) + model.loss(x, y, y))


@jax.jit
def _are_usable(model: Model, x: Input, y: Output) -> Bool[Array, " N"]:
    usable: Array = jax.lax.map(lambda example: _is_usable(model, *example), (x, y))
    return usable
