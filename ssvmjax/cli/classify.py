"""The task ``classify``: a class for each line of an SVMlight file."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

import ssvmjax
from ssvmjax.cli import reports, rows
from ssvmjax.cli.messages import naming_lines
from ssvmjax.cli.options import Source, Training
from ssvmjax.io import text
from ssvmjax.named.encoder import Encoder, learn_encoder
from ssvmjax.named.labels import weigh_classes
from ssvmjax.named.model_file import NamedModel


@dataclasses.dataclass
class _Table:
    """A file's examples. All but their features are kept while those are being read."""

    labels: list[int] = dataclasses.field(default_factory=list)
    costs: list[float] = dataclasses.field(default_factory=list)
    lines: list[tuple[int]] = dataclasses.field(default_factory=list)

    def read(self, lines: text.Lines) -> Iterator[list[dict[str, float]]]:
        """Each example as a sentence of one token."""
        for line in rows.parse_lines(lines, labelled=True, costs=True):
            if line.row is not None:
                self.labels.append(line.whole_label)
                self.costs.append(1.0 if line.row.cost is None else line.row.cost)
                self.lines.append((line.number,))
                yield [line.features]
        rows.require_examples(self.labels)


def train(
    source: Source,
    dev: Source | None,
    training: Training,
    *,
    class_weight: Any,
    bias: bool | None,
    surrogate: str,
) -> NamedModel:
    """A multiclass SVM. SVM-multiclass has no bias, and counts an error as 100."""
    table, bias = _Table(), training.c is None if bias is None else bias
    with text.open_lines(source.readable, source.encoding) as lines:
        encoder, (xs, _) = learn_encoder(table.read(lines))
    training.report(f"Read {xs.shape[0]:,} examples with {xs.shape[1]:,} features.")
    validation = None if dev is None else _encode(dev, encoder)
    with naming_lines(table.lines, source.name):
        named = train_classifier(
            encoder,
            xs.toarray() if rows.is_dense(xs) else xs,
            table.labels,
            validation,
            sample_weight=_weigh_examples(table, class_weight),
            bias=bias,
            surrogate=surrogate,
            **training.fit_options(100.0),
        )
    return named.with_settings(bias=bias, class_weight=class_weight)


def train_classifier(
    encoder: Encoder,
    xs: Any,
    ys: list[Any],
    validation: tuple[Any, list[Any]] | None,
    *,
    bias: bool,
    **options: Any,
) -> NamedModel:
    """A multiclass model on encoded examples, whose labels are names."""
    from ssvmjax.named import training  # late, as predicting needs no solver

    labels = sorted(set(ys))
    if len(labels) == 1:
        raise ValueError(f"every example has the label {labels[0]}, but a classifier needs two")
    numbers = {label: number for number, label in enumerate(labels)}

    def number(ys: list[Any]) -> Any:
        return np.array([numbers.get(label, -1) for label in ys], np.int32)

    named = training.train(
        ssvmjax.models.multiclass(len(labels), xs.shape[1], bias=bias),
        xs,
        number(ys),
        validation=validation and (validation[0], number(validation[1])),
        score=lambda true, predicted: float(np.mean(np.asarray(true) == predicted)),
        **options,
    )
    return dataclasses.replace(named, labels=labels, encoder=encoder)


class Classifier:
    """A trained multiclass model that answers by name."""

    def __init__(self, named: NamedModel) -> None:
        self._encoder, self._labels = rows.find_encoder(named), named.labels or []
        self._weights = np.ascontiguousarray(named.params["weights"].T, float)
        self._bias = named.params.get("bias", 0)

    def classify(self, examples: list[Any]) -> list[str]:
        """The label of each feature dict, as a file has it."""
        best = (self._encoder.score(examples, self._weights) + self._bias).argmax(axis=1)
        return [reports.write_label(self._labels[number]) for number in best]


def predict(path: str, named: NamedModel, lines: text.Lines, source: Source) -> Iterator[str]:
    """Each line, with its class in the label's place."""
    classifier = Classifier(named)
    for line in rows.parse_lines(lines, labelled=False):
        if line.row is None:
            yield f"{line.text}\n"
        else:
            yield rows.replace_label(line.text, *classifier.classify([line.features])) + "\n"


def evaluate(path: str, named: NamedModel, source: Source) -> reports.Report:
    """The accuracy, and the scores of each class."""
    table, classifier = _Table(), Classifier(named)
    with text.open_lines(source.readable, source.encoding) as lines:
        predicted = [classifier.classify(example)[0] for example in table.read(lines)]
    return reports.score_labels(list(map(str, table.labels)), predicted)


def _encode(source: Source, encoder: Encoder) -> tuple[Any, list[int]]:
    table = _Table()
    with text.open_lines(source.readable, source.encoding) as lines:
        return encoder.encode(table.read(lines)).table, table.labels


def _weigh_examples(table: _Table, class_weight: Any) -> Any:
    costs = np.array(table.costs)
    if class_weight is None:
        return costs
    labels, classes = np.unique(table.labels, return_inverse=True)
    if isinstance(class_weight, dict):
        class_weight = {label.removeprefix("+"): value for label, value in class_weight.items()}
    totals = np.bincount(classes, costs).astype(float)
    return costs * weigh_classes(class_weight, list(map(str, labels)), totals)[classes]
