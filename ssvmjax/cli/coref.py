"""The task ``coref``: clusters for the mentions that a file marks."""

from collections.abc import Iterator

import ssvmjax
from ssvmjax.cli import reports
from ssvmjax.cli.corpus import Corpus, require_some
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.io import Document, coreference, text
from ssvmjax.named.trained import TrainedModel
from ssvmjax.utils.errors import File, InputError

_NO_MENTIONS = "it marks no mentions, and the model only clusters those that are given"


def train(corpus: Corpus, dev: Corpus | None, training: Training, **options: float) -> TrainedModel:
    """The latent forest of Yu and Joachims (2009)."""
    documents = list(training.count(_read(corpus), "documents"))
    return ssvmjax.train_coreference(
        documents,
        validation=_read(dev) if dev else None,
        **training.fit_options(1 / len(documents)) | options,
    )


def predict(
    trained: TrainedModel, lines: text.Lines, source: Source, answers: Answers
) -> Iterator[str]:
    """Each document in its own format, with the model's clusters in place of its own."""
    passages = coreference.read_passages(lines)
    for document, rewrite in require_some(
        passages, lambda passage: bool(passage.document.mentions), source, _NO_MENTIONS
    ):
        yield rewrite(trained.predict([document])[0])


def evaluate(trained: TrainedModel, corpus: Corpus) -> reports.Report:
    """The three measures of the CoNLL-2012 task, and the mean of their F1."""
    predicted = trained.predict(_read(corpus))
    true, metrics = corpus.outputs, ssvmjax.metrics
    measures = {"MUC": metrics.muc, "B3": metrics.b_cubed, "CEAF-e": metrics.ceaf_e}
    return {
        "by_measure": [
            {"measure": name} | measure(true, predicted)._asdict()
            for name, measure in measures.items()
        ],
        "conll_f1": metrics.conll_f1(true, predicted),
        "mentions": sum(map(len, true)),
    }


def _read(corpus: Corpus) -> Iterator[Document]:
    """The documents that have mentions, from a file or a folder."""
    source = corpus.source
    for document in coreference.read_coreference(source.readable, encoding=source.encoding):
        if document.mentions:
            corpus.outputs.append(document.clusters)
            corpus.places.append(document.name)
            yield document
    if not corpus.outputs:
        raise InputError(File(source.name), _NO_MENTIONS)
