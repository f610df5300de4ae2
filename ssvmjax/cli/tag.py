"""The task ``tag``: a label for each token."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click

from ssvmjax.cli import reports, rows, tag_formats
from ssvmjax.cli.corpus import Corpus, Example, naming_lines, open_source
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.cli.tag_formats import UNKNOWN, Format, Sentence
from ssvmjax.io import text
from ssvmjax.named.feature_dicts import Tokens
from ssvmjax.named.labels import ClassWeight, Label, are_chunk_tags
from ssvmjax.named.tagger import Tagger
from ssvmjax.named.templates import Templates
from ssvmjax.named.trained import TrainedModel, with_settings
from ssvmjax.storage.schema import Record
from ssvmjax.utils.errors import map_examples, naming_example

_WITH_COLUMNS = ("conll", "conllu")
_CONLLU_COLUMNS = 5


def train(
    corpus: Corpus,
    dev: Corpus | None,
    training: Training,
    *,
    templates: str | None,
    min_freq: int | None,
    partial: bool,
    field: str | None,
    c1: float | None,
    c2: float | None,
    scheme: str,
    bias: bool | None,
    class_weight: ClassWeight,
    **options: Any,
) -> TrainedModel:
    """A chain. The tools that ``-c`` and ``--c2`` stand for have no bias."""
    from ssvmjax.named import chain_training, tables  # late, as predicting needs no JAX

    def parse(form: Format, lines: text.Lines) -> Iterator[Example[Tokens]]:
        return _list_examples(form.read(lines), partial, may_be_blank=field == "feats")

    source = corpus.source
    templates = templates and _read_templates(templates, source.encoding)
    with open_source(source) as lines:
        name, lines = _choose_format(source, lines)
        settings = _choose_features(name, templates, min_freq, field)
        form = _open_format(settings, source)
        sentences = corpus.keep(parse(form, lines))
        with corpus.naming_lines():
            encoder, encoded = tables.learn_encoder(
                sentences, templates=settings["templates"], min_freq=settings["min_freq"]
            )
    xs, n = encoded.split(), len(corpus.outputs)
    del encoded
    if isinstance(form, tag_formats.Columns):
        settings["columns"] = form.n_columns
    training.report(f"Read {n:,} sentences as {name}, with {len(encoder.vocabulary):,} features.")

    options |= training.fit_options(1.0 if name == "svmhmm" else 1 / n)
    options |= ({} if c2 is None else {"lam": 2 * c2 / n}) | ({} if c1 is None else {"l1": c1 / n})
    options["scheme"] = None if scheme == "none" else scheme
    options["class_weight"] = rows.number_keys(class_weight) if name == "svmhmm" else class_weight
    options["bias"] = (training.c is None and c2 is None) if bias is None else bias
    held_out = (dev.read(lambda lines: parse(form, lines)), dev.outputs) if dev else None
    trained = chain_training.train_chain(encoder, xs, corpus.outputs, held_out, **options)
    return with_settings(trained, **settings)


def predict(
    trained: TrainedModel, lines: text.Lines, source: Source, answers: Answers
) -> Iterator[str]:
    """Each sentence with its labels or, for the n best, once with each labelling."""
    tagger, form = _open_tagger(trained, source)
    by_text = {reports.write_label(label): label for label in tagger.labels}
    for sentence in form.stream(lines):
        tokens = sentence.tokens
        with naming_lines(sentence.numbers), naming_example(0):
            fixed = [_read_fixed(v, by_text) for v in sentence.labels] if answers.fixed else None
            marginals = tagger.marginals(tokens, fixed=fixed) if answers.confidence else None
            labellings: Iterable[tuple[list[Label], float | None]]
            if answers.n_best and tokens:
                labellings = tagger.n_best(tokens, answers.n_best, fixed=fixed)
            else:
                labellings = [(tagger.tag(tokens, fixed=fixed), None)]
        for labels, probability in labellings:
            yield _write_sentence(form, sentence, labels, marginals, probability)


def evaluate(trained: TrainedModel, corpus: Corpus) -> reports.Report:
    """conlleval's table for chunk tags, and else the scores of each label."""
    tagger, form = _open_tagger(trained, corpus.source)
    may_be_blank = UNKNOWN in tagger.labels
    sentences = corpus.read(lambda lines: _list_examples(form.read(lines), False, may_be_blank))
    predicted = [list(map(reports.write_label, y)) for y in map_examples(tagger.tag, sentences)]
    true = [list(map(str, labels)) for labels in corpus.outputs]
    if are_chunk_tags(tagger.labels):
        return reports.score_chunks(true, predicted)
    return reports.score_labels(*(list(itertools.chain(*ys)) for ys in (true, predicted)))


def _list_examples(
    sentences: Iterable[Sentence], partial: bool, may_be_blank: bool
) -> Iterator[Example[Tokens]]:
    """Labelled sentences. With `may_be_blank`, ``_`` is a label like any other."""
    # No object of a line's is kept, so that the memory of the file's text can be freed.
    shared: dict[Label, Label] = {}
    for tokens, labels, numbers, _ in sentences:
        if UNKNOWN in labels and not (partial or may_be_blank):
            number = numbers[labels.index(UNKNOWN)]
            raise ValueError(f"line {number} has no label, which only train --partial allows")
        labels = [shared.setdefault(label, label) for label in labels]
        yield tokens, list(map(_read_partial, labels)) if partial else labels, numbers


def _read_templates(path: str, encoding: str) -> str:
    with text.open_lines(path, encoding) as lines:
        content = "\n".join(line for _, line in lines)
        Templates(content.split("\n"))  # here an error names the file
    return content


def _choose_format(source: Source, lines: text.Lines) -> tuple[str, text.Lines]:
    """The name of the training file's format, and all its lines again."""
    if source.format or source.has_layout:
        return source.format or "conll", lines
    return tag_formats.detect_format(lines)


def _choose_features(
    name: str, templates: str | None, min_freq: int | None, field: str | None
) -> dict[str, Any]:
    """The settings by which a file of this format is read."""
    if templates is not None and name not in _WITH_COLUMNS:
        raise ValueError(f"a {name} file brings its own features, so it takes no --templates")
    if field is not None and name != "conllu":
        raise ValueError(f"--field is for CoNLL-U, but this is a {name} file")
    settings: dict[str, Any] = {"format": name}
    if name == "conllu":
        settings |= {"field": field or "upos", "columns": _CONLLU_COLUMNS if templates else 1}
    if name in _WITH_COLUMNS and templates is None:
        templates, min_freq = "auto", min_freq or 2
    return settings | {"templates": templates, "min_freq": min_freq or 1}


def _open_format(settings: Record, source: Source) -> Format:
    name = source.format or settings["format"]
    if source.has_layout and name != "conll":
        raise click.UsageError(f"--separator, --header and --comments are not for {name} files.")
    if name == "conll":
        return tag_formats.Columns(source, settings.get("columns"))
    if name == "conllu":
        return tag_formats.Conllu(settings.get("field", "upos"), settings["columns"])
    return tag_formats.Attributes() if name == "crfsuite" else tag_formats.SvmHmm()


def _open_tagger(trained: TrainedModel, source: Source) -> tuple[Tagger, Format]:
    """A model from Python names no format, so its features decide."""
    templates = trained.encoder and trained.encoder.templates
    settings: dict[str, Any] = {"format": "crfsuite" if trained.encoder else "svmhmm"}
    if templates:
        settings = {"format": "conll", "columns": templates.n_columns}
    if source.format is not None and (source.format in _WITH_COLUMNS) != bool(templates):
        has = "has" if templates else "has no"
        raise click.UsageError(f"the model {has} templates, so it cannot read {source.format}.")
    return Tagger(rows.name_columns(trained)), _open_format(
        {**settings, **trained.settings}, source
    )


def _read_partial(label: Label) -> Label | set[str]:
    """SVM-hmm's labels count from 1, so there 0 is unknown."""
    if label in (UNKNOWN, 0):
        return set()
    return set(str(label).split("|")) if "|" in str(label).strip("|") else label


def _read_fixed(label: Label, by_text: Mapping[Any, Label]) -> set[Label]:
    if label != UNKNOWN and str(label) in by_text:
        return {by_text[str(label)]}
    given = _read_partial(label)
    return {by_text.get(name, name) for name in (given if isinstance(given, set) else [given])}


def _write_sentence(
    form: Format,
    sentence: Sentence,
    labels: list[Label],
    marginals: list[dict[Label, float]] | None,
    probability: float | None,
) -> str:
    """With its `probability`, a labelling is one of several, and so needs a heading and an end."""
    texts = {n: form.echo(n, line, marginals is not None) for n, line in sentence.texts.items()}
    for position, (number, label) in enumerate(zip(sentence.numbers, labels, strict=True)):
        confidence = f"{marginals[position][label]:.4f}" if marginals else None
        texts[number] = form.answer(sentence.texts[number], reports.write_label(label), confidence)
    lines = list(texts.values())
    if probability is not None:
        is_ended = sentence.numbers[-1] < max(texts)
        lines = [f"# probability = {probability:.6g}", *lines, *[""] * (not is_ended)]
    return "".join(f"{line}\n" for line in lines)
