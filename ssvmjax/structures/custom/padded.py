"""The forms of `custom` whose JAX functions take padded examples, and so compile for few sizes."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from ssvmjax.core.axes import Axes, Names, is_padded
from ssvmjax.core.model import Input, Output
from ssvmjax.structures.base import static
from ssvmjax.structures.custom.dense import Custom
from ssvmjax.structures.custom.latent import LatentCustom
from ssvmjax.structures.custom.sparse import SparseCustom
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Tree


class Masked(NamedTuple):
    """A user's input, and by axis which of its entries are real. Padding makes the rest false."""

    x: Input
    real: dict[str, Bool[np.ndarray, " N"]]


def read_axes(given: Mapping[str, Names], *, is_latent: bool) -> Axes:
    """The argument `axes` of `custom`, checked."""
    keys = ["x", "y", "h"] if is_latent else ["x", "y"]
    if not isinstance(given, Mapping) or "x" not in given or given.keys() - keys:
        raise ValueError(f"axes must be a dict with 'x' and no keys but {keys}, not {given!r}")
    if not all(isinstance(names, str) for names in jax.tree.leaves(dict(given))):
        raise TypeError(f"axes must hold a string such as 'rows 3' for each array, not {given!r}")
    in_x, in_all = (set(" ".join(jax.tree.leaves(v)).split()) for v in (given["x"], dict(given)))
    if "_" in in_all:
        raise ValueError("axes holds '_', but needs the size of an axis that is not padded")
    if unknown := sorted(filter(is_padded, in_all - in_x)):
        raise ValueError(f"axes names {unknown[0]!r} for an output, but x has no such axis")
    y = given.get("y", "")
    return Axes(given["x"], y, decoded=(y, given.get("h", "")) if is_latent else y)


def mask_input(axes: Axes, x: Input, y: Output = None) -> Masked:
    """An input that has no padding, with its masks."""
    return Masked(x, {name: np.ones(size, bool) for name, size in axes.measure(x, y).items()})


@dataclasses.dataclass(frozen=True)
class TakingMasks:
    """A user's function of ``(..., x, ..., real)`` as one of a `Masked` input, at `place`."""

    function: Callable[..., Tree]
    place: int
    axes: Axes = dataclasses.field(hash=False)

    def __call__(self, *args: Tree) -> Tree:
        given = args[self.place]
        x, real = given if isinstance(given, Masked) else mask_input(self.axes, given)
        return self.function(*args[: self.place], x, *args[self.place + 1 :], real)


@static
class PaddedCustom(Custom):
    """The model that `custom` builds from JAX functions and `axes`."""

    own_axes: Axes = dataclasses.field(hash=False)

    @property
    def axes(self) -> Axes:
        """The axes of a prepared example, whose input is `Masked`."""
        names = filter(is_padded, " ".join(jax.tree.leaves(self.own_axes.x)).split())
        masked = {"x": self.own_axes.x, "real": {name: name for name in names}}
        return dataclasses.replace(self.own_axes, x=masked)

    def prepare(self, x: Input, y: Output) -> tuple[Masked, Output]:
        x, y = validation.real_tree("x", x), validation.real_tree("y", y)
        return mask_input(self.own_axes, x, y), y

    def unpad(self, x: Masked, y: Output) -> Output:
        return self.own_axes.cut(y, {name: len(mask) for name, mask in x.real.items()})


@static
class PaddedLatentCustom(PaddedCustom, LatentCustom):
    """The same with `complete`."""


@static
class PaddedSparseCustom(PaddedCustom, SparseCustom):
    """The same with a sparse joint feature."""


@static
class PaddedSparseLatentCustom(PaddedLatentCustom, SparseCustom):
    """The same with both."""
