"""Sums over outputs and lists of them, against enumeration."""

import functools
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import ssvmjax
from ssvmjax.decoders import forward_backward, k_best_viterbi, viterbi
from ssvmjax.models import Tokens
from ssvmjax.structures.chain.viterbi import best_by_distance
from tests.support import reference
from tests.support.cases import problem
from tests.support.cases.chains import viterbi_outputs, viterbi_score
from tests.support.reference import flat

T, K = 5, 3


def lattices(dtype):
    """Mixed lengths; tied, small, large and shifted scores; with and without forbidden parts."""
    rng = np.random.default_rng(0)
    draws = [
        np.zeros,
        lambda shape: rng.integers(-1, 2, shape),
        lambda shape: rng.normal(size=shape),
        lambda shape: 15 * rng.normal(size=shape),
        lambda shape: 1e6 * rng.normal(size=shape),
        lambda shape: 1e6 + rng.normal(size=shape),
    ]
    return [
        {
            "unary": np.asarray(draw((T, K)), dtype),
            "transitions": np.asarray(draw((K, K)), dtype),
            "length": np.int32(length),
            "allowed_labels": (rng.random((T, K)) < share) | (np.arange(K) == 1),
            "allowed_transitions": (rng.random((K, K)) < share) | np.eye(K, dtype=bool),
        }
        for draw in draws
        for length in (1, 2, 4, 5)
        for share in (1, 0.5)
    ]


def answers(decoder, dtype):
    """Each lattice with its paths and their scores, and the answer alone and in a batch."""
    problems, decode = lattices(dtype), jax.jit(lambda lattice: decoder(**lattice))
    together = jax.device_get(jax.vmap(decode)(jax.tree.map(lambda *v: np.stack(v), *problems)))
    for row, lattice in enumerate(problems):
        paths = np.array(list(viterbi_outputs(**lattice)))
        scores = np.array([viterbi_score(y, **lattice) for y in paths])
        for answer in (
            jax.device_get(decode(lattice)),
            jax.tree.map(lambda v, r=row: v[r], together),
        ):
            yield lattice, paths, scores, answer


def rounding(lattice):
    """How far floats may misjudge a difference between two paths."""
    return 20 * np.finfo(lattice["unary"].dtype).eps * (np.ptp(lattice["unary"]) + 1)


def test_forward_backward_matches_enumeration(dtype):
    eps = np.finfo(dtype).eps
    for lattice, paths, scores, (value, labels, pairs) in answers(forward_backward, dtype):
        hot = np.eye(K)[paths] * (np.arange(T) < lattice["length"])[:, None]
        chance = softmax(scores)
        assert value.dtype == labels.dtype == pairs.dtype == dtype
        assert_allclose(value, logsumexp(scores), rtol=20 * eps, atol=rounding(lattice))
        assert_allclose(labels, np.einsum("p,ptk->tk", chance, hot), atol=max(50 * eps, 1e-8))
        counts = np.einsum("p,ptj,ptk->jk", chance, hot[:, :-1], hot[:, 1:])
        assert_allclose(pairs, counts, atol=max(200 * eps, 1e-8))
        assert 0 <= labels.min() <= labels.max() <= 1


@pytest.mark.parametrize("k", [1, 2, 7])
def test_k_best_matches_enumeration(k, dtype):
    for lattice, paths, scores, (found, values) in answers(
        functools.partial(k_best_viterbi, k=k), dtype
    ):
        count, best = min(k, len(paths)), np.sort(scores)[::-1][:k]
        own = [viterbi_score(y, **lattice) for y in found[:count]]
        assert len(set(map(tuple, found)) & set(map(tuple, paths))) == count
        assert_allclose(own, best, rtol=0, atol=rounding(lattice))
        assert_allclose(values[:count], best, rtol=1e-6, atol=rounding(lattice))
        assert np.isneginf(values[count:]).all()
        assert (found[count:, : lattice["length"]] == -1).all()


def test_best_by_distance_matches_enumeration():
    truth = np.array([0, 2, 1, 1, 2])
    decoder = functools.partial(best_by_distance, reference=truth)
    for lattice, paths, scores, found in answers(decoder, np.float32):
        distances = (paths != truth)[:, : lattice["length"]].sum(axis=1)
        for distance, y in enumerate(found):
            if distance not in distances:
                assert y[0] == -1
                continue
            (place,) = np.flatnonzero((paths == y).all(axis=1))
            assert distances[place] == distance
            assert scores[place] >= scores[distances == distance].max() - rounding(lattice)


@pytest.mark.parametrize("size", [1, T])
def test_transitions_by_position_match_enumeration(size):
    rng, truth = np.random.default_rng(0), np.array([0, 2, 1, 1, 2])[:size]

    @jax.jit
    def decode(unary, transitions, length):
        return (
            viterbi(unary, transitions, length=length),
            forward_backward(unary, transitions, length=length),
            k_best_viterbi(unary, transitions, k=2, length=length),
            best_by_distance(unary, transitions, truth, length=length),
        )

    for length in range(1, size + 1):
        unary, steps = rng.normal(size=(size, K)), 2 * rng.normal(size=(size - 1, K, K))
        steps[:1, 0, 1], unary[length:], steps[length - 1 :] = -np.inf, np.nan, np.nan
        paths, at = np.array(list(itertools.product(range(K), repeat=length))), np.arange(length)
        scores = unary[at, paths].sum(1) + steps[at[:-1], paths[:, :-1], paths[:, 1:]].sum(1)
        ranked, hot = np.argsort(-scores), np.eye(K)[paths]
        best, (value, _, pairs), (two, values), by_distance = jax.device_get(
            decode(unary, steps, length)
        )
        assert_array_equal(best[:length], paths[ranked[0]])
        assert_array_equal(two[:, :length], paths[ranked[:2]])
        assert_allclose([value, *values], [logsumexp(scores), *scores[ranked[:2]]], atol=1e-5)
        wanted = np.einsum("p,ptj,ptk->tjk", softmax(scores), hot[:, :-1], hot[:, 1:])
        assert_allclose(pairs, np.pad(wanted, ((0, size - length), (0, 0), (0, 0))), atol=1e-5)
        distances = (paths != truth[:length]).sum(axis=1)
        for distance in range(length + 1):
            first = ranked[distances[ranked] == distance][0]
            assert_array_equal(by_distance[distance, :length], paths[first])


def test_a_long_chain_keeps_its_precision():
    unary = np.random.default_rng(0).normal(size=(5000, K)).astype(np.float32) + 1000
    value, labels, pairs = forward_backward(unary, np.zeros((K, K), np.float32))
    assert_allclose(value, logsumexp(unary.astype(float), axis=1).sum(), rtol=1e-6)
    assert_allclose(labels, softmax(unary.astype(float), axis=1), atol=3e-5)
    assert_allclose(pairs.sum(), 4999, rtol=1e-4)


def test_no_allowed_path_gives_no_nan():
    lattice = np.ones((2, K)), np.ones((K, K))
    nothing = {"allowed_transitions": np.zeros((K, K), bool)}
    value, labels, pairs = forward_backward(*lattice, **nothing)
    assert (value, abs(labels).max(), abs(pairs).max()) == (-np.inf, 0, 0)
    assert (k_best_viterbi(*lattice, k=2, **nothing)[0] == -1).all()


@pytest.mark.parametrize(
    "name", ["binary", "multiclass-sparse-costs", "chain-sparse", "chain-constrained"]
)
def test_predicted_marginals_match_enumeration(name):
    case, xs, _ = problem(name, 8)
    for scale in (1.0, 1e6):
        params = reference.random_params(case.model, np.random.default_rng(1), np.float32, scale)
        for x, found in zip(xs, ssvmjax.predict_marginals(case.model, params, xs), strict=True):
            outputs = list(case.outputs(x))
            chance = softmax([flat(case.feature(x, y)) @ flat(params) for y in outputs])
            if name == "binary":
                assert_allclose(found, chance[1], atol=1e-5)
            elif scale == 1 or name != "chain-sparse":  # whose empty rows tie
                wanted = np.tensordot(chance, np.eye(K)[outputs], 1)
                assert_allclose(found["unary"] if "chain" in name else found, wanted, atol=1e-5)


def test_misuse_is_named():
    case, xs, _ = problem("own-class", 2)
    with pytest.raises(TypeError, match=r"no `marginals`.*ssvmjax\.predict"):
        ssvmjax.predict_marginals(case.model, case.model.init(), xs)
    model = ssvmjax.models.chain(2, 1, forbidden_transitions=[(0, 1)])
    xs = [Tokens(np.ones((2, 1)), fixed=fixed) for fixed in ([0, 0], [0, 1])]
    with pytest.raises(ValueError, match=r"example 1: .*allow no output"):
        ssvmjax.predict_marginals(model, model.init(), xs)
    with pytest.raises(ValueError, match="k must be at least 1"):
        k_best_viterbi(np.ones((2, K)), np.ones((K, K)), k=0)
    for shape in ((2, 2), (2, K, K), (1, 1, K, K)):
        with pytest.raises(ValueError, match=r"need shapes \(T, K\) and \(K, K\), or .*T-1"):
            forward_backward(np.ones((2, K)), np.ones(shape))
