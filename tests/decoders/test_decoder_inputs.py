"""Lengths, padding, narrow floats and derivatives of the decoders, and how their cost grows."""

import functools
import itertools
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from benchmarks import decoder_growth
from ssvmjax import decoders
from ssvmjax.structures.chain.viterbi import best_by_distance
from ssvmjax.structures.clustering.correlation import greedy_clusters

SCORES = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
STEPS = np.array([[0.5, -np.inf], [-1, 0.25]], np.float32)
LABELS = np.array([0, 1, 1, 0])
# Each takes (4, 4) scores, of which the first `length` rows and columns are real.
DECODERS = {
    "viterbi": lambda s, n: decoders.viterbi(s[:, :2], STEPS, length=n),
    "forward_backward": lambda s, n: decoders.forward_backward(s[:, :2], STEPS, length=n),
    "k_best": lambda s, n: decoders.k_best_viterbi(s[:, :2], STEPS, k=3, length=n),
    "two_best": lambda s, n: decoders.k_best_viterbi(s[:, :2], STEPS, k=2, length=n),
    "by_distance": lambda s, n: best_by_distance(s[:, :2], STEPS, LABELS, length=n),
    "prim": lambda s, n: decoders.spanning_forest(s, length=n),
    "kruskal": lambda s, n: decoders.spanning_forest(
        s, groups=LABELS, length=n, algorithm="kruskal"
    ),
    "clusters": lambda s, n: greedy_clusters(s, length=n),
    "ranking": lambda s, n: decoders.most_violated_ranking(s[:, 0], LABELS, length=n),
}
each_decoder = pytest.mark.parametrize("decode", DECODERS.values(), ids=DECODERS)


@each_decoder
def test_a_length_is_one_integer_in_range(decode):
    for length in (np.array([1, 1, 1, 0]), [3], np.ones(4, bool), 2.5, 3.0, True):
        for run in (decode, functools.partial(jax.eval_shape, decode)):
            with pytest.raises((ValueError, TypeError), match=r"length .*integer"):
                run(SCORES, length)
    for length in (-1, 5):
        with pytest.raises(ValueError, match="must be from 0 to the padded size, 4"):
            decode(SCORES, length)


@each_decoder
def test_padding_may_hold_anything(decode):
    wanted, compiled = decode(SCORES, 3), jax.jit(decode)
    for filler in (-np.inf, np.inf, np.nan):
        scores = np.pad(SCORES[:3, :3], (0, 1), constant_values=filler)
        chex.assert_trees_all_close(compiled(scores, np.uint8(3)), wanted, atol=1e-5)
    chex.assert_trees_all_close(decode(scores, 3), wanted)
    chex.assert_trees_all_close(compiled(SCORES, np.uint8(9)), compiled(SCORES, np.uint8(4)))


def test_a_length_of_zero_has_only_the_empty_path():
    scores = np.full((4, 4), np.nan, np.float32)
    assert DECODERS["k_best"](scores, 0)[1].tolist() == [0, -np.inf, -np.inf]
    assert DECODERS["forward_backward"](scores, 0)[0] == 0


@pytest.mark.parametrize("narrow", [jnp.bfloat16, jnp.float16])
def test_narrow_scores_are_summed_in_float32(narrow):
    rng = np.random.default_rng(0)
    unary, steps = (jnp.asarray(30 + rng.normal(size=s), narrow) for s in ((14, 2), (2, 2)))
    paths = np.array(list(itertools.product(range(2), repeat=14)))
    scores = np.asarray(unary, float)[np.arange(14), paths].sum(axis=1)
    scores += np.asarray(steps, float)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    assert_allclose(decoders.forward_backward(unary, steps)[0], logsumexp(scores), rtol=1e-6)
    assert_allclose(decoders.k_best_viterbi(unary, steps, k=3)[1], -np.sort(-scores)[:3], rtol=1e-6)
    assert scores[int("".join(map(str, decoders.viterbi(unary, steps))), 2)] == scores.max()


@pytest.mark.parametrize("unlikely", [0, -100, -np.inf], ids=["by matmul", "in logs", "forbidden"])
def test_forward_backward_has_two_right_derivatives(x64, unlikely):
    rng = np.random.default_rng(0)
    on_labels, on_steps = np.zeros((4, 3)), np.zeros((3, 3))
    on_labels[1, 0], on_labels[3], on_steps[:, 2] = unlikely, np.nan, unlikely

    @jax.jit
    def marginals(unary, steps):
        return decoders.forward_backward(unary + on_labels, steps + on_steps, length=3)

    check_grads(marginals, (rng.normal(size=(4, 3)), rng.normal(size=(3, 3))), order=2, eps=1e-5)


def test_second_derivatives_stay_finite_in_a_mixed_batch():
    unary = np.array([[0, -200], [-200, 0], [0, 0]], np.float32)
    steps = np.array([[[0, low], [0, 0]] for low in (0, -39, -86, -np.inf)], np.float32)

    def log_partition(unary, steps):
        return decoders.forward_backward(unary, steps)[0]

    hessian = jax.jacrev(jax.grad(lambda u: jax.vmap(log_partition, (None, 0))(u, steps).sum()))
    assert np.isfinite(jax.jit(hessian)(unary)).all()


@pytest.mark.parametrize("batch", [(), (2,)], ids=["alone", "vmap"])
def test_no_step_of_the_tree_decoder_copies_a_whole_array(optimized, batch):
    decode = jax.vmap(decoders.tree_max_product) if batch else decoders.tree_max_product
    shapes = ((5000, 3), np.float32), ((4999, 2), np.int32), ((4999, 3, 3), np.float32)
    arguments = (jax.ShapeDtypeStruct(batch + shape, dtype) for shape, dtype in shapes)
    program = jax.jit(decode).lower(*arguments).compile().as_text()
    bodies = re.findall(r"body=(%[\w.\-]+)", program)
    assert len(bodies) >= 3
    for name in bodies:
        body = program.partition(f"\n{name} ")[2].partition("\n}")[0]
        assert body
        assert not re.findall(r"= \w+\[[\d,]*(?:4999|500\d)[\d,]*\]\S* copy\(", body)


def test_the_growth_benchmark_covers_every_decoder(monkeypatch, capsys):
    small = {name: case._replace(size=4) for name, case in decoder_growth.CASES.items()}
    assert sorted(small) == decoders.__all__
    monkeypatch.setattr(decoder_growth, "CASES", small)
    decoder_growth.main()
    assert capsys.readouterr().out.count("| 4 ") == len(small)
