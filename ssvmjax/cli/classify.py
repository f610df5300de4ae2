"""The task ``classify``: a class for each line of an SVMlight file."""

from collections.abc import Iterator
from typing import Any

import ssvmjax
from ssvmjax.cli import reports, rows
from ssvmjax.cli.corpus import Corpus, Example, naming_lines
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.io import text
from ssvmjax.named.labels import ClassWeight
from ssvmjax.named.trained import TrainedModel


def train(
    corpus: Corpus,
    dev: Corpus | None,
    training: Training,
    *,
    class_weight: ClassWeight,
    bias: bool | None,
    **options: Any,
) -> TrainedModel:
    """A multiclass SVM. SVM-multiclass has no bias, and counts an error as 100."""
    costs: list[float] = []
    return ssvmjax.train_classifier(
        training.count(corpus.read(lambda lines: _parse(lines, costs)), "examples"),
        corpus.outputs,
        validation=(dev.read(_parse), dev.outputs) if dev else None,
        sample_weight=costs,
        class_weight=rows.number_keys(class_weight),
        bias=training.c is None if bias is None else bias,
        **training.fit_options(100.0) | options,
    )


def predict(
    trained: TrainedModel, lines: text.Lines, source: Source, answers: Answers
) -> Iterator[str]:
    """Each line, with its class in the label's place and any confidence as a comment."""
    trained = rows.name_columns(trained)
    for line in rows.parse_lines(lines, labelled=False):
        if line.row is None:
            yield f"{line.text}\n"
            continue
        with naming_lines([line.number]):
            (label,) = trained.predict([line.features])
        confidence = None
        if answers.confidence:
            confidence = f"{trained.predict_marginals([line.features])[0][label]:.4f}"
        yield rows.write_answer(line.text, reports.write_label(label), confidence) + "\n"


def evaluate(trained: TrainedModel, corpus: Corpus) -> reports.Report:
    """The accuracy, and the scores of each class."""
    trained = rows.name_columns(trained)
    predicted = [reports.write_label(*trained.predict([row])) for row in corpus.read(_parse)]
    return reports.score_labels(list(map(str, corpus.outputs)), predicted)


def _parse(lines: text.Lines, costs: list[float] | None = None) -> Iterator[Example[rows.Features]]:
    """Each example. Its weight is added to `costs`."""
    for line in rows.parse_lines(lines, labelled=True, costs=True):
        if line.row is not None:
            if costs is not None:
                costs.append(1.0 if line.row.cost is None else line.row.cost)
            yield line.features, line.whole_label, [line.number]
