"""The task ``coref``: clusters for the mentions that a CoNLL-2012 file marks."""

from collections.abc import Iterator

import ssvmjax
from ssvmjax.cli import reports
from ssvmjax.cli.corpus import Corpus
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.io import Document, conll2012, text
from ssvmjax.named.trained import TrainedModel
from ssvmjax.utils.errors import File, InputError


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
    """Each document, with its mentions' brackets numbered by their clusters."""
    stripped = ((number, line.strip(" \t")) for number, line in lines)
    return conll2012.rewrite_clusters(stripped, lambda document: trained.predict([document])[0])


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
    for document in conll2012.read_conll2012(source.readable, encoding=source.encoding):
        if document.mentions:
            corpus.outputs.append(document.clusters)
            corpus.places.append(document.name)
            yield document
    if not corpus.outputs:
        raise InputError(File(source.name), "it marks no mentions in its last column")
