"""Metrics for dependency trees."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax.metrics.label_values import list_examples
from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttachmentScores:
    """What `attachment_scores` returns. Each score is from 0 to 1.

    Attributes:
        uas: the unlabelled attachment score: the share of the words that have the right head.
        las: the share that have the right relation too; None if no relations were given.
        exact_match: the share of the sentences in which every head is right.
        support: the number of words that were scored.
    """

    uas: float
    las: float | None
    exact_match: float
    support: int


def attachment_scores(
    y_true: Iterable[ArrayLike],
    y_pred: Iterable[ArrayLike],
    *,
    true_relations: Iterable[Sequence[str]] | None = None,
    predicted_relations: Iterable[Sequence[str]] | None = None,
    scored: Iterable[ArrayLike] | None = None,
) -> AttachmentScores:
    """UAS and LAS (Buchholz and Marsi 2006), with the words of all sentences pooled.

    ``UAS = words with the right head / words``. An entry whose true head is -1 is no word. So the
    heads may start with the root and be padded, as a decoder gives them, or be the words' alone.

    Args:
        y_true: the true heads of each sentence.
        y_pred: the predicted heads, of the same lengths.
        true_relations: for LAS, each word's relation to its head. Relations are compared whole, so
            cut off subtypes such as ``:poss`` to score as the Universal Dependencies tasks do.
        predicted_relations: the same, as predicted.
        scored: a boolean for each word, which is false for those to leave out, such as punctuation.

    Returns:
        An object with ``uas``, ``las``, ``exact_match`` and ``support``.

    >>> import ssvmjax
    >>> ssvmjax.metrics.attachment_scores([[-1, 2, 0, 2], [-1, 0]], [[-1, 2, 0, 1], [-1, 0]])
    AttachmentScores(uas=0.75, las=None, exact_match=0.5, support=4)
    """
    if (true_relations is None) != (predicted_relations is None):
        raise TypeError("LAS needs both true_relations and predicted_relations")
    given = {
        "y_true": y_true,
        "y_pred": y_pred,
        "true_relations": true_relations,
        "predicted_relations": predicted_relations,
        "scored": scored,
    }
    sides = {name: list_examples(side) for name, side in given.items() if side is not None}
    for name, side in sides.items():
        if len(side) != len(sides["y_true"]):
            raise ValueError(f"y_true has {len(sides['y_true'])} sentences, but {name} {len(side)}")
    attached, labelled = [], []
    for number, sentence in enumerate(zip(*sides.values(), strict=True)):
        with naming_example(number):
            has_head, has_both = _compare_words(**dict(zip(sides, sentence, strict=True)))
        attached.append(has_head)
        labelled.append(has_both)
    if not (support := sum(map(len, attached))):
        raise ValueError("there are no words to score")
    return AttachmentScores(
        uas=float(np.concatenate(attached).mean()),
        las=None if true_relations is None else float(np.concatenate(labelled).mean()),
        exact_match=float(np.mean([is_right.all() for is_right in attached])),
        support=support,
    )


def _compare_words(y_true: Any, y_pred: Any, **by_word: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Whether each scored word of a sentence has the right head, and the right relation too."""
    if np.ndim(y_true) != 1 or np.shape(y_true) != np.shape(y_pred):
        raise ValueError(
            f"the true heads have shape {np.shape(y_true)} and the predicted {np.shape(y_pred)}, "
            "but both must be vectors of one length"
        )
    limit = len(y_true) + 1
    true, predicted = (
        validation.labels(y, limit, item="entry", least=-1) for y in (y_true, y_pred)
    )
    has_head = (true == predicted)[true >= 0]
    for name, values in by_word.items():
        if np.shape(values) != has_head.shape:
            raise ValueError(
                f"it has {len(has_head)} words, but {name} has shape {np.shape(values)}"
            )
    has_relation = np.asarray(by_word.get("true_relations"), object) == np.asarray(
        by_word.get("predicted_relations"), object
    )
    is_scored = np.asarray(by_word.get("scored", np.ones_like(has_head)), bool)
    return has_head[is_scored], (has_head & has_relation)[is_scored]
