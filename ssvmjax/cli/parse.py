"""The task ``parse``: a head for each word of a CoNLL-U file, and then the arc's relation."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import ssvmjax
from ssvmjax.cli import reports, rows
from ssvmjax.cli.classify import Classifier, train_classifier
from ssvmjax.cli.messages import naming_lines
from ssvmjax.cli.options import Source, Training
from ssvmjax.cli.tag_formats import UNKNOWN, number_blocks
from ssvmjax.io import Word, text
from ssvmjax.named import training as named_training
from ssvmjax.named.encoder import learn_encoder
from ssvmjax.named.model_file import NamedModel

_N_FEATURES = 2**20


class _Treebank(NamedTuple):
    """The sentences of a file, and the line of each word."""

    sentences: list[list[Word]]
    lines: list[list[int]]

    def list_heads(self) -> list[Any]:
        return [np.array([-1, *(word.head for word in words)]) for words in self.sentences]

    def list_relations(self) -> list[str]:
        return [word.deprel for words in self.sentences for word in words]


def train(
    source: Source, dev: Source | None, training: Training, *, projective: bool, xpos: bool
) -> NamedModel:
    """A first-order parser with `lam` chosen by UAS, and a classifier of relations."""
    treebank, held_out = _read(source, xpos), _read(dev, xpos) if dev else None
    n_sentences = len(treebank.sentences)
    training.report(f"Read {n_sentences:,} sentences.")
    options, ys = training.fit_options(1 / n_sentences), treebank.list_heads()
    single_root = all((heads == 0).sum() <= 1 for heads in ys)

    def describe(treebank: _Treebank) -> list[Any]:
        return [_describe_arcs(words, xpos) for words in treebank.sentences]

    with naming_lines(treebank.lines, source.name):
        named = named_training.train(
            ssvmjax.models.dependency_tree(
                _N_FEATURES, projective=projective, single_root=single_root
            ),
            describe(treebank),
            ys,
            validation=held_out and (describe(held_out), held_out.list_heads()),
            score=lambda true, predicted: ssvmjax.metrics.attachment_scores(true, predicted).uas,
            **options,
        )
    named = named.with_settings(projective=projective, xpos=xpos)
    if len(set(treebank.list_relations())) == 1:
        return named
    training.report("Training the relations.")
    return dataclasses.replace(named, then=_train_relations(treebank, held_out, xpos, options))


def predict(path: str, named: NamedModel, lines: text.Lines, source: Source) -> Iterator[str]:
    """Each sentence, with its HEAD and DEPREL columns filled in."""
    parser = _Parser(path, named)
    for _, numbers, block in number_blocks(lines):
        _require_tags(block.words, numbers, parser.xpos)
        with naming_lines([numbers]):
            yield block.format(parser.parse([block.words])[0] if block.words else [])


def evaluate(path: str, named: NamedModel, source: Source) -> reports.Report:
    """UAS and LAS over all words. A relation counts up to its colon, as in the UD shared tasks."""
    parser = _Parser(path, named)
    true = _read(source, parser.xpos)
    with naming_lines(true.lines, source.name):
        predicted = _Treebank(parser.parse(true.sentences), true.lines)

    def list_relations(treebank: _Treebank) -> list[list[str]]:
        return [[word.deprel.partition(":")[0] for word in words] for words in treebank.sentences]

    scores = ssvmjax.metrics.attachment_scores(
        true.list_heads(),
        predicted.list_heads(),
        true_relations=list_relations(true),
        predicted_relations=list_relations(predicted),
    )
    return dataclasses.asdict(scores) | ({} if named.then else {"las": None})


class _Parser:
    def __init__(self, path: str, named: NamedModel) -> None:
        self.xpos = named.settings["xpos"]
        self._model, self._params = named.build_model(path), named.params
        self._classifier = Classifier(named.then) if named.then else None

    def parse(self, sentences: list[list[Word]]) -> list[list[Word]]:
        xs = [_describe_arcs(words, self.xpos) for words in sentences]
        trees = ssvmjax.predict(self._model, self._params, xs)
        return [self._attach(*pair) for pair in zip(sentences, trees, strict=True)]

    def _attach(self, words: list[Word], heads: Any) -> list[Word]:
        words = [word._replace(head=int(heads[word.id]), deprel=UNKNOWN) for word in words]
        if self._classifier is None:
            return words
        relations = self._classifier.classify(_describe_words(words, self.xpos))
        return [w._replace(deprel=relation) for w, relation in zip(words, relations, strict=True)]


def _read(source: Source, xpos: bool) -> _Treebank:
    treebank = _Treebank([], [])
    with text.open_lines(source.readable, source.encoding, strip=False) as lines:
        for _, numbers, block in number_blocks(lines):
            _require_tags(block.words, numbers, xpos)
            for number, word in zip(numbers, block.words, strict=True):
                if word.head is None:
                    raise ValueError(f"line {number} has no head")
            if block.words:
                treebank.sentences.append(block.words)
                treebank.lines.append(numbers)
        rows.require_examples(treebank.sentences)
    return treebank


def _require_tags(words: Sequence[Word], numbers: Sequence[int], xpos: bool) -> None:
    for field in ("upos", "xpos")[: 1 + xpos]:
        if words and all(getattr(word, field) == UNKNOWN for word in words):
            raise ValueError(
                f"line {numbers[0]} starts a sentence with no {field.upper()}, which the parser "
                "reads. Pass the file through a tagger first"
            )


def _describe_arcs(words: Sequence[Word], xpos: bool) -> Any:
    forms, tags, fine_tags = zip(
        *((word.form, word.upos, word.xpos) for word in words), strict=True
    )
    return ssvmjax.datasets.arc_features(
        forms, tags, fine_tags if xpos else None, n_features=_N_FEATURES
    )


def _train_relations(
    treebank: _Treebank, held_out: _Treebank | None, xpos: bool, options: dict[str, Any]
) -> NamedModel:
    encoder, (xs, _) = learn_encoder(_describe_words(words, xpos) for words in treebank.sentences)
    validation = None
    if held_out is not None:
        encoded = encoder.encode(_describe_words(words, xpos) for words in held_out.sentences)
        validation = encoded.table, held_out.list_relations()
    # An example is now a word, so a strength that is given shrinks to mean the same C.
    share = len(treebank.sentences) / xs.shape[0]
    options |= {
        key: options[key] * share for key in ("lam", "l1") if options.get(key, "auto") != "auto"
    }
    return train_classifier(
        encoder, xs, treebank.list_relations(), validation, bias=True, **options
    )


def _describe_words(words: Sequence[Word], xpos: bool) -> list[dict[str, Any]]:
    """The features of each word's relation to its head. Model files know them by these names."""
    forms = ["<root>", *(word.form.lower() for word in words)]
    tags = ["<root>", *(word.xpos if xpos else word.upos for word in words), "<end>"]
    children: list[list[int]] = [[] for _ in forms]
    for word in words:
        children[word.head or 0].append(word.id)
    described = []
    for word in words:
        own, head = word.id, word.head or 0
        side = "after" if own > head else "before"
        arc = f"{tags[own]} {side} {tags[head]}"
        described.append({
            "arc": arc,
            "tag": f"{tags[own]} {side}",
            "distance": f"{arc} {min(abs(own - head), 4)}",
            "word": [forms[own], f"{forms[own]} {side} {tags[head]}"],
            "suffix": f"{forms[own][-3:]} {tags[own]}",
            "head": f"{tags[own]} {side} {forms[head]}",
            "previous": f"{arc} {tags[own - 1]}",
            "next": f"{arc} {tags[own + 1]}",
            "child": [f"{arc} {tags[child]}" for child in children[own]],
            "child word": [forms[child] for child in children[own]],
            "sibling": [f"{arc} {tags[c]} {c > own}" for c in children[head] if c != own],
        })  # fmt: skip
    return described
