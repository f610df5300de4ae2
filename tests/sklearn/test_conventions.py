"""What users of scikit-learn and of python-crfsuite expect of an estimator."""

import itertools
import pickle
import warnings

import numpy as np
import pycrfsuite
import pytest
from sklearn import exceptions
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.preprocessing import scale
from sklearn.utils.class_weight import compute_sample_weight

import ssvmjax
from ssvmjax import solvers
from ssvmjax.sklearn import ChainSVM, MulticlassSVM, StructuredSVM, cross_val_predict
from tests.support import stored

WORDS = [["the", "cat"], ["a", "dog", "runs"], ["runs"], ["the", "dog", "runs", "a", "cat"]]
TAGS = [["D", "N"], ["D", "N", "V"], ["V"], ["D", "N", "V", "D", "N"]]
DICTS = [[{"word": word, "k": 1.0} for word in words] for words in WORDS]
IRIS = scale(load_iris().data[:120]), load_iris().target[:120]


@pytest.fixture(scope="module")
def tagger():
    return ChainSVM().fit(DICTS, TAGS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: [{b"word": token["word"].encode(), b"k": 1.0} for token in x],
        lambda x: [[b"word:" + token["word"].encode(), b"k"] for token in x],
        lambda x: [iter(["word:" + token["word"], "k"]) for token in x],
        lambda x: (token for token in x),
        pycrfsuite.ItemSequence,
    ],
)
def test_a_chain_takes_what_crfsuite_takes(tagger, convert):
    svm = ChainSVM().fit(map(convert, DICTS), TAGS)
    assert svm.vocabulary_.keys() == tagger.vocabulary_.keys()
    assert svm.primal_ == pytest.approx(tagger.primal_, rel=2e-3)
    assert tagger.predict(map(convert, DICTS)) == TAGS


def test_an_empty_sentence_changes_nothing(tagger):
    svm = ChainSVM().fit([[], *DICTS, ()], [[], *TAGS, []])
    assert svm.primal_ == pytest.approx(tagger.primal_, rel=2e-3)
    assert ChainSVM().fit([[], np.eye(2)], [[], "ab"]).predict([np.eye(2)]) == [["a", "b"]]
    with pytest.raises(ValueError, match="example 1: the sequence is empty, but has 1 labels"):
        svm.fit([DICTS[0], []], [TAGS[0], ["D"]])
    with pytest.raises(ValueError, match=r"example 1: .* 2 rows .* but 1 labels"):
        svm.fit([[], DICTS[0]], [[], ["D"]])


def test_a_weight_in_a_score_is_a_repeat(tagger):
    assert tagger.score(DICTS[:2], [["D", "V"], TAGS[1]], [3, 1]) == pytest.approx(6 / 9)
    svm = StructuredSVM(ssvmjax.models.binary(1)).fit([[-1.0], [1.0]], [0, 1])
    assert svm.score([[-1.0], [1.0]], [1, 1], sample_weight=[3, 1]) == -0.75


@pytest.mark.parametrize("class_weight", ["balanced", {2: 5.0}])
def test_a_class_weight_is_a_sample_weight(class_weight):
    svm = MulticlassSVM(class_weight=class_weight).fit(*IRIS)
    peer = MulticlassSVM().fit(*IRIS, compute_sample_weight(class_weight, IRIS[1]))
    assert svm.primal_ == pytest.approx(peer.primal_, rel=2e-3)


def test_a_chains_class_weight_is_the_cost_of_an_error():
    xs, ys = [[["same"]]] * 4, [["a"], ["a"], ["a"], ["b"]]
    assert ChainSVM().fit(xs, ys).predict(xs[:1]) == [["a"]]
    svm = ChainSVM(class_weight="balanced", lam=0.5).fit(xs, ys)
    assert svm.model_.label_weights == pytest.approx((4 / 6, 2))
    value = ssvmjax.objective(svm.model_, svm.params_, [[[1.0]]] * 4, [[0], [0], [0], [1]], lam=0.5)
    assert svm.primal_ == pytest.approx(value, rel=1e-5)
    with pytest.raises(ValueError, match="not 'crf'"):
        svm.set_params(surrogate="crf").fit(xs, ys)
    with pytest.raises(ValueError, match="class_weight has the label 'c'"):
        ChainSVM(class_weight={"c": 2}).fit(xs, ys)


def test_a_warm_start_goes_on_and_is_not_pickled():
    svm = MulticlassSVM(warm_start=True).fit(*IRIS)
    cold = svm.n_iter_
    assert svm.fit(*IRIS).n_iter_ < cold / 4
    pickled = pickle.dumps(svm)
    assert len(pickled) < 2000
    assert pickled.count(b"jax") == 1
    assert pickle.loads(pickled).fit(*IRIS).n_iter_ < cold
    with pytest.raises(ValueError, match="labels of the last fit"):
        svm.fit(IRIS[0], IRIS[1] + 1)


def test_a_warm_start_keeps_the_columns_of_known_features():
    svm = ChainSVM(warm_start=True).fit(DICTS[1:2], TAGS[1:2])
    known = dict(svm.vocabulary_)
    assert svm.fit(DICTS, TAGS).predict(DICTS) == TAGS
    assert svm.vocabulary_.items() > known.items()


def test_a_solvers_options_are_nested_parameters():
    svm = MulticlassSVM().set_params(solver__batch_size=4)
    assert svm.solver == solvers.bcfw(batch_size=4)
    assert clone(svm).set_params(**svm.get_params()).get_params()["solver__batch_size"] == 4
    svm.set_params(solver__memory_size=3, surrogate="crf", solver=None)
    assert svm.solver == solvers.lbfgs(memory_size=3)
    svm.set_params(solver=solvers.cccp(), solver__restarts=2, solver__solver__average=False)
    assert (svm.solver.restarts, svm.solver.solver) == (2, solvers.bcfw(average=False))
    for option, message in [("batch_size", "at least 1"), ("size", "no option 'size'")]:
        with pytest.raises(ValueError, match=message):
            MulticlassSVM().set_params(**{f"solver__{option}": 0})
    search = GridSearchCV(MulticlassSVM(), {"solver__average": [True]}, cv=2).fit(*IRIS)
    assert search.best_estimator_.solver == solvers.bcfw()


@pytest.mark.parametrize("category", [ssvmjax.ConvergenceWarning, exceptions.ConvergenceWarning])
def test_either_filter_catches_the_warning(category):
    svm = MulticlassSVM(max_passes=1)
    with pytest.warns(category, match="warm_start=True") as caught:
        svm.fit(*IRIS)
    assert [found.filename for found in caught] == [__file__]
    with warnings.catch_warnings(action="ignore", category=category):
        svm.fit(*IRIS)


def test_cross_validated_sequences_give_scores_by_label():
    xs, ys = DICTS * 3, TAGS * 3
    predicted = cross_val_predict(ChainSVM(), xs, ys, cv=KFold(6, shuffle=True, random_state=0))
    assert predicted == ys
    flat = [list(itertools.chain(*side)) for side in (ys, predicted)]
    assert recall_score(*flat, average=None).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="exactly one test fold"):
        cross_val_predict(ChainSVM(), xs, ys, cv=ShuffleSplit(2))


@pytest.mark.parametrize("name", ["chain", "multiclass", "structured"])
def test_an_old_pickle_has_the_new_arguments(name):
    svm = pickle.loads((stored.FOLDER / "format_1/estimators" / f"{name}.pickle").read_bytes())
    assert "warm_start" not in repr(svm)
    assert svm.set_params(warm_start=True).fit(*stored.ESTIMATOR_DATA[name]).converged_
