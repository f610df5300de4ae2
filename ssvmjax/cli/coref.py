"""The task ``coref``: clusters for the mentions that a CoNLL-2012 file marks."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import ssvmjax
from ssvmjax.cli import reports
from ssvmjax.cli.options import Source, Training
from ssvmjax.io import Document, conll2012, text
from ssvmjax.named import training as named_training
from ssvmjax.named.model_file import NamedModel


def train(
    source: Source, dev: Source | None, training: Training, *, wrong_link_cost: float
) -> NamedModel:
    """The latent forest of Yu and Joachims (2009), with `lam` chosen by the CoNLL score."""
    documents, held_out = _read(source), dev and _read(dev)
    training.report(f"Read {len(documents):,} documents.")
    xs, ys = _describe(documents)
    with _naming_documents(source, documents):
        named = named_training.train(
            ssvmjax.models.coreference(xs[0].shape[1], wrong_link_cost=wrong_link_cost),
            xs,
            ys,
            validation=_describe(held_out) if held_out else None,
            score=ssvmjax.metrics.conll_f1,
            **training.fit_options(1 / len(documents)),
        )
    return named.with_settings(wrong_link_cost=wrong_link_cost)


def predict(path: str, named: NamedModel, lines: text.Lines, source: Source) -> Iterator[str]:
    """Each document, with its mentions' brackets numbered by their clusters."""
    model = named.build_model(path)
    stripped = ((number, line.strip(" \t")) for number, line in lines)
    return conll2012.rewrite_clusters(stripped, lambda document: _resolve(model, named, document))


def evaluate(path: str, named: NamedModel, source: Source) -> reports.Report:
    """The three measures of the CoNLL-2012 task, and the mean of their F1."""
    model, documents, metrics = named.build_model(path), _read(source), ssvmjax.metrics
    true: list[Any] = [document.clusters for document in documents]
    predicted = [_resolve(model, named, document) for document in documents]
    measures = {"MUC": metrics.muc, "B3": metrics.b_cubed, "CEAF-e": metrics.ceaf_e}
    return {
        "by_measure": [
            {"measure": name} | measure(true, predicted)._asdict()
            for name, measure in measures.items()
        ],
        "conll_f1": metrics.conll_f1(true, predicted),
        "mentions": sum(map(len, true)),
    }


def _read(source: Source) -> list[Document]:
    """The documents that have mentions."""
    documents = conll2012.read_conll2012(source.readable, encoding=source.encoding)
    if not (kept := [document for document in documents if document.mentions]):
        raise ValueError(f"{source.name}: it marks no mentions in its last column")
    return kept


def _describe(documents: list[Document]) -> tuple[list[Any], list[Any]]:
    xs = [ssvmjax.datasets.mention_pair_features(document) for document in documents]
    return xs, [document.clusters for document in documents]


def _resolve(model: Any, named: NamedModel, document: Document) -> list[int]:
    if not document.mentions:
        return []
    (clusters,) = ssvmjax.predict(model, named.params, _describe([document])[0])
    return list(map(int, clusters))


@contextlib.contextmanager
def _naming_documents(source: Source, documents: list[Document]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = re.sub(r"^example (\d+)", lambda found: documents[int(found[1])].name, str(error))
        raise ValueError(f"{source.name}: {message}") from error
