"""The examples that `tune` scores its fits on: the user's own, a part of the data, or folds."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax import prediction
from ssvmjax.core.model import Model, Params
from ssvmjax.core.ragged import Column, Integers, RaggedExamples
from ssvmjax.packing import pack
from ssvmjax.utils.errors import IN_VALIDATION, prefixing

Score: TypeAlias = Callable[[Any, Any], float]

_FOLDS = 5
# A score on this much is steady enough to choose by.
_ENOUGH_LABELS, _ENOUGH_EXAMPLES = 5000, 30


@dataclasses.dataclass(frozen=True)
class FoldScore:
    """A score that predicts for itself, as a scikit-learn scorer does. Folds are averaged."""

    function: Callable[[Params, Any, Any], float]

    def __call__(self, params: Params, xs: object, ys: object) -> float:
        return self.function(params, xs, ys)


class Fold(NamedTuple):
    """The weights to train with, and the inputs that this training has not seen."""

    training_weights: NDArray[Any]
    xs: object
    ys: object


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Folds, and the weight of each of their examples, end to end."""

    folds: list[Fold]
    weights: NDArray[Any]

    @classmethod
    def from_pair(cls, validation: object, weights: NDArray[Any]) -> "HeldOut":
        """The user's validation set."""
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError("validation must be a pair (xs, ys), or None")
        xs, ys = validation
        size, n_outputs = pack.count("validation[0]", xs), pack.count("validation[1]", ys)
        if size != n_outputs or not size:
            raise ValueError(f"validation has {size} inputs and {n_outputs} outputs")
        return cls([Fold(weights, xs, ys)], np.ones(size))

    @classmethod
    def split(
        cls, xs: object, ys: object, weights: NDArray[Any], n_labels: int, seed: int
    ) -> "HeldOut":
        """A tenth of the examples if that is enough, and else as many of five folds as are.

        A fold trains on all the examples, with its own at weight 0. So every fold has the same
        shapes as the last fit, and they share their compiled code.
        """
        order = _shuffle_by_class(np.flatnonzero(weights), ys, seed)
        if len(order) < 2:
            raise ValueError(
                "there is only one example to train on, so none can be held out to choose lam. "
                "Give a validation set, or a value for lam"
            )
        share = max(_ENOUGH_LABELS / max(n_labels, 1), _ENOUGH_EXAMPLES / len(order))
        n_parts = 2 * _FOLDS if share <= 1 / (2 * _FOLDS) else min(_FOLDS, len(order))
        n_folds = min(math.ceil(share * n_parts), n_parts)
        parts = [np.sort(order[start::n_parts]) for start in range(n_folds)]
        folds = [
            Fold(_leave_out(weights, rows), take_rows(xs, rows), take_rows(ys, rows))
            for rows in parts
        ]
        return cls(folds, weights[np.concatenate(parts)])

    def evaluate(
        self, model: Model, params: list[Params], score: Score | FoldScore | None
    ) -> float:
        """One score for all the folds together, each predicted with its own parameters."""
        pairs = list(zip(params, self.folds, strict=True))
        if isinstance(score, FoldScore):
            values = [_check_score(score(w, fold.xs, fold.ys)) for w, fold in pairs]
            return math.fsum(values) / len(values)
        with prefixing(IN_VALIDATION):
            answers = _join(
                [
                    prediction.predict(model, w, fold.xs)
                    if score
                    else prediction.example_losses(model, w, fold.xs, fold.ys)
                    for w, fold in pairs
                ]
            )
        if score is None:
            # The exact sum does not depend on the order, so equal losses give a tie.
            return 0.0 - math.fsum(answers * self.weights) / math.fsum(self.weights)
        return _check_score(score(_join([fold.ys for fold in self.folds]), answers))


def count_labels(examples: list[RaggedExamples]) -> int:
    """How many decisions the true outputs hold: one for a class, and one for each token."""

    def count(leaf: Column | NDArray[Any]) -> int:
        if not isinstance(leaf, Column):
            return int(leaf.size)
        return len(leaf.values) if leaf.sizes.shape[1] else leaf.values.size

    return sum(max(map(count, jax.tree.leaves(group.y))) for group in examples)


def _check_score(value: Any) -> float:
    if np.shape(value) != () or np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(f"score must return one number, but returned {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"score returned {value}, but must return a finite number")
    return float(value)


def _shuffle_by_class(rows: Integers, ys: object, seed: int) -> Integers:
    """The rows in a random order. Those of one class are adjacent, so dealing them is fair."""
    rows = np.random.default_rng(seed).permutation(rows)
    outputs = take_rows(ys, rows)
    if all(np.isscalar(y) for y in outputs):
        return rows[np.argsort(outputs, kind="stable")]
    return rows


def _leave_out(weights: NDArray[Any], rows: Integers) -> NDArray[Any]:
    """Weights of the same sum, with none on these rows."""
    kept = weights.copy()
    kept[rows] = 0
    scaled: NDArray[Any] = kept * (weights.sum() / kept.sum())
    return scaled


def take_rows(values: Any, rows: Integers) -> Any:
    """Some of the examples in a list, an array or a sparse matrix."""
    if scipy.sparse.issparse(values):
        return values.tocsr()[rows]
    if hasattr(values, "shape"):
        return np.asarray(values)[rows]
    return [values[row] for row in rows.tolist()]


def _join(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return list(itertools.chain.from_iterable(parts))
