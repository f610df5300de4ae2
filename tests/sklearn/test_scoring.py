"""``lam="auto"`` and early stopping in the estimators."""

import pickle

import numpy as np
import pytest
from sklearn import exceptions
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import train_test_split

import ssvmjax
from ssvmjax.metrics import chunk_f1
from ssvmjax.sklearn import ChainSVM, MulticlassSVM, StructuredSVM

TABLE, CLASSES = make_classification(500, 40, flip_y=0.1, random_state=0)
NAMES = np.array(["no", "yes"])[CLASSES]
TRAIN, VALIDATION = (TABLE[:100], NAMES[:100]), {"X_val": TABLE[100:], "y_val": NAMES[100:]}


def sentences(size, seed):
    """Chunk tags that are seen through noise, beside a word that only helps to overfit."""
    rng = np.random.default_rng(seed)
    ys = [["B-X", "I-X", "O", "O"][: rng.integers(1, 5)] * 2 for _ in range(size)]
    xs = [[{"w": str(rng.integers(99)), "o": (tag == "O") + rng.normal()} for tag in y] for y in ys]
    return xs, ys


@pytest.mark.parametrize("scoring", [None, "roc_auc", make_scorer(lambda a, b: np.mean(a == b))])
def test_the_curve_is_the_scorers_on_the_users_split(scoring):
    svm = MulticlassSVM(lam="auto", scoring=scoring).fit(*TRAIN, **VALIDATION)
    curve = dict(zip(svm.tuning_.lams, svm.tuning_.scores, strict=True))
    assert (svm.lam, curve[svm.lam_]) == ("auto", max(curve.values()))
    given = MulticlassSVM(lam=svm.lam_).fit(*TRAIN)
    assert svm.primal_ == pytest.approx(given.primal_, rel=2e-3)
    assert (given.tuning_, given.validation_scores_) == (None, None)
    expected = get_scorer(scoring or "accuracy")(given, *VALIDATION.values()) - (scoring is None)
    assert curve[svm.lam_] == pytest.approx(expected, abs=0.02)


def test_its_own_split_is_that_of_tune_and_the_curve_is_kept(tmp_path):
    model = ssvmjax.models.binary(40)
    svm = StructuredSVM(model, lam="auto").fit(TABLE, CLASSES)
    tuning = ssvmjax.tune(model, TABLE, CLASSES)
    assert (svm.lam_, svm.primal_) == (tuning.lam, tuning.result.primal)
    svm.save(tmp_path / "model")
    for kept in (StructuredSVM.load(tmp_path / "model"), pickle.loads(pickle.dumps(svm))):
        assert vars(kept.tuning_) == vars(tuning) | {"result": None}


@pytest.mark.parametrize("scoring", [None, make_scorer(chunk_f1)])
def test_a_chain_is_tuned_by_chunk_f1(scoring):
    (xs, ys), (held_xs, held_ys) = sentences(30, 0), sentences(100, 1)
    held_ys[0][0] = "B-UNSEEN"
    svm = ChainSVM(lam="auto", scoring=scoring)
    svm.fit(xs, ys, X_val=[[], *held_xs], y_val=[[], *held_ys])
    f1 = chunk_f1(held_ys, svm.predict(held_xs))
    assert max(svm.tuning_.scores) == pytest.approx(f1, abs=0.02)
    tagger = ssvmjax.Tagger.train(xs, ys, validation=(held_xs, held_ys), scheme=None, tol=1e-3)
    assert list(map(tagger.tag, held_xs)) == svm.predict(held_xs)


def test_a_score_that_cannot_choose_warns_as_scikit_learn_does():
    with pytest.warns(exceptions.ConvergenceWarning, match="at each of"):
        MulticlassSVM(lam="auto", scoring=lambda *_: 0.5).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("lam", [1e-3, "auto"])
def test_early_stopping_keeps_the_pass_that_scored_best(lam):
    svm = MulticlassSVM(lam=lam, tol=None, early_stopping=True, n_iter_no_change=2)
    svm.set_params(scoring="accuracy", validation_fraction=0.3).fit(TABLE, NAMES)
    _, rows = train_test_split(np.arange(500), test_size=0.3, stratify=NAMES, random_state=0)
    assert svm.score(TABLE[rows], NAMES[rows]) == max(svm.validation_scores_)
    assert len(svm.validation_scores_) == svm.n_iter_ < 1000
    # What is held out has no say in the weights.
    changed = TABLE.copy()
    changed[rows] *= -1
    one_pass = clone(svm).set_params(lam=1.0, max_passes=1)
    first, second = (one_pass.fit(table, NAMES).coef_ for table in (TABLE, changed))
    assert first == pytest.approx(second)


def test_a_chain_stops_early_on_the_users_split():
    held_xs, held_ys = sentences(50, 1)
    svm = ChainSVM(lam=1e-4, early_stopping=True, n_iter_no_change=2)
    svm.fit(*sentences(30, 0), X_val=held_xs, y_val=held_ys)
    assert chunk_f1(held_ys, svm.predict(held_xs)) == pytest.approx(max(svm.validation_scores_))
    assert not svm.converged_


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, VALIDATION, "only for lam='auto'"),
        ({"lam": "auto"}, {"X_val": TABLE}, "given together"),
        ({"lam": "auto"}, {"X_val": TABLE, "y_val": CLASSES}, "none of the labels"),
        ({"lam": "auto", "scoring": ["accuracy"]}, {}, "one scorer"),
        ({"lam": "best"}, {}, "lam"),
        ({"early_stopping": True, "validation_fraction": 1}, {}, "between 0 and 1"),
        ({"early_stopping": "auto"}, {}, "True or False"),
    ],
)
def test_bad_options_are_named(options, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MulticlassSVM(**options).fit(*TRAIN, **given)


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss"])
def test_a_named_scorer_scores_all_of_a_chains_tokens(scoring):
    (xs, ys), (held_xs, held_ys) = sentences(30, 0), sentences(20, 1)
    svm = ChainSVM(lam=0.1, scoring=scoring, early_stopping=True, calibrate=False, tol=0.1)
    svm.fit(xs, ys, X_val=held_xs, y_val=held_ys)
    true, predicted = np.concatenate(held_ys), np.concatenate(svm.predict(held_xs))
    rows = [list(token.values()) for y in svm.predict_marginals(held_xs) for token in y]
    wanted = f1_score(true, predicted, average="macro"), -log_loss(true, rows)
    assert max(svm.validation_scores_) == pytest.approx(wanted[scoring != "f1_macro"], abs=1e-4)
