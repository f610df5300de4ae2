"""The second-order chain beyond the contract suite: marginals, faults and its saved file."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import ssvmjax
from ssvmjax.decoders import second_order_marginals, second_order_viterbi
from ssvmjax.models import second_order_chain
from tests.support.cases.chains import second_order_outputs, second_order_score
from tests.support.reference import flat

T, K = 5, 3


def test_marginals_match_enumeration():
    """Close triples are summed by matrix products; spread or forbidden ones in logarithms."""
    rng, problems = np.random.default_rng(0), []
    for scale, corner in ((0, 0), (1, 0), (1, -np.inf), (5, 0), (50, 0)):
        for length in (1, 2, 3, T):
            unary, transitions, triples = (
                scale * rng.normal(size=shape) for shape in ((T, K), (K, K), (K, K, K))
            )
            unary[length:], transitions[0, 2], triples[1, 0, 1] = np.nan, -np.inf, corner
            problems.append(
                {"unary": unary, "transitions": transitions, "triples": triples, "length": length}
            )
    impossible = problems[-1] | {"triples": np.full((K, K, K), -np.inf)}
    batch = jax.tree.map(lambda *v: np.stack(v), *problems, impossible)
    run = jax.vmap(lambda p: (second_order_viterbi(**p), second_order_marginals(**p)))
    best, (values, labels, pairs, triples) = jax.device_get(jax.jit(run)(batch))

    for row, problem in enumerate(problems):
        paths = np.array(list(second_order_outputs(**problem)))
        scores = [second_order_score(y, **problem) for y in paths]
        chance, hot = (
            softmax(scores),
            np.eye(K)[paths] * (np.arange(T) < problem["length"])[:, None],
        )
        wanted_pairs = np.einsum("p,pta,ptb->ab", chance, hot[:, :-1], hot[:, 1:])
        threes = hot[:, :-2], hot[:, 1:-1], hot[:, 2:]
        assert_allclose(second_order_score(best[row], **problem), max(scores), atol=1e-4)
        assert_allclose(values[row], logsumexp(scores), rtol=1e-6, atol=1e-5)
        assert_allclose(labels[row], np.tensordot(chance, hot, 1), atol=1e-4)
        assert_allclose(pairs[row], wanted_pairs, atol=1e-4)
        assert_allclose(triples[row], np.einsum("p,pta,ptb,ptc->abc", chance, *threes), atol=1e-4)
    assert (values[-1], best[-1].tolist()) == (-np.inf, [-1] * T)
    assert not flat((labels[-1], pairs[-1], triples[-1])).any()


def test_faults_are_named():
    with pytest.raises(ValueError, match=r"need shapes \(3, 3\) and \(3, 3, 3\)"):
        jax.eval_shape(second_order_viterbi, np.ones((T, K)), np.ones((K, K)), np.ones((K, K)))
    with pytest.raises(MemoryError, match="The triples of 20,000 labels"):
        second_order_chain(20_000, 1)
    with pytest.raises((TypeError, ValueError), match="k_best"):
        ssvmjax.fit(second_order_chain(2, 1), [np.ones((2, 1))], [[0, 1]], surrogate="zero_one")
