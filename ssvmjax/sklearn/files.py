"""`save` and `load` for the estimators, in the model file of `ssvmjax.named`."""

import dataclasses
import inspect
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ssvmjax.named.model_file import NamedModel, describe
from ssvmjax.named.training import describe_search
from ssvmjax.solvers import Solver
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.storage import archive
from ssvmjax.storage.plain_values import to_json
from ssvmjax.training.tuning import Tuning

# The attribute that keeps each entry of a certificate.
_CERTIFICATE = {
    "lam": "lam_",
    "primal": "primal_",
    "gap": "gap_",
    "converged": "converged_",
    "passes": "n_iter_",
    "validation_scores": "validation_scores_",
}


class Saveable:
    """An estimator that is kept in a file with no pickle."""

    get_params: Any
    model_: Any
    params_: Any

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, labels, vocabulary and options to one file, with no pickle.

        Named features whose weights are all zero are left out. An earlier file is replaced only
        once the new one is whole. Code is never stored: see `load`.
        """
        check_is_fitted(self)
        options = self.get_params(deep=False)
        options.pop("model", None)
        settings = {name: _describe_option(value) for name, value in options.items()}
        unsaved = [name for name, value in settings.items() if not _is_plain(value)]
        fitted = vars(self)
        origin = {"estimator": _name_estimator(type(self)), "unsaved": unsaved}
        if "classes_" in fitted:
            origin["label_type"] = fitted["classes_"].dtype.str
        if "feature_names_in_" in fitted:
            origin["column_names"] = fitted["feature_names_in_"].tolist()
        certificate = {key: fitted[name] for key, name in _CERTIFICATE.items() if name in fitted}
        if fitted.get("tuning_"):
            certificate |= describe_search(fitted["tuning_"])
        named = NamedModel(
            **describe(self.model_, self.params_),
            labels=fitted["classes_"].tolist() if "classes_" in fitted else None,
            encoder=getattr(self, "_encoder", None),
            settings={name: value for name, value in settings.items() if name not in unsaved},
            certificate=certificate,
            origin=origin,
        )
        named.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The fitted estimator in a file that `save` wrote. Nothing in it is imported or run.

        Args:
            path: the file.
            **options: arguments of the estimator, to replace the saved ones. Give here what a file
                cannot hold. A `model` or a `kernel` of your own is needed to predict. An optax
                optimiser, a scorer or a ``RandomState`` matters only to another `fit`, so its
                absence is just a warning.

        Raises:
            ValueError: the file is damaged, needs a newer ssvmjax, or is another estimator's.
        """
        named = NamedModel.load(path)
        is_tagger = named.structure == "Chain" and named.labels is not None
        found = named.origin.get("estimator", "ChainSVM" if is_tagger else "model of the command")
        if found != _name_estimator(cls):
            raise ValueError(f"{path} holds a {found}, not a {cls.__name__}")
        if lost := [name for name in named.origin.get("unsaved", ()) if name not in options]:
            warnings.warn(
                f"{path} could not keep {' and '.join(lost)}, so another fit would use the "
                f"default. Pass {lost[0]}= to load",
                stacklevel=2,
            )
        model, takes = options.get("model"), inspect.signature(cls).parameters
        if not hasattr(model, "decode"):  # a function that sizes a model is for the next fit
            model = named.build_model(path, options.pop("kernel", None))
        if "model" in takes:
            options.setdefault("model", model)
            if model is None:
                raise ValueError(f"{path} holds no code, so pass your model: load(path, model=...)")
        with archive.reporting_damage(path):
            saved = {name: _build_option(v) for name, v in named.settings.items() if name in takes}
        estimator = cls(**saved | options)
        estimator._restore(named, model, path)
        return estimator

    def _restore(self, named: NamedModel, model: Any, path: str | os.PathLike[str]) -> None:
        """Set what `fit` would have."""
        fitted = vars(self)
        fitted["params_"] = named.build_params(path, like=model.init())
        fitted |= {name: named.certificate.get(key) for key, name in _CERTIFICATE.items()}
        search = [named.certificate.get(key) for key in ("lam", "lams", "scores", "choice")]
        fitted["tuning_"] = None if None in search else build_tuning(*search)
        if named.labels is not None:
            fitted["classes_"] = as_classes(named.labels, named.origin.get("label_type"))
        if "column_names" in named.origin:
            fitted["feature_names_in_"] = np.array(named.origin["column_names"], object)
        if "model" in fitted:
            fitted["model_"] = model
        elif named.structure == "Multiclass":
            fitted["n_features_in_"] = model.n_features


def build_tuning(lam: Any, lams: Any, scores: Any, status: Any) -> Tuning:
    """An estimator's `tuning_`. It has no result, which would hold a solver's state."""
    result: Any = None
    return Tuning(lam=lam, result=result, lams=tuple(lams), scores=tuple(scores), status=status)


def as_classes(labels: list[Any], dtype: str | None = None) -> NDArray[Any]:
    """The labels as a vector, of objects unless they are all of one plain type."""
    is_plain = len(set(map(type, labels))) == 1 and type(labels[0]) in (bool, int, float, str)
    return np.array(labels, dtype) if is_plain else np.fromiter(labels, object, len(labels))


def _name_estimator(cls: type) -> str:
    """The name of the library's estimator that `cls` is, or inherits from."""
    return next(c.__name__ for c in cls.__mro__ if c.__module__.startswith("ssvmjax."))


def _describe_option(value: Any) -> Any:
    """A built-in solver as ``{"solver class": name, **fields}``; anything else as it is."""
    if type(value) not in _list_solvers(Solver):
        return value
    fields = (field.name for field in dataclasses.fields(value) if field.init)
    described = {name: _describe_option(getattr(value, name)) for name in fields}
    return {"solver class": type(value).__name__} | described


def _build_option(stored: Any) -> Any:
    if not isinstance(stored, Mapping) or "solver class" not in stored:
        return stored
    fields = {name: _build_option(value) for name, value in stored.items()}
    classes = {cls.__name__: cls for cls in _list_solvers(Solver)}
    return classes[fields.pop("solver class")](**fields)


def _list_solvers(base: Any) -> Iterator[type]:
    """The library's own solvers. Their names and fields are in the file, as in a checkpoint."""
    yield CCCP
    for cls in base.__subclasses__():
        if cls.__module__.startswith("ssvmjax."):
            yield cls
            yield from _list_solvers(cls)


def _is_plain(value: Any) -> bool:
    try:
        to_json(value)
    except TypeError:
        return False
    return True
