"""The multiclass SVM as a scikit-learn classifier."""

# ruff: noqa: N803
import dataclasses
import itertools
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ssvmjax import models
from ssvmjax.core import features
from ssvmjax.core.model import Model
from ssvmjax.named.calibration import judge_classes
from ssvmjax.named.decoding import softmax
from ssvmjax.named.labels import ClassWeight, weigh_by_class
from ssvmjax.named.scorers import Scorer
from ssvmjax.named.training import Job, Pair
from ssvmjax.sklearn.base import Estimator, require_same_classes
from ssvmjax.structures.classifiers.multiclass import Multiclass
from ssvmjax.utils import validation

Table: TypeAlias = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class MulticlassSVM(ClassifierMixin, Estimator):  # type: ignore[misc]
    """The multiclass SVM of Crammer and Singer, on dense or sparse features and any class labels.

    It minimises ``lam/2 |w|^2 + mean_i hinge_i(w)`` (Crammer and Singer 2001).

    Args:
        lam: the regularisation strength. None computes one from the data, as `ssvmjax.fit` does,
            and ``"auto"`` finds a better one with several fits, as `ssvmjax.tune` does.
            ``LinearSVC``'s ``C`` is ``1 / (lam n)``.
        bias: learn a score for each class. It is regularised like every other weight.
        tol: the relative duality gap at which to stop, as in `ssvmjax.fit`.
        max_passes: the most passes over the data.
        solver: one of `ssvmjax.solvers`, or None for the default.
        surrogate: what takes the hinge's place, as in `ssvmjax.fit`.
        random_state: seeds the order of the examples: an integer, a ``RandomState`` or None.
        progress: show a progress bar.
        class_weight: a factor on the sample weight of each class: a dict, in which a missing
            class has 1, or ``"balanced"`` to give every class the same total.
        warm_start: start each fit from the last one.
        scoring: a scikit-learn scorer or its name, for ``lam="auto"`` and `early_stopping`. By
            default minus the error rate, with the examples' weights.
        early_stopping: score the parameters after each pass, and keep those that score best.
        validation_fraction: the share of the examples that it holds out, if there is no `X_val`.
        n_iter_no_change: it stops once the score has failed to rise this many times in a row.
        calibrate: fit the temperature of `predict_proba` on held-out
            examples. Without a search or early stopping, that takes a further, loose fit.

    Attributes:
        classes_: the sorted labels.
        n_features_in_: how many features there are.
        params_: the parameters of `model_`, as NumPy arrays.
        primal_: the objective at those.
        gap_: the most by which that can exceed the optimum; None if there is no certificate.
        converged_: whether the gap reached `tol`.
        n_iter_: how many passes were done.
        lam_: the strength that was used.
        temperature_: what the scores are divided by in a probability.
        tuning_: after ``lam="auto"``, the curve as a `ssvmjax.Tuning` with no `result`; else None.
        validation_scores_: with `early_stopping`, the score after each pass; else None.

    >>> from ssvmjax.sklearn import MulticlassSVM
    >>> MulticlassSVM().fit([[-1.0], [1.0]], ["no", "yes"]).predict([[2.0]]).tolist()
    ['yes']
    """

    bias: bool = True
    class_weight: ClassWeight = None
    calibrate: bool = True

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Table | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train on an ``(examples, features)`` table. A weight of 2 is an example given twice.

        ``lam="auto"`` and `early_stopping` validate on `X_val` and `y_val`, or else on part of `X`.
        """
        earlier = self._drop_fit()
        table, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        require_same_classes(earlier, self.classes_)
        table = features.matrix(table, self.n_features_in_, item="example")
        counts = validation.example_weights(sample_weight, len(labels))
        weights = weigh_by_class(self.class_weight, self.classes_.tolist(), labels, counts)
        model = models.multiclass(len(self.classes_), self.n_features_in_, bias=self.bias)
        job = Job(model, table, labels, weights, judge=judge_classes, counts=counts)
        if self._has_validation(X_val, y_val):
            job = job._replace(validation=self._number_validation(X_val, y_val), counts=None)
        if not self._holds_out:
            rows, totals = _merge_duplicates(table, labels, weights)
            job = job._replace(merged=(table[rows], labels[rows], totals / totals.mean()))
        self._train(job, earlier, self.classes_.take)
        return self

    def decision_function(self, X: Table) -> NDArray[np.float64]:
        """``(examples, classes)`` scores; with two classes, the second's lead over the first."""
        scores = self._score_classes(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Table) -> NDArray[Any]:
        """The class of each row."""
        best = self._score_classes(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[best]
        return labels

    def predict_proba(self, X: Table) -> NDArray[np.float64]:
        """``(examples, classes)`` probabilities: the softmax of the scores at `temperature_`."""
        return softmax(self._score_classes(X), self.temperature_)

    @property
    def model_(self) -> Model:
        """The `ssvmjax.models.multiclass` that `params_` belongs to."""
        check_is_fitted(self)
        return models.multiclass(*self.params_["weights"].shape, bias="bias" in self.params_)

    @property
    def coef_(self) -> NDArray[Any]:
        """``(classes, features)`` weights; with two classes, one row: the second less the first."""
        check_is_fitted(self)
        return _subtract_if_binary(self.params_["weights"])

    @property
    def intercept_(self) -> NDArray[Any]:
        """The bias of each row of `coef_`."""
        check_is_fitted(self)
        return _subtract_if_binary(self.params_.get("bias", np.zeros(len(self.classes_))))

    def _keep(self, model: Multiclass, encoder: object) -> None:
        self.n_features_in_ = model.n_features

    def _score_classes(self, X: Table) -> NDArray[np.float64]:
        check_is_fitted(self)
        table = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        params = self.params_ | {"weights": self.params_["weights"].astype(np.float64)}
        return Scorer(params, (), None).score_examples(table)

    def _number_validation(self, X: Table | None, y: ArrayLike | None) -> Pair:
        """A row of a class that training has not seen is wrong whatever we do, and is left out."""
        table, labels = validate_data(self, X, y, accept_sparse="csr", reset=False)
        if not (is_known := np.isin(labels, self.classes_)).any():
            raise ValueError(f"y_val has none of the labels of y, {self.classes_.tolist()}")
        return table[is_known], np.searchsorted(self.classes_, labels[is_known])


def _subtract_if_binary(values: NDArray[Any]) -> NDArray[Any]:
    return np.diff(values, axis=0) if len(values) == 2 else values


def _merge_duplicates(
    table: Any, labels: NDArray[np.intp], weights: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """One row for each distinct example that counts, in a fixed order, and their summed weights.

    scikit-learn wants weights and repeats to give one model, to more digits than `tol` would.
    """
    if scipy.sparse.issparse(table):
        spans = itertools.pairwise(table.indptr.tolist())
        rows = (table.indices[a:b].tobytes() + table.data[a:b].tobytes() for a, b in spans)
    else:
        rows = (row.tobytes() for row in table)
    keys = np.fromiter(zip(labels.tolist(), rows, strict=True), object, len(labels))
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(groups, weights).astype(np.float64)
    return firsts[totals > 0], totals[totals > 0]
