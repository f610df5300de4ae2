"""`tune`, against separate fits and against the true error of a known distribution."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ssvmjax
from ssvmjax import models
from ssvmjax.training import driver
from ssvmjax.training import tuning as tuning_module
from ssvmjax.training.held_out import FoldScore, HeldOut

MODEL = models.binary(20)


def draw(size, seed=0):
    """Two Gaussians, 3 apart along the first feature, whose noise the second shares."""
    rng = np.random.default_rng(seed)
    ys = (rng.random(size) < 0.3).astype(int)
    xs = rng.normal(size=(size, 20))
    xs[:, :2] += 2 * rng.normal(size=(size, 1))
    xs[:, 0] += 3 * ys - 1.5
    return xs, ys


def true_error(params):
    w, bias = np.asarray(params["weights"]), float(params["bias"])
    spread = np.sqrt(w @ w + 4 * w[:2].sum() ** 2)
    missed = stats.norm.cdf((np.array([bias, -bias]) - 1.5 * w[0]) / spread)
    return missed @ [0.7, 0.3]


def accuracy(ys, predicted):
    return np.mean(np.hstack(ys) == np.hstack(predicted))


XS, YS = draw(100)
VALIDATION = draw(2000, seed=1)


@pytest.fixture(scope="module")
def tuning():
    return ssvmjax.tune(MODEL, XS, YS, validation=VALIDATION)


def test_the_choice_is_near_the_best_of_a_fine_grid(tuning):
    path = ssvmjax.fit_path(MODEL, XS, YS, lams=np.geomspace(10, 0.003, 15), tol=0.01)
    errors = [true_error(result.params) for result in path]
    assert true_error(tuning.result.params) < min(errors) + 0.01 < min(errors[0], errors[-1])


def test_each_score_is_that_of_a_separate_fit(tuning):
    for lam, score in zip(tuning.lams, tuning.scores, strict=True):
        params = ssvmjax.fit(MODEL, XS, YS, lam=lam, tol=0.01).params
        predicted = ssvmjax.predict(MODEL, params, VALIDATION[0])
        assert score == pytest.approx(accuracy(VALIDATION[1], predicted) - 1, abs=0.02)
    assert tuning.scores[tuning.lams.index(tuning.lam)] == max(tuning.scores)


def test_the_result_is_a_plain_fit_and_only_it_is_watched(tmp_path):
    seen, options = [], {"l1": 0.01, "tol": 0.005, "seed": 3, "sample_weight": 1.0 + YS}
    watching = {"callback": lambda r, _: seen.append(r), "checkpoint": tmp_path / "run"}
    tuning = ssvmjax.tune(MODEL, XS, YS, validation=VALIDATION, **options, **watching)
    plain = ssvmjax.fit(MODEL, XS, YS, lam=tuning.lam, **options)
    assert_array_equal(tuning.result.params["weights"], plain.params["weights"])
    assert tuple(seen) == plain.history
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("factor", [0.01, 100])
def test_lam_follows_the_square_of_the_features(factor):
    model = models.binary(20, bias=False)
    lams = [
        ssvmjax.tune(model, s * XS, YS, validation=(s * VALIDATION[0], VALIDATION[1])).lam / s**2
        for s in (1, factor)
    ]
    assert lams[1] == pytest.approx(lams[0])


def test_folds_never_train_on_what_they_score():
    """Each example has a feature of its own, so whatever is trained on is predicted right."""
    xs = scipy.sparse.coo_array(np.hstack([np.eye(100), XS[:, 2:12]]))
    tuning = ssvmjax.tune(models.binary(110), xs, YS, score=accuracy, tol=0.1)
    assert max(tuning.scores) < 0.8


def test_folds_share_out_each_class_and_skip_examples_without_weight():
    ys, weights = np.repeat([0, 1, 2], [50, 5, 1]), np.r_[np.zeros(10), np.full(46, 2.0)]
    folds = HeldOut.split(np.arange(56), ys, weights, 56, seed=0).folds
    assert sorted(np.concatenate([fold.xs for fold in folds])) == list(range(10, 56))
    for fold in folds:
        assert np.bincount(fold.ys)[:2].tolist() == [8, 1]
        assert not fold.training_weights[fold.xs].any()
        assert fold.training_weights.sum() == pytest.approx(92)


@pytest.mark.parametrize(
    ("size", "n_labels", "held"),
    [(3, 20, [1] * 3), (1000, 15_000, [200] * 2), (1000, 50_000, [100]), (50, 10**6, [10] * 3)],
)
def test_as_much_is_held_out_as_a_steady_score_needs(size, n_labels, held):
    items = [[number] for number in range(size)]
    folds = HeldOut.split(items, items, np.ones(size), n_labels, seed=0).folds
    assert [len(fold.xs) for fold in folds] == held


def test_the_default_score_weighs_held_out_examples():
    held_out = HeldOut.split(XS, YS, 1.0 + 3 * YS, 100, seed=0)
    always_0 = {"weights": np.zeros(20), "bias": -1.0}
    score = held_out.evaluate(MODEL, [always_0] * 5, None)
    assert score == pytest.approx(-4 * YS.sum() / (100 + 3 * YS.sum()))


def test_a_score_that_predicts_for_itself_is_averaged_over_the_folds():
    held_out = HeldOut.split(XS, YS, np.ones(100), 100, seed=0)
    score = FoldScore(lambda params, xs, ys: params * len(xs))
    assert held_out.evaluate(MODEL, [1, 2, 3, 4, 5], score) == 3 * 20


def sentences(size, seed):
    xs, ys = draw(4 * size, seed)
    return list(xs.reshape(size, 4, 20)), list(ys.reshape(size, 4))


def test_a_chain_of_sparse_tokens_with_a_smooth_surrogate():
    xs, ys = sentences(25, 0)
    xs = [models.Tokens(scipy.sparse.csr_array(x[: 2 + i % 3])) for i, x in enumerate(xs)]
    ys = [y[: 2 + i % 3].tolist() for i, y in enumerate(ys)]
    model, (x_test, y_test) = models.chain(2, 20), sentences(200, 1)
    tuning = ssvmjax.tune(model, xs, ys, surrogate="crf", score=accuracy)
    assert tuning.result.converged
    assert accuracy(y_test, ssvmjax.predict(model, tuning.result.params, x_test)) > 0.75


@pytest.mark.filterwarnings("ignore:The score is 0 at each")
def test_a_latent_model():
    rng, ys = np.random.default_rng(0), np.arange(40) % 2
    xs = ["".join(rng.choice(list("ACGT"), 8)) + ("TTTT" if y else "ACGA") for y in ys]
    model = models.motif(4, kmer_length=1)
    start = model.init() | {"motif": np.tile([0, 0, 0, 0.1], (4, 1))}
    options = {"validation": (xs[30:], ys[30:]), "warm_start": start, "tol": 0.05}
    tuning = ssvmjax.tune(model, xs[:30], ys[:30], **options)
    assert max(tuning.scores) == 0
    assert accuracy(ys, ssvmjax.predict(model, tuning.result.params, xs)) > 0.9


def test_no_value_wins_on_a_fit_that_was_cut_short(monkeypatch):
    """After one pass a small `lam` has not overfitted yet, and would look as good as the best."""
    for name in ("_ENOUGH_PASSES", "_ENOUGH_STEPS", "_ENOUGH_LABELS"):
        monkeypatch.setattr(tuning_module, name, 1)
    train, gaps = driver.train, {}

    def watch(*arguments, **options):
        result = train(*arguments, **options)
        gaps.setdefault(result.lam, []).append(result.gap / result.primal)
        return result

    monkeypatch.setattr(driver, "train", watch)
    (xs, ys), shift = draw(300), 3  # uncentred features are slow to fit
    options = {"validation": (VALIDATION[0] + shift, VALIDATION[1]), "tol": 0.1}
    tuning = ssvmjax.tune(MODEL, xs + shift, ys, **options)
    quick, thorough, _ = gaps[tuning.lam]
    assert quick > 0.1 >= thorough


def test_a_score_that_never_changes_is_a_warning():
    with pytest.warns(ssvmjax.ConvergenceWarning, match="0.5 at each of") as caught:
        ssvmjax.tune(MODEL, XS[:10], YS[:10], validation=(XS, YS), score=lambda *_: 0.5)
    assert [warning.filename for warning in caught] == [__file__]


def test_ctrl_c_ends_the_search(monkeypatch, tuning):
    stopped = dataclasses.replace(tuning.result, interrupted=True)
    monkeypatch.setattr(driver, "train", lambda *_, **__: stopped)
    with pytest.raises(KeyboardInterrupt):
        ssvmjax.tune(MODEL, XS, YS)


def test_progress_shows_the_search(capsys, tuning):
    shown = ssvmjax.tune(MODEL, XS, YS, validation=VALIDATION, progress=True)
    assert f"choosing lam: {len(tuning.lams)} values" in capsys.readouterr().err
    assert_allclose(shown.scores, tuning.scores)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lam": 0.1}, "tune chooses lam"),
        ({"passes": 3}, "no option 'passes'"),
        ({"score": "f1"}, "score must be a function"),
        ({"score": lambda *_: np.nan}, "score returned nan"),
        ({"score": lambda ys, predicted: ys == predicted}, "must return one number"),
        ({"validation": 0.2}, r"a pair \(xs, ys\)"),
        ({"validation": (XS, YS[:5])}, "100 inputs and 5 outputs"),
        ({"validation": (XS[:, :3], YS)}, "^validation: "),
        ({"xs": XS[:1], "ys": YS[:1]}, "only one example"),
        ({"ys": np.where(np.arange(100) == 57, 2, YS)}, "^example 57"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ssvmjax.tune(MODEL, **{"xs": XS, "ys": YS} | changes)
