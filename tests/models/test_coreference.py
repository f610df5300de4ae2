import itertools

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ssvmjax
from tests.support.cases.latent import FORESTS, D, cube, documents, links, together

FOREST = ssvmjax.models.coreference(D, wrong_link_cost=0.3, algorithm="prim")
GREEDY = ssvmjax.models.correlation_clustering(D)


@pytest.mark.parametrize("grouped", [False, True])
def test_kruskal_and_prim_agree_on_2000_mentions(grouped):
    rng = np.random.default_rng(0)
    scores = np.round(rng.normal(size=(2000, 2000)) * 4 - 13).astype(np.float32)
    groups = rng.integers(40, size=2000) if grouped else None
    found = [
        np.asarray(ssvmjax.decoders.spanning_forest(scores, groups=groups, algorithm=algorithm))
        for algorithm in ("kruskal", "prim")
    ]
    totals = [sum(scores[link] for link in links(parents)) for parents in found]
    assert totals[0] == totals[1] != 0
    assert np.array_equal(found[0] < 0, found[1] < 0)


def test_a_document_of_2000_mentions_trains_beside_one_of_1():
    clusters = np.arange(2000) % 50
    same = together(clusters).ravel()
    x = scipy.sparse.csr_array(np.column_stack([same, ~same]), dtype=np.float32)
    model, xs = ssvmjax.models.coreference(2), [x, x[:1]]
    result = ssvmjax.fit(model, xs, [clusters, ["alone"]], lam=1.0, tol=0.05)
    long, short = ssvmjax.predict(model, result.params, xs)
    assert (long.tolist(), short.tolist()) == (clusters.tolist(), [0])


def test_training_starts_from_chains_in_text_order():
    assert FOREST.initial_latent(None, np.array([5, 2, 5, 5, 2])).tolist() == [-1, -1, 0, 2, 1]


def test_only_pairs_in_order_are_read_in_any_form():
    xs, _ = documents(sparse=False)(np.random.default_rng(1), 1, np.float32)
    x, params = xs[0], {"weights": np.array([1.0, -1.0, 0.2])}
    spoilt = np.where(np.tri(len(x), dtype=bool)[..., None], np.nan, x)
    forms = [x, spoilt, scipy.sparse.coo_matrix(spoilt.reshape(-1, D))]
    first, *others = ssvmjax.latent.predict(FOREST, params, forms)[1]
    assert (first >= 0).any()
    assert all(np.array_equal(first, other) for other in others)


def test_initial_forests_must_span_the_true_clusters():
    xs, ys = [np.ones((3, 3, D), np.float32)] * 2, [["a", "b", "a"]] * 2
    solver = ssvmjax.solvers.cccp(initial_latent=[[-1, -1, 0], [-1, 0, 0]])
    with pytest.raises(ValueError, match="does not explain the true output of example 1"):
        ssvmjax.fit(FOREST, xs, ys, solver=solver)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((3, 2, D)), [0, 0, 0], r"needs shape \(mentions, mentions, 3\)"),
        (scipy.sparse.eye_array(5, D), [0, 0], r"shape \(5, 3\)"),
        (np.ones((0, 0, D)), [], "no mentions"),
        (np.ones((3, 3, D)), [0, 0], "3 mentions but 2 cluster ids"),
        (np.ones((2, 2, D)), [0, np.nan], "mention 1 has the cluster id nan"),
        (np.full((2, 2, D), np.inf), [0, 0], r"feature 0 of the pair \(0, 1\) is infinite"),
    ],
)
def test_bad_documents_are_named(x, y, message):
    with pytest.raises(ValueError, match=f"example 1: .*{message}"):
        ssvmjax.fit(FOREST, [np.ones((1, 1, D)), x], [[0], y])


def agglomerated(scores):
    """Finley and Joachims' greedy clustering, by trying every merge."""
    scores = np.triu(scores, 1) + np.triu(scores, 1).T
    clusters = [[node] for node in range(len(scores))]
    while len(clusters) > 1:
        a, b = max(itertools.combinations(clusters, 2), key=lambda p: scores[np.ix_(*p)].sum())
        if scores[np.ix_(a, b)].sum() <= 0:
            break
        a += clusters.pop(clusters.index(b))
    return [next(k for k, c in enumerate(clusters) if node in c) for node in range(len(scores))]


def test_greedy_clustering_makes_the_best_merge_each_time():
    rng = np.random.default_rng(2)
    xs = [rng.normal(size=(size, size, D)) for size in (1, 2, 9, 24, 25, 25)]
    for w in (np.zeros(D), *rng.normal(size=(2, D))):
        for x, y in zip(xs, ssvmjax.predict(GREEDY, {"weights": w}, xs), strict=True):
            assert y.tolist() == agglomerated(x @ w)


def test_svm_cluster_is_bounded_by_enumeration_and_exact_on_three_mentions():
    rng = np.random.default_rng(3)
    xs, ys = documents(sparse=True)(rng, 20, np.float32)
    (bucket,) = ssvmjax.pack(GREEDY, xs, ys).buckets
    hinge = jax.jit(
        jax.vmap(lambda w, x, y: ssvmjax.hinge(GREEDY, GREEDY.scores(w, x), x, y), (None, 0, 0))
    )
    for w in np.float32([np.zeros(D), -np.ones(D), *rng.normal(size=(2, D))]):
        for x, y, found in zip(xs, ys, hinge({"weights": w}, bucket.x, bucket.y), strict=True):
            upper = np.triu_indices(len(y), 1)
            scores, truth = (cube(x) @ w)[upper], together(y)[upper]
            rivals = np.array([together(clusters)[upper] for clusters, _ in FORESTS[len(y)]])
            sums = rivals @ scores + (rivals != truth).sum(axis=1) - truth @ scores
            exact = sums.max() / max(1, len(truth))
            assert found <= exact + 1e-5
            if len(y) <= 3:
                assert_allclose(found, exact, atol=1e-5)


def test_svm_cluster_learns_and_claims_no_certificate():
    xs, ys = documents(sparse=True)(np.random.default_rng(3), 20, np.float32)
    assert ssvmjax.check_model(GREEDY, xs[:1], ys[:1], trials=8) is None
    result = ssvmjax.fit(GREEDY, xs, ys, lam=0.01)
    assert "approximate" in result.status
    assert (result.converged, result.dual, result.certificate) == (False, None, None)
    assert ssvmjax.metrics.pair_loss(ys, ssvmjax.predict(GREEDY, result.params, xs)) < 0.15
