"""Structured support vector machines in JAX, with a duality gap to prove each result."""

import importlib
import typing

from ssvmjax import datasets, decoders, io, latent, metrics, models, solvers
from ssvmjax.batching import pack
from ssvmjax.checker import check_model
from ssvmjax.confidences import predict_marginals
from ssvmjax.contract import Model, joint_feature
from ssvmjax.data import Data
from ssvmjax.evaluation import objective, predict
from ssvmjax.latent_contract import LatentModel
from ssvmjax.objectives import hinge, primal
from ssvmjax.path import fit_path
from ssvmjax.result import ConvergenceWarning, Record, Result, Round
from ssvmjax.saving import load, save
from ssvmjax.surrogates import surrogate_loss
from ssvmjax.training import fit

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
