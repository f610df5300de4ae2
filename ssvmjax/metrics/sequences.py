"""Metrics for labelled sequences."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from ssvmjax.utils import validation

_Labels = Collection[Hashable]
_Sequences = Collection[_Labels]


def token_accuracy(y_true: _Sequences, y_pred: _Sequences) -> float:
    """The share of all positions, from 0 to 1, that have the right label.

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
    y_true: _Sequences, y_pred: _Sequences, *, label_names: Sequence[str] | None = None
) -> float:
    """The F1, from 0 to 1, of whole chunks in IOB1 or IOB2 tags, as conlleval counts it.

    A chunk is right if its type and both its ends are. With no right chunk, the result is 0.

    Args:
        y_true: the tags of each sequence: ``"O"``, ``"B-type"`` or ``"I-type"``.
        y_pred: the predicted tags.
        label_names: the tag of each label, if the sequences hold integer labels.

    Returns:
        ``2 right / (true + predicted)``, counted in chunks (Tjong Kim Sang and Buchholz 2000).

    >>> import ssvmjax
    >>> ssvmjax.metrics.chunk_f1([["B-NP", "I-NP", "B-VP"]], [["B-NP", "O", "B-VP"]])
    0.5
    """
    right = total = 0
    for number, pair in enumerate(_pair_sequences(y_true, y_pred)):
        with validation.naming_example(number):
            true, predicted = (_find_chunks(tags, label_names) for tags in pair)
        right += len(true & predicted)
        total += len(true) + len(predicted)
    return 2 * right / total if right else 0.0


def _pair_sequences(y_true: _Sequences, y_pred: _Sequences) -> list[tuple[_Labels, _Labels]]:
    if len(y_true) != len(y_pred):
        raise ValueError(f"there are {len(y_true)} true sequences but {len(y_pred)} predicted")
    pairs = []
    for number, pair in enumerate(zip(y_true, y_pred, strict=True)):
        true, predicted = map(np.asarray, pair)
        if true.ndim != 1 or true.shape != predicted.shape:
            raise ValueError(
                f"example {number} has true labels of shape {true.shape} and predicted labels of "
                f"shape {predicted.shape}, but both must be sequences of one length"
            )
        if true.size and (true.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
            raise TypeError(f"example {number} has numbers on one side and names on the other")
        pairs.append((true.tolist(), predicted.tolist()))
    if not any(true for true, _ in pairs):
        raise ValueError("there are no labels to score")
    return pairs


def _find_chunks(tags: _Labels, names: Sequence[str] | None) -> set[tuple[int, int, str]]:
    """The start, end and type of each chunk."""
    if names is not None:
        tags = [names[label] for label in validation.labels(tags, len(names), item="position")]
    chunks, start, current = set(), 0, None
    for position, tag in enumerate([*tags, "O"]):
        prefix, _, kind = str(tag).partition("-")
        if prefix not in ("B", "I") and tag != "O":
            raise ValueError(
                f"position {position} has tag {tag!r}, but needs 'O', 'B-type' or 'I-type'; "
                "for integer labels, pass label_names"
            )
        if prefix != "I" or kind != current:
            if current is not None:
                chunks.add((start, position, current))
            start, current = position, None if tag == "O" else kind
    return chunks
