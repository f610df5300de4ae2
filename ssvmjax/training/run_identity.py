"""What makes two calls of `fit` the same run, in plain values that another process can compare."""

import dataclasses
from importlib import metadata
from typing import Any, NamedTuple

import jax
import optax

from ssvmjax.core.model import Model, zero_params
from ssvmjax.packing import fingerprint as freshness
from ssvmjax.packing.data import Data
from ssvmjax.training.warm_start import Origin, WarmStart, digest
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Tree

# Raise this when a release changes what a user's model traces to, as a change in `models.custom`
# or in a decoder would. Checkpoints from before it are then checked by their objective alone.
_TRACING = 1


class Identity(NamedTuple):
    """A run.

    Attributes:
        shared: the settings, which all the processes of a mesh must share.
        data: digests of what was given for each example.
        programs: digests of code whose settings cannot be read.
        libraries: the versions within which `programs` can be compared.
    """

    shared: dict[str, Any]
    data: dict[str, str]
    programs: dict[str, str]
    libraries: list[Any]


def of(
    model: Model,
    solver: Any,
    data: Data,
    origin: Origin,
    start: WarmStart,
    mesh: Any,
    options: dict[str, Any],
) -> Identity:
    """The identity of a run, from the checked arguments of `fit`."""
    shared = options | {
        "model": _described(model),
        "solver": _described(solver),
        "warm_start": digest((start.params, start.dual, start.state is None)).hex(),
        "model's arrays": digest(model).hex(),
        "number of devices": 1 if mesh is None else mesh.size,
    }
    latent = getattr(solver, "initial_latent", None)
    latent = None if latent is None else [validation.real_tree("initial_latent", h) for h in latent]
    given = {
        "data": origin.examples,
        "sample_weight": origin.weights,
        "initial_latent": digest(latent),
    }
    programs = {"model": (origin.program or b"").hex(), "optimizer": ""}
    if optimizer := getattr(getattr(solver, "solver", solver), "optimizer", None):
        programs["optimizer"] = _program(optimizer, zero_params(model, data.dtype)).hex()
    libraries = [_TRACING, metadata.version("jax"), metadata.version("optax")]
    return Identity(shared, {name: v.hex() for name, v in given.items()}, programs, libraries)


def _described(thing: Any) -> Any:
    """A dataclass's name and those of its fields that are plain values."""
    if dataclasses.is_dataclass(thing):
        fields = {f.name: _described(getattr(thing, f.name)) for f in dataclasses.fields(thing)}
        return {type(thing).__name__: fields}
    if type(thing) is tuple:
        return [_described(item) for item in thing]
    return thing if isinstance(thing, bool | int | float | str) else None


def _program(optimizer: optax.GradientTransformation, params: Tree) -> bytes:
    def update(w: Tree) -> Any:
        extras = {"value": 0.0, "grad": w, "value_fn": lambda w: jax.tree.leaves(w)[0].sum()}
        return optax.with_extra_args_support(optimizer).update(w, optimizer.init(w), w, **extras)

    return freshness.program_digest(jax.make_jaxpr(update)(params))
