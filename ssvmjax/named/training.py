"""The training that the tasks and the estimators share: a search for `lam`, and then the fit."""

import warnings
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import numpy as np

from ssvmjax import saving
from ssvmjax.core.model import Model, Params
from ssvmjax.named.encoder import Encoder
from ssvmjax.named.labels import Label, Weights
from ssvmjax.named.trained import TrainedModel
from ssvmjax.storage.schema import Record
from ssvmjax.training.fit import fit_quietly, make_settings
from ssvmjax.training.held_out import Score
from ssvmjax.training.result import ConvergenceWarning, Result
from ssvmjax.training.tuning import Search, Tuning, search_lam
from ssvmjax.utils.errors import Words

Lam: TypeAlias = float | Literal["auto"] | None
Pair: TypeAlias = tuple[Any, Any]  # inputs and their outputs

_RECORDED = ("lam", "l1", "surrogate", "tol", "max_passes", "seed")
_CERTIFIED = ("lam", "primal", "gap", "converged", "passes", "status")


class Job(NamedTuple):
    """A model and its numbered examples.

    Attributes:
        model: the model to train.
        xs: the inputs.
        ys: the true outputs.
        weights: each example's weight; None if all are 1.
        validation: the user's examples to choose `lam` or to stop early on, if there are any.
        score: what those are scored by; None for minus the model's mean loss.
    """

    model: Model
    xs: object
    ys: object
    weights: Weights | None = None
    validation: Pair | None = None
    score: Score | None = None


class Run(NamedTuple):
    """What `run` gives: the last fit, and the search before it if there was one."""

    result: Result
    search: Search | None

    @property
    def params(self) -> Params:
        """The parameters, as NumPy arrays."""
        return jax.tree.map(np.array, self.result.params)

    @property
    def tuning(self) -> Tuning | None:
        """The search's curve. It has no result, which would hold a solver's state."""
        return self.search and self.search.to_tuning(None)  # type: ignore[arg-type]

    @property
    def warnings(self) -> list[Words]:
        """What the user must be told."""
        choice = self.search and self.search.choice
        unfound = (choice.status,) if choice and not choice.found else ()
        return [words for words in (unfound, self.result._warning) if words]


def run(job: Job, *, lam: Lam, stops_early: bool = False, **options: Any) -> Run:
    """`ssvmjax.fit` with these options, after the search of `tune` if `lam` is ``"auto"``."""
    model, xs, ys, weights, validation, score = job
    weights = options.pop("sample_weight", weights)  # as a task passes it on
    search = None
    if lam == "auto":
        settings = make_settings(model, **options)
        search = search_lam(model, xs, ys, weights, validation, score, settings)
        lam = search.choice.lam
    if stops_early:
        options |= {"validation": validation, "score": score}
    result = fit_quietly(model, xs, ys, weights, make_settings(model, lam=lam, **options))
    if result.interrupted:
        # An unfinished model must neither take an earlier file's place nor be scored in a grid.
        raise KeyboardInterrupt
    return Run(result, search)


def train(
    job: Job,
    options: Record,
    *,
    labels: list[Label] | None = None,
    encoder: Encoder | None = None,
    predicts_with: Model | None = None,
    **settings: object,
) -> TrainedModel:
    """`run` with these options, as a model with its names and with more `settings` on record."""
    if job.validation is not None and options["lam"] != "auto":
        raise ValueError("validation is for choosing lam, so it needs lam='auto'")
    done = run(job, **options)
    for words in done.warnings:
        warnings.warn(ConvergenceWarning(*words), stacklevel=3)
    certificate = {field: getattr(done.result, field) for field in _CERTIFIED}
    params = done.params
    return TrainedModel(
        description=saving.to_stored(predicts_with or job.model, params).description,
        params=params,
        labels=labels,
        encoder=encoder,
        settings={name: options[name] for name in _RECORDED if name in options} | settings,
        certificate=certificate | describe_search(done.tuning),
    )


def describe_search(tuning: Tuning | None) -> dict[str, object]:
    """What a certificate says of how `lam` was chosen."""
    if tuning is None:
        return {}
    return {"lams": list(tuning.lams), "scores": list(tuning.scores), "choice": tuning.status}
