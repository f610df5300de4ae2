"""The semi-Markov chain: a sequence cut into labelled segments.

Shapes: T positions, L segment sizes, K labels, D features of a position, F of a segment, S rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix, Sparse
from ssvmjax.core.model import Columns, Input, Params, Scores
from ssvmjax.structures.base import PaddedModel, ProbabilisticModel, static_model
from ssvmjax.structures.chain import sequences
from ssvmjax.structures.common.checks import Length, count_real, require_memory
from ssvmjax.structures.segments.structure import Segmentations, check_rows, sum_segments
from ssvmjax.utils import validation

_POSITION_WEIGHTS = ("weights", "begin_weights", "end_weights")


class Segments(NamedTuple):
    """The input of `semi_markov` with extras. Where none is needed, pass the bare features.

    Attributes:
        features: ``(T, D)`` for the positions, dense or SciPy sparse. May be None when the scores
            come from elsewhere, as in `ssvmjax.hinge`; an output then needs T rows.
        segment_features: ``(T, L, F)``, where ``[t, l]`` is for the segment ``t : t + l + 1`` and
            L is the largest `max_length`. Or the same as ``(T * L, F)``, dense or SciPy sparse.
        length: how many positions are real, if the arrays are padded.
    """

    features: Matrix = None
    segment_features: Matrix = None
    length: Length = None


def _as_segments(x: Input) -> Segments:
    if isinstance(x, tuple) and hasattr(x, "features") and not isinstance(x, Segments):
        raise TypeError(f"the input must be features or Segments, not {type(x).__name__}")
    return x if isinstance(x, Segments) else Segments(x)


@static_model
class SemiMarkov(PaddedModel, ProbabilisticModel):
    """The model that `semi_markov` builds.

    Scores and parts are ``{"segments": (T, L, K), "transitions": (K, K)}``.
    """

    n_labels: int
    n_features: int
    max_lengths: tuple[int, ...]
    n_segment_features: int
    normalize_loss: bool

    axes = Axes({"features": "T _", "segment_features": "rows _"}, y="T 3")

    @property
    def longest(self) -> int:
        """L, the most positions that a segment of any label has."""
        return max(self.max_lengths)

    def init(self) -> Params:
        k = self.n_labels
        shapes = dict.fromkeys(_POSITION_WEIGHTS, (k, self.n_features))
        shapes |= {"sizes": (self.longest, k), "transitions": (k, k)}
        if self.n_segment_features:
            shapes["segment_weights"] = k, self.n_segment_features
        ends = {"first": jnp.zeros(k), "last": jnp.zeros(k)}
        return {name: jnp.zeros(shape) for name, shape in shapes.items()} | ends

    def scores(self, params: Params, x: Input) -> Scores:
        x = _as_segments(x)
        inside, begin, end = (features.linear(params[n], x.features) for n in _POSITION_WEIGHTS)
        position, length = jnp.arange(len(inside))[:, None], count_real(x.length, len(inside))
        begin += jnp.where(position == 0, params["first"][None, :], 0)
        end += jnp.where(position == length - 1, params["last"][None, :], 0)
        segments = sum_segments(inside, begin, end, self.longest)
        segments += params["sizes"][None, :, :]
        if self.n_segment_features:
            segments += self._score_segment_features(params["segment_weights"], x, len(inside))
        return {"segments": segments, "transitions": params["transitions"]}

    def make_structure(self, x: Input) -> Segmentations:
        x = _as_segments(x)
        rows = x.features.values if isinstance(x.features, Sparse) else x.features
        return Segmentations(
            length=x.length,
            size=None if rows is None else np.shape(rows)[0],
            max_lengths=self.max_lengths,
            normalize_loss=self.normalize_loss,
        )

    def localize(self, x: Input) -> tuple[Columns, Segments]:
        x = _as_segments(x)
        at_positions, positions = features.localize(x.features)
        at_segments, segments = features.localize(x.segment_features)
        columns = dict.fromkeys(_POSITION_WEIGHTS, at_positions["weights"]) if at_positions else {}
        if at_segments:
            columns["segment_weights"] = at_segments["weights"]
        return columns, Segments(positions, segments, x.length)

    def unpad(self, x: Segments, y: NDArray[np.int32]) -> NDArray[np.int32]:
        """No axis says how many segments there are, since that depends on the scores."""
        return y[y[:, 0] < y[:, 1]]

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Segments, NDArray[np.int32] | None]:
        x = _as_segments(x)
        rows = features.matrix(x.features, self.n_features, item="position")
        size = rows.shape[0]
        length = sequences.check_length(x.length, size)
        require_memory(
            32 * length * self.longest * self.n_labels,
            f"The segments of {length:,} positions, with max_length {self.longest:,},",
            "Lower max_length, or cut the sequence.",
        )
        segment_rows = self._check_segment_features(x.segment_features, size)
        if length < size:
            rows = rows[:length]
            segment_rows = None if segment_rows is None else segment_rows[: length * self.longest]
        if y is not None:
            y = check_rows(y, length, self.max_lengths)
            y = np.pad(y, ((0, length - len(y)), (0, 0)))  # the shape that `decode` gives
        return Segments(rows, segment_rows, np.int32(length)), y

    def _check_segment_features(self, given: Matrix, size: int) -> Matrix | None:
        """The features of the segments as a matrix, with a row for each."""
        longest, width = self.longest, self.n_segment_features
        if not width:
            if given is not None:
                raise ValueError("there are segment_features, but n_segment_features is 0")
            return None
        shapes = (size, longest, width), (size * longest, width)
        if given is not None and not scipy.sparse.issparse(given):
            given = validation.real_array("segment_features", given)
        if given is None or given.shape not in shapes:
            found = "are none" if given is None else f"have shape {given.shape}"
            raise ValueError(
                f"the model needs Segments with segment_features of shape {shapes[0]} or "
                f"{shapes[1]}, but they {found}"
            )

        def name(row: int) -> str:
            start, reach = divmod(row, longest)
            return f"{start}:{start + reach + 1}"

        return features.matrix(given.reshape(shapes[1]), width, item="segment", name=name)

    def _score_segment_features(
        self, weights: Float[Array, "K F"], x: Segments, size: int
    ) -> Float[Array, "T L K"]:
        scores = features.linear(weights, x.segment_features)
        if scores.ndim == 3:
            return scores
        # The rows of the segments and of the positions may have been padded by different amounts.
        n_rows = size * self.longest
        scores = jnp.pad(scores[:n_rows], ((0, max(0, n_rows - len(scores))), (0, 0)))
        return scores.reshape(size, self.longest, self.n_labels)


def semi_markov(
    n_labels: int,
    n_features: int,
    *,
    max_length: int | Sequence[int],
    n_segment_features: int = 0,
    normalize_loss: bool = False,
) -> SemiMarkov:
    """A semi-Markov chain, which cuts a sequence into segments and gives each a label.

    An input is a ``(T, n_features)`` matrix, dense or SciPy sparse, or a `Segments`. An output
    has a row ``(start, stop, label)`` for each segment ``start:stop``. The rows cover the
    sequence in order; `ssvmjax.io.tags_to_segments` makes them from chunk tags.

    As in Sarawagi and Cohen (2004), a segment with label k scores as a whole::

        sum_(start <= t < stop) weights[k] . x[t]
        + begin_weights[k] . x[start] + end_weights[k] . x[stop - 1]
        + sizes[stop - start - 1, k]
        + segment_weights[k] . segment_features[start, stop - start - 1]

    Each two segments in a row add ``transitions[previous, next]``, and those at the ends add
    ``first[k]`` and ``last[k]``. The loss counts the positions that have the wrong label, or
    wrongly do or do not begin a segment. That is a chain's Hamming loss on IOB2 tags.

    Args:
        n_labels: how many labels there are. Some may be absent from the training data.
        n_features: how many features each position has.
        max_length: the most positions in a segment: one number, or one for each label. A longer
            segment in the training data is an error.
        n_segment_features: how many features each segment has of its own, in `Segments`.
        normalize_loss: divide the loss by the length of the sequence.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.semi_markov(n_labels=2, n_features=5, max_length=3)
    >>> whole, halves = np.array([[0, 2, 1]]), np.array([[0, 1, 1], [1, 2, 1]])
    >>> float(model.loss(np.ones((2, 5)), whole, halves))
    1.0
    """
    n_labels = validation.integer("n_labels", n_labels)
    limits: Any = max_length if np.ndim(max_length) else [max_length] * n_labels
    if len(limits) != n_labels:
        raise ValueError(f"max_length has {len(limits)} entries, but there are {n_labels} labels")
    return SemiMarkov(
        n_labels,
        validation.integer("n_features", n_features),
        tuple(validation.integer("max_length", limit) for limit in limits),
        validation.integer("n_segment_features", n_segment_features, least=0),
        bool(normalize_loss),
    )
