"""The linear chain as a scikit-learn estimator. Shapes: T positions, K labels."""

# ruff: noqa: N803
import contextlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ssvmjax import metrics, models, prediction
from ssvmjax.core import surrogates
from ssvmjax.core.model import Model
from ssvmjax.sklearn import feature_dicts
from ssvmjax.sklearn.base import AnySolver, Estimator, Seed
from ssvmjax.utils import validation


class ChainSVM(Estimator):
    """A linear-chain tagger with Hamming loss, for labels of any hashable type.

    `X` is a list of sequences. Each is a ``(positions, features)`` matrix, dense or sparse, or
    else a list with the features of each token as sklearn-crfsuite takes them: a list of names, or
    a dict whose values are numbers, booleans, strings, or such lists and dicts. A name that
    training did not see counts for nothing. `y` has the labels of each sequence.

    It minimises ``lam/2 |w|^2 + mean_i hinge_i(w)`` (Altun, Tsochantaridis and Hofmann 2003).

    Args:
        lam: the regularisation strength.
        bias: learn a score for each label.
        boundary: learn scores for the first and the last label.
        normalize_loss: divide the loss by the length of the sequence.
        tol: the relative duality gap at which to stop, as in `ssvmjax.fit`.
        max_passes: the most passes over the data.
        solver: one of `ssvmjax.solvers`, or None for the default.
        surrogate: what takes the hinge's place, as in `ssvmjax.fit`; ``"crf"`` trains a CRF.
        random_state: seeds the order of the examples: an integer, a ``RandomState`` or None.
        progress: show a progress bar.

    Attributes:
        classes_: the labels, sorted if they can be.
        vocabulary_: the column of each named feature, such as ``"word:the"``; None for matrices.
        params_: the parameters of `model_`, as NumPy arrays.
        primal_: the objective at those.
        gap_: the most by which that can exceed the optimum; None if there is no certificate.
        converged_: whether the gap reached `tol`.
        n_iter_: how many passes were done.

    >>> from ssvmjax.sklearn import ChainSVM
    >>> tagger = ChainSVM().fit([[{"word": "the"}, {"word": "cat"}]], [["DET", "NOUN"]])
    >>> tagger.predict([[{"word": "the"}, {"word": "dog"}]])
    [['DET', 'NOUN']]
    """

    def __init__(
        self,
        *,
        lam: float = 0.01,
        bias: bool = True,
        boundary: bool = True,
        normalize_loss: bool = False,
        tol: float | None = 1e-3,
        max_passes: int = 1000,
        solver: AnySolver | None = None,
        surrogate: surrogates.Name = "hinge",
        random_state: Seed = 0,
        progress: bool = False,
    ) -> None:
        self.lam, self.bias = lam, bias
        self.boundary, self.normalize_loss = boundary, normalize_loss
        self.tol, self.max_passes = tol, max_passes
        self.solver, self.surrogate = solver, surrogate
        self.random_state, self.progress = random_state, progress

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on sequences and their labels. A weight of 2 is a sequence given twice."""
        self._drop_fit()
        xs, ys = _list_sequences(X), _list_labels(y)
        self.vocabulary_: dict[str, int] | None = None
        if feature_dicts.are_named(xs):
            self.vocabulary_ = {}
            xs = feature_dicts.matrices(xs, self.vocabulary_, grow=True)
        self.classes_ = _find_classes(ys)
        model = models.chain(
            len(self.classes_),
            _count_features(xs[0]),
            bias=self.bias,
            boundary=self.boundary,
            normalize_loss=self.normalize_loss,
        )
        weights = validation.example_weights(sample_weight, len(xs))
        self._train(model, xs, self._encode_labels(ys), weights)
        return self

    def predict(self, X: Any) -> list[list[Any]]:
        """The best labels of each sequence."""
        paths = self._infer(X, prediction.predict, np.zeros(0, int))
        return [self.classes_[path].tolist() for path in paths]

    def predict_marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        """The probability of each label at each position; calibrated only if trained as a CRF."""
        return [
            [dict(zip(self.classes_.tolist(), row, strict=True)) for row in parts["unary"].tolist()]
            for parts in self._infer(X, prediction.predict_marginals, {"unary": np.zeros(0)})
        ]

    def score(self, X: Any, y: Any) -> float:
        """The token accuracy. A label that training did not see counts as an error."""
        paths = self._infer(X, prediction.predict, np.zeros(0, int))
        return metrics.token_accuracy(self._encode_labels(_list_labels(y)), paths)

    @property
    def model_(self) -> Model:
        """The `ssvmjax.models.chain` that `params_` belongs to."""
        check_is_fitted(self)
        return models.chain(
            *self.params_["weights"].shape,
            bias="bias" in self.params_,
            boundary="first" in self.params_,
            normalize_loss=self.normalize_loss,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _encode_labels(self, ys: list[list[Hashable]]) -> list[NDArray[np.int32]]:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        return [np.array([numbers.get(label, -1) for label in y], np.int32) for y in ys]

    def _infer(self, X: Any, function: Callable[..., Any], if_empty: Any) -> list[Any]:
        """``function(model, params, xs)``, with `if_empty` for each sequence that has no token."""
        model, xs = self.model_, _list_sequences(X)
        if self.vocabulary_ is not None:
            xs = feature_dicts.matrices(xs, self.vocabulary_, grow=False)
        is_empty = [_is_empty(x) for x in xs]
        # One token stands in for an empty sequence, so that errors name the right example.
        filler = scipy.sparse.csr_array((1, self.params_["weights"].shape[1]))
        xs = [filler if empty else x for x, empty in zip(xs, is_empty, strict=True)]
        outputs = zip(function(model, self.params_, xs), is_empty, strict=True)
        return [if_empty if empty else output for output, empty in outputs]


def _is_empty(x: Any) -> bool:
    return not x if isinstance(x, list) else getattr(x, "shape", ())[:1] == (0,)


def _list_sequences(xs: Any) -> list[Any]:
    flat = getattr(xs, "ndim", None) == 2 and getattr(xs, "dtype", None) != np.dtype(object)
    if flat or isinstance(xs, str | Mapping) or not isinstance(xs, Iterable):
        found = f"one array of shape {xs.shape}" if flat else f"a {type(xs).__name__}"  # type: ignore[union-attr]
        raise ValueError(f"X is {found}, but must be a list with the features of each sequence")
    if not (sequences := list(xs)):
        raise ValueError("there are no examples: X is empty")
    return sequences


def _count_features(x: Any) -> int:
    with validation.naming_example(0):
        x = x if scipy.sparse.issparse(x) else validation.real_array("the features", x)
        if x.ndim != 2:
            raise ValueError(f"the features have shape {x.shape}, but need (positions, features)")
    return int(x.shape[1])


def _list_labels(ys: Any) -> list[list[Hashable]]:
    if not isinstance(ys, Iterable):
        raise TypeError(f"y is {ys!r}, but must hold the labels of each sequence")
    sequences = []
    for number, y in enumerate(ys):
        with validation.naming_example(number):
            if not isinstance(y, Iterable):
                raise TypeError(f"y has the one label {y!r}, but needs one for each position")
            sequences.append(y.tolist() if hasattr(y, "tolist") else list(y))
            for position, label in enumerate(sequences[-1]):
                if not isinstance(label, Hashable) or label != label:
                    raise ValueError(f"position {position} has {label!r}, which is not a label")
    return sequences


def _find_classes(ys: list[list[Any]]) -> NDArray[Any]:
    labels = list(dict.fromkeys(label for y in ys for label in y))
    if not labels:
        raise ValueError("there are no labels: y is empty")
    with contextlib.suppress(TypeError):
        labels = sorted(labels)
    plain = len(set(map(type, labels))) == 1 and type(labels[0]) in (bool, int, float, str)
    return np.array(labels) if plain else np.fromiter(labels, object, len(labels))
