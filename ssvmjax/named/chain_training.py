"""Training a chain on sentences whose labels have names."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax import metrics, models
from ssvmjax.core.model import Params
from ssvmjax.named import calibration, tables, training
from ssvmjax.named import labels as naming
from ssvmjax.named.encoder import Encoder, number_names
from ssvmjax.named.feature_dicts import Tokens
from ssvmjax.named.labels import ClassWeight, SchemeChoice, Weights
from ssvmjax.named.scorers import ChainScorer
from ssvmjax.named.trained import TrainedModel
from ssvmjax.structures.chain.model import Chain
from ssvmjax.structures.chain.partial_labels import PartialLabels
from ssvmjax.utils import tags, validation
from ssvmjax.utils.errors import (
    IN_VALIDATION,
    InputError,
    Option,
    in_example,
    naming_example,
    prefixing,
)


@dataclasses.dataclass(frozen=True)
class ChainProblem:
    """A chain and its numbered examples, less the empty ones.

    Attributes:
        chain: the model that predicts.
        labels: the name of each label.
        scheme: the scheme of chunk tags that constrains the chain, if any.
        xs: the features.
        ys: the labels' numbers or, if some are given in part, tables of candidates.
        weights: each example's weight.
    """

    chain: Chain
    labels: list[Any]
    scheme: tags.Scheme | None
    xs: list[Any]
    ys: list[NDArray[Any]]
    weights: Weights

    @property
    def model(self) -> Chain | PartialLabels:
        """The model to train."""
        return models.partial_labels(self.chain) if self.ys[0].ndim == 2 else self.chain

    def make_job(self, validation: training.Pair | None) -> training.Job:
        """What there is to train. The weights have the mean 1."""
        weights = self.weights / self.weights.mean()
        return training.Job(
            self.model, self.xs, self.ys, weights, validation, self.score, self.judge
        )

    def name_labels(self, ys: Sequence[Any]) -> list[list[Any]]:
        """Numbered labels by name. A sequence that is a list has names already."""
        return [y if isinstance(y, list) else self._name(y) for y in ys]

    def score(self, ys_true: Sequence[Any], ys_predicted: Sequence[Any]) -> float:
        """Chunk F1 if the labels are chunk tags and all are known, and else token accuracy."""
        true, predicted = self.name_labels(ys_true), self.name_labels(ys_predicted)
        if naming.are_chunk_tags(self.labels) and not any(map(naming.has_sets, true)):
            return metrics.chunk_f1(true, predicted)
        hits = [
            guess in label if type(label) is set else guess == label
            for pair in zip(true, predicted, strict=True)
            for label, guess in zip(*pair, strict=True)
            if label != set()
        ]
        return sum(hits) / max(len(hits), 1)

    def judge(self, params: Params, xs: list[Tokens], ys: Sequence[Any]) -> calibration.Answers:
        """The answers that these parameters give, beside the true labels."""
        scorer = ChainScorer(params, self.labels, None, vars(self.chain.constraints))
        return calibration.judge_tokens(scorer, xs, self.name_labels(ys))

    def _name(self, y: NDArray[Any]) -> list[Any]:
        if y.ndim == 1:
            return [self.labels[number] for number in y.tolist()]
        rows = (self._name(np.flatnonzero(row)) for row in y)
        return [
            names[0] if len(names) == 1 else set(names if len(names) < len(self.labels) else ())
            for names in rows
        ]


def pose_chain(
    xs: list[Any],
    ys: list[list[Any]],
    sample_weight: ArrayLike | None,
    *,
    scheme: SchemeChoice,
    class_weight: ClassWeight,
    surrogate: str,
    **chain_options: Any,
) -> ChainProblem:
    """Number the labels, and size a chain for them. The options are those of `ChainSVM`."""
    labels = naming.find_labels(ys)
    kept = _find_filled(xs, ys)
    weights = validation.example_weights(sample_weight, len(xs))[kept]
    weights = validation.example_weights(weights, len(kept))  # which may all be 0 now
    numbered = _number_labels([ys[number] for number in kept], labels)
    chosen = naming.choose_scheme(scheme, labels, ys)
    chain = models.chain(
        len(labels),
        _count_features(xs[kept[0]], kept[0]),
        label_weights=_weigh_labels(class_weight, surrogate, labels, numbered, weights),
        **chain_options,
        **({} if chosen is None else models.bio_constraints(labels, scheme=chosen)),
    )
    problem = ChainProblem(chain, labels, chosen, [xs[i] for i in kept], numbered, weights)
    if len(kept) < len(xs):  # training would name a faulty example by another number
        for number, y in zip(kept, numbered, strict=True):
            with naming_example(number):
                problem.model.prepare(xs[number], y)
    return problem


def train_chain(
    encoder: Encoder,
    xs: list[Any],
    labels: Iterable[Iterable[Any]],
    held_out: training.Pair | None,
    *,
    scheme: SchemeChoice,
    class_weight: ClassWeight,
    bias: bool,
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> TrainedModel:
    """`Tagger.train`, once the training sentences are encoded."""
    ys, surrogate = naming.list_labels(labels, partial=True), options.get("surrogate", "hinge")
    settings: dict[str, Any] = {"class_weight": class_weight, "bias": bias, "boundary": bias}
    problem = pose_chain(xs, ys, sample_weight, scheme=scheme, surrogate=surrogate, **settings)
    return training.train(
        problem.make_job(held_out and encode_validation(encoder, *held_out)),
        options,
        labels=problem.labels,
        encoder=encoder,
        predicts_with=problem.chain,
        scheme=problem.scheme,
        **settings,
    )


def encode_validation(
    encoder: Encoder | None, sentences: Iterable[Tokens], labels: object
) -> training.Pair:
    """Matrices, and labels that stay names, since training may not have seen them all."""
    with prefixing(IN_VALIDATION):
        xs: list[Any] = tables.encode(encoder, sentences).split() if encoder else list(sentences)
        ys = naming.list_labels(labels, partial=True)
        if [np.shape(x)[:1] for x in xs] != [(len(y),) for y in ys]:
            raise ValueError("the sentences and their labels differ in number or in length")
        if not any(ys):
            raise ValueError("there are no labels")
    return [x for x, y in zip(xs, ys, strict=True) if y], [y for y in ys if y]


def is_empty(x: object) -> bool:
    """Whether a sequence has no token."""
    return not x if type(x) in (list, tuple) else getattr(x, "shape", ())[:1] == (0,)


def _number_labels(ys: list[list[Any]], labels: list[Any]) -> list[NDArray[Any]]:
    numbers = number_names(labels)
    if any(map(naming.has_sets, ys)):
        return [naming.mark_candidates(y, numbers) for y in ys]
    return [naming.number_labels(y, numbers) for y in ys]


def _find_filled(xs: list[Any], ys: list[list[Any]]) -> list[int]:
    """The numbers of the sequences that have a token."""
    if len(xs) != len(ys):
        raise ValueError(f"there are {len(xs)} inputs but {len(ys)} outputs")
    for number, (x, y) in enumerate(zip(xs, ys, strict=True)):
        if y and is_empty(x):
            raise InputError(in_example(number), f"the sequence is empty, but has {len(y)} labels")
    return [number for number, x in enumerate(xs) if not is_empty(x)]


def _count_features(x: Any, number: int) -> int:
    with naming_example(number):
        x = x if validation.is_sparse(x) else validation.real_array("the features", x)
        if x.ndim != 2:
            raise ValueError(f"the features have shape {x.shape}, but need (positions, features)")
    return int(x.shape[1])


def _weigh_labels(
    class_weight: ClassWeight,
    surrogate: str,
    labels: list[Any],
    ys: list[NDArray[Any]],
    weights: Weights,
) -> Weights | None:
    """The cost of an error at each true label."""
    if class_weight is None:
        return None
    if surrogate not in ("hinge", "softmax_margin"):
        raise InputError(
            Option("class_weight"),
            " sets the costs of errors, which a chain can use only with ",
            Option("surrogate", "'hinge'"),
            f" or 'softmax_margin', not {surrogate!r}",
        )
    by_token, y = np.repeat(weights, [len(y) for y in ys]), np.concatenate(ys)
    if y.ndim == 2:  # only the labels that are certain count
        by_token, y = by_token * (y.sum(axis=1) == 1), y.argmax(axis=1)
    totals = np.bincount(y, by_token, len(labels)).astype(np.float64)
    return naming.weigh_classes(class_weight, labels, totals)
