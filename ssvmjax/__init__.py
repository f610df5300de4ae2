"""Structured support vector machines in JAX, with a duality gap to prove each result."""

import importlib
import typing

from ssvmjax import datasets, decoders, io, kernels, latent, metrics, models, solvers
from ssvmjax.checking import check_model
from ssvmjax.core.hinge import hinge
from ssvmjax.core.latent import LatentModel
from ssvmjax.core.model import Model, joint_feature
from ssvmjax.core.surrogates import surrogate_loss
from ssvmjax.packing.data import Data
from ssvmjax.packing.objective import primal
from ssvmjax.packing.pack import pack
from ssvmjax.prediction import objective, predict, predict_marginals
from ssvmjax.saving import load, save
from ssvmjax.training.fit import fit
from ssvmjax.training.path import fit_path
from ssvmjax.training.result import ConvergenceWarning, Record, Result, Round

__version__ = "0.2.0"

__all__ = [
    "ConvergenceWarning",
    "Data",
    "LatentModel",
    "Model",
    "Record",
    "Result",
    "Round",
    "check_model",
    "datasets",
    "decoders",
    "fit",
    "fit_path",
    "hinge",
    "io",
    "joint_feature",
    "kernels",
    "latent",
    "load",
    "metrics",
    "models",
    "objective",
    "pack",
    "predict",
    "predict_marginals",
    "primal",
    "save",
    "solvers",
    "surrogate_loss",
]

if not typing.TYPE_CHECKING:

    def __getattr__(name):
        """Import a module that needs an extra when it is first used."""
        if name in ("plot", "sklearn"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
