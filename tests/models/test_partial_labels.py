"""Partial labels, beyond the contract suite: their forms, their start and bad input."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssvmjax
from ssvmjax.models import Tokens, chain, graph, partial_labels
from tests.support import reference
from tests.support.cases import problem

MODEL, X = partial_labels(chain(3, 1, forbidden_transitions=[(0, 2), (1, 2)])), np.ones((3, 1))
TABLE = np.array([[0, 0, 1], [1, 1, 1], [1, 1, 0]], bool)


@pytest.mark.parametrize(
    "y",
    [
        [2, None, {0, 1}],
        (2.0, -1, [1, 0]),
        [[2], [0, 1, 2], np.array([0, 1])],
        np.array([2, None, frozenset([0, 1])], object),
        TABLE,
        TABLE.tolist(),
    ],
)
def test_each_form_of_the_truth_gives_the_same_candidates(y):
    assert_array_equal(MODEL.prepare(X, y)[1], TABLE)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, [0, 1], "the sequence has 3 rows of features but 2 labels"),
        (X, [], "the sequence has 3 rows of features but 0 labels"),
        (X, [0, -2, 1], "position 1 has label -2"),
        (X, [0, "B", 1], "position 1 has label 'B'"),
        (X, [0, {1, 3}, 1], "position 1: candidate 1 has label 3"),
        (X, [0, set(), 1], "position 1 has an empty set"),
        (X, TABLE.astype(int), r"the labels have shape \(3, 3\) and type int64.*booleans"),
        (X, TABLE.astype(int).tolist(), "position 0 repeats a label"),
        (X, [{0, 1}, None, 2], r"position 2 has the candidates \[2\].*allow only \[0, 1\]"),
        (Tokens(X, fixed=[-1, 0, -1]), [2, {1, 2}, -1], r"position 1 .*allow only \[0\]"),
    ],
)
def test_a_faulty_truth_is_named(x, y, message):
    with pytest.raises(ValueError, match=f"example 1: {message}"):
        ssvmjax.fit(MODEL, [X, x], [[0, 0, 0], y])


def test_only_a_chain_is_taken():
    with pytest.raises(TypeError, match="not MarkovNetwork"):
        partial_labels(graph(2, 1))


def test_under_jit_the_truth_may_be_labels_and_full_ones_give_the_chains_hinge():
    case, xs, _ = problem("chain", 2)
    model, x, y = partial_labels(case.model), xs[1], np.array([0, 1, 2, 2])
    params = reference.random_params(model, np.random.default_rng(0), np.float32)
    hinge = jax.jit(lambda y: ssvmjax.hinge(model, model.scores(params, x), x, y))
    assert hinge(y) == pytest.approx(reference.hinge(case, params, x, y), rel=1e-5)
    assert hinge(np.full(4, -1)) == 0
    assert np.isnan(hinge(np.array([0, 3, -1, 2])))


def test_the_start_is_the_chain_on_the_labelled_stretches():
    case, xs, _ = problem("chain", 2)
    model, x = partial_labels(chain(3, 4, boundary=False)), xs[1]
    params = reference.random_params(model, np.random.default_rng(1), np.float32)
    start, (_, candidates) = model.initial_model(), model.prepare(x, [0, 2, None, {0, 1}])
    hinge = jax.jit(lambda: ssvmjax.hinge(start, start.scores(params, x), x, candidates))
    whole = params | {"first": np.zeros(3), "last": np.zeros(3)}
    last = params["weights"] @ x[3] + params["bias"]
    of_set = np.max(last + np.eye(3)[2]) - last[:2].mean()
    assert_allclose(hinge(), reference.hinge(case, whole, x[:2], np.array([0, 2])) + of_set, 1e-5)
