"""The decoders of graphs, beyond the contract suite: precision, relaxations and bad input."""

import itertools
import os
import subprocess
import sys
from fractions import Fraction

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ssvmjax.decoders import graph_cut, lp_relaxation, max_product, tree_max_product, viterbi
from ssvmjax.models import grid_edges
from ssvmjax.structures.graph.graph_cut import best_subset
from ssvmjax.structures.graph.relaxation import solve_on_host
from tests.support.cases.graphs import cut_score, labellings, pairs, pairwise_score
from tests.support.reference import lp_optimum

# Two triangles, a repeated edge and a self-loop; node 5 is isolated.
EDGES = pairs([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 2), (1, 0), (3, 3)])


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def test_a_cut_is_exact_when_scores_from_1e_minus_6_to_1e6_meet():
    """In rational arithmetic. The large scores are few values, so they tie and the small decide."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        small = rng.random(shape) * 10.0 ** rng.integers(-6, -3, shape)
        return np.where(rng.random(shape) < 0.5, 1e6 * rng.integers(1, 3, shape), small)

    unary, weights = draw(60, 6, 2).astype(np.float32), draw(60, len(EDGES)).astype(np.float32)
    found = jax.jit(jax.vmap(graph_cut, (0, None, 0)))(unary, EDGES, weights)

    def exact(y, u, w):
        cut = w[y[EDGES[:, 0]] != y[EDGES[:, 1]]]
        return sum(map(Fraction, np.append(u[np.arange(6), y], -cut).tolist())), -y.sum()

    for y, u, w in zip(np.asarray(found), unary, weights, strict=True):
        assert exact(y, u, w) == max(exact(other, u, w) for other in labellings(6, 2))


def test_a_cut_of_a_grid_reaches_the_bound_of_its_lp():
    rng, edges = np.random.default_rng(1), grid_edges(7, 8, diagonal=True)
    unary, weights = rng.normal(size=(56, 2)), rng.uniform(0, 0.4, len(edges))
    y = best_subset(unary[:, 1] - unary[:, 0], edges, weights).astype(int)
    bound = lp_optimum(unary, edges, weights[:, None, None] * (np.eye(2) - 1))
    assert 10 < y.sum() < 46
    assert cut_score(y, unary, edges, weights) == pytest.approx(bound, abs=1e-6)


def test_cuts_under_nested_vmaps_are_those_of_each_graph_alone():
    rng = np.random.default_rng(2)
    unary, weights = normal(rng, 3, 6, 2), np.abs(normal(rng, 5, len(EDGES))) / 2
    nested = jax.vmap(jax.vmap(graph_cut, (None, None, 0)), (0, None, None))
    found = np.asarray(jax.jit(nested)(unary, EDGES, weights))
    for (a, u), (b, w) in itertools.product(enumerate(unary), enumerate(weights)):
        best = max(labellings(6, 2), key=lambda y, u=u, w=w: cut_score(y, u, EDGES, w))
        assert_array_equal(found[a, b], best)


def test_a_long_path_in_any_order_is_decoded_as_viterbi_does():
    rng, size = np.random.default_rng(3), 500
    unary, table, names = normal(rng, size, 4), normal(rng, 4, 4), rng.permutation(size)
    edges = rng.permutation(np.stack([names[:-1], names[1:]], axis=1))
    found = jax.jit(tree_max_product)(unary, edges, table)
    assert_array_equal(np.asarray(found)[names], jax.jit(viterbi)(unary[names], table))


@pytest.mark.parametrize("k", [2, 3])
def test_the_relaxation_is_feasible_and_optimal(k):
    rng = np.random.default_rng(4)
    unary, pairwise = normal(rng, 12, 6, k) / 3, normal(rng, 12, len(EDGES), k, k)
    pairwise[::2] -= 3 * np.eye(k, dtype=np.float32)[None, None]
    unary[0], pairwise[0] = 0, 0
    scales = np.resize(np.float32([1, 1e-6, 1e6]), 12)
    scaled = unary * scales[:, None, None], EDGES, pairwise * scales[:, None, None, None]
    nodes, joint = jax.device_get(jax.jit(jax.vmap(lp_relaxation, (0, None, 0)))(*scaled))
    assert min(nodes.min(), joint.min()) >= 0
    assert_allclose(nodes.sum(axis=2), 1, atol=1e-6)
    assert_allclose(joint.sum(axis=3), nodes[:, EDGES[:, 0]], atol=1e-6)
    assert_allclose(joint.sum(axis=2), nodes[:, EDGES[:, 1]], atol=1e-6)
    assert ((nodes[1:] > 0.1) & (nodes[1:] < 0.9)).any()
    for u, p, on_nodes, on_edges in zip(unary, pairwise, nodes, joint, strict=True):
        value = np.sum(u * on_nodes) + np.sum(p * on_edges)
        assert value == pytest.approx(lp_optimum(u, EDGES, p), abs=1e-5)


def test_the_region_of_the_lp_grows_until_its_border_holds():
    """On a strip whose edges favour agreement, one firm node at the end converts all the others."""
    rng, edges = np.random.default_rng(6), grid_edges(2, 15)
    unary, pairwise = np.tile([0.1, 0, 0], (30, 1)), np.tile(2 * np.eye(3), (len(edges), 1, 1))
    unary[0, 2] = 9
    for noise in (0, 0.01, 1):
        nodes, joint = solve_on_host(
            unary, edges, pairwise, noise * rng.normal(size=(2 * len(edges), 3))
        )
        assert_allclose(nodes[:, 2], 1)
        assert_allclose(joint[:, 2, 2], 1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose its cores")
def test_large_cuts_do_not_hang_on_one_core():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np, ssvmjax
xs = [(np.ones((3600, 30), np.float32), ssvmjax.models.grid_edges(60, 60))] * 40
params = {"weights": np.ones(30), "bias": 0.0, "edges": np.ones(1)}
for _ in range(3):
    assert np.all(ssvmjax.predict(ssvmjax.models.graph_cut(30), params, xs))
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_max_product_is_exact_on_trees_and_locally_best_on_loops():
    rng = np.random.default_rng(5)
    tree = pairs([(0, 1), (2, 1), (2, 3), (4, 2), (3, 3), (0, 0), (0, 0), (0, 0)])
    edges = np.array([tree] * 10 + [EDGES] * 20)
    unary, pairwise = normal(rng, 30, 6, 3), 2 * normal(rng, 30, len(EDGES), 3, 3)
    found = np.asarray(jax.jit(jax.vmap(max_product))(unary, edges, pairwise))
    everything, optimal = np.array(labellings(6, 3)), []
    for y, *problem in zip(found, unary, edges, pairwise, strict=True):
        scores = np.array([pairwise_score(other, *problem) for other in everything])
        own, near = pairwise_score(y, *problem), (everything != y).sum(axis=1) <= 1
        assert own >= scores[near].max() - 1e-5
        optimal.append(own >= scores.max() - 1e-5)
    assert all(optimal[:10])
    assert sum(optimal[10:]) >= 15


@pytest.mark.parametrize("decoder", [graph_cut, tree_max_product, max_product, lp_relaxation])
def test_empty_graphs_and_bad_edges(decoder):
    def arguments(n_nodes, edges):
        table = np.ones(len(edges) if decoder is graph_cut else (2, 2), np.float32)
        return np.zeros((n_nodes, 2), np.float32), edges, table

    def first(answer):
        return np.asarray(jax.tree.leaves(answer)[0])

    assert first(jax.jit(decoder)(*arguments(0, pairs([])))).size == 0
    for bad in (3, -1):
        with pytest.raises(ValueError, match=f"edge 1 joins 1 and {bad}, but the 3 nodes"):
            decoder(*arguments(3, [[0, 1], [1, bad]]))
        assert (first(jax.jit(decoder)(*arguments(3, pairs([[0, 1], [1, bad]])))) == -1).all()
    with pytest.raises(ValueError, match=r"needs shape \(edges, 2\)"):
        decoder(*arguments(3, [[0, 1, 2]]))
    with pytest.raises(ValueError, match=r"unary\[0, 1\] is NaN"):
        decoder([[0, np.nan]], *arguments(1, [[0, 0]])[1:])


def test_what_would_make_an_exact_decoder_inexact_is_refused():
    unary, edges = np.zeros((3, 2), np.float32), pairs([(0, 1), (1, 0)])
    for decoder, scores, message in (
        (graph_cut, np.float32([1, -2]), "edge 1 has weight -2"),
        (tree_max_product, np.eye(2, dtype=np.float32), "edge 1, from 1 to 0, closes a loop"),
    ):
        with pytest.raises(ValueError, match=message):
            decoder(unary, edges, scores)
        assert_array_equal(jax.jit(decoder)(unary, edges, scores), [-1, -1, -1])
