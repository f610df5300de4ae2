"""What version 0.2 pickled opens in every later one. The files are never made anew."""

import json
import operator
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import ssvmjax
from tests.support import pickled, stored

FOLDER = stored.FOLDER / "version_0_2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def unpickle(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", pickled.INPUTS)
def test_a_pickled_estimator_predicts_as_it_did(name):
    predicted = unpickle(name).predict(pickled.INPUTS[name])
    assert [np.asarray(y).tolist() for y in predicted] == EXPECTED["estimators"][name]


def test_a_pickled_search_keeps_its_curve():
    estimator = unpickle("auto")
    assert estimator.tuning_.lam == estimator.lam_ in estimator.tuning_.lams


@pytest.mark.parametrize(
    ("path", "xs", "ys"),
    [
        ("format_1/estimators/multiclass", *stored.ESTIMATOR_DATA["multiclass"]),
        ("version_0_2/templates", pickled.WORDS, stored.TAGS),
    ],
    ids=["multiclass", "chain"],
)
def test_a_pickled_estimator_keeps_the_default_lam_of_its_release(path, xs, ys):
    estimator = pickle.loads((stored.FOLDER / f"{path}.pickle").read_bytes())
    assert estimator.lam == clone(estimator).lam == estimator.fit(xs, ys).lam_ == 0.01


def test_the_later_models_open():
    assert unpickle("models") == stored.LATER_MODELS


def test_pickled_constructors_decoders_and_losses_open():
    names = unpickle("public_names")
    assert names == {name: operator.attrgetter(name.partition(".")[2])(ssvmjax) for name in names}
    assert all(map(callable, names.values()))


def test_a_pickled_document_opens():
    document = pickle.loads((stored.FOLDER / "format_1/document.pickle").read_bytes())
    fields = {"sentences": [["Ann", "ran"]], "mentions": [(0, 0, 1)], "clusters": [0]}
    assert document == ssvmjax.io.Document(**fields, name="story")


@pytest.mark.parametrize(
    ("open_tagger", "name", "sentences"),
    [
        (lambda: unpickle("tagger_dicts"), "tagger_dicts", stored.DICTS),
        (lambda: unpickle("tagger_templates"), "tagger_templates", pickled.WORDS),
        (lambda: ssvmjax.Tagger.load(FOLDER / "tagger.model"), "tagger_templates", pickled.WORDS),
    ],
)
def test_a_stored_tagger_gives_the_same_answers_and_numbers(open_tagger, name, sentences):
    tagger, expected = open_tagger(), EXPECTED[name]
    assert [tagger.tag(sentence) for sentence in sentences] == expected["tags"]
    assert tagger.marginals(sentences[2]) == list(map(pytest.approx, expected["marginals"]))
    best = [(labels, pytest.approx(probability)) for labels, probability in expected["n_best"]]
    assert tagger.n_best(sentences[2], 2) == best
