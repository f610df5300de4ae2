"""Metrics for labelled sequences."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from itertools import chain

import numpy as np

from ssvmjax.metrics.label_values import checked_label, list_examples, require_comparable
from ssvmjax.utils import tags, validation
from ssvmjax.utils.errors import InputError, Place, naming_example

_Labels = list[Hashable]
_Sequences = Iterable[Iterable[Hashable]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChunkScores:
    """What `chunk_scores` returns. It prints as a table. Zero over zero counts as 0.

    Attributes:
        precision: the share of the predicted chunks that are right.
        recall: the share of the true chunks that are found.
        f1: their harmonic mean.
        support: the number of true chunks.
        by_type: the same for each type of chunk, in alphabetical order.
    """

    precision: float
    recall: float
    f1: float
    support: int
    by_type: Mapping[str, "ChunkScores"] = dataclasses.field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        rows = [*self.by_type.items(), ("all", self)]
        width = max(len(name) for name, _ in [("type", self), *rows])
        lines = [f"{'type':{width}}  precision  recall      f1  support"]
        for name, s in rows:
            lines.append(
                f"{name:{width}}{s.precision:11.4f}{s.recall:8.4f}{s.f1:8.4f}{s.support:9}"
            )
        return "\n".join(lines)


def token_accuracy(y_true: _Sequences, y_pred: _Sequences) -> float:
    """The share of all positions, from 0 to 1, that have the right label.

    Labels may be numbers, strings or tuples.

    Returns:
        ``right positions / positions``, with the positions of all sequences pooled.

    >>> import ssvmjax
    >>> ssvmjax.metrics.token_accuracy([[0, 1, 2], [1]], [[0, 1, 1], [1]])
    0.75
    """
    pairs = _pair_sequences(y_true, y_pred)
    right = sum(a == b for true, predicted in pairs for a, b in zip(true, predicted, strict=True))
    return int(right) / sum(len(true) for true, _ in pairs)


def chunk_f1(
    y_true: _Sequences,
    y_pred: _Sequences,
    *,
    label_names: Sequence[str] | None = None,
    strict: tags.Scheme | None = None,
) -> float:
    """The F1, from 0 to 1, of whole chunks, as conlleval and seqeval count it.

    A chunk is right if its type and both its ends are. With no right chunk, the result is 0.

    Args:
        y_true: the tags of each sequence: ``"O"``, or one of the prefixes B, I, E, S, L and U with
            an optional ``-type``.
        y_pred: the predicted tags.
        label_names: the tag of each label, if the sequences hold integer labels.
        strict: count only the chunks that are well formed in this scheme, as seqeval's strict
            mode does: ``"IOB1"``, ``"IOB2"``, ``"IOE1"``, ``"IOE2"``, ``"IOBES"`` or ``"BILOU"``.
            By default any scheme is read, and a tag that cannot continue a chunk starts one.

    Returns:
        ``2 right / (true + predicted)``, counted in chunks (Tjong Kim Sang and Buchholz 2000).

    >>> import ssvmjax
    >>> ssvmjax.metrics.chunk_f1([["B-NP", "I-NP", "B-VP"]], [["B-NP", "O", "B-VP"]])
    0.5
    >>> ssvmjax.metrics.chunk_f1([["B-NP"]], [["I-NP"]], strict="IOB2")
    0.0
    """
    return chunk_scores(y_true, y_pred, label_names=label_names, strict=strict).f1


def chunk_scores(
    y_true: _Sequences,
    y_pred: _Sequences,
    *,
    label_names: Sequence[str] | None = None,
    strict: tags.Scheme | None = None,
) -> ChunkScores:
    """The precision, recall and F1 of whole chunks, over all types and for each.

    The arguments are those of `chunk_f1`.

    Returns:
        `precision`, ``right / predicted``; `recall`, ``right / true``; `f1`; `support`, the number
        of true chunks; and `by_type`, a dict of the same for each type. It prints as a table.

    >>> import ssvmjax
    >>> scores = ssvmjax.metrics.chunk_scores([["B-A", "E-A", "S-B"]], [["B-A", "E-A", "O"]])
    >>> scores.recall, scores.by_type["A"].recall
    (0.5, 1.0)
    >>> print(scores)
    type  precision  recall      f1  support
    A        1.0000  1.0000  1.0000        1
    B        0.0000  0.0000  0.0000        1
    all      1.0000  0.5000  0.6667        2
    """
    if strict is not None:
        tags.check_scheme("strict", strict)
    right, true, predicted = Counter[str](), Counter[str](), Counter[str]()
    for number, pair in enumerate(_pair_sequences(y_true, y_pred)):
        with naming_example(number):
            wanted, found = (_read_chunks(labels, label_names, strict) for labels in pair)
        right.update(chunk.type for chunk in wanted & found)
        true.update(chunk.type for chunk in wanted)
        predicted.update(chunk.type for chunk in found)
    by_type = {t: _score_counts(right[t], true[t], predicted[t]) for t in sorted(true | predicted)}
    overall = _score_counts(right.total(), true.total(), predicted.total())
    return dataclasses.replace(overall, by_type=by_type)


def _score_counts(right: int, true: int, predicted: int) -> ChunkScores:
    return ChunkScores(
        precision=right / max(predicted, 1),
        recall=right / max(true, 1),
        f1=2 * right / max(true + predicted, 1),
        support=true,
    )


def _read_chunks(
    labels: _Labels, names: Sequence[str] | None, strict: tags.Scheme | None
) -> set[tags.Chunk]:
    if names is not None:
        labels = [names[label] for label in validation.labels(labels, len(names), item="position")]
    elif labels and isinstance(labels[0], int):
        raise ValueError(f"position 0 has tag {labels[0]}; for integer labels, pass label_names")
    parsed = tags.parse_tags(labels, strict)
    return set(tags.find_strict_chunks(parsed, strict) if strict else tags.find_chunks(parsed))


def _pair_sequences(y_true: _Sequences, y_pred: _Sequences) -> list[tuple[_Labels, _Labels]]:
    y_true, y_pred = list_examples(y_true), list_examples(y_pred)
    if len(y_true) != len(y_pred):
        raise ValueError(f"there are {len(y_true)} true sequences but {len(y_pred)} predicted")
    pairs = []
    for number, pair in enumerate(zip(y_true, y_pred, strict=True)):
        with naming_example(number):
            true, predicted = map(_list_labels, pair)
        if len(true) != len(predicted):
            raise InputError(
                Place("example", number),
                f" has true labels of shape ({len(true)},) and predicted labels of "
                f"shape ({len(predicted)},), but both must be sequences of one length",
            )
        pairs.append((true, predicted))
    if not any(true for true, _ in pairs):
        raise ValueError("there are no labels to score")
    true_labels, predicted_labels = map(chain.from_iterable, zip(*pairs, strict=True))
    require_comparable(true_labels, predicted_labels, "y_true and y_pred")
    return pairs


def _list_labels(sequence: Iterable[Hashable]) -> _Labels:
    labels = np.asarray(sequence).tolist() if hasattr(sequence, "shape") else sequence
    if isinstance(labels, str | bytes | Set | Mapping) or not isinstance(labels, Iterable):
        raise ValueError(f"{labels!r} is no sequence of labels; pass a list for each example")
    return [checked_label(label) for label in labels]
