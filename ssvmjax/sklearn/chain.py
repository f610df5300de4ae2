"""The linear chain as a scikit-learn estimator. Shapes: T positions, K labels."""

# ruff: noqa: N803
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ssvmjax import metrics, models
from ssvmjax.core import features, surrogates
from ssvmjax.core.model import Model
from ssvmjax.sklearn import feature_dicts, padding
from ssvmjax.sklearn.base import Estimator
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Tree

_SHORTEST = 32  # at prediction, sequences up to this long share one compiled shape


class ChainSVM(Estimator):
    """A linear-chain tagger with Hamming loss, for labels of any hashable type.

    `X` is a list of sequences. Each is a ``(positions, features)`` matrix, dense or sparse, or
    else a list with the features of each token as sklearn-crfsuite takes them: a list of names, or
    a dict whose values are numbers, booleans, strings, or such lists and dicts. A name that
    training did not see counts for nothing. `y` has the labels of each sequence.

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
        solver: Any = None,
        surrogate: surrogates.Name = "hinge",
        random_state: Any = 0,
        progress: bool = False,
    ) -> None:
        self.lam, self.bias = lam, bias
        self.boundary, self.normalize_loss = boundary, normalize_loss
        self.tol, self.max_passes = tol, max_passes
        self.solver, self.surrogate = solver, surrogate
        self.random_state, self.progress = random_state, progress

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on sequences and their labels. A weight of 2 is a sequence given twice."""
        self._forget()
        xs, ys = _sequences(X), _labels(y)
        self.vocabulary_: dict[str, int] | None = None
        if feature_dicts.are_named(xs):
            self.vocabulary_ = {}
            xs = feature_dicts.matrices(xs, self.vocabulary_, grow=True)
        self.classes_ = _classes(ys)
        model = models.chain(
            len(self.classes_),
            _width(xs[0]),
            bias=self.bias,
            boundary=self.boundary,
            normalize_loss=self.normalize_loss,
        )
        self._train_padded(
            model, xs, self._numbered(ys), validation.example_weights(sample_weight, len(xs))
        )
        return self

    def predict(self, X: Any) -> list[list[Any]]:
        """The best labels of each sequence."""
        return [self.classes_[path].tolist() for path in self._inferred(X, _path)]

    def predict_marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        """The probability of each label at each position; calibrated only if trained as a CRF."""
        return [
            [dict(zip(self.classes_.tolist(), row, strict=True)) for row in table.tolist()]
            for table in self._inferred(X, _marginals)
        ]

    def score(self, X: Any, y: Any) -> float:
        """The token accuracy. A label that training did not see counts as an error."""
        paths = list(self._inferred(X, _path))
        return metrics.token_accuracy(self._numbered(_labels(y)), paths)

    @property
    def model_(self) -> Model:
        """The `ssvmjax.models.chain` that `params_` belongs to."""
        check_is_fitted(self)
        return self._model(self.params_["weights"].shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _model(self, n_features: int) -> Model:
        terms = {"bias": "bias" in self.params_, "boundary": "first" in self.params_}
        size, normalize = len(self.classes_), self.normalize_loss
        return models.chain(size, n_features, normalize_loss=normalize, **terms)  # type: ignore[arg-type]

    def _numbered(self, ys: list[list[Hashable]]) -> list[NDArray[np.int32]]:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        return [np.array([numbers.get(label, -1) for label in y], np.int32) for y in ys]

    def _inferred(self, X: Any, task: Callable[..., jax.Array]) -> Iterator[NDArray[Any]]:
        """`task` of each sequence.

        The features are weighted on the host, so that only a new power of two of the length
        compiles, and tagging one sentence at a time is as quick as tagging many.
        """
        check_is_fitted(self)
        xs, weights = _sequences(X), self.params_["weights"]
        if self.vocabulary_ is not None:
            xs = feature_dicts.matrices(xs, self.vocabulary_, grow=False)
        size, width = weights.shape
        model = self._model(size)
        params = jax.device_put(self.params_ | {"weights": np.eye(size, dtype=weights.dtype)})
        for number, x in enumerate(xs):
            with validation.naming_example(number):
                x = np.zeros((0, width)) if isinstance(x, list) and not x else x
                rows = features.matrix(x, width, item="position")
                length = rows.shape[0]
                unary = np.zeros((padding.rounded(length, _SHORTEST), size), weights.dtype)
                with np.errstate(over="ignore", invalid="ignore"):
                    unary[:length] = _weighted(rows, weights)
                    if not np.isfinite(np.abs(unary).sum()):
                        raise ValueError(f"the scores overflow {unary.dtype.name}")
            tokens = models.Tokens(unary, np.int32(max(length, 1)))
            yield np.asarray(_apply(task, model, params, tokens))[:length]


@functools.partial(jax.jit, static_argnames="task")
def _apply(task: Callable[..., jax.Array], model: Model, params: Tree, x: Tree) -> jax.Array:
    return task(model, model.scores(params, x), x)


def _path(model: Any, scores: Tree, x: Tree) -> Any:
    return model.decode(scores, x)


def _marginals(model: Any, scores: Tree, x: Tree) -> Any:
    return model.marginals(scores, x)[1]["unary"]


def _weighted(rows: Any, weights: NDArray[Any]) -> Any:
    """``rows @ weights.T``, for which SciPy would first copy all the weights."""
    if not scipy.sparse.issparse(rows):
        return rows @ weights.T
    entries = features.sparse_rows(rows, local=False)
    return np.einsum("kts,ts->tk", weights[:, entries.indices], entries.values)


def _sequences(xs: Any) -> list[Any]:
    flat = getattr(xs, "ndim", None) == 2 and getattr(xs, "dtype", None) != np.dtype(object)
    if flat or isinstance(xs, str | Mapping) or not isinstance(xs, Iterable):
        found = f"one array of shape {xs.shape}" if flat else f"a {type(xs).__name__}"  # type: ignore[union-attr]
        raise ValueError(f"X is {found}, but must be a list with the features of each sequence")
    if not (sequences := list(xs)):
        raise ValueError("there are no examples: X is empty")
    return sequences


def _width(x: Any) -> int:
    with validation.naming_example(0):
        shape = (
            x.shape if scipy.sparse.issparse(x) else validation.real_array("the features", x).shape
        )
        if len(shape) != 2:
            raise ValueError(f"the features have shape {shape}, but need (positions, features)")
    return int(shape[1])


def _labels(ys: Any) -> list[list[Hashable]]:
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


def _classes(ys: list[list[Any]]) -> NDArray[Any]:
    labels = list(dict.fromkeys(label for y in ys for label in y))
    if not labels:
        raise ValueError("there are no labels: y is empty")
    with contextlib.suppress(TypeError):
        labels = sorted(labels)
    plain = len(set(map(type, labels))) == 1 and type(labels[0]) in (bool, int, float, str)
    return np.array(labels) if plain else np.fromiter(labels, object, len(labels))
