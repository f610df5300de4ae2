"""The linear chain: a label for each position. Shapes: T positions, K labels, D features."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features, ragged
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Input, Params, Scores
from ssvmjax.core.ragged import Inputs, Outputs
from ssvmjax.structures.base import FeatureModel, ProbabilisticModel, static_model
from ssvmjax.structures.chain import sequences
from ssvmjax.structures.chain.constraints import Constraints
from ssvmjax.structures.chain.structure import Paths
from ssvmjax.structures.chain.viterbi import best_by_distance, k_best_viterbi
from ssvmjax.structures.common.checks import Length, count_real, cut_labels
from ssvmjax.utils import validation
from ssvmjax.utils.errors import InputError, Option, naming_example
from ssvmjax.utils.host_viterbi import NO_LABELLING


class Tokens(NamedTuple):
    """A chain's input with extras. Where none is needed, pass the bare features.

    Attributes:
        features: ``(T, D)``, dense or SciPy sparse. May be None when the scores come from
            elsewhere, as in `ssvmjax.hinge`.
        length: how many positions are real, if the arrays are padded.
        loss_weights: ``(T,)`` the cost of a wrong label at each position.
        fixed: ``(T,)`` the label that each position must take, or -1 where it is free.
    """

    features: Matrix = None
    length: Length = None
    loss_weights: ArrayLike | None = None
    fixed: ArrayLike | None = None


def as_tokens(x: Input) -> Tokens:
    """`x` as `Tokens`, if it is the bare features."""
    return x if isinstance(x, Tokens) else Tokens(x)


@static_model
class Chain(FeatureModel, ProbabilisticModel):
    """The model that `chain` builds.

    Scores and parts are ``{"unary": (T, K), "transitions": (K, K)}``.
    """

    n_labels: int
    n_features: int
    bias: bool
    boundary: bool
    normalize_loss: bool
    label_weights: tuple[float, ...] | None
    constraints: Constraints

    axes = Axes({"features": "T _", "loss_weights": "T", "fixed": "T"}, "T", real={"T": "length"})
    as_input = staticmethod(as_tokens)
    no_output = NO_LABELLING

    def init(self) -> Params:
        k = self.n_labels
        params = {"weights": jnp.zeros((k, self.n_features)), "transitions": jnp.zeros((k, k))}
        if self.bias:
            params["bias"] = jnp.zeros(k)
        if self.boundary:
            params["first"], params["last"] = jnp.zeros(k), jnp.zeros(k)
        return params

    def scores(self, params: Params, x: Input) -> Scores:
        x = as_tokens(x)
        unary = features.linear(params["weights"], x.features)
        if self.bias:
            unary += params["bias"][None, :]
        if self.boundary:
            position = jnp.arange(len(unary))[:, None]
            unary += jnp.where(position == 0, params["first"][None, :], 0)
            unary += jnp.where(
                position == count_real(x.length, len(unary)) - 1, params["last"][None, :], 0
            )
        return {"unary": unary, "transitions": params["transitions"]}

    def make_structure(self, x: Input) -> Paths:
        x = as_tokens(x)
        return Paths(
            length=x.length,
            n_labels=self.n_labels,
            label_weights=self.label_weights,
            loss_weights=x.loss_weights,
            normalize_loss=self.normalize_loss,
            constraints=self.constraints,
            fixed=x.fixed,
        )

    def k_best(
        self, scores: Scores, x: Input, k: int
    ) -> tuple[Int[Array, "k T"], Bool[Array, " k"]]:
        paths, _ = k_best_viterbi(k=k, **self.make_structure(x).list_arguments(scores))
        return jnp.maximum(paths, 0), paths[:, 0] >= 0

    def best_by_loss(
        self, scores: Scores, x: Input, y_true: Int[Array, " T"]
    ) -> tuple[Int[Array, "T+1 T"], Bool[Array, " T+1"]]:
        if as_tokens(x).loss_weights is not None or len(set(self.label_weights or ())) > 1:
            raise InputError(
                "slack rescaling is exact on a chain only if all errors cost the same. "
                "Leave out label_weights and loss_weights",
                Option("surrogate", "'hinge'", before=", or use "),
            )
        paths = best_by_distance(reference=y_true, **self.make_structure(x).list_arguments(scores))
        return jnp.maximum(paths, 0), paths[:, 0] >= 0

    def prepare_all(self, xs: Inputs, ys: Outputs | None) -> list[ragged.RaggedExamples]:
        if not sequences.are_plain(xs, ys, self.n_features):
            return super().prepare_all(xs, ys)
        rows, lengths, labels, is_faulty = sequences.join(xs, ys, self.constraints)
        for number in np.flatnonzero(is_faulty).tolist():
            with naming_example(number):
                self.check_example(xs[number], None if ys is None else ys[number])
        return [ragged.RaggedExamples(np.arange(len(lengths)), Tokens(rows, lengths), labels)]

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Tokens, NDArray[np.int32] | None]:
        x = as_tokens(x)
        rows = features.matrix(x.features, self.n_features, item="position")
        size = rows.shape[0]
        length = sequences.check_length(x.length, size)
        weights = fixed = None
        if x.loss_weights is not None:
            weights = validation.weights("loss_weights", x.loss_weights, (size,))
            weights = weights[:length].astype(rows.dtype)
        if x.fixed is not None:
            fixed = cut_labels(x.fixed, size, length, "sequence", "fixed labels")
            fixed = validation.labels(fixed, self.n_labels, item="position", least=-1)
        if y is not None:
            y = cut_labels(y, size, length, "sequence")
            y = validation.labels(y, self.n_labels, item="position")
            self.constraints.check(y, fixed)
        rows = rows if length == size else rows[:length]
        return Tokens(rows, np.int32(length), weights, fixed), y


def chain(
    n_labels: int,
    n_features: int,
    *,
    bias: bool = True,
    boundary: bool = True,
    normalize_loss: bool = False,
    label_weights: ArrayLike | None = None,
    forbidden_transitions: ArrayLike = (),
    forbidden_first: Sequence[int] = (),
    forbidden_last: Sequence[int] = (),
) -> Chain:
    """A linear chain with Hamming loss, decoded by the Viterbi algorithm.

    An input is a ``(T, n_features)`` matrix, dense or SciPy sparse, or a `Tokens`; an output is
    ``(T,)`` labels. The parameters are ``"weights"`` ``(labels, features)``, ``"transitions"``
    ``(previous, next)``, and ``"bias"``, ``"first"`` and ``"last"``, each ``(labels,)``.

    ``score(y) = sum_t (weights[y_t] . x_t + bias[y_t]) + sum_t transitions[y_(t-1), y_t]``, plus
    ``first[y_1] + last[y_T]`` (Altun, Tsochantaridis and Hofmann 2003).

    Args:
        n_labels: how many labels there are. Some may be absent from the training data.
        n_features: how many features each position has.
        bias: learn a score for each label. It is regularised like every other weight.
        boundary: learn scores for the first and the last label.
        normalize_loss: divide the loss by the length of the sequence.
        label_weights: ``(n_labels,)`` the cost of an error at a position with that true label.
        forbidden_transitions: ``(previous, next)`` pairs that never occur, or a boolean
            ``(n_labels, n_labels)`` matrix that is true at them. See `bio_constraints`.
        forbidden_first: labels that never start a sequence.
        forbidden_last: labels that never end one.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.chain(n_labels=2, n_features=5)
    >>> model.parts(None, np.array([0, 1, 1]))["transitions"].tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    n_labels = validation.integer("n_labels", n_labels)
    return Chain(
        n_labels,
        validation.integer("n_features", n_features),
        bool(bias),
        bool(boundary),
        bool(normalize_loss),
        validation.label_costs(label_weights, n_labels),
        Constraints.build(n_labels, forbidden_transitions, forbidden_first, forbidden_last),
    )
