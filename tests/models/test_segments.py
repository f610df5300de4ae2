"""The semi-Markov chain beyond the contract suite: marginals, segment features, tags and faults."""

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import ssvmjax
from ssvmjax import decoders
from ssvmjax.io import segments_to_tags, tags_to_segments
from ssvmjax.models import Segments, Tokens, semi_markov
from tests.support import reference
from tests.support.cases.segments import (
    semi_markov_case,
    semi_markov_outputs,
    semi_markov_score,
)
from tests.support.reference import flat

T, L, K = 5, 3, 2


@jax.jit
@jax.vmap
def decode_and_sum(problem):
    return decoders.semi_markov(**problem), decoders.semi_markov_marginals(**problem)


def test_marginals_match_enumeration():
    """Ties, large scores and forbidden parts, with NaN in each segment that passes the end."""
    rng, problems = np.random.default_rng(0), []
    for scale in (0, 1, 30):
        for length in range(1, T + 1):
            segments, transitions = (scale * rng.normal(size=s) for s in ((T, L, K), (K, K)))
            segments[:, 1, 0] = transitions[1, 1] = -np.inf
            segments[np.add.outer(np.arange(T), np.arange(L)) >= length] = np.nan
            problems.append({"segments": segments, "transitions": transitions, "length": length})
    impossible = problems[-1] | {"transitions": np.full((K, K), -np.inf)}
    batch = jax.tree.map(lambda *v: np.stack(v), *problems, impossible, impossible | {"length": 0})
    best, (values, chances, counts) = jax.device_get(decode_and_sum(batch))

    for row, problem in enumerate(problems):
        outputs = list(semi_markov_outputs(**problem))
        scores = [semi_markov_score(y, **problem) for y in outputs]
        wanted_chances, wanted_counts = np.zeros((T, L, K)), np.zeros((K, K))
        for y, chance in zip(outputs, softmax(scores), strict=True):
            starts, stops, labels = y[y.any(axis=1)].T
            wanted_chances[starts, stops - starts - 1, labels] += chance
            np.add.at(wanted_counts, (labels[:-1], labels[1:]), chance)
        assert_allclose(semi_markov_score(best[row], **problem), max(scores), atol=1e-4)
        assert_allclose(values[row], logsumexp(scores), atol=1e-4)
        assert_allclose(chances[row], wanted_chances, atol=1e-5)
        assert_allclose(counts[row], wanted_counts, atol=1e-4)
    assert values[-2:].tolist() == [-np.inf, 0]
    assert [np.unique(rows).tolist() for rows in best[-2:]] == [[-1], [0]]
    assert not chances[-2:].any()
    assert not counts[-2:].any()


def test_a_crf_on_sparse_segment_features_matches_enumeration():
    case = semi_markov_case("", sparse="segment_features")
    rng = np.random.default_rng(1)
    xs, ys = case.sample(rng, 4, np.float32)
    params = reference.random_params(case.model, rng, np.float32)
    planes = [reference.planes(case, x, y)[0] for x, y in zip(xs, ys, strict=True)]
    wanted = np.mean([logsumexp(-psi @ flat(params)) for psi in planes])
    found = ssvmjax.objective(case.model, params, xs, ys, lam=0.1, surrogate="crf")
    assert found == pytest.approx(wanted + 0.05 * np.sum(flat(params) ** 2), rel=1e-5)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 1], r"need a row \(start, stop, label\)"),
        ([[0, 1, 0], [2, 3, 0]], "segment 1 starts at 2, but must start at 1"),
        ([[0, 2, 1], [1, 3, 1]], "segment 1 starts at 1, but must start at 2"),
        ([[0, 1, 0], [1, 1, 0], [1, 3, 1]], "segment 1 starts at 1 and stops at 1"),
        ([[0, 1.5, 1], [1.5, 3, 1]], "segment 0 .* stops at 1.5"),
        ([[0, 2, 1]], "stop at 2, but the sequence has 3 positions"),
        ([[0, 1, 0], [1, 3, 2]], "segment 1 .*2"),
        ([[0, 1, 1], [1, 3, 0]], r"segment 1 \(1:3\) has 2 positions, but max_length is 1"),
    ],
)
def test_a_faulty_truth_is_named(y, message):
    model, good = semi_markov(2, 1, max_length=[1, 2]), [[0, 1, 0], [1, 3, 1]]
    with pytest.raises(ValueError, match=f"example 1: .*{message}"):
        ssvmjax.fit(model, [np.ones((3, 1))] * 2, [good, y])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((3, 1)), r"segment_features of shape \(3, 2, 1\) or \(6, 1\), but they are none"),
        (Segments(np.ones((3, 1)), np.ones((3, 1))), r"but they have shape \(3, 1\)"),
        (Segments(np.ones((1, 1)), scipy.sparse.csr_array([[1], [np.nan]])), "segment 0:2 is NaN"),
        (Tokens(np.ones((3, 1))), "must be features or Segments, not Tokens"),
    ],
)
def test_a_faulty_input_is_named(x, message):
    model = semi_markov(2, 1, max_length=2, n_segment_features=1)
    with pytest.raises((ValueError, TypeError), match=f"example 0: .*{message}"):
        ssvmjax.predict(model, model.init(), [x])


def test_faulty_limits_are_named():
    with pytest.raises(ValueError, match="max_length must be at least 1"):
        semi_markov(2, 1, max_length=0)
    with pytest.raises(ValueError, match="max_length has 1 entries, but there are 2 labels"):
        semi_markov(2, 1, max_length=[3])
    with pytest.raises(MemoryError, match="Lower max_length"):
        semi_markov(2, 1, max_length=10**7).prepare(np.ones((10**5, 1)), None)


def test_tags_become_segments_and_come_back():
    names, rows = ["O", "NP", "VP"], [[0, 2, 1], [2, 3, 1], [3, 4, 0], [4, 5, 0], [5, 6, 2]]
    schemes = {
        "IOB1": "I-NP I-NP B-NP O O I-VP",
        "IOB2": "B-NP I-NP B-NP O O B-VP",
        "IOBES": "B-NP E-NP S-NP O O S-VP",
    }
    for scheme, tags in schemes.items():
        found = tags_to_segments([tags.split(), []], names)
        assert [y.tolist() for y in found] == [rows, []]
        assert segments_to_tags(found, names, scheme=scheme) == [tags.split(), []]
    with pytest.raises(ValueError, match="example 1: position 1 has type 'PP'"):
        tags_to_segments([["O"], ["O", "B-PP"]], names)
    with pytest.raises(TypeError, match=r"example 0: .*must be a list of tags"):
        tags_to_segments(["O", "B-NP"], names)
