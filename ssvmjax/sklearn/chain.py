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
from ssvmjax.sklearn.base import (
    AnySolver,
    ClassWeight,
    EarlierFit,
    Estimator,
    Seed,
    Weights,
    require_same_classes,
    weigh_classes,
)
from ssvmjax.utils import validation


class ChainSVM(Estimator):
    """A linear-chain tagger with Hamming loss, for labels of any hashable type.

    `X` is a list of sequences. Each is a ``(positions, features)`` matrix, dense or sparse, or
    else a list with the features of each token as sklearn-crfsuite takes them: a list of names, or
    a dict whose values are numbers, booleans, strings, or such lists and dicts. A name that
    training did not see counts for nothing. Strings may be bytes, and a sequence may be empty, a
    generator or a ``pycrfsuite.ItemSequence``. `y` has the labels of each sequence.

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
        class_weight: the cost of an error at a position with each true label: a dict, in which a
            missing label has 1, or ``"balanced"`` for the inverse of each label's frequency.
        warm_start: start each fit from the last one.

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

    # Pickles of earlier releases lack these, and so get them from the class.
    class_weight: ClassWeight = None
    _label_weights: Weights | None = None

    _decodes_keys = False  # until a fit; see `feature_dicts.matrices`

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
        class_weight: ClassWeight = None,
        warm_start: bool = False,
    ) -> None:
        self.lam, self.bias = lam, bias
        self.boundary, self.normalize_loss = boundary, normalize_loss
        self.tol, self.max_passes = tol, max_passes
        self.solver, self.surrogate = solver, surrogate
        self.random_state, self.progress = random_state, progress
        self.class_weight, self.warm_start = class_weight, warm_start

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on sequences and their labels. A weight of 2 is a sequence given twice."""
        earlier = self._drop_fit()
        self._decodes_keys = True
        xs, ys = _list_sequences(X), _list_labels(y)
        self.vocabulary_: dict[str, int] | None = None
        if feature_dicts.are_named(xs):
            self.vocabulary_ = dict(earlier.vocabulary or {}) if earlier else {}
            xs = feature_dicts.matrices(xs, self.vocabulary_, grow=True)
        self.classes_ = _find_classes(ys)
        require_same_classes(earlier, self.classes_)
        weights = validation.example_weights(sample_weight, len(xs))
        xs, labels, weights = _fill_empty(xs, self._encode_labels(ys), weights)
        self._label_weights = self._weigh_labels(labels, weights)
        model = models.chain(
            len(self.classes_),
            _count_features(xs[0], 0),
            bias=self.bias,
            boundary=self.boundary,
            normalize_loss=self.normalize_loss,
            label_weights=self._label_weights,
        )
        self._train(model, xs, labels, weights, _extend_features(earlier, self.vocabulary_))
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

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The token accuracy, in which each token has the weight of its sequence.

        A label that training did not see counts as an error.
        """
        paths = self._infer(X, prediction.predict, np.zeros(0, int))
        labels = self._encode_labels(_list_labels(y))
        accuracy = metrics.token_accuracy(labels, paths)  # which also compares the lengths
        if sample_weight is None:
            return accuracy
        weights = validation.example_weights(sample_weight, len(paths))
        by_token = np.repeat(weights, [len(path) for path in paths])
        if not by_token.any():
            raise ValueError("sample_weight is zero for every sequence that has a token")
        return float(np.average(np.concatenate(labels) == np.concatenate(paths), weights=by_token))

    @property
    def model_(self) -> Model:
        """The `ssvmjax.models.chain` that `params_` belongs to."""
        check_is_fitted(self)
        return models.chain(
            *self.params_["weights"].shape,
            bias="bias" in self.params_,
            boundary="first" in self.params_,
            normalize_loss=self.normalize_loss,
            label_weights=self._label_weights,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _encode_labels(self, ys: list[list[Hashable]]) -> list[NDArray[np.int32]]:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        return [np.array([numbers.get(label, -1) for label in y], np.int32) for y in ys]

    def _weigh_labels(self, labels: list[NDArray[np.int32]], weights: Weights) -> Weights | None:
        """The cost of an error at each true label, as `class_weight` asks."""
        if self.class_weight is None:
            return None
        if self.surrogate not in ("hinge", "softmax_margin"):
            raise ValueError(
                "class_weight sets the costs of errors, which a chain can use only with "
                f"surrogate='hinge' or 'softmax_margin', not {self.surrogate!r}"
            )
        by_token = np.repeat(weights, [len(y) for y in labels])
        totals = np.bincount(np.concatenate(labels), by_token).astype(np.float64)
        return weigh_classes(self.class_weight, self.classes_, totals)

    def _infer(self, X: Any, function: Callable[..., Any], if_empty: Any) -> list[Any]:
        """``function(model, params, xs)``, with `if_empty` for each sequence that has no token."""
        model, xs = self.model_, _list_sequences(X)
        if self.vocabulary_ is not None:
            xs = feature_dicts.matrices(
                xs, self.vocabulary_, grow=False, decode_keys=self._decodes_keys
            )
        is_empty = [_is_empty(x) for x in xs]
        # One token stands in for an empty sequence, so that errors name the right example.
        filler = scipy.sparse.csr_array((1, self.params_["weights"].shape[1]))
        xs = [filler if empty else x for x, empty in zip(xs, is_empty, strict=True)]
        outputs = zip(function(model, self.params_, xs), is_empty, strict=True)
        return [if_empty if empty else output for output, empty in outputs]


def _fill_empty(
    xs: list[Any], labels: list[NDArray[np.int32]], weights: Weights
) -> tuple[list[Any], list[NDArray[np.int32]], Weights]:
    """Put one token of weight 0 in each empty sequence, so that errors name the right example."""
    if len(xs) != len(labels):
        raise ValueError(f"there are {len(xs)} inputs but {len(labels)} outputs")
    is_empty = np.array([_is_empty(x) for x in xs])
    for number in np.flatnonzero(is_empty):
        if size := len(labels[number]):
            raise ValueError(f"example {number}: the sequence is empty, but has {size} labels")
    first = int(is_empty.argmin())
    width = _count_features(xs[first], first)
    filler = np.zeros((1, width), getattr(xs[first], "dtype", np.float32))
    filler = scipy.sparse.csr_array(filler) if scipy.sparse.issparse(xs[first]) else filler
    xs = [filler if empty else x for x, empty in zip(xs, is_empty, strict=True)]
    labels = [
        np.zeros(1, np.int32) if empty else y for y, empty in zip(labels, is_empty, strict=True)
    ]
    return xs, labels, validation.example_weights(np.where(is_empty, 0, weights), len(xs))


def _extend_features(
    earlier: EarlierFit | None, vocabulary: dict[str, int] | None
) -> EarlierFit | None:
    """The last fit, with a weight of zero for each feature that has joined the vocabulary since."""
    if earlier is None or earlier.vocabulary == vocabulary:
        return earlier
    if earlier.vocabulary is None or vocabulary is None:
        raise ValueError("warm_start cannot change between named features and matrices")
    n_new = len(vocabulary) - len(earlier.vocabulary)
    weights = np.pad(earlier.params["weights"], [(0, 0), (0, n_new)])
    return earlier._replace(params=earlier.params | {"weights": weights}, result=None)


def _is_empty(x: Any) -> bool:
    return not x if type(x) in (list, tuple) else getattr(x, "shape", ())[:1] == (0,)


def _list_sequences(xs: Any) -> list[Any]:
    flat = getattr(xs, "ndim", None) == 2 and getattr(xs, "dtype", None) != np.dtype(object)
    if flat or isinstance(xs, str | Mapping) or not isinstance(xs, Iterable):
        found = f"one array of shape {xs.shape}" if flat else f"a {type(xs).__name__}"  # type: ignore[union-attr]
        raise ValueError(f"X is {found}, but must be a list with the features of each sequence")
    if not (sequences := [feature_dicts.list_tokens(x) for x in xs]):
        raise ValueError("there are no examples: X is empty")
    return sequences


def _count_features(x: Any, number: int) -> int:
    with validation.naming_example(number):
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
