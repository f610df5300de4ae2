"""`TrainedModel`: every task from Python, every file, and serving without JAX."""

import json
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from jax.tree_util import register_static
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import ssvmjax
from ssvmjax import TrainedModel
from ssvmjax.sklearn import ChainSVM, MulticlassSVM, StructuredSVM
from tests.support import stored
from tests.support.manual import ROOT

FILES, FORMAT_5 = ROOT / "tests/cli/files", stored.FOLDER / "format_5"
IRIS = scale(load_iris().data), load_iris().target
PETS = [{"barks": 1}, {"purrs": 1}], ["dog", "cat"]

# For each task that needs no JAX: a released file, a text file and an input in Python.
SERVED = {
    "chunker": ("chunks.txt", [("The", "DET")]),
    "classifier": ("classes.dat", {"1": 1.0}),
    "ranker": ("queries.dat", [{"1": 1.0}]),
}


def as_dicts(table):
    return [dict(zip("abcd", row, strict=False)) for row in table.tolist()]


@pytest.mark.parametrize("name", SERVED)
def test_serving_imports_only_numpy(name):
    model, (file, first) = str(FORMAT_5 / f"{name}.model"), SERVED[name]
    code = f"""
import json, sys, ssvmjax
def show(): print(json.dumps([name.partition(".")[0] for name in sys.modules]), file=sys.stderr)
assert len(ssvmjax.TrainedModel.load({model!r}).predict([{first!r}])) == 1
if {name == "chunker"}: assert ssvmjax.Tagger.load({model!r}).n_best({first!r}, 2)
show()
from ssvmjax.cli.main import main
main(["predict", {model!r}, {str(FILES / file)!r}])
show()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == len((FILES / file).read_bytes().splitlines())
    in_python, in_the_command = map(json.loads, done.stderr.splitlines())
    for imported in (in_python, in_the_command):
        assert "numpy" in imported
        assert not {"jax", "jaxlib", "jaxtyping", "optax", "scipy", "sklearn"} & set(imported)


def test_a_classifier_solves_liblinears_problem():
    (x, y), weights = IRIS, 1 + np.arange(150) % 2
    names = np.array(["a", "b", "c"])[y]
    options = {"sample_weight": weights, "class_weight": {"c": 3}, "tol": 1e-5}
    trained = ssvmjax.train_classifier(iter(as_dicts(x)), names, lam=0.1, **options)
    repeats = weights * np.where(y == 2, 3, 1)
    peer = LinearSVC(C=1 / 15, multi_class="crammer_singer", tol=1e-8, max_iter=10**5)
    peer.fit(x.repeat(repeats, axis=0), names.repeat(repeats))
    assert trained.params["weights"] == pytest.approx(peer.coef_, abs=0.02)
    many = as_dicts(x) * 8  # more than are scored at once
    assert np.mean(trained.predict(many) == np.tile(peer.predict(x), 8)) > 0.99
    with pytest.raises(ValueError, match="feature 'a' of example 1200 is nan"):
        trained.predict([*many, {"a": np.nan}])


def test_a_ranker_orders_new_documents(tmp_path):
    queries = [[{"match": 0.9, "spam": 0.1}, {"match": 0.6, "spam": 0.4}, {"spam": 0.5}]]
    ssvmjax.train_ranker(iter(queries), [[2, 1, 0]], lam=0.1).save(tmp_path / "model")
    trained = pickle.loads(pickle.dumps(TrainedModel.load(tmp_path / "model")))
    scores, none = trained.predict([[{"spam": 1}, {"match": 1}, {"unseen": 1}], []])
    assert (trained.task, scores.argsort().tolist(), len(none)) == ("rank", [0, 2, 1], 0)


def test_a_released_parser_answers_from_words():
    sentences = ssvmjax.io.read_conllu(FILES / "trees.conllu")
    blank = [[word._replace(head=None, deprel="_") for word in words] for words in sentences]
    parser = TrainedModel.load(FORMAT_5 / "parser.model")
    assert parser.predict([[], *blank]) == [[], *sentences]
    with pytest.raises(ValueError, match="example 1: position 0 starts a sentence with no UPOS"):
        parser.predict([[], [word._replace(upos="_") for word in blank[0]]])
    with pytest.raises(ValueError, match="example 0: position 0 has no head"):
        ssvmjax.train_parser(blank)


def test_a_released_coreference_model_answers_from_documents():
    documents = ssvmjax.io.read_conll2012(FILES / "mentions.conll")
    empty = ssvmjax.io.Document(sentences=[["Rain"]], mentions=[])
    none, *clusters = TrainedModel.load(FORMAT_5 / "coref.model").predict([empty, *documents])
    assert none == []
    assert ssvmjax.metrics.conll_f1([document.clusters for document in documents], clusters) == 1
    with pytest.raises(ValueError, match="example 0: the document needs mentions"):
        ssvmjax.train_coreference([empty])


@pytest.mark.parametrize(
    ("estimator", "xs", "ys"),
    [
        (ChainSVM(lam=0.1), stored.DICTS, stored.TAGS),
        (ChainSVM(lam=0.1), stored.XS, stored.LEARNABLE),
        (MulticlassSVM(lam=0.1), scipy.sparse.csr_array(stored.TABLE), stored.CLASSES),
        (StructuredSVM(ssvmjax.models.multiclass(3, 5), lam=0.1), stored.TABLE, stored.CLASSES),
    ],
)
def test_an_estimators_file_answers_as_the_estimator(estimator, xs, ys, tmp_path):
    estimator.fit(xs, ys).save(tmp_path / "model")
    trained = TrainedModel.load(tmp_path / "model")
    assert list(trained.predict(xs)) == list(estimator.predict(xs))
    model, params = ssvmjax.load(tmp_path / "model")
    assert model == trained.model == estimator.model_
    np.testing.assert_equal(params, estimator.params_)


@pytest.mark.parametrize("path", sorted(FORMAT_5.iterdir()), ids=lambda path: path.stem)
def test_load_opens_a_file_with_names(path):
    model, params = ssvmjax.load(path)
    shapes = {name: leaf.shape for name, leaf in model.init().items()}
    assert {name: leaf.shape for name, leaf in params.items()} == shapes


def test_a_file_without_names_takes_the_models_own_inputs(tmp_path):
    ssvmjax.save(tmp_path / "model", ssvmjax.models.binary(1, bias=False), {"weights": [2.0]})
    trained = TrainedModel.load(tmp_path / "model")
    assert (trained.task, trained.predict([[-1.0], [3.0]]).tolist()) == (None, [0, 1])
    TrainedModel.load(stored.FOLDER / "format_4/rbf.npz").save(tmp_path / "model")
    assert ssvmjax.load(tmp_path / "model")[0].feature_map.kernel.gamma > 0
    ssvmjax.save(tmp_path / "model", None, np.ones(2))
    with pytest.raises(ValueError, match="the model is your own"):
        TrainedModel.load(tmp_path / "model").predict([[1.0]])


class Layer(NamedTuple):
    kernel: np.ndarray


def test_an_estimator_gets_its_own_containers_back(tmp_path):
    @register_static
    class Own(type(ssvmjax.models.binary(1))):
        def init(self):
            return Layer(np.zeros(2))

    svm = StructuredSVM(Own(1, False))
    svm.model_, svm.params_ = svm.model, Layer(np.ones(2))
    svm.save(tmp_path / "model")
    assert StructuredSVM.load(tmp_path / "model", model=svm.model).params_.kernel.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("examples", "labels", "options", "message"),
    [
        (np.eye(2), "ab", {}, "For a matrix, use ssvmjax.sklearn.MulticlassSVM"),
        ([{"a": 1}, {"b": None}], "ab", {}, "feature 'b' of example 1 is None"),
        (PETS[0], ["a", np.nan], {}, "example 1 has nan, which is not a label"),
        (PETS[0], "aa", {}, "a classifier needs two"),
        (PETS[0], "abc", {}, "2 inputs but 3 outputs"),
        (*PETS, {"validation": ([{}, 3], "ab")}, "validation: example 1 is 3"),
    ],
)
def test_a_classifiers_bad_input_is_named(examples, labels, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ssvmjax.train_classifier(examples, labels, **options)


def test_inputs_of_the_wrong_kind_are_refused():
    named, bare = (TrainedModel.load(FORMAT_5 / f"{v}.model") for v in ("classifier", "multiclass"))
    with pytest.raises(TypeError, match="needs a list with a feature dict for each example"):
        named.predict(np.eye(4))
    with pytest.raises(ValueError, match=r"shape \(4, 4\), but the model needs shape \(rows, 3\)"):
        bare.predict(np.eye(4))
    with pytest.raises(ValueError, match="feature 2 of example 1 is NaN"):
        bare.predict(scipy.sparse.csr_array([[0, 1, 0], [0, 0, np.nan]]))
    with pytest.raises(ValueError, match="validation is for choosing lam"):
        ssvmjax.train_ranker([PETS[0]], [[0, 1]], lam=1, validation=([PETS[0]], [[0, 1]]))
