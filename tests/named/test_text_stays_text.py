"""Accents and large labels, through the tagger and the estimators."""

import dataclasses
import pickle
import unicodedata

import numpy as np
import pytest

from ssvmjax import Tagger, TrainedModel
from ssvmjax.named.labels import are_chunk_tags
from ssvmjax.sklearn import ChainSVM, MulticlassSVM

WORDS, LABELS = ["thé", "the", "né", "ne"], ["A", "B", "C", "D"]
TOKENS = {
    "columns": lambda word: word,
    "values": lambda word: {"w": word},
    "keys": lambda word: {word: True},
    "numbers": lambda word: {word: 2.0},
    "lists": lambda word: [word],
}


@pytest.mark.parametrize("kind", TOKENS)
def test_both_of_unicodes_forms_give_one_result(tmp_path, kind):
    composed, decomposed = (
        [[TOKENS[kind](unicodedata.normalize(form, word))] for word in WORDS]
        for form in ("NFC", "NFD")
    )
    ys, templates = [[y] for y in LABELS], "U:%suffix2[0,0]" if kind == "columns" else None
    svm = ChainSVM(lam=0.01, templates=templates, calibrate=False).fit(decomposed, ys)
    svm.save(tmp_path / "model")
    assert pickle.loads(pickle.dumps(svm)).predict(decomposed + composed) == 2 * ys
    assert list(map(Tagger.load(tmp_path / "model").tag, decomposed + composed)) == 2 * ys

    # A model from before format 6 tells the two forms apart, also once it is saved again.
    trained = TrainedModel.load(tmp_path / "model")
    encoder = dataclasses.replace(trained.encoder, compose=False)
    dataclasses.replace(trained, encoder=encoder).save(tmp_path / "older")
    older = TrainedModel.load(tmp_path / "older")
    assert b'"format": 5' in (tmp_path / "older").read_bytes()
    assert b'"format": 6' in (tmp_path / "model").read_bytes()
    assert older.predict(composed) == ys != older.predict(decomposed)


def test_large_labels_stay_distinct(tmp_path):
    labels, options = [1, 2**63, 2**63 + 1], {"lam": 0.01, "calibrate": False}
    ChainSVM(**options).fit([[["a"], ["b"], ["c"]]], [labels]).save(tmp_path / "model")
    assert ChainSVM.load(tmp_path / "model").predict([[["a"], ["b"], ["c"]]]) == [labels]
    assert MulticlassSVM(**options).fit(np.eye(3), labels).predict(np.eye(3)).tolist() == labels


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [("B M E S", True), ("O PER-B", True), ("S M L", False), ("NOUN_S VERB_S", False)],
)
def test_labels_that_only_look_like_tags_mark_no_chunks(labels, wanted):
    assert are_chunk_tags(labels.split()) == wanted
