"""The task ``tag``: a label for each token."""

import array
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

from ssvmjax.cli import reports, rows, tag_formats
from ssvmjax.cli.messages import naming_lines
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.cli.tag_formats import UNKNOWN, Format, Sentence
from ssvmjax.io import text
from ssvmjax.named.encoder import Encoder, learn_encoder
from ssvmjax.named.labels import are_chunk_tags
from ssvmjax.named.model_file import NamedModel
from ssvmjax.named.tagger import Tagger
from ssvmjax.named.templates import Templates
from ssvmjax.utils.errors import naming_example

_WITH_COLUMNS = ("conll", "conllu")
_CONLLU_COLUMNS = 5


@dataclasses.dataclass
class _Corpus:
    """A labelled file. All but its tokens are kept while those are being read."""

    partial: bool = False
    may_be_blank: bool = False  # whether _ is a label like any other
    labels: list[list[Any]] = dataclasses.field(default_factory=list)
    lines: list[Sequence[int]] = dataclasses.field(default_factory=list)

    def read(self, sentences: Iterable[Sentence]) -> Iterator[list[Any]]:
        """The tokens of each sentence."""
        # No object of a line's is kept, so that the memory of the file's text can be freed.
        shared: dict[Any, Any] = {}
        for tokens, labels, numbers, _ in sentences:
            if UNKNOWN in labels and not (self.partial or self.may_be_blank):
                raise ValueError(
                    f"line {numbers[labels.index(UNKNOWN)]} has no label, which only train "
                    "--partial allows"
                )
            labels = [shared.setdefault(label, label) for label in labels]
            self.labels.append([_read_partial(v) for v in labels] if self.partial else labels)
            self.lines.append(array.array("q", numbers))
            yield tokens
        rows.require_examples(self.labels)


def train(
    source: Source,
    dev: Source | None,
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
    class_weight: Any,
    surrogate: str,
) -> NamedModel:
    """A chain. The tools that ``-c`` and ``--c2`` stand for have no bias."""
    from ssvmjax.named.training import train_chain  # late, as predicting needs no solver

    template_text = None if templates is None else _read_templates(templates, source.encoding)
    corpus = _Corpus(partial, may_be_blank=field == "feats")
    encoder, xs, settings = _read_training(source, corpus, template_text, min_freq, field)
    n, n_features = len(xs), len(encoder.vocabulary)
    training.report(f"Read {n:,} sentences as {settings['format']}, with {n_features:,} features.")
    validation = None
    if dev is not None:
        held_out = _Corpus(partial, corpus.may_be_blank)
        with text.open_lines(dev.readable, dev.encoding, strip=False) as lines:
            tokens = held_out.read(_open_format(settings, dev).read(lines))
            validation = encoder.encode(tokens).split(), held_out.labels

    is_svmhmm = settings["format"] == "svmhmm"
    options = training.fit_options(1.0 if is_svmhmm else 1 / n)
    options |= ({} if c2 is None else {"lam": 2 * c2 / n}) | ({} if c1 is None else {"l1": c1 / n})
    if is_svmhmm and isinstance(class_weight, dict):
        class_weight = {int(k) if k.isdecimal() else k: v for k, v in class_weight.items()}
    with naming_lines(corpus.lines, source.name):
        named = train_chain(
            encoder,
            xs,
            corpus.labels,
            validation=validation,
            scheme=None if scheme == "none" else scheme,  # type: ignore[arg-type]
            class_weight=class_weight,
            bias=(training.c is None and c2 is None) if bias is None else bias,
            surrogate=surrogate,
            **options,
        )
    return named.with_settings(**settings)


def predict(
    path: str, named: NamedModel, lines: text.Lines, source: Source, answers: Answers
) -> Iterator[str]:
    """Each sentence with its labels or, for the n best, once with each labelling."""
    tagger, form = _open_tagger(named, source)
    by_text = {reports.write_label(label): label for label in tagger.labels}
    for sentence in form.stream(lines):
        with naming_lines([sentence.numbers]), naming_example(0):
            fixed = [_read_fixed(v, by_text) for v in sentence.labels] if answers.fixed else None
            marginals = (
                tagger.marginals(sentence.tokens, fixed=fixed) if answers.confidence else None
            )
            labellings: Any
            if answers.n_best and sentence.tokens:
                labellings = tagger.n_best(sentence.tokens, answers.n_best, fixed=fixed)
            else:
                labellings = [(tagger.tag(sentence.tokens, fixed=fixed), None)]
        for labels, probability in labellings:
            yield _write_sentence(form, sentence, labels, marginals, probability)


def evaluate(path: str, named: NamedModel, source: Source) -> reports.Report:
    """conlleval's table for chunk tags, and else the scores of each label."""
    tagger, form = _open_tagger(named, source)
    corpus, predicted = _Corpus(may_be_blank=UNKNOWN in tagger.labels), []
    with text.open_lines(source.readable, source.encoding, strip=False) as lines:
        for tokens in corpus.read(form.read(lines)):
            with naming_lines(corpus.lines[-1:]), naming_example(0):
                predicted.append(list(map(reports.write_label, tagger.tag(tokens))))
    true = [list(map(str, labels)) for labels in corpus.labels]
    if are_chunk_tags(tagger.labels):
        with naming_lines(corpus.lines, source.name):
            return reports.score_chunks(true, predicted)
    return reports.score_labels(*(list(itertools.chain(*ys)) for ys in (true, predicted)))


def _read_templates(path: str, encoding: str) -> str:
    with text.open_lines(path, encoding) as lines:
        content = "\n".join(line for _, line in lines)
        Templates(content.split("\n"))  # here an error names the file
    return content


def _read_training(
    source: Source, corpus: _Corpus, templates: str | None, min_freq: int | None, field: str | None
) -> tuple[Encoder, list[Any], dict[str, Any]]:
    """The encoder, each sentence's features, and the settings by which they were read."""
    with text.open_lines(source.readable, source.encoding, strip=False) as lines:
        name = source.format or ("conll" if source.has_layout else None)
        if name is None:
            name, lines = tag_formats.detect_format(lines)
        if templates is not None and name not in _WITH_COLUMNS:
            raise ValueError(f"a {name} file brings its own features, so it takes no --templates")
        if field is not None and name != "conllu":
            raise ValueError(f"--field is for CoNLL-U, but this is a {name} file")
        settings: dict[str, Any] = {"format": name}
        if name == "conllu":
            settings |= {"field": field or "upos", "columns": _CONLLU_COLUMNS if templates else 1}
        if name in _WITH_COLUMNS and templates is None:
            templates, min_freq = "auto", min_freq or 2
        form = _open_format(settings, source)
        sentences = corpus.read(form.read(lines))
        with naming_lines(corpus.lines):
            encoder, encoded = learn_encoder(sentences, templates=templates, min_freq=min_freq or 1)
    if isinstance(form, tag_formats.Columns):
        settings["columns"] = form.n_columns
    return encoder, encoded.split(), settings | {"templates": templates, "min_freq": min_freq or 1}


def _open_format(settings: Mapping[str, Any], source: Source) -> Format:
    name = source.format or settings["format"]
    if source.has_layout and name != "conll":
        raise click.UsageError(f"--separator, --header and --comments are not for {name} files.")
    if name == "conll":
        return tag_formats.Columns(source, settings.get("columns"))
    if name == "conllu":
        return tag_formats.Conllu(settings.get("field", "upos"), settings["columns"])
    return tag_formats.Attributes() if name == "crfsuite" else tag_formats.SvmHmm()


def _open_tagger(named: NamedModel, source: Source) -> tuple[Tagger, Format]:
    """A model from Python names no format, so its features decide."""
    templates = named.encoder and named.encoder.templates
    settings: dict[str, Any] = {"format": "crfsuite" if named.encoder else "svmhmm"}
    if templates:
        settings = {"format": "conll", "columns": templates.n_columns}
    if source.format is not None and (source.format in _WITH_COLUMNS) != bool(templates):
        has = "has" if templates else "has no"
        raise click.UsageError(f"the model {has} templates, so it cannot read {source.format}.")
    tagger = Tagger(dataclasses.replace(named, encoder=rows.find_encoder(named)))
    return tagger, _open_format(settings | dict(named.settings), source)


def _read_partial(label: Any) -> Any:
    """SVM-hmm's labels count from 1, so there 0 is unknown."""
    if label in (UNKNOWN, 0):
        return set()
    return set(label.split("|")) if "|" in str(label).strip("|") else label


def _read_fixed(label: Any, by_text: Mapping[str, Any]) -> Any:
    if label != UNKNOWN and str(label) in by_text:
        return {by_text[str(label)]}
    given = _read_partial(label)
    return {by_text.get(name, name) for name in (given if type(given) is set else [given])}


def _write_sentence(
    form: Format, sentence: Sentence, labels: list[Any], marginals: Any, probability: float | None
) -> str:
    """With its `probability`, a labelling is one of several, and so needs a heading and an end."""
    texts = {n: form.echo(n, line, marginals is not None) for n, line in sentence.texts.items()}
    for position, (number, label) in enumerate(zip(sentence.numbers, labels, strict=True)):
        confidence = marginals and f"{marginals[position][label]:.4f}"
        texts[number] = form.answer(sentence.texts[number], reports.write_label(label), confidence)
    lines = list(texts.values())
    if probability is not None:
        is_ended = sentence.numbers[-1] < max(texts)
        lines = [f"# probability = {probability:.6g}", *lines, *[""] * (not is_ended)]
    return "".join(f"{line}\n" for line in lines)
