"""How a parser and a coreference model read their inputs, and how they answer.

The features are part of the model file's format, so they must never change.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ssvmjax import datasets, prediction
from ssvmjax.core.model import Model, Params
from ssvmjax.datasets.arc_features import name_arc_features
from ssvmjax.io import Document, Word
from ssvmjax.named.feature_dicts import to_composed
from ssvmjax.named.scorers import Scorer
from ssvmjax.utils.errors import InputError, Place, at_position, map_examples, relocating

N_ARC_FEATURES = 2**20
_N_NAMED = 1000  # how many of a parser's highest weights have their names kept
_OPEN = "_"  # a field of CoNLL-U that is not filled in


def parse(
    model: Model,
    params: Params,
    relations: Scorer | None,
    sentences: Iterable[Sequence[Word]],
    xpos: bool,
    compose: bool,
) -> list[list[Word]]:
    """The words of each sentence with their heads and, if there is a classifier, relations."""
    parsed: list[list[Word]] = map_examples(list, sentences)
    read = map_examples(compose_words, parsed) if compose else parsed
    xs = map_examples(lambda words: describe_arcs(words, xpos) if words else None, read)
    for number, heads in _predict_where_given(model, params, xs).items():
        words = [word._replace(head=int(heads[word.id])) for word in read[number]]
        features = describe_relations(words, xpos)
        names = relations.classify(features) if relations else [_OPEN] * len(words)
        parsed[number] = [
            word._replace(head=int(heads[word.id]), deprel=name)
            for word, name in zip(parsed[number], names, strict=True)
        ]
    return parsed


def compose_words(words: Sequence[Word]) -> list[Word]:
    """A sentence with the fields that a parser reads in Unicode's composed form."""
    if not all(isinstance(word, Word) for word in words):
        raise TypeError("a sentence must be a list of one ssvmjax.io.Word or more")
    return [
        w._replace(form=to_composed(w.form), upos=to_composed(w.upos), xpos=to_composed(w.xpos))
        for w in words
    ]


def name_top_arc_features(
    weights: NDArray[np.floating], sentences: Iterable[Sequence[Word]], xpos: bool
) -> dict[int, str]:
    """What the columns with the highest weights stand for most often on the true arcs."""
    wanted = {int(c) for c in np.argsort(-weights, kind="stable")[:_N_NAMED] if weights[c] > 0}
    counts = Counter[tuple[int, str]]()
    for words in sentences:
        heads = [word.head or 0 for word in words]
        counts.update(name_arc_features(*_list_fields(words, xpos), heads, wanted, N_ARC_FEATURES))
    return dict(pair for pair, _ in reversed(counts.most_common()))


def resolve(model: Model, params: Params, documents: Iterable[Document]) -> list[list[int]]:
    """The cluster number of each mention of each document."""
    xs = map_examples(describe_mentions, documents)
    clusters = _predict_where_given(model, params, xs)
    return [list(map(int, clusters.get(number, ()))) for number in range(len(xs))]


def describe_mentions(document: Document) -> csr_array | None:
    """The features of each pair of mentions; None if the document has no mention."""
    if not isinstance(document, Document):
        raise TypeError(f"it is a {type(document).__name__}, but must be a ssvmjax.io.Document")
    return datasets.mention_pair_features(document) if document.mentions else None


def list_heads(words: Sequence[Word]) -> NDArray[np.integer]:
    """A sentence's tree, as `models.dependency_tree` takes it."""
    heads = [word.head for word in words]
    if None in heads:
        raise InputError(at_position(heads.index(None)), " has no head")
    return np.array([-1, *heads])


def describe_arcs(words: Sequence[Word], xpos: bool) -> csr_array:
    """The features of each arc that a sentence could have."""
    if not words or not all(isinstance(word, Word) for word in words):
        raise TypeError("a sentence must be a list of one ssvmjax.io.Word or more")
    for position, word in enumerate(words):
        if word.id != position + 1:
            raise InputError(at_position(position), f" has id {word.id!r}, not {position + 1}")
    for field in ("upos", "xpos")[: 1 + xpos]:
        if all(getattr(word, field) == _OPEN for word in words):
            raise InputError(
                at_position(0),
                f" starts a sentence with no {field.upper()}, which the parser reads. Pass the "
                "file through a tagger first",
            )
    return datasets.arc_features(*_list_fields(words, xpos), n_features=N_ARC_FEATURES)


def _list_fields(
    words: Sequence[Word], xpos: bool
) -> tuple[list[str], list[str], list[str] | None]:
    forms, tags = [word.form for word in words], [word.upos for word in words]
    return forms, tags, [word.xpos for word in words] if xpos else None


def describe_relations(words: Sequence[Word], xpos: bool) -> list[dict[str, Any]]:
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


def _predict_where_given(model: Model, params: Params, xs: list[csr_array]) -> dict[int, Any]:
    """The output of each input that is not None, by its number."""
    given = [number for number, x in enumerate(xs) if x is not None]
    if not given:
        return {}
    with relocating(lambda example, _: Place("example", given[example])):
        outputs = prediction.predict(model, params, [xs[number] for number in given])
    return dict(zip(given, outputs, strict=True))
