"""The options of `fit`, checked once."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from jax.sharding import Mesh

from ssvmjax.core import surrogates
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, Params
from ssvmjax.packing.mesh import check_mesh, spans_processes
from ssvmjax.solvers import Solver, default_for
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.training.held_out import Score
from ssvmjax.training.result import Record, Result
from ssvmjax.training.stopping import Stopping
from ssvmjax.utils import validation

Callback: TypeAlias = Callable[[Record, Params], object]
EngineName: TypeAlias = Literal["auto", "native", "jax"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that `fit` documents, but for the example weights.

    `hands_over` says that the user named no solver, and asked for a certificate.
    """

    lam: float | None
    l1: float
    prior: Params | None
    stopping: Stopping
    seed: int
    solver: Solver[Any] | CCCP
    hands_over: bool
    validation: tuple[Any, Any] | None
    score: Score | None
    patience: int
    surrogate: surrogates.Name
    warm_start: Result | Params | None
    progress: bool
    callback: Callback | None
    mesh: Mesh | None
    checkpoint: str | os.PathLike[str] | None
    checkpoint_seconds: float
    engine: EngineName

    @classmethod
    def check(cls, model: Model, options: dict[str, Any]) -> "Settings":
        """The settings for a model, from all the keyword arguments of `fit`."""
        options = dict(options)
        tol, check_every = options.pop("tol"), options.pop("check_every")
        if options["validation"] is not None and check_every is None:
            check_every = 1
        options["patience"] = validation.integer("patience", options["patience"])
        options["hands_over"] = options["solver"] is None and tol is not None
        if options["lam"] is not None:
            options["lam"] = validation.number("lam", options["lam"])
        options["stopping"] = Stopping(
            None if tol is None else validation.number("tol", tol, allow_zero=True),
            validation.integer("max_passes", options.pop("max_passes"), least=0),
            None if check_every is None else validation.integer("check_every", check_every),
        )
        options["seed"] = validation.integer("seed", options["seed"], least=0)
        options["mesh"] = check_mesh(options["mesh"])
        if options["solver"] is None:
            options["solver"] = default_for(options["surrogate"])
        settings = cls(**options)

        if isinstance(settings.solver, CCCP) and not is_latent(model):
            name = type(model).__name__
            raise TypeError(f"cccp is for latent models, but {name} has no `complete`")
        if not isinstance(settings.convex_solver, Solver):
            raise TypeError(
                f"solver must be a solver, such as ssvmjax.solvers.bcfw(), not {settings.solver!r}"
            )
        if settings.callback is not None and not callable(settings.callback):
            raise TypeError(f"callback must be a function, not {settings.callback!r}")
        if settings.score is not None and not callable(settings.score):
            raise TypeError(f"score must be a function, not {settings.score!r}")
        if settings.score is not None and settings.validation is None:
            raise TypeError("score needs examples to be measured on: give validation=(xs, ys)")
        if settings.validation is not None and spans_processes(settings.mesh):
            raise ValueError("validation cannot be used on a mesh that spans several processes")
        validation.number("checkpoint_seconds", settings.checkpoint_seconds, allow_zero=True)
        if settings.engine not in ("auto", "native", "jax"):
            raise ValueError(f"engine must be 'auto', 'native' or 'jax', not {settings.engine!r}")
        return settings

    @property
    def convex_solver(self) -> Solver[Any]:
        """The solver that runs the passes."""
        return self.solver.solver if isinstance(self.solver, CCCP) else self.solver
