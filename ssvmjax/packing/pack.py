"""From what users hold to checked, padded and bucketed arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import nonnegative, ragged, surrogates
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import (
    Model,
    Params,
    Ragged,
    is_built_in,
    offers,
    param_shapes,
    require_model,
)
from ssvmjax.core.ragged import Inputs, Outputs, RaggedExamples
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.packing import padding
from ssvmjax.packing.data import Data
from ssvmjax.packing.padding import is_paddable, prepares_all
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import Tree


def pack(
    model: Model,
    xs: Inputs,
    ys: Outputs,
    *,
    surrogate: surrogates.Name = "hinge",
    sample_weight: ArrayLike | None = None,
    l1: float = 0.0,
    prior: Params | None = None,
    bucket: bool = False,
) -> Data:
    """Check a data set and put it on the device, for `solve` or a solver's `init` and `step`.

    It runs on the host. For arrays that are padded already, or traced, see `Data.from_arrays`.

    Args:
        model: the model, which the result carries.
        xs: the inputs, as `ssvmjax.fit` takes them.
        ys: the true outputs.
        surrogate: the objective that solvers and `ssvmjax.primal` will see, as in `ssvmjax.fit`.
        sample_weight: a non-negative weight for each example.
        l1: as in `ssvmjax.fit`.
        prior: as in `ssvmjax.fit`.
        bucket: split the examples by size and round the sizes up, as `fit` does. By default all
            are padded to one shape and stay in order, so that an index is an example's number.

    Returns:
        A `Data`, which is a pytree of the model and the padded arrays.

    >>> import numpy as np, ssvmjax
    >>> xs, ys = [np.ones((2, 1)), np.ones((3, 1))], [[0, 1], [1, 1, 0]]
    >>> ssvmjax.pack(ssvmjax.models.chain(2, 1), xs, ys).buckets[0].y.tolist()
    [[0, 1, 0], [1, 1, 0]]
    """
    examples = prepare(model, xs, require_outputs(ys))
    weights = example_weights(examples, sample_weight)
    regularizer = check_regularizer(model, l1, prior, weights.dtype)
    model = regularizer.attach(surrogates.wrap(model, surrogate))
    plans = padding.plan_rounded(model, examples) if bucket else padding.plan_exact(examples, False)
    data: Data = jax.device_put(padding.pad(model, plans, weights))
    return data


def require_outputs(ys: Outputs | None) -> Outputs:
    """Refuse a missing `ys`, which `prepare` would take to mean prediction."""
    if ys is None:
        raise TypeError("ys is None, but must hold the true output of each example")
    return ys


def prepare(model: Model, xs: Inputs, ys: Outputs | None) -> list[RaggedExamples]:
    """Check the examples, and join those of each form. `ys` is None at prediction.

    A built-in model may do it all at once, in ``prepare_all(xs, ys)``. One that has no `unpad`
    beside that takes a table, with an example in each row.
    """
    require_model(model)
    if hasattr(model, "prepare") and not offers(model, Ragged):
        raise TypeError(f"{type(model).__name__} defines `prepare`, so it needs `unpad` too")
    _refuse_traced("xs", xs)
    xs, ys = _to_numpy(xs), _to_numpy(ys)
    size = count("xs", xs)
    if size == 0:
        raise ValueError("there are no examples: xs is empty")
    if offers(model, Ragged) and getattr(xs, "ndim", None) == 2:
        _refuse_flat(model, xs)
    if ys is not None and count("ys", ys) != size:
        raise ValueError(f"there are {size} inputs but {count('ys', ys)} outputs")
    if prepares_all(model):
        return model.prepare_all(xs, ys)  # type: ignore[attr-defined,no-any-return]

    def prepare_one(x: Tree, y: Tree) -> tuple[Tree, Tree]:
        x, y = model.prepare(x, y) if offers(model, Ragged) else (x, y)
        if is_built_in(model):
            return x, y
        return validation.real_tree("x", x), validation.real_tree("y", y)

    return ragged.prepare_each(prepare_one, xs, ys, paddable=is_paddable(model))


def float_dtype(examples: list[RaggedExamples]) -> np.dtype[Any]:
    """The float type to work in."""
    return trees.float_dtype([group.x for group in examples])


def example_weights(
    examples: list[RaggedExamples], sample_weight: ArrayLike | None
) -> NDArray[Any]:
    """A checked weight for each example, in the float type to work in."""
    weights = validation.example_weights(sample_weight, sum(map(len, examples)))
    return weights.astype(float_dtype(examples))


def check_params(
    model: Model, params: Params, dtype: np.dtype[Any], name: str = "params"
) -> Params:
    """The parameters as NumPy arrays of a float type, if they are finite and fit the model."""
    _refuse_traced(name, params)
    expected = param_shapes(model)
    structure: Any = jax.tree.structure(expected)
    try:
        leaves = structure.flatten_up_to(params)
    except (ValueError, TypeError) as error:
        found = f"keys {sorted(params)}" if isinstance(params, dict) else type(params).__name__
        shapes = jax.tree.map(lambda leaf: leaf.shape, expected)
        raise ValueError(f"{name} has {found}, but the model needs {shapes}") from error
    arrays = []
    for (path, twin), leaf in zip(jax.tree.leaves_with_path(expected), leaves, strict=True):
        label = name + jax.tree_util.keystr(path)
        array = validation.real_array(label, leaf)
        if array.shape != twin.shape:
            raise ValueError(f"{label} has shape {array.shape}, but the model needs {twin.shape}")
        if unusable := validation.first_unusable(array, dtype):
            raise ValueError(f"{label}{list(unusable[0])} is {unusable[1]}")
        arrays.append(array.astype(dtype, copy=False))
    nonnegative.check(model, structure.unflatten(arrays), name)
    return structure.unflatten(arrays)


def check_regularizer(
    model: Model, l1: float, prior: Params | None, dtype: np.dtype[Any]
) -> Regularizer:
    """The options `l1` and `prior`, in the float type to work in."""
    l1 = validation.number("l1", l1, allow_zero=True)
    if l1 > float(np.finfo(dtype).max):
        raise ValueError(f"l1 is {l1:g}, which is past the range of {dtype.name}")
    prior = None if prior is None else check_params(model, prior, dtype, "prior")
    return Regularizer(dtype.type(l1) if l1 else None, prior)


def count(name: str, values: Inputs) -> int:
    """How many examples a list, an array or a sparse matrix holds."""
    if shape := getattr(values, "shape", ()):
        return int(shape[0])
    if not isinstance(values, Sequence) or isinstance(values, str):
        raise TypeError(
            f"{name} must be a list or an array of examples, not {type(values).__name__}"
        )
    return len(values)


def _refuse_traced(name: str, values: Tree) -> None:
    """Name the pure functions to someone who has called one of the host's under `jax.jit`."""
    first = values[:1] if isinstance(values, list) else values
    leaves = jax.tree.leaves(first, is_leaf=lambda v: not isinstance(v, dict | list | tuple))
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise TypeError(
            f"{name} is being traced, but this function checks it on the host. Under jit, vmap or "
            "grad, train with ssvmjax.solve(ssvmjax.Data.from_arrays(...), lam), and predict with "
            "model.decode(model.scores(params, x), x)"
        )


def _to_numpy(values: Inputs) -> Inputs:
    """A JAX or pandas container as a NumPy one, and an array of objects as a list."""
    if isinstance(values, jax.Array | np.matrix) or hasattr(values, "to_numpy"):
        values = np.asarray(values)
    return list(values) if getattr(values, "dtype", None) == np.dtype(object) else values


def _refuse_flat(model: Ragged, xs: Matrix) -> None:
    """Say so if one matrix was given where a list of them is needed."""
    try:
        # A row of a SciPy matrix stays a matrix, and would pass for a sequence of one.
        model.prepare(xs.tocsr()[[0]].toarray()[0] if scipy.sparse.issparse(xs) else xs[0], None)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"xs is one array of shape {xs.shape}, so each row was read as an example, and then "
            f"{error}. Pass a list with one array for each example"
        ) from error
