"""Host-side checks of arguments and arrays, with messages that name the cause.

Serving relies on these, so importing them imports neither JAX nor SciPy.
"""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssvmjax.utils.errors import InputError, Place


def is_sparse(value: object) -> bool:
    """Whether `value` is a SciPy sparse matrix or array."""
    return hasattr(value, "tocsr")


def _unwrap_scalar(value: object) -> object:
    """The number in an array that has no axes; anything else as it is."""
    return value.item() if hasattr(value, "item") and getattr(value, "ndim", 1) == 0 else value


def integer(name: str, value: object, *, least: int = 1) -> int:
    """`value` as an int that is `least` or more."""
    value = _unwrap_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def number(name: str, value: object, *, allow_zero: bool = False) -> float:
    """`value` as a finite, positive float."""
    value = _unwrap_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result) or result < 0 or (result == 0 and not allow_zero):
        wanted = "non-negative" if allow_zero else "positive"
        raise ValueError(f"{name} must be finite and {wanted}, not {value}")
    return result


def regularization(lam: object, dtype: Any) -> float:
    """`lam` as a positive float that `dtype` can hold."""
    value, limits = number("lam", lam), np.finfo(dtype)
    if not float(limits.tiny) <= value <= float(limits.max):
        raise ValueError(f"lam is {value:g}, which is past the range of {limits.dtype.name}")
    return value


def real_array(name: str, value: object) -> NDArray[Any]:
    """`value` as a NumPy array of booleans, integers or floats."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them in first")
    if is_sparse(value):
        raise TypeError(f"{name} is a SciPy sparse matrix, but must be a dense array")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length") from error
    if array.dtype.kind in "biuf" or array.dtype.name.startswith(("bfloat", "float")):
        return array
    found = next((v for v in array.flat if not isinstance(v, numbers.Real)), None)
    if found is None and all(v is not None for v in array.flat):
        return array.astype(np.float64)
    found = found.item() if isinstance(found, np.generic) else found
    raise TypeError(f"{name} must hold real numbers, but holds {found!r}")


def real_tree(name: str, tree: Any) -> Any:
    """`tree` with `real_array` leaves. A list is read as an array; tuples and dicts are kept."""
    import jax

    return jax.tree.map(lambda v: real_array(name, v), tree, is_leaf=lambda v: isinstance(v, list))


def first_unusable(array: NDArray[Any], dtype: Any) -> tuple[tuple[int, ...], str] | None:
    """The index and a description of the first value that is not finite in `dtype`, if any."""
    limit = float(np.finfo(dtype).max)
    if array.size == 0 or (-limit <= float(array.min()) and float(array.max()) <= limit):
        return None
    index = tuple(int(i) for i in np.argwhere(~(np.abs(array.astype(np.float64)) <= limit))[0])
    value = float(array[index])
    if math.isfinite(value):
        return index, f"{value:g}, which is past the range of {np.dtype(dtype).name}"
    return index, "NaN" if math.isnan(value) else "infinite"


def weights(name: str, value: object, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """`value` as an array of this shape, with finite, non-negative entries."""
    array = real_array(name, value).astype(np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but needs shape {shape}")
    if found := first_unusable(array, np.float32):
        raise ValueError(f"{name}{list(found[0])} is {found[1]}")
    if (array < 0).any():
        index = np.argwhere(array < 0)[0].tolist()
        raise ValueError(f"{name}{index} is {array[tuple(index)]:g}, but must not be negative")
    return array


def example_weights(sample_weight: object, size: int) -> NDArray[np.float64]:
    """A checked weight for each of `size` examples; by default 1."""
    if sample_weight is None:
        return np.ones(size)
    checked = weights("sample_weight", sample_weight, (size,))
    if not checked.any():
        raise ValueError("sample_weight is zero for every example")
    return checked


def label_costs(label_weights: object, n_labels: int) -> tuple[float, ...] | None:
    """The argument `label_weights`, as a model's field."""
    if label_weights is None:
        return None
    return tuple(weights("label_weights", label_weights, (n_labels,)).tolist())


def labels(value: object, n_labels: int, *, item: str, least: int = 0) -> NDArray[np.int32]:
    """`value` as a vector of whole numbers from `least` to ``n_labels - 1``.

    `item` is what one entry belongs to, such as "example" or "position".
    """
    array = np.asarray(value)
    wanted = f"labels must be integers from {least} to {n_labels - 1}"
    if array.ndim != 1:
        raise ValueError(f"labels have shape {array.shape}, but need one label for each {item}")
    if array.dtype.kind not in "biuf":
        for i, label in enumerate(array.tolist()):
            if not isinstance(label, numbers.Real):
                raise InputError(Place(item, i), f" has label {label!r}, but {wanted}")
        array = array.astype(np.float64)
    good = (array >= least) & (array < n_labels)
    if array.dtype.kind == "f":
        good &= array == np.floor(array)
    if not good.all():
        i = int(np.argmin(good))
        raise InputError(Place(item, i), f" has label {array[i]}, but {wanted}")
    return array.astype(np.int32)


def checked_grades(y: object, size: int) -> NDArray[Any]:
    """`y` as a finite number for each of `size` documents."""
    grades = real_array("the grades", y)
    if grades.shape != (size,):
        raise ValueError(f"the query has {size} documents but grades of shape {grades.shape}")
    if found := first_unusable(grades, np.float64):
        raise ValueError(f"the grade of document {found[0][0]} is {found[1]}")
    return grades


def cluster_numbers(y: object) -> NDArray[np.int32]:
    """Cluster ids of any kind as integers from 0, in the order of their first mentions."""
    ids = np.asarray(y, object)
    if ids.ndim != 1:
        raise ValueError(f"the cluster ids have shape {ids.shape}, but need one for each mention")
    numbers: dict[Any, int] = {}
    for mention, name in enumerate(ids):
        if name is None or name != name:
            raise ValueError(f"mention {mention} has the cluster id {name}")
        numbers.setdefault(name, len(numbers))
    return np.array([numbers[name] for name in ids], np.int32)
