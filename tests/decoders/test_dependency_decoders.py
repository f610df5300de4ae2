"""The decoders of dependency trees and their marginals, against enumeration and known counts."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from ssvmjax.decoders import arborescence, eisner, inside_outside, matrix_tree
from tests.support.cases.dependency_trees import ancestors, arcs, is_projective, trees

N = 6
PAIRS = {False: (arborescence, matrix_tree), True: (eisner, inside_outside)}
each_kind = pytest.mark.parametrize("projective", PAIRS, ids=["any", "projective"])


def sentences():
    """Tied, ordinary, large and shifted scores; many arcs forbidden; NaN in all that is unread."""
    rng = np.random.default_rng(0)
    for scale, shift in [(0, 0), (1, 0), (30, 0), (1e6, 0), (1, 1e6)]:
        for length in (1, 2, 4, *[N] * 8):
            for forbidden in (0, 0.3, 0.6):
                scores = (shift + scale * rng.normal(size=(N, N))).astype(np.float32)
                scores[rng.random((N, N)) < forbidden] = -np.inf
                scores[:, 0] = scores[length:] = scores[:, length:] = np.nan
                np.fill_diagonal(scores, np.nan)
                yield scores, np.int32(length)


@each_kind
@pytest.mark.parametrize("single_root", [True, False], ids=["one root", "many"])
def test_trees_and_marginals_match_enumeration(projective, single_root):
    def infer(scores, length):
        return [f(scores, length=length, single_root=single_root) for f in PAIRS[projective]]

    batch, impossible = list(sentences()), 0
    found = jax.device_get(jax.jit(jax.vmap(infer))(*map(np.stack, zip(*batch, strict=True))))
    for (scores, length), heads, log_z, marginals in zip(batch, found[0], *found[1], strict=True):
        ys, words = np.array(trees(int(length), projective, single_root)), np.arange(1, length)
        values = scores[ys[:, 1:], words].sum(axis=1, dtype=float)
        if np.isneginf(values).all():
            assert (heads.max(), log_z, np.abs(marginals).max()) == (-1, -np.inf, 0)
            impossible += 1
            continue
        rounding = 1e-6 * (1 + np.ptp(values[np.isfinite(values)]))
        assert (ys == heads[:length]).all(axis=1).any()
        assert (heads[length:] == -1).all()
        assert scores[arcs(heads)].sum(dtype=float) >= values.max() - rounding
        assert_allclose(log_z, logsumexp(values), rtol=1e-6, atol=5 * rounding)
        wanted = np.zeros((N, N))
        np.add.at(wanted, (ys[:, 1:], words[None, :]), softmax(values)[:, None])
        assert_allclose(marginals, wanted, atol=2e-5)
        assert 0 <= marginals.min() <= marginals.max() <= 1
    assert 10 < impossible < len(batch) / 2


@each_kind
def test_a_long_sentence_has_the_known_count_and_a_tree_that_takes_all_the_mass(projective):
    n, (decode, marginals) = 40, PAIRS[projective]
    count = math.comb(3 * n - 2, n - 1) // n if projective else n ** (n - 1)
    assert_allclose(marginals(np.zeros((n + 1, n + 1)))[0], math.log(count), rtol=1e-5)
    for seed in range(5):
        scores = np.random.default_rng(seed).normal(size=(n + 1, n + 1))
        scores = 1e5 * (scores + scores.T + 0.3 * scores)  # many cycles score well
        heads, (log_z, chances) = np.asarray(decode(scores)), marginals(scores)
        assert all(0 in ancestors(heads, word) for word in range(1, n + 1))
        assert is_projective(heads) == projective
        assert_allclose(scores[arcs(heads)].sum(), log_z, rtol=1e-6)
        assert_allclose(np.asarray(chances)[arcs(heads)], 1, atol=1e-3)


@each_kind
def test_faulty_scores_are_refused_or_marked(projective):
    decode, marginals = PAIRS[projective]
    for function in (decode, marginals):
        with pytest.raises(ValueError, match=r"needs shape \(nodes, nodes\), the root included"):
            function(np.zeros((4, 3)))
        with pytest.raises(ValueError, match=r"scores\[0, 1\] is NaN"):
            function(np.full((3, 3), np.nan))
        with pytest.raises(ValueError, match="from 0 to the padded size, 3"):
            function(np.zeros((3, 3)), length=4)
        narrow = jax.eval_shape(functools.partial(function), jnp.zeros((1, 1), jnp.bfloat16))
        assert {leaf.dtype.name for leaf in jax.tree.leaves(narrow)} <= {"int32", "float32"}
    scores = np.zeros((41, 41))
    scores[3, 2] = np.nan
    assert (jax.jit(decode)(scores) == -1).all()
