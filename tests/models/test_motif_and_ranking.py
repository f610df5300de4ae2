import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

import ssvmjax


def test_a_planted_motif_is_found_on_both_strands():
    rng = np.random.default_rng(0)
    xs = ["".join(rng.choice(list("ACGT"), 30)) for _ in range(120)]
    starts, ys = rng.integers(24, size=60), np.repeat([1, 0], 60)
    for i, start in enumerate(starts):
        xs[i] = xs[i][:start] + ("GATTACC", "ggtaatc")[i % 2] + xs[i][start + 7 :]
    model = ssvmjax.models.motif(7, kmer_length=1, both_strands=True)
    result = ssvmjax.fit(model, xs, ys, lam=0.03, tol=0.01, solver=ssvmjax.solvers.cccp(restarts=9))
    labels, sites = ssvmjax.latent.predict(model, result.params, xs)
    assert np.mean(labels == ys) > 0.95
    found, strands = np.transpose(sites[:60])
    assert np.mean(np.abs(found - starts) <= 1) > 0.9  # a motif one base off is a local optimum
    assert abs(np.mean(strands == np.arange(60) % 2) - 0.5) > 0.4


def test_with_counts_and_no_motif_the_model_is_an_svm_on_kmer_counts():
    rng = np.random.default_rng(0)
    xs = ["".join(rng.choice(list("ACGT"), rng.integers(6, 20))) for _ in range(60)]
    ys = np.array([x.count("TA") > x.count("GC") for x in xs], int)
    counts = CountVectorizer(analyzer="char", ngram_range=(2, 2)).fit_transform(xs).toarray()
    svm = ssvmjax.fit(ssvmjax.models.binary(16), counts, ys, lam=0.1)
    model = ssvmjax.models.motif(3, kmer_length=2, count_kmers=True)
    params = model.init() | {"counts": svm.params["weights"], "bias": svm.params["bias"]}
    assert ssvmjax.objective(model, params, xs, ys, lam=0.1) == pytest.approx(svm.primal, rel=1e-5)
    assert ssvmjax.fit(model, xs, ys, lam=0.1, tol=0.01, warm_start=params).primal < svm.primal


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ("ACG", 1, "has 3 bases, but the motif has 4"),
        ("ACGUA", 1, "base 3 is 'U'"),
        ("ACéTA", 1, "base 2 is 'é'"),
        ("ACGTA", -1, "label is -1"),
        ([0, 1, 2, 3], 1, "must be a string"),
    ],
)
def test_bad_sequences_are_named(x, y, message):
    with pytest.raises((ValueError, TypeError), match=f"example 1: .*{message}"):
        ssvmjax.fit(ssvmjax.models.motif(4), ["ACGT", x], [0, y])


def test_the_ranking_svm_matches_liblinear_on_differences():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(40, 3))
    grades = np.digitize(x[:, 0] + rng.normal(size=40), [-1, 0, 1])
    pairs = np.argwhere(grades[:, None] > grades)
    signs = np.resize([1, -1], len(pairs))
    differences = (x[pairs[:, 0]] - x[pairs[:, 1]]) * signs[:, None]
    peer = LinearSVC(C=0.1, loss="hinge", fit_intercept=False, tol=1e-6, max_iter=10**6)
    model = ssvmjax.models.pairwise_ranking(3)
    for y in (grades, pairs):
        result = ssvmjax.fit(model, [x], [y], lam=10.0, tol=1e-5)
        np.testing.assert_allclose(
            result.params["weights"], peer.fit(differences, signs).coef_[0], atol=0.01
        )


def test_precision_at_k_takes_fewer_than_k_documents():
    model, params = ssvmjax.models.precision_at_k(1, k=5), {"weights": np.ones(1)}
    xs = [np.array([[0.0], [2.0], [1.0]]), np.array([[1.0]])]
    grades, tops = ssvmjax.latent.predict(model, params, xs)
    assert [y.tolist() for y in grades] == [[0, 2, 1], [0]]
    assert [h.tolist() for h in tops] == [[1, 2, 0], [0]]
    assert ssvmjax.objective(model, params, xs, [[1, 0, 0], [0]], lam=1.0) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((0, 2)), [], "no documents"),
        (np.ones((3, 2)), [1, 0], r"3 documents but grades of shape \(2,\)"),
        (np.ones((2, 2)), [1, np.nan], "grade of document 1 is NaN"),
        (np.ones((2, 2)), [(0, 1), (0, 2)], r"pair 1 is \[0, 2\]"),
        (np.ones((2, 2)), [(1, 1)], "two different documents"),
    ],
)
def test_bad_queries_are_named(x, y, message):
    with pytest.raises(ValueError, match=f"example 0: .*{message}"):
        ssvmjax.fit(ssvmjax.models.pairwise_ranking(2), [x], [y])
