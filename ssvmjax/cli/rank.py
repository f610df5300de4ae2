"""The task ``rank``: an order for the lines of each query in an SVMlight or LETOR file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ssvmjax
from ssvmjax.cli import reports, rows
from ssvmjax.cli.corpus import Corpus, Example, naming_lines
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.io import text
from ssvmjax.named.trained import TrainedModel

_DEPTHS = (1, 3, 5, 10)


def train(
    corpus: Corpus, dev: Corpus | None, training: Training, *, normalize_loss: bool
) -> TrainedModel:
    """The pairwise ranking SVM."""
    return ssvmjax.train_ranker(
        training.count(corpus.read(_parse), "queries"),
        corpus.outputs,
        validation=(dev.read(_parse), dev.outputs) if dev else None,
        normalize_loss=normalize_loss,
        **training.fit_options(1.0),
    )


def predict(
    trained: TrainedModel, lines: text.Lines, source: Source, answers: Answers
) -> Iterator[str]:
    """Each line, with its score in the label's place. A higher one ranks first."""
    for line in rows.parse_lines(lines, labelled=False):
        if line.row is None:
            yield f"{line.text}\n"
            continue
        with naming_lines([line.number]):
            ((score,),) = trained.predict([[line.features]])
        yield rows.write_answer(line.text, f"{score:.8g}") + "\n"


def evaluate(trained: TrainedModel, corpus: Corpus) -> reports.Report:
    """LETOR's measures, and SVM-rank's. A grade above 0 is relevant."""
    scores = trained.predict(corpus.read(_parse))
    pair, metrics = (corpus.outputs, scores), ssvmjax.metrics
    return {
        "at_depth": [
            {
                "k": k,
                "ndcg": metrics.ndcg(*pair, k=k),
                "precision": metrics.precision_at_k(*pair, k=k),
            }
            for k in _DEPTHS
        ],
        "map": metrics.mean_average_precision(*pair),
        "swapped_pairs": float(np.mean(list(map(_share_swapped, *pair)))),
        "queries": len(scores),
    }


def _parse(lines: text.Lines) -> Iterator[Example[list[rows.Features]]]:
    examples = (line for line in rows.parse_lines(lines, labelled=True) if line.row)
    for query in rows.group_by_qid(examples):
        grades = np.array([line.row.label for line in query if line.row])
        yield [line.features for line in query], grades, [line.number for line in query]


def _share_swapped(grades: NDArray[Any], scores: NDArray[Any]) -> float:
    """The share of a query's preferred pairs that are the wrong way round. A tie counts a half."""
    swapped = n_pairs = 0.0
    for grade in np.unique(grades):
        better, worse = scores[grades == grade], np.sort(scores[grades < grade])
        below = (
            np.searchsorted(worse, better, "left") + np.searchsorted(worse, better, "right")
        ) / 2
        swapped += (len(worse) - below).sum()
        n_pairs += len(better) * len(worse)
    return swapped / max(n_pairs, 1)
