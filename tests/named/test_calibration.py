"""Confidences against accuracies that are known, and the temperature in every interface."""

import dataclasses
import pickle
import re

import numpy as np
import pytest
from scipy.special import softmax

import ssvmjax
from ssvmjax import Tagger, TrainedModel
from ssvmjax.cli.main import main
from ssvmjax.named import calibration
from ssvmjax.named.scorers import ChainScorer
from ssvmjax.sklearn import ChainSVM, MulticlassSVM
from tests.support import stored


def draw_signals(size, right, seed=0):
    """One of three signals for each example, and a class that equals it this share of the time."""
    rng = np.random.default_rng(seed)
    signals = rng.integers(3, size=size)
    return signals, np.where(rng.random(size) < right, signals, (signals + 1) % 3)


def draw_table(size, right):
    signals, ys = draw_signals(size, right)
    return np.eye(3)[signals], ys


def draw_sentences(size, right, seed=0):
    signals, ys = (values.reshape(size, 5) for values in draw_signals(5 * size, right, seed))
    return [[[f"s{signal}"] for signal in x] for x in signals], ys.tolist()


def mean_confidence(marginals):
    return np.mean([max(row.values()) for rows in marginals for row in rows])


def test_a_taggers_confidence_is_its_accuracy_on_a_treebank(real_data):
    train, test = (
        ssvmjax.io.read_conllu(real_data(f"ud_english_ewt/en_ewt-ud-{part}.conllu.gz"))[::5]
        for part in ("dev", "test")
    )
    forms, tags = ([[getattr(w, field) for w in s] for s in train] for field in ("form", "upos"))
    tagger, pairs = Tagger.train(forms, tags, templates="auto", lam=0.01), []
    for words in test:
        forms = [word.form for word in words]
        for word, tag, row in zip(words, tagger.tag(forms), tagger.marginals(forms), strict=True):
            pairs.append((tag == word.upos, row[tag]))
    accuracy, confidence = np.mean(pairs, axis=0)
    assert accuracy > 0.8
    assert confidence == pytest.approx(accuracy, abs=0.03)


def test_the_temperature_of_a_softmax_is_found_again():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 4))
    ys = (scores / 0.4 + rng.gumbel(size=scores.shape)).argmax(axis=1)
    answers = calibration.judge_classes({"weights": np.eye(4)}, scores, ys)
    assert calibration.fit_temperature([(answers, np.ones(len(ys)))]) == pytest.approx(
        0.4, rel=0.05
    )


def test_a_chains_confidences_are_those_of_the_pure_marginals():
    rng = np.random.default_rng(0)
    model = ssvmjax.models.chain(3, 2, **ssvmjax.models.bio_constraints(["B", "I", "O"]))
    params = {k: rng.normal(size=v.shape).astype(np.float32) for k, v in model.init().items()}
    xs = [rng.normal(size=(size, 2)).astype(np.float32) for size in (3, 1, 4)]
    ys = [["B", set(), "O"], ["O"], ["B", "I", {"I", "O"}, "unseen"]]
    answers = calibration.judge_tokens(
        ChainScorer(params, "BIO", None, vars(model.constraints)), xs, ys
    )
    parts = ssvmjax.predict_marginals(model, {k: v / 0.5 for k, v in params.items()}, xs)
    paths, known = np.concatenate(ssvmjax.predict(model, params, xs)), [0, 2, 3, 4, 5, 7]
    expected = np.concatenate([its["unary"] for its in parts])[known, paths[known]]
    assert answers.find_confidences(0.5) == pytest.approx(expected, abs=1e-5)
    assert answers.examples.tolist() == [0, 0, 1, 2, 2, 2]
    assert answers.are_right.tolist() == (paths[known] == [0, 2, 2, 0, 1, -1]).tolist()


@pytest.mark.filterwarnings("ignore:The score is .* at each of")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lam": "auto"},
        {"class_weight": {0: 1.5}},
        {"early_stopping": True, "validation_fraction": 0.5},
    ],
    ids=["plain", "auto", "class_weight", "early_stopping"],
)
def test_a_weight_is_a_repeat_but_a_class_weight_is_not(options):
    xs, ys = draw_table(3000, right=0.6)
    weights = np.where(xs.argmax(axis=1) == ys, 6.0, 1.0)  # so 90% are right
    svm = MulticlassSVM(**{"lam": 0.01, "tol": 0.01} | options).fit(xs, ys, weights)
    assert svm.predict_proba(xs).max(axis=1).mean() == pytest.approx(0.9, abs=0.04)
    assert svm.predict_proba(xs) == pytest.approx(
        softmax(svm.decision_function(xs) / svm.temperature_, 1)
    )


def test_calibrating_changes_no_answer():
    xs, ys = draw_table(300, right=0.8)
    plain, calibrated = (MulticlassSVM(calibrate=on).fit(xs, ys) for on in (False, True))
    np.testing.assert_equal(plain.params_, calibrated.params_)
    assert plain.temperature_ == 1 != calibrated.temperature_


@pytest.mark.parametrize(
    ("size", "right", "least", "most"),
    [(20, 1, 0.4, 0.7), (100, 1, 0.98, 0.995), (100, 0.5, 0.33, 0.7)],
)
def test_little_or_perfect_data_gives_a_sane_confidence(size, right, least, most):
    xs, ys = draw_table(size, right)
    svm = MulticlassSVM(lam=0.01).fit(xs, ys)
    assert least < svm.predict_proba(xs).max(axis=1).mean() < most
    assert (svm.temperature_ == 1) == (size < calibration.LEAST_ANSWERS)


def test_scores_that_say_nothing_give_even_odds():
    for weights, ys in ((np.zeros((2, 1)), np.zeros(60, int)), (np.eye(2, 1), np.ones(60, int))):
        answers = calibration.judge_classes({"weights": weights}, np.ones((60, 1)), ys)
        temperature = calibration.fit_temperature([(answers, np.ones(60))])
        assert answers.find_confidences(temperature) == pytest.approx(0.5)


def test_one_long_sentence_cannot_be_held_out():
    assert ChainSVM(lam=0.1).fit([[["a"], ["b"]] * 40], [["A", "B"] * 40]).temperature_ == 1


def test_every_interface_has_the_same_temperature(tmp_path):
    xs, ys = draw_sentences(300, right=0.8)
    svm = ChainSVM(lam=0.01, tol=0.01, class_weight={0: 1.2}).fit(xs, ys)
    expected, best = svm.predict_marginals(xs), svm.predict_n_best([xs[0][:1]], 1)[0][0]
    assert mean_confidence(expected) == pytest.approx(0.8, abs=0.03)
    assert best[1] == pytest.approx(max(svm.predict_marginals([xs[0][:1]])[0][0].values()))
    svm.save(tmp_path / "model")
    trained, tagger = TrainedModel.load(tmp_path / "model"), Tagger.load(tmp_path / "model")
    matrices = ChainSVM.load(tmp_path / "model")
    rows, matrices.vocabulary_ = (
        [[name in token for name in matrices.vocabulary_] for token in xs[0]],
        None,
    )
    for found in (
        trained.predict_marginals(xs[:1])[0],
        pickle.loads(pickle.dumps(tagger)).marginals(xs[0]),
        pickle.loads(pickle.dumps(svm)).predict_marginals(xs[:1])[0],
        matrices.predict_marginals([np.array(rows, np.float32)])[0],
    ):
        assert found == [pytest.approx(row, abs=1e-5) for row in expected[0]]


def test_the_users_own_validation_examples_set_the_temperature():
    (xs, ys), (held_xs, held_ys) = draw_sentences(100, 1.0), draw_sentences(400, 0.7, seed=1)
    partial = [[set(), *y[1:]] for y in held_ys]
    tagger = Tagger.train(xs, ys, lam=0.01, validation=(held_xs, partial))
    assert mean_confidence(map(tagger.marginals, held_xs)) == pytest.approx(0.7, abs=0.03)


def test_the_command_gives_a_classifiers_confidence(tmp_path, capsys):
    data, model = str(tmp_path / "data"), str(tmp_path / "model")
    lines = (f"{y} {x}:1\n" for x, y in zip(*draw_signals(2000, 0.8), strict=True))
    (tmp_path / "data").write_text("".join(lines))
    main(["train", "classify", data, "-o", model, "--lam", "0.01"])
    main(["predict", model, data, "--confidence"])
    confidences = re.findall(r"^(\d) \1:1 # (\S+)$", capsys.readouterr().out, re.MULTILINE)
    assert len(confidences) == 2000
    assert np.mean([float(value) for _, value in confidences]) == pytest.approx(0.8, abs=0.04)


def test_stored_files_keep_their_numbers():
    older = TrainedModel.load(stored.FOLDER / "format_5/classifier.model")
    scores = older.params["weights"][:, older.encoder.vocabulary["1"]] + older.params["bias"]
    (row,) = older.predict_marginals([{"1": 1}])
    assert list(row.values()) == pytest.approx(softmax(scores))
    calibrated = TrainedModel.load(stored.FOLDER / "format_5/calibrated.model")
    assert calibrated.predict_marginals([{"barks": 1}])[0]["dog"] == pytest.approx(
        61 / 62, abs=1e-3
    )
    svm = pickle.loads((stored.FOLDER / "format_1/estimators/multiclass.pickle").read_bytes())
    assert svm.temperature_ == 1


def test_a_temperature_that_is_not_positive_is_damage(tmp_path):
    trained = TrainedModel.load(stored.FOLDER / "format_5/calibrated.model")
    dataclasses.replace(trained, temperature=0.0).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"damaged.*temperature must be finite and positive"):
        TrainedModel.load(tmp_path / "model")
