"""The task ``rank``: an order for the lines of each query in an SVMlight or LETOR file."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

import ssvmjax
from ssvmjax.cli import reports, rows
from ssvmjax.cli.messages import naming_lines
from ssvmjax.cli.options import Source, Training
from ssvmjax.io import text
from ssvmjax.named.encoder import learn_encoder
from ssvmjax.named.model_file import NamedModel

_DEPTHS = (1, 3, 5, 10)


@dataclasses.dataclass
class _Queries:
    """A file's queries. All but their features are kept while those are being read."""

    grades: list[Any] = dataclasses.field(default_factory=list)
    lines: list[list[int]] = dataclasses.field(default_factory=list)

    def read(self, lines: text.Lines) -> Iterator[list[dict[str, float]]]:
        """The features of each query's documents."""
        examples = (line for line in rows.parse_lines(lines, labelled=True) if line.row)
        for query in rows.group_by_qid(examples):
            self.grades.append(np.array([line.row.label for line in query if line.row]))
            self.lines.append([line.number for line in query])
            yield [line.features for line in query]
        rows.require_examples(self.grades)


def train(
    source: Source, dev: Source | None, training: Training, *, normalize_loss: bool
) -> NamedModel:
    """The pairwise ranking SVM, with `lam` chosen by NDCG at 10."""
    from ssvmjax.named.training import train  # late, as predicting needs no solver

    queries, validation = _Queries(), None
    with text.open_lines(source.readable, source.encoding) as lines:
        encoder, encoded = learn_encoder(queries.read(lines))
        if not any(map(np.ptp, queries.grades)):
            raise ValueError("no query has two different grades, so there is nothing to learn")
    training.report(
        f"Read {len(queries.grades):,} queries with {encoded.table.shape[1]:,} features."
    )
    is_dense = rows.is_dense(encoded.table)

    def split(encoded: Any) -> list[Any]:
        return [x.toarray() if is_dense else x for x in encoded.split()]

    if dev is not None:
        held_out = _Queries()
        with text.open_lines(dev.readable, dev.encoding) as lines:
            validation = split(encoder.encode(held_out.read(lines))), held_out.grades
    with naming_lines(queries.lines, source.name):
        named = train(
            ssvmjax.models.pairwise_ranking(len(encoder.vocabulary), normalize_loss=normalize_loss),
            split(encoded),
            queries.grades,
            validation=validation,
            score=lambda true, predicted: ssvmjax.metrics.ndcg(true, predicted, k=_DEPTHS[-1]),
            **training.fit_options(1.0),
        )
    return dataclasses.replace(named, encoder=encoder).with_settings(normalize_loss=normalize_loss)


def predict(path: str, named: NamedModel, lines: text.Lines, source: Source) -> Iterator[str]:
    """Each line, with its score in the label's place. A higher one ranks first."""
    encoder, weights = rows.find_encoder(named), named.params["weights"][:, None].astype(float)
    for line in rows.parse_lines(lines, labelled=False):
        if line.row is None:
            yield f"{line.text}\n"
        else:
            score = encoder.score([line.features], weights).item()
            yield rows.replace_label(line.text, f"{score:.8g}") + "\n"


def evaluate(path: str, named: NamedModel, source: Source) -> reports.Report:
    """LETOR's measures, and SVM-rank's. A grade above 0 is relevant."""
    encoder, weights = rows.find_encoder(named), named.params["weights"][:, None].astype(float)
    queries, metrics = _Queries(), ssvmjax.metrics
    with text.open_lines(source.readable, source.encoding) as lines:
        scores = [encoder.score(query, weights)[:, 0] for query in queries.read(lines)]
    pair = queries.grades, scores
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


def _share_swapped(grades: Any, scores: Any) -> float:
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
