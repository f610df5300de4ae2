"""Samples from a chain and its entropy, against enumeration."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax

from ssvmjax.structures.chain.forward_backward import chain_entropy, sample_chain

T, K, DRAWS = 4, 3, 4000
SHAPES = pytest.mark.parametrize("shape", [(K, K), (T - 1, K, K)], ids=["shared", "by_position"])


@jax.jit
def draw(lattice):
    keys = jax.random.split(jax.random.key(0), DRAWS)
    return jax.vmap(lambda key: sample_chain(key, **lattice))(keys)


@jax.jit
def differentiate(lattice):
    """The entropy, and its derivative with respect to a factor on the finite scores."""

    def entropy(factor):
        scaled = {name: factor * lattice[name] for name in ("unary", "transitions")}
        return chain_entropy(**lattice | scaled | {"unary": padded_with_nan(scaled["unary"])})

    def padded_with_nan(unary):
        return jax.numpy.where(np.arange(T)[:, None] < lattice["length"], unary, np.nan)

    return jax.value_and_grad(entropy)(1.0)


def lattices(shape, scale=1.0, offset=0.0):
    rng = np.random.default_rng(0)
    for length, share in itertools.product(range(T + 1), (1, 0.6)):
        yield {
            "unary": np.float32(offset + scale * rng.normal(size=(T, K))),
            "transitions": np.float32(offset + scale * rng.normal(size=shape)),
            "length": length,
            "allowed_labels": (rng.random((T, K)) < share) | (np.arange(K) == 1),
            "allowed_transitions": (rng.random((K, K)) < share) | np.eye(K, dtype=bool),
        }


def score_paths(unary, transitions, length, allowed_labels, allowed_transitions):
    """The score of each path, in the order of its labels as a number in base K."""
    unary = np.where(allowed_labels, unary.astype(float), -np.inf)
    steps = np.where(allowed_transitions, transitions.astype(float), -np.inf)
    steps = np.broadcast_to(steps, (T - 1, K, K))
    return np.array(
        [
            sum(unary[t, k] + (steps[t - 1, y[t - 1], k] if t else 0) for t, k in enumerate(y))
            for y in itertools.product(range(K), repeat=length)
        ]
    )


@SHAPES
@pytest.mark.parametrize("offset", [0, 1e6])
def test_paths_are_drawn_as_often_as_they_are_probable(shape, offset):
    for lattice in lattices(shape, offset=offset):
        length, chances = lattice["length"], softmax(score_paths(**lattice))
        lattice["unary"][length:] = np.nan
        paths = np.asarray(draw(lattice))
        assert not paths[:, length:].any()
        counts = np.bincount(paths[:, :length] @ K ** np.arange(length)[::-1], minlength=K**length)
        least, most = stats.binom.interval(1 - 1e-6, DRAWS, chances)
        assert ((least <= counts) & (counts <= most)).all()


@SHAPES
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (20, 0), (1e6, 0), (1, 1e6)])
def test_the_entropy_and_its_gradient_match_enumeration(shape, scale, offset):
    for lattice in lattices(shape, scale, offset):
        scores = score_paths(**lattice)
        scores = scores - scores.max()
        lower, wanted, upper = (stats.entropy(softmax(f * scores)) for f in (0.9999, 1, 1.0001))
        value, slope = differentiate(lattice)
        assert_allclose(value, wanted, atol=1e-5)
        if offset == 0:
            assert_allclose(slope, (upper - lower) / 2e-4, atol=1e-4)


def test_with_no_allowed_path_there_is_no_sample_and_no_entropy():
    lattice = next(lattices((K, K))) | {"length": 3, "allowed_transitions": np.zeros((K, K), bool)}
    assert_array_equal(draw(lattice), np.tile([-1, -1, -1, 0], (DRAWS, 1)))
    assert differentiate(lattice) == (0, 0)


def test_the_entropy_of_a_long_chain_in_bfloat16_is_summed_in_float32():
    unary, steps = (np.zeros(shape, jax.numpy.bfloat16) for shape in ((1001, 2), (2, 2)))
    assert_allclose(jax.jit(chain_entropy)(unary, steps), 1001 * np.log(2), rtol=1e-4)
