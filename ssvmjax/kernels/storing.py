"""A feature map as the arrays of a saved file. docs/reference/saving.md has the format."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ssvmjax.kernels.feature_map import FeatureMap
from ssvmjax.kernels.functions import Kernel, is_built_in_kernel
from ssvmjax.storage.schema import KERNEL_PREFIX as PREFIX

SAMPLE = PREFIX + "sample"
_SAMPLE_SIZE = 16  # how many landmarks a user's kernel is recognised by


def to_arrays(feature_map: FeatureMap) -> dict[str, NDArray[Any]]:
    """The map's arrays by name. For a user's kernel, they include a sample of its values."""
    arrays = {name: getattr(feature_map, name) for name in ("landmarks", "projection", "columns")}
    if not is_built_in_kernel(feature_map.kernel):
        arrays["sample"] = _sample_kernel(feature_map)
    return {PREFIX + name: np.asarray(array) for name, array in arrays.items() if array is not None}


def from_arrays(arrays: Mapping[str, NDArray[Any]], kernel: Kernel, n_inputs: int) -> FeatureMap:
    """The map that `to_arrays` was given, if the arrays fit together."""
    landmarks, projection = arrays[PREFIX + "landmarks"], arrays[PREFIX + "projection"]
    columns = arrays.get(PREFIX + "columns")
    width = n_inputs if columns is None else len(columns)
    if projection.ndim != 2 or landmarks.shape != (len(projection), width):
        raise ValueError(
            f"landmarks of shape {landmarks.shape} do not fit {width} columns and a projection of "
            f"shape {projection.shape}"
        )
    return FeatureMap(kernel, n_inputs, *jax.device_put((landmarks, projection, columns)))


def has_same_kernel(feature_map: FeatureMap, sample: NDArray[Any]) -> bool:
    """Whether the map's kernel gives the sample that `to_arrays` took, up to rounding."""
    return bool(np.abs(_sample_kernel(feature_map) - sample).max() <= 1e-3 * np.abs(sample).max())


def _sample_kernel(feature_map: FeatureMap) -> NDArray[Any]:
    return np.asarray(feature_map.compare(feature_map.landmarks[:_SAMPLE_SIZE]))
