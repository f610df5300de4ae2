"""What the estimators share: the call of `ssvmjax.fit`, and what is kept of its result."""

import numbers
import warnings
from typing import Any, NamedTuple, Self, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ssvmjax.core import surrogates
from ssvmjax.core.model import Model, Params
from ssvmjax.named.labels import Weights
from ssvmjax.named.training import Lam
from ssvmjax.sklearn import solver_options
from ssvmjax.sklearn.files import Saveable, build_tuning
from ssvmjax.sklearn.scoring import Scoring, Validation, choose_score, hold_out
from ssvmjax.solvers import Solver, default_for
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.training.fit import fit_quietly, make_settings
from ssvmjax.training.result import ConvergenceWarning, Result
from ssvmjax.training.tuning import Tuning, search_lam
from ssvmjax.utils import validation
from ssvmjax.utils.errors import Option, Words

AnySolver: TypeAlias = Solver[Any] | CCCP
Seed: TypeAlias = int | np.random.RandomState | None


class EstimatorConvergenceWarning(ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The warning of `ssvmjax.fit`, which a filter on scikit-learn's own catches too."""


class EarlierFit(NamedTuple):
    """What a warm start takes from the last fit. `result` is None unless it was kept."""

    params: Params
    result: Result | None
    classes: NDArray[Any] | None
    vocabulary: dict[str, int] | None


class Estimator(Saveable, BaseEstimator):  # type: ignore[misc]
    """An estimator that pickles as NumPy parameters and a few numbers, with no solver's state."""

    lam: Lam
    tol: float | None
    max_passes: int
    solver: AnySolver | None
    surrogate: surrogates.Name
    random_state: Seed
    progress: bool

    # Pickles of earlier releases lack these, and so get them from the class.
    warm_start: bool = False
    scoring: Scoring = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    _result: Result | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments; with `deep`, also the solver's, such as ``solver__batch_size``."""
        params: dict[str, Any] = super().get_params(deep)
        return params | solver_options.list_options(self.solver) if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set arguments. One such as ``solver__batch_size`` makes a new solver with that option."""
        params, options = solver_options.split_options(params)
        super().set_params(**params)
        if options:
            solver = default_for(self.surrogate) if self.solver is None else self.solver
            self.solver = solver_options.replace_options(solver, options)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_result"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "params_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags

    def _drop_fit(self) -> EarlierFit | None:
        """Drop the last fit, so that a failure leaves no mixture. Return it for a warm start."""
        for name in ("warm_start", "early_stopping"):
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {type(flag).__name__}")
        names = [name for name in vars(self) if name.endswith("_") and name[0] != "_"]
        fitted = {name: self.__dict__.pop(name) for name in names}
        result = self.__dict__.pop("_result", None)
        if not self.warm_start or "params_" not in fitted:
            return None
        return EarlierFit(
            fitted["params_"], result, fitted.get("classes_"), fitted.get("vocabulary_")
        )

    @property
    def _holds_out(self) -> bool:
        return self.early_stopping or self.lam == "auto"

    def _has_validation(self, xs: Any, ys: Any) -> bool:
        """Whether `fit` was given examples to validate on."""
        if (xs is None) != (ys is None):
            raise ValueError("X_val and y_val must be given together")
        if xs is not None and not self._holds_out:
            raise ValueError("X_val is only for lam='auto' and for early_stopping=True")
        return xs is not None

    def _train(
        self,
        model: Model,
        xs: Any,
        ys: Any,
        weights: Weights | None,
        earlier: EarlierFit | None,
        held_out: Validation,
        **options: Any,
    ) -> None:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        options |= {
            "tol": self.tol,
            "max_passes": self.max_passes,
            "seed": validation.integer("random_state", seed, least=0),
            "solver": self.solver,
            "surrogate": self.surrogate,
            "progress": self.progress,
        }
        if earlier is not None:
            options["warm_start"] = earlier.params if earlier.result is None else earlier.result
        pair, score = held_out.pair, choose_score(self, held_out)
        if self.early_stopping and pair is None and weights is not None:
            pair, weights = hold_out(self, xs, ys, weights, options["seed"])
        weights = None if weights is None else weights / weights.mean()

        tuning = None
        if self.lam == "auto":
            tuning = _choose_lam(
                model, xs, ys, weights, pair, score, make_settings(model, **options)
            )
        if self.early_stopping:
            patience = validation.integer("n_iter_no_change", self.n_iter_no_change)
            options |= {"validation": pair, "score": score, "patience": patience}
        settings = make_settings(model, lam=tuning.lam if tuning else self.lam, **options)
        result = fit_quietly(model, xs, ys, weights, settings)
        _warn(result._warning)
        if result.interrupted:
            # A search would otherwise score the unfinished model and go on to the next.
            raise KeyboardInterrupt
        self.params_ = jax.tree.map(np.array, result.params)
        self.lam_, self.tuning_ = result.lam, tuning
        self.validation_scores_ = result.validation_scores if self.early_stopping else None
        self.primal_, self.gap_ = result.primal, result.gap
        self.converged_, self.n_iter_ = result.converged, result.passes
        if self.warm_start:
            self._result = result


def _choose_lam(*arguments: Any) -> Tuning:
    """The search of `ssvmjax.tune`, without its last fit."""
    trials, choice, _ = search_lam(*arguments)
    if not choice.found:
        warnings.warn(choice.status, EstimatorConvergenceWarning, stacklevel=4)
    lams, scores, _ = zip(*trials, strict=True)
    return build_tuning(choice.lam, lams, scores, choice.status)


def _warn(words: Words) -> None:
    """Give any warning of a fit, with its advice in the estimator's terms."""
    own = [
        word._replace(value="True")
        if isinstance(word, Option) and word.name == "warm_start"
        else word
        for word in words
    ]
    if own:
        warnings.warn(EstimatorConvergenceWarning(*own), stacklevel=4)


def require_same_classes(earlier: EarlierFit | None, classes: NDArray[Any]) -> None:
    """Refuse a warm start from weights whose rows stand for other labels."""
    if earlier is None or earlier.classes is None:
        return
    if earlier.classes.tolist() != classes.tolist():
        raise ValueError(
            f"warm_start needs the labels of the last fit, {earlier.classes.tolist()}, but y has "
            f"{classes.tolist()}. Set warm_start=False"
        )
