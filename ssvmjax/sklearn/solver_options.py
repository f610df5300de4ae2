"""A solver's options as nested parameters, such as ``solver__batch_size``, and in a file."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ssvmjax import solvers
from ssvmjax.solvers.bcfw import BCFW
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.solvers.cutting_plane import CuttingPlane
from ssvmjax.solvers.lbfgs import LBFGS
from ssvmjax.solvers.perceptron import Perceptron
from ssvmjax.solvers.subgradient import Classical, Optax

_PREFIX = "solver__"

# The function that checks each class's options. Its arguments are named like the class's fields.
_CONSTRUCTORS: dict[type, Callable[..., Any]] = {
    BCFW: solvers.bcfw,
    CCCP: solvers.cccp,
    Classical: solvers.subgradient,
    CuttingPlane: solvers.cutting_plane,
    LBFGS: solvers.lbfgs,
    Optax: solvers.subgradient,
    Perceptron: solvers.perceptron,
}


def list_options(solver: object) -> dict[str, Any]:
    """The solver's options by their nested names, with those of a solver that it wraps."""
    options = _read_fields(solver)
    if "solver" in options:
        options |= list_options(options["solver"])
    return {_PREFIX + name: value for name, value in options.items()}


def split_options(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters that are not a solver's, and those that are, without their prefix."""
    own = {name: value for name, value in params.items() if not name.startswith(_PREFIX)}
    return own, {name.removeprefix(_PREFIX): params[name] for name in params if name not in own}


def replace_options(solver: object, changes: dict[str, Any]) -> Any:
    """A solver like this one, with some options changed."""
    options = _read_fields(solver)
    own, nested = split_options(changes) if "solver" in options else (changes, {})
    if unknown := [name for name in own if name not in options]:
        raise ValueError(
            f"the solver {solver!r} has no option {unknown[0]!r}; its options are {list(options)}"
        )
    options |= own
    if nested:
        options["solver"] = replace_options(options["solver"], nested)
    return _CONSTRUCTORS.get(type(solver), type(solver))(**options)


def describe(value: object) -> object:
    """A built-in solver as ``{"solver class": name, **fields}``; anything else as it is."""
    if type(value) not in _list_classes(solvers.Solver):
        return value
    fields = {name: describe(option) for name, option in _read_fields(value).items()}
    return {"solver class": type(value).__name__} | fields


def build(stored: object) -> object:
    """What `describe` was given."""
    if not isinstance(stored, Mapping) or "solver class" not in stored:
        return stored
    classes = {cls.__name__: cls for cls in _list_classes(solvers.Solver)}
    fields = {name: build(value) for name, value in stored.items() if name != "solver class"}
    return classes[stored["solver class"]](**fields)


def _list_classes(base: type[object]) -> Iterator[type]:
    """The library's own solvers. Their names and fields are in the file, as in a checkpoint."""
    yield CCCP
    for cls in base.__subclasses__():
        if cls.__module__.startswith("ssvmjax."):
            yield cls
            yield from _list_classes(cls)


def _read_fields(solver: object) -> dict[str, Any]:
    if not dataclasses.is_dataclass(solver) or isinstance(solver, type):
        return {}
    return {f.name: getattr(solver, f.name) for f in dataclasses.fields(solver) if f.init}
