"""Known optima of real problems, each bracketed by other implementations."""

import pytest
from sklearn.datasets import load_svmlight_file

import ssvmjax
from ssvmjax.solvers import bcfw


def assert_brackets(result, optimum, known_to):
    assert result.converged
    assert result.dual <= optimum + known_to
    assert result.primal >= optimum - known_to


def test_ocr_paper_problem_is_certified_within_80_passes(ocr):
    model = ssvmjax.models.chain(26, 128, normalize_loss=True)
    result = ssvmjax.fit(model, ocr.x_train, ocr.y_train, lam=0.01, max_passes=80)
    assert_brackets(result, 0.38108, 3e-5)
    predicted = ssvmjax.predict(model, result.params, ocr.x_test)
    assert 1 - ssvmjax.metrics.token_accuracy(ocr.y_test, predicted) == pytest.approx(
        0.123, abs=0.004
    )


def test_dna_matches_liblinear(real_data):
    xs, ys = load_svmlight_file(real_data("libsvm_multiclass/dna.scale.gz"), n_features=180)
    result = ssvmjax.fit(ssvmjax.models.multiclass(3, 180, bias=False), xs, ys - 1, lam=0.001)
    assert_brackets(result, 0.0413068, 1e-7)


def test_conll2000_reaches_the_f1_of_a_crf(conll2000):
    data = conll2000
    model = ssvmjax.models.chain(data.n_labels, data.n_features)
    result = ssvmjax.fit(model, data.x_train, data.y_train, lam=0.001, tol=0.1)
    predicted = ssvmjax.predict(model, result.params, data.x_test)
    assert ssvmjax.metrics.chunk_f1(data.y_test, predicted, label_names=data.label_names) >= 0.935


def test_a_batch_of_256_needs_at_most_twice_the_passes(ocr):
    model = ssvmjax.models.chain(26, 128, normalize_loss=True)
    options = {"lam": 0.01, "tol": 0.01, "check_every": 1}
    single, large = (
        ssvmjax.fit(model, ocr.x_train, ocr.y_train, solver=bcfw(batch_size=size), **options)
        for size in (1, 256)
    )
    assert_brackets(large, 0.38108, 3e-5)
    assert large.passes <= 2 * single.passes
