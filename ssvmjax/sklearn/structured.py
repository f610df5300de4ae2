"""Any model as a scikit-learn estimator."""

# ruff: noqa: N803
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ssvmjax import prediction
from ssvmjax.core.model import Model
from ssvmjax.named.training import Job
from ssvmjax.packing.pack import count, require_outputs
from ssvmjax.sklearn.base import Estimator
from ssvmjax.utils import validation


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class StructuredSVM(Estimator):
    """Any model, built in or your own, latent or not. `X` and `y` are as `ssvmjax.fit` takes them.

    It minimises ``lam/2 |w|^2 + mean_i hinge_i(w)`` (Tsochantaridis et al. 2005).

    Args:
        model: the model, or a function ``(X, y) -> model`` that sizes one for the training data.
        lam: the regularisation strength. None computes one from the data, as `ssvmjax.fit` does,
            and ``"auto"`` finds a better one with several fits, as `ssvmjax.tune` does.
        tol: the relative duality gap at which to stop, as in `ssvmjax.fit`.
        max_passes: the most passes over the data.
        solver: one of `ssvmjax.solvers`, or None for the default.
        surrogate: what takes the hinge's place, as in `ssvmjax.fit`.
        random_state: seeds the order of the examples: an integer, a ``RandomState`` or None.
        progress: show a progress bar.
        warm_start: start each fit from the last one.
        scoring: a scikit-learn scorer or its name, for ``lam="auto"`` and `early_stopping`. By
            default minus the mean of the model's loss.
        early_stopping: score the parameters after each pass, and keep those that score best.
        validation_fraction: the share of the examples that it holds out, if there is no `X_val`.
        n_iter_no_change: it stops once the score has failed to rise this many times in a row.

    Attributes:
        model_: the model that was trained.
        params_: its parameters, as NumPy arrays.
        primal_: the objective at those.
        gap_: the most by which that can exceed the optimum; None if there is no certificate.
        converged_: as in `ssvmjax.Result`.
        n_iter_: how many passes were done.
        lam_: the strength that was used.
        tuning_: after ``lam="auto"``, the curve as a `ssvmjax.Tuning` with no `result`; else None.
        validation_scores_: with `early_stopping`, the score after each pass; else None.

    >>> import ssvmjax.sklearn
    >>> svm = ssvmjax.sklearn.StructuredSVM(ssvmjax.models.binary(n_features=1))
    >>> svm.fit([[-1.0], [1.0]], [0, 1]).predict([[2.0]]).tolist()
    [1]
    """

    model: Model | Callable[[Any, Any], Model] = dataclasses.field(kw_only=False)

    def fit(
        self,
        X: object,
        y: object,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: object = None,
        y_val: object = None,
    ) -> Self:
        """Train on inputs and their outputs. A weight of 2 is an example given twice.

        ``lam="auto"`` and `early_stopping` validate on `X_val` and `y_val`, or else on part of `X`.
        """
        earlier = self._drop_fit()
        model: Any = self.model
        self.model_ = model(X, y) if callable(model) and not hasattr(model, "decode") else model
        size = count("y", require_outputs(y))
        weights = validation.example_weights(sample_weight, size) if size else None
        pair = (X_val, y_val) if self._has_validation(X_val, y_val) else None
        self._train(Job(self.model_, X, y, weights, pair), earlier)
        return self

    def predict(self, X: object) -> Any:
        """The best output for each input, as `ssvmjax.predict` gives it."""
        check_is_fitted(self)
        return prediction.predict(self.model_, self.params_, X)

    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean of the model's own loss over the predictions, so that higher is better."""
        check_is_fitted(self)
        losses = prediction.example_losses(self.model_, self.params_, X, y)
        weights = validation.example_weights(sample_weight, len(losses))
        return 0.0 - float(np.average(losses, weights=weights))

    def _keep(self, model: Model, encoder: object) -> None:
        self.model_ = model
