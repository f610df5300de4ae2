"""The small cases that the contract suite runs, each described without the library's help.

To add a model or a decoder, add a module here that lists `MODELS`, `LATENT_MODELS` or `DECODERS`.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class ModelCase:
    """A model and its definition in NumPy. All functions take inputs as `fit` takes them."""

    name: str
    model: Any
    sample: Callable  # (rng, n, dtype) -> xs, ys, of mixed sizes from the smallest possible
    outputs: Callable  # x -> every output
    feature: Callable  # x, y -> Phi, shaped like the parameters
    loss: Callable  # x, y_true, y -> Delta
    on_host: bool = False  # whether it calls back to NumPy


@dataclasses.dataclass(frozen=True)
class DecoderCase:
    """A decoder and its definition in NumPy. A problem is a dict of keyword arguments."""

    name: str
    decoder: Callable
    problems: Callable  # (rng, draw) -> problems, whose scores are ``draw(shape)``
    outputs: Callable  # **problem -> every output
    score: Callable  # y, **problem -> its score


def collect(kind):
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return [case for module in modules for case in getattr(module, kind, [])]


def model_case(name):
    (case,) = (case for case in collect("MODELS") if case.name == name)
    return case


def problem(name, n, dtype=np.float32, seed=0):
    case = model_case(name)
    return case, *case.sample(np.random.default_rng(seed), n, dtype)
