"""The models of graphs, beyond the contract suite: certificates, options and bad input."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn import metrics as peer

import ssvmjax
from ssvmjax import metrics, solvers
from ssvmjax.models import Graph, chow_liu_tree, graph, graph_cut, grid_edges, multilabel
from tests.support import reference
from tests.support.cases import model_case
from tests.support.cases.graphs import FORESTS, LOOPY, multilabel_case, network_case, pairwise_score
from tests.support.reference import flat, lp_optimum


@pytest.mark.parametrize("solver", [solvers.cutting_plane(), solvers.subgradient()], ids=repr)
def test_other_solvers_keep_a_cut_exact(solver):
    case = model_case("graph-cut")
    xs, ys = case.sample(np.random.default_rng(0), 12, np.float32)
    result = ssvmjax.fit(case.model, xs, ys, lam=0.3, solver=solver, tol=None, max_passes=40)
    optimum = reference.optimum(case, xs, ys, 0.3)
    assert result.params["edges"][0] > 0.05 > result.params["edges"][1] >= 0
    assert result.primal == pytest.approx(optimum, rel=0.02)
    assert result.dual is None or 0.98 * optimum <= result.dual <= optimum * (1 + 1e-5)


def test_the_relaxed_certificate_brackets_the_relaxed_optimum():
    """On a triangle, the LP has four vertices besides the labellings: all nodes at a half."""
    exact = multilabel_case("triangle", 3, decoder="lp")
    halves = [d for d in itertools.product((0, 1), repeat=3) if sum(d) % 2]

    def feature(x, y):
        if not isinstance(y, tuple):
            return exact.feature(x, y)
        pairwise = np.array([np.abs(np.eye(2) - differ) / 2 for differ in y])
        return {"weights": np.tile(x / 2, (3, 1)), "bias": np.full(3, 0.5), "pairwise": pairwise}

    relaxed = dataclasses.replace(
        exact,
        outputs=lambda x: [*exact.outputs(x), *halves],
        feature=feature,
        loss=lambda x, a, b: 1.5 if isinstance(b, tuple) else exact.loss(x, a, b),
    )
    xs, ys = exact.sample(np.random.default_rng(3), 24, np.float32)
    # One label or two, never none or all: that frustrates the triangle.
    ys[:] = xs == xs.max(axis=1, keepdims=True)
    ys[::2] = (xs > xs.min(axis=1, keepdims=True))[::2]
    solver = solvers.bcfw(batch_size=24)
    result = ssvmjax.fit(exact.model, xs, ys, lam=0.03, solver=solver)
    optimum = reference.optimum(relaxed, xs, ys, 0.03)
    assert (result.converged, result.certificate) == (True, "relaxed")
    assert optimum * (1 - 1.01e-3) <= result.dual <= optimum * (1 + 1e-5)
    assert optimum * (1 - 1e-5) <= result.primal <= optimum * (1 + 1.01e-3)
    assert reference.optimum(exact, xs, ys, 0.03) < 0.99 * optimum


def test_the_relaxed_hinge_of_padded_graphs_is_that_of_an_lp_solver():
    rng, case = np.random.default_rng(2), network_case("lp", LOOPY, 3, decoder="lp", symmetric=True)
    xs, ys = case.sample(rng, 12, np.float32)
    params = reference.random_params(case.model, rng, np.float32)
    params["weights"] /= 10
    tables, hinges = (params["pairwise"] + params["pairwise"].mT) / 2, []
    for x, y in zip(xs, ys, strict=True):
        unary = x.features @ params["weights"].T + params["bias"]
        unary += (1 - np.eye(3)[y]) * x.loss_weights[:, None]
        best = lp_optimum(unary, x.edges, np.tensordot(x.edge_features, tables, 1))
        hinges.append(best - flat(case.feature(x, y)) @ flat(params))
    value = ssvmjax.objective(case.model, params, xs, ys, lam=1e-9)
    assert value == pytest.approx(np.mean(hinges), rel=1e-5)
    assert value > reference.objective(case, params, xs, ys, 1e-9) + 1e-3

    for x, y in zip(xs, ssvmjax.predict(case.model, params, xs), strict=True):
        near = [other for other in case.outputs(x) if (other != y).sum() <= 1]
        best = max(flat(case.feature(x, other)) @ flat(params) for other in near)
        assert flat(case.feature(x, y)) @ flat(params) == pytest.approx(best, abs=1e-5)


def test_max_product_trains_but_certifies_nothing():
    case = network_case("max-product", LOOPY, 3, decoder="max_product")
    xs, ys = case.sample(np.random.default_rng(3), 12, np.float32)
    result = ssvmjax.fit(case.model, xs, ys, lam=0.3)
    assert (result.certificate, result.dual, result.converged) == (None, None, False)
    value = reference.objective(case, result.params, xs, ys, 0.3)
    assert value < 1.05 * reference.optimum(case, xs, ys, 0.3)


def test_the_marginals_of_padded_forests_match_enumeration():
    rng, case = np.random.default_rng(0), network_case("forests", FORESTS, 3, antisymmetric=[1])
    xs, _ = case.sample(rng, 4, np.float32)
    for scale in (0.0, 1.0, 30.0):
        params = reference.random_params(case.model, rng, np.float32, scale)
        for x, found in zip(xs, ssvmjax.predict_marginals(case.model, params, xs), strict=True):
            outputs = case.outputs(x)
            chance = softmax([flat(case.feature(x, y)) @ flat(params) for y in outputs])
            hot = np.eye(3)[outputs]
            ends = hot[:, x.edges[:, 0]], hot[:, x.edges[:, 1]]
            pairs = np.einsum("y,ef,yea,yeb->fab", chance, x.edge_features, *ends)
            assert_allclose(found["unary"], np.tensordot(chance, hot, 1), atol=1e-4)
            assert_allclose(found["pairwise"], pairs, atol=1e-4)


@pytest.mark.parametrize("edges", ["full", "independent", [(2, 0), (1, 1), (0, 1)]], ids=str)
def test_the_marginals_of_label_sets_match_enumeration(edges):
    model, sets = multilabel(4, 1, edges=edges), np.array([*itertools.product((0, 1), repeat=4)])
    rng, (first, second) = np.random.default_rng(0), np.array(model.edges, int).reshape(-1, 2).T
    gains, tables = np.append(rng.normal(size=3), -np.inf), rng.normal(size=(len(first), 2, 2))
    tables[:1, 0, 0] = -np.inf
    on_edges = tables[np.arange(len(first)), sets[:, first], sets[:, second]]
    totals = np.where(sets, gains, 0).sum(axis=1) + on_edges.sum(axis=1)
    scores = {"unary": gains} | ({"pairwise": tables} if model.edges else {})
    value, parts = jax.jit(model.marginals)(scores, None)
    assert_allclose(value, logsumexp(totals), rtol=1e-5)
    assert_allclose(parts["unary"], softmax(totals) @ sets, atol=1e-5)


@pytest.mark.parametrize("model", [graph(2, 1, decoder="lp"), multilabel(3, 1, decoder="lp")])
def test_an_inexact_decoder_gives_no_marginals(model):
    with pytest.raises(TypeError, match="no `marginals`"):
        ssvmjax.predict_marginals(model, model.init(), [])


@pytest.mark.parametrize(
    ("triangular", "even", "odd"),
    [(False, [[1, 3], [3, 8]], [[0, -1], [1, 0]]), (True, [[1, 4], [4, 8]], [[0, -4], [4, 0]])],
)
def test_each_edge_feature_has_its_own_kind_of_table(triangular, even, odd):
    model = graph(2, 1, 3, symmetric=[2], antisymmetric=[0], triangular=triangular)
    table = [[1, 2], [4, 8]]
    params = model.init() | {"pairwise": np.float32([table] * 3)}
    assert_array_equal(model.scores(params, (X, []))["pairwise"], [odd, table, even])


def test_independent_labels_are_binary_svms():
    rng = np.random.default_rng(4)
    xs, ys = scipy.sparse.random_array((9, 4), density=0.5, rng=rng), rng.integers(2, size=(9, 3))
    model = multilabel(3, 4, edges="independent")
    params = reference.random_params(model, rng, np.float32)
    scores = xs @ params["weights"].T + params["bias"]
    value = ssvmjax.objective(model, params, xs, scipy.sparse.csr_array(ys), lam=1e-9)
    assert value == pytest.approx(np.maximum(1 - (2 * ys - 1) * scores, 0).sum() / 9, rel=1e-5)
    assert_array_equal(ssvmjax.predict(model, params, xs), scores > 0)


def test_a_tree_of_many_labels_is_decoded_as_enumeration_would():
    rng = np.random.default_rng(5)
    tree = [(i, int(rng.integers(i))) for i in range(1, 17)]
    model, looped = (multilabel(17, 2, edges=edges) for edges in (tree, [*tree, (0, 1)]))
    params, xs = reference.random_params(model, rng, np.float32), rng.normal(size=(6, 2))
    padded = params | {"pairwise": np.pad(params["pairwise"], ((0, 1), (0, 0), (0, 0)))}
    assert_array_equal(ssvmjax.predict(model, params, xs), ssvmjax.predict(looped, padded, xs))


def test_the_chow_liu_tree_has_the_most_mutual_information():
    rng = np.random.default_rng(6)
    ys = np.column_stack([rng.normal(size=(80, 4)) @ rng.normal(size=(4, 4)) > 0.5, np.ones(80)])

    def information(edges):
        return sum(peer.mutual_info_score(ys[:, i] > 0, ys[:, j] > 0) for i, j in edges)

    each = {edge: information([edge]) for edge in itertools.combinations(range(5), 2)}
    trees = [edges for edges in itertools.combinations(each, 4) if is_connected(edges, 5)]
    found = tuple(map(tuple, chow_liu_tree(ys).tolist()))
    assert found in trees
    assert information(found) == pytest.approx(max(sum(map(each.get, edges)) for edges in trees))


def is_connected(edges, size):
    links = scipy.sparse.coo_array((np.ones(len(edges)), np.array(edges).T), shape=(size, size))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[0] == 1


@pytest.mark.parametrize("diagonal", [False, True])
def test_grid_edges_join_each_pair_of_neighbours_once(diagonal):
    places = np.argwhere(np.ones((3, 4)))
    reach = 1.5 if diagonal else 1
    wanted = [
        [i, j]
        for i, j in itertools.combinations(range(12), 2)
        if np.linalg.norm(places[i] - places[j]) <= reach
    ]
    assert sorted(grid_edges(3, 4, diagonal=diagonal).tolist()) == wanted
    assert grid_edges(1, 1).shape == (0, 2)


def test_a_padded_graph_under_jit_has_the_hinge_of_its_real_part():
    model, y = graph(2, 1), np.array([0, 1, 1])
    scores = {"unary": np.float32([[1, 0], [2, 0], [9, 0]]), "pairwise": np.float32([np.eye(2)])}
    hinge = jax.jit(lambda x: ssvmjax.hinge(model, scores, x, y))
    edges = np.array([[0, 1], [1, 2], [2, 0]])
    problem = scores["unary"][:2], edges[:1], scores["pairwise"]
    wanted = pairwise_score(np.array([0, 0]), *problem) + 1 - pairwise_score(y[:2], *problem)
    assert hinge(Graph(None, edges, n_nodes=2, n_edges=1)) == wanted
    assert np.isnan(hinge(Graph(None, edges, n_nodes=3, n_edges=3)))  # a loop that nothing checked


X = np.ones((3, 1))


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (
            graph_cut(1),
            (X, [[0, 1], [2, 1]], [[1], [-2]]),
            "feature 0 of edge 1, from 2 to 1, is -2",
        ),
        (graph_cut(1), (X, [[0, 3]]), "edge 0 joins 0 and 3, but the 3 nodes"),
        (graph_cut(1), (X, [[0, 0.5]]), "edge 0 joins 0.0 and 0.5"),
        (graph_cut(1), (X, [[0, 1]], [[np.inf]]), "feature 0 of edge 0 is infinite"),
        (graph_cut(1), (X, [[0, 1]], X), "the graph has 1 edges but 3 rows"),
        (graph_cut(1), (X[:0], []), "the graph is empty"),
        (graph_cut(1), (X[:2], []), "the graph has 2 rows of features but 3 labels"),
        (graph_cut(1), Graph(X, [], n_nodes=4), "n_nodes is 4"),
        (graph_cut(1), Graph(X, [], loss_weights=[1, -1, 1]), r"loss_weights\[1\] is -1"),
        (graph_cut(1), X, "the input must be a ssvmjax.models.Graph"),
        (graph(2, 1, 2), (X, [[0, 1]]), "the graph has no edge_features"),
        (graph(2, 1), (X, [[0, 1], [1, 2], [2, 0]]), "edge 2, from 2 to 0, closes a loop.*'lp'"),
        (graph(2, 1), (X, [[0, 1], [1, 0]]), "edge 1, from 1 to 0, closes a loop or repeats"),
    ],
)
def test_a_bad_graph_is_named(model, x, message):
    with pytest.raises((ValueError, TypeError), match=f"example 1: {message}"):
        ssvmjax.fit(model, [(X, []), x], [[0, 1, 0]] * 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: multilabel(21, 1), "21 labels are too many to enumerate"),
        (lambda: multilabel(3, 1, edges="tree"), "chow_liu_tree"),
        (lambda: multilabel(3, 1, edges=[(0, 3)]), "edge 0 joins 0 and 3, but the 3 labels"),
        (lambda: graph(2, 1, 2, symmetric=[2]), "symmetric lists 2, but .* are 0 to 1"),
        (lambda: graph(2, 1, 3, antisymmetric=2), "a boolean or a list of edge features, not 2"),
        (lambda: graph(2, 1, 2, symmetric=True, antisymmetric=[1]), "cannot be both"),
        (lambda: graph(3, 1, decoder="ad3"), "decoder must be one of"),
        (lambda: ssvmjax.fit(multilabel(2, 1), X, [0, 1, 0]), r"needs shape \(examples, 2\)"),
        (lambda: ssvmjax.fit(multilabel(1, 1), X, [[0], [-1], [1]]), "example 1 has -1 for label"),
        (lambda: metrics.hamming_loss([[1], [1]], [[1], [1, 0]]), "example 1: y_true has shape"),
        (lambda: ssvmjax.datasets.load_multilabel("horses"), "name must be one of"),
    ],
)
def test_bad_arguments_are_explained(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_metrics_agree_with_scikit_learn():
    a, b = np.random.default_rng(7).integers(2, size=(2, 40, 3))
    assert_allclose(metrics.hamming_loss(a, scipy.sparse.csr_array(b)), peer.hamming_loss(a, b))
    assert_allclose(metrics.exact_match(a, b), peer.accuracy_score(a, b))
    images = [np.split(v, [7]) for v in (a, b)]
    wanted = peer.jaccard_score(a.ravel(), b.ravel(), pos_label=0)
    assert_allclose(metrics.intersection_over_union(*images, label=0), wanted)


def test_independent_labels_are_exact_and_take_empty_sparse_rows_and_sparse_sets():
    model = ssvmjax.models.multilabel(2, 3, edges="independent", decoder="max_product")
    xs, ys = scipy.sparse.csr_array((2, 3)), scipy.sparse.csr_array([[1, 0], [1, 0]])
    estimator = ssvmjax.sklearn.StructuredSVM(model, lam=0.1).fit(xs, ys)
    assert estimator.converged_
    assert estimator.predict(xs).tolist() == [[1, 0], [1, 0]]


def test_label_sets_whose_edges_overflow_are_refused():
    model = ssvmjax.models.multilabel(3, 1, decoder="lp", bias=False)
    params = {
        "weights": np.ones((3, 1)),
        "pairwise": np.tile([[3e38, -3e38], [-3e38, 3e38]], (3, 1, 1)),
    }
    with pytest.raises(ValueError, match="example 0: the scores overflow"):
        ssvmjax.predict(model, params, np.ones((1, 1), np.float32))
