"""Hidden states and latent nodes, beyond the contract suite: their start, their use, bad input."""

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import ssvmjax
from examples import latent_shapes
from ssvmjax.models import Graph, chain, graph
from ssvmjax.structures.hidden.model import LatentGraph, hidden_states
from tests.support import reference
from tests.support.cases.graphs import LOOPY
from tests.support.cases.hidden import hidden_chain_case, hidden_graph_case
from tests.support.reference import flat, lp_optimum

X = np.ones((3, 1))
WITH_NODES = hidden_states(graph(2, 1), 1, latent_node_states=2)


def first_states(model, xs, ys):
    return np.asarray(ssvmjax.fit(model, xs, ys, lam=0.01, tol=None, max_passes=0).state.latent[0])


def test_hidden_states_restore_every_square():
    task = latent_shapes.TASKS["squares"]
    xs, ys = latent_shapes.draw(task, 20, np.random.default_rng(0))
    _, model = latent_shapes.build_models(task)
    params = ssvmjax.fit(model, xs, ys, lam=0.01, tol=0.3).params
    assert_array_equal(ssvmjax.predict(model, params, xs), ys)


def test_the_first_states_are_clusters_of_wide_sparse_features():
    rng, ys = np.random.default_rng(0), [np.array([0, 1, 1, 0])] * 12
    kinds = rng.integers(2, size=(12, 4))
    xs = [scipy.sparse.csr_array(9 * np.eye(300)[7 + 200 * row]) for row in kinds]
    states = first_states(hidden_states(chain(2, 300), [1, 2]), xs, ys)
    assert (states[:, [0, 3]] == 0).all()
    pairs = set(zip(kinds[:, 1:3].ravel(), states[:, 1:3].ravel(), strict=True))
    assert pairs in ({(0, 1), (1, 2)}, {(0, 2), (1, 1)})


def test_the_first_states_do_not_depend_on_the_unit_of_the_features():
    rng, model = np.random.default_rng(0), hidden_states(chain(2, 1), 2)
    xs, ys = rng.choice([-1.0, 1.0], size=(12, 6, 1)), list(rng.integers(2, size=(12, 6)))
    states = [first_states(model, list(unit * xs), ys) for unit in (1, 1e-4, 1e4)]
    assert_array_equal(states[1:], [states[0]] * 2)


def test_the_relaxed_oracle_keeps_each_kind_of_node_to_its_states():
    rng, case = np.random.default_rng(0), hidden_graph_case("lp", LOOPY, decoder="lp")
    (*_, x), (*_, y) = case.sample(rng, 2, np.float32)
    params = reference.random_params(case.model, rng, np.float32)
    unary = x.features @ params["weights"].T + params["bias"]
    unary[:-1, :3] += (y[:, None] != np.array([0, 1, 1])) * x.loss_weights[:-1, None]
    unary[:-1, 3:] = unary[-1, :3] = -1e4
    wanted = lp_optimum(unary, x.edges, np.tensordot(x.edge_features, params["pairwise"], 1))

    @jax.jit
    def best(params):
        scores = case.model.scores(params, x)
        parts, loss = case.model.oracle(scores, x, y)
        return loss + sum((scores[name] * parts[name]).sum() for name in scores)

    assert x.n_latent == 1
    assert best(params) == pytest.approx(wanted, rel=1e-5)


def test_the_marginals_are_those_of_the_states():
    case = hidden_chain_case("chain", [1, 2, 1], forbidden_transitions=[(0, 1)])
    rng = np.random.default_rng(0)
    x, params = rng.normal(size=(3, 4)), reference.random_params(case.model, rng, np.float32)
    outputs = case.outputs(x)
    chance = softmax([flat(case.feature(x, output)) @ flat(params) for output in outputs])
    (found,) = ssvmjax.predict_marginals(case.model, params, [x])
    wanted = np.tensordot(chance, np.eye(4)[[h for _, h in outputs]], 1)
    assert_allclose(found["unary"], wanted, atol=1e-5)


def test_only_states_of_the_true_labels_have_no_loss():
    x, y = LatentGraph(X, [[0, 2], [1, 2]], 1), np.array([0, 1])
    loss = jax.jit(jax.vmap(lambda h: WITH_NODES.loss(x, y, (y, h))))
    states = np.array([[0, 1, 3], [1, 1, 2], [2, 1, 2], [0, 1, 1], [-1, -1, -1]])
    assert_array_equal(loss(states), [0, 1, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("model", "x", "y", "message"),
    [
        (
            WITH_NODES,
            LatentGraph(X, [], 1),
            [0, 1, 0],
            r"the graph has 2 nodes that are not latent",
        ),
        (WITH_NODES, LatentGraph(X, [], 1), [0, 2], "node 1 has label 2"),
        (WITH_NODES, LatentGraph(X, [], 3), [], "n_latent is 3, which leaves none of 3 nodes"),
        (WITH_NODES, LatentGraph(X, [], -1), [0, 1], "n_latent must be at least 0"),
        (WITH_NODES, LatentGraph(X, [[0, 3]], 1), [0, 1], "edge 0 joins 0 and 3"),
        (hidden_states(graph(2, 1), 2), LatentGraph(X, [], 1), [0, 1], ".*latent_node_states"),
    ],
)
def test_a_bad_graph_is_named(model, x, y, message):
    with pytest.raises(ValueError, match=f"example 1: {message}"):
        ssvmjax.fit(model, [Graph(X, []), x], [[0, 1, 0], y])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hidden_states(ssvmjax.models.binary(1), 2), "not Binary"),
        (lambda: hidden_states(chain(2, 1), [1, 2, 3]), "n_states has 3 entries, for 2 labels"),
        (lambda: hidden_states(chain(2, 1), [1, 0]), "n_states must be at least 1"),
        (
            lambda: hidden_states(chain(2, 1), 2, latent_node_states=1),
            "a chain has no latent nodes",
        ),
    ],
)
def test_bad_arguments_are_explained(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
