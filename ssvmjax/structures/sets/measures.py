"""Losses over a whole sample, with the oracles of SVM-perf (Joachims 2005).

Shapes: N rows, of which P are positive. Each oracle sorts the rows, and takes ``O(N log N)`` steps.
"""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from ssvmjax.core.axes import Axes
from ssvmjax.core.model import Input, Loss, Output, Params, Scores
from ssvmjax.structures.base import FeatureModel, static_model
from ssvmjax.structures.common.checks import checked_labels, cut_labels, nan_unless
from ssvmjax.structures.sets.rows import RowSet, as_row_set, check_rows, mark_real
from ssvmjax.utils import trees, validation

_Labels = Int[Array, " N"]
_Plane = tuple[Float[Array, " N"], Loss]


class SampleModel(FeatureModel):
    """A model whose example is a sample of rows, each with the true label 0 or 1."""

    axes = Axes({"features": "N _", "positive": "N"}, y="N", real={"N": "length"})
    as_input = staticmethod(as_row_set)

    def check_example(self, x: Input, y: ArrayLike | None) -> tuple[RowSet, Output]:
        rows = check_rows(x, self.n_features, "sample")
        if y is not None:
            size = np.shape(as_row_set(x).features)[0]
            y = validation.labels(
                cut_labels(y, size, rows.features.shape[0], "sample"), 2, item="row"
            )
        return rows, y


@static_model
class F1(SampleModel):
    """The model that `f1` builds. A row's part is ``1 / N`` if it is labelled 1."""

    n_features: int
    bias: bool

    def init(self) -> Params:
        return super().init() | ({"bias": jnp.zeros(())} if self.bias else {})

    def scores(self, params: Params, x: Input) -> Scores:
        scores = super().scores(params, x)
        return scores + params["bias"] if self.bias else scores

    def parts(self, x: Input, y: _Labels) -> Float[Array, " N"]:
        chosen = _read_labels(x, y)
        return chosen / jnp.maximum(mark_real(x, len(y)).sum(dtype=chosen.dtype), 1)

    def loss(self, x: Input, y_true: _Labels, y: _Labels) -> Loss:
        truth, chosen = _read_labels(x, y_true), _read_labels(x, y)
        return _f1_loss(truth.sum(), jnp.sum(truth * chosen), jnp.sum((1 - truth) * chosen))

    def decode(self, scores: Float[Array, " N"], x: Input) -> _Labels:
        return ((scores > 0) & mark_real(x, len(scores))).astype(jnp.int32)

    def oracle(self, scores: Float[Array, " N"], x: Input, y_true: _Labels) -> _Plane:
        """For each count of hits and of false alarms, the best rows of each kind are chosen.

        Given the hits, the value is concave in the false alarms, so bisection finds their best
        count. That spares the table of all pairs of counts.
        """
        size, real, truth = len(scores), mark_real(x, len(scores)), _read_labels(x, y_true)
        is_positive, gains = truth > 0, scores / jnp.maximum(real.sum(dtype=scores.dtype), 1)
        kinds = jnp.stack([is_positive, real & ~is_positive])
        order = jnp.argsort(-gains)
        places = jnp.where(
            kinds[:, order], kinds[:, order].cumsum(axis=1, dtype=jnp.int32), size + 1
        )
        # Row 0 has the gain of the best positive at 1, of the next at 2, and so on.
        ranked = jnp.zeros_like(gains, shape=(2, size + 1))
        ranked = ranked.at[np.arange(2)[:, None], places].set(gains[order][None, :], mode="drop")
        hits, n_positives = (
            jnp.arange(size + 1, dtype=scores.dtype),
            truth.sum().astype(scores.dtype),
        )

        def narrow(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high + 1) // 2
            total = n_positives + hits + middle.astype(scores.dtype)
            # What one more false alarm adds to the loss, written with no difference of two losses.
            rise = jnp.where(total > 1, 2 * hits / jnp.maximum(total * (total - 1), 1), 1)
            is_worthwhile = (ranked[1, middle] + rise > 0) | (middle == low)
            return jnp.where(is_worthwhile, middle, low), jnp.where(is_worthwhile, high, middle - 1)

        none = jnp.zeros_like(ranked[1], jnp.int32)
        bounds = none, none + kinds[1].sum(dtype=jnp.int32)
        alarms, _ = jax.lax.fori_loop(0, size.bit_length(), narrow, bounds)
        sums = ranked.cumsum(axis=1)
        values = sums[0] + sums[1, alarms] + _f1_loss(n_positives, hits, alarms.astype(hits.dtype))
        best = jax.lax.argmax(jnp.where(hits <= n_positives, values, -jnp.inf), 0, jnp.int32)
        is_chosen = (places[0] <= best) | (places[1] <= alarms[best])
        y = jnp.zeros_like(order, jnp.int32).at[order].set(is_chosen.astype(jnp.int32))
        return self.parts(x, y), self.loss(x, y_true, y)


def _f1_loss(n_positives: Array, hits: Array, alarms: Array) -> Array:
    """``1 - F1``, which is 0 if there is no positive and none is predicted."""
    return (n_positives - hits + alarms) / jnp.maximum(n_positives + hits + alarms, 1)


def _read_labels(x: Input, y: _Labels) -> Float[Array, " N"]:
    """Zeros and ones, with zeros on padding; NaN if a traced label is neither."""
    labels, is_valid = checked_labels(y, 2, mark_real(x, len(y)), item="row")
    return nan_unless(is_valid, labels.astype(trees.float_dtype(x)))


class RankedSample(SampleModel):
    """A model whose output is a grade for each row: how many rows it is ranked above.

    A ranking's parts depend on which rows are positive. A prepared sample holds that; with any
    other input, `parts` takes its output for the true one.
    """

    @abc.abstractmethod
    def describe(self, positive: Array, negative: Array) -> _Plane:
        """The parts and the loss of a ranking, given 1 at each of its places that holds a kind."""

    @abc.abstractmethod
    def find_margin(self, n_positives: Array, n_negatives: Array) -> Array | float:
        """How far to lower the positives' scores, so that sorting gives the worst violator."""

    def parts(self, x: Input, y: _Labels) -> Float[Array, " N"]:
        positive = as_row_set(x).positive
        return self._describe_order(x, y if positive is None else positive, _sort_rows(x, y))[0]

    def loss(self, x: Input, y_true: _Labels, y: _Labels) -> Loss:
        return self._describe_order(x, y_true, _sort_rows(x, y))[1]

    def decode(self, scores: Float[Array, " N"], x: Input) -> _Labels:
        order, real = _sort_rows(x, scores), mark_real(x, len(scores))
        grades = real.sum(dtype=jnp.int32) - 1 - jnp.arange(len(order), dtype=jnp.int32)
        return jnp.zeros_like(order, jnp.int32).at[order].set(jnp.maximum(grades, 0))

    def oracle(self, scores: Float[Array, " N"], x: Input, y_true: _Labels) -> _Plane:
        truth = _read_labels(x, y_true).astype(scores.dtype)
        n_negatives = mark_real(x, len(scores)).sum(dtype=scores.dtype) - truth.sum()
        lowered = scores - truth * self.find_margin(truth.sum(), n_negatives)
        return self._describe_order(x, y_true, _sort_rows(x, lowered))

    def check_example(self, x: Input, y: ArrayLike | None) -> tuple[RowSet, Output]:
        rows, labels = super().check_example(x, y)
        return rows._replace(positive=labels), labels

    def _describe_order(self, x: Input, y_true: _Labels, order: _Labels) -> _Plane:
        positive = _read_labels(x, y_true)[order]
        negative = mark_real(x, len(order)).astype(positive.dtype) - positive
        parts, loss = self.describe(positive, negative)
        return jnp.zeros_like(parts).at[order].set(parts), loss


def _sort_rows(x: Input, keys: Any) -> Int[Array, " N"]:
    """The real rows by falling keys, the earlier on a tie; then the padding."""
    keys = jax.lax.stop_gradient(jnp.asarray(keys))
    keys = keys if jnp.issubdtype(keys.dtype, jnp.floating) else keys.astype(jnp.int32)
    return jnp.lexsort((-keys, ~mark_real(x, len(keys))))


@static_model
class BreakEven(RankedSample):
    """The model that `break_even` builds. A row's part is ``1 / N`` if it is among the top P."""

    n_features: int

    def describe(self, positive: Array, negative: Array) -> _Plane:
        n_positives, size = positive.sum(), jnp.maximum(positive.sum() + negative.sum(), 1)
        top = jnp.where(jnp.arange(len(positive), dtype=size.dtype) < n_positives, 1, 0 * size)
        return top / size, jnp.sum(top * negative) / jnp.maximum(n_positives, 1)

    def find_margin(self, n_positives: Array, n_negatives: Array) -> Array:
        return (n_positives + n_negatives) / jnp.maximum(n_positives, 1)


@static_model
class RocArea(RankedSample):
    """The model that `roc_area` builds. A row's part is its share of the pairs that are swapped."""

    n_features: int

    def describe(self, positive: Array, negative: Array) -> _Plane:
        n_pairs = jnp.maximum(positive.sum() * negative.sum(), 1)
        negatives_above = positive * negative.cumsum()
        positives_below = negative * (positive.sum() - positive.cumsum())
        return (positives_below - negatives_above) / n_pairs, negatives_above.sum() / n_pairs

    def find_margin(self, n_positives: Array, n_negatives: Array) -> float:
        return 1.0


def f1(n_features: int, *, bias: bool = True) -> F1:
    """A binary classifier that is trained for the F1 of a whole sample, as in SVM-perf.

    One example is a whole sample, so train with ``fit(model, [features], [labels])``. An input is a
    ``(rows, n_features)`` table, dense or SciPy sparse, and an output is 0 or 1 for each row. The
    loss is ``1 - F1``. The parameters are those of `binary`, and predict the same labels.

    ``score(y) = (1/N) sum_i y_i (weights . x_i + bias)`` (Joachims 2005). With the error rate for
    its loss, this would be the objective of `binary`.

    Args:
        n_features: how many features each row has.
        bias: learn an offset. It is regularised like every other weight.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> float(ssvmjax.models.f1(5).loss(None, np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0])))
    0.5
    """
    return F1(validation.integer("n_features", n_features), bool(bias))


def break_even(n_features: int) -> BreakEven:
    """A ranker that is trained for the point where precision equals recall, as in SVM-perf.

    Inputs and true outputs are those of `f1`. A prediction is a grade for each row: how many rows
    it is ranked above. With P positives, the loss is the share of negatives among the top P. The
    parameters are ``"weights"`` ``(features,)``.

    ``score(y) = (1/N) sum_i weights . x_i``, over the top P rows (Joachims 2005).

    Args:
        n_features: how many features each row has.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.break_even(5)
    >>> float(model.loss(None, np.array([1, 1, 0, 0]), np.array([3, 0, 2, 1])))
    0.5
    """
    return BreakEven(validation.integer("n_features", n_features))


def roc_area(n_features: int) -> RocArea:
    """A ranker that is trained for the area under the ROC curve, as in SVM-perf.

    Inputs, outputs and parameters are those of `break_even`. The loss is 1 less that area: the
    share of the pairs of a positive and a negative in which the negative ranks higher. A
    prediction has no ties, and `loss` orders any that you give it by their rows.

    ``score(y)`` is the sum of ``weights . (x_j - x_i)`` over those pairs, with `j` the negative,
    divided by the number of all pairs (Joachims 2005). The pairs are never listed.

    Args:
        n_features: how many features each row has.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.roc_area(5)
    >>> float(model.loss(None, np.array([1, 1, 0, 0]), np.array([3, 1, 2, 0])))
    0.25
    """
    return RocArea(validation.integer("n_features", n_features))
