"""A result's hinges and support vectors."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import ssvmjax
from tests.support import reference
from tests.support.cases import problem
from tests.support.stored import MOTIFS


@pytest.mark.parametrize("name", ["chain-sparse", "custom-numpy"])
def test_hinges_match_enumeration_and_outlast_a_pickle(name):
    case, xs, ys = problem(name, 12)
    result = ssvmjax.fit(case.model, xs, ys, lam=0.1, sample_weight=np.arange(12) % 3)
    wanted = [reference.hinge(case, result.params, x, y) for x, y in zip(xs, ys, strict=True)]
    copy = pickle.loads(pickle.dumps(result))
    assert_allclose(copy.hinges, wanted, atol=1e-5)
    assert len(copy.support)
    assert (copy.support % 3 > 0).all()  # an example that weighs nothing supports nothing


def test_the_support_vectors_are_those_of_libsvm():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(40, 4)) + 1
    xs, ys = np.concatenate([half, -half]), np.repeat([1, 0], 40)  # mirrored, so no bias is needed
    result = ssvmjax.fit(ssvmjax.models.binary(4, bias=False), xs, ys, lam=0.1, tol=1e-5)
    peer = SVC(kernel="linear", C=1 / (0.1 * 80), tol=1e-8).fit(xs, ys)
    assert set(result.support % 40) == set(peer.support_ % 40)
    assert 0 < len(result.support) < 40


def test_a_latent_models_hinges_add_up_to_its_objective():
    result = ssvmjax.fit(**MOTIFS)
    penalty = result.lam / 2 * np.sum(reference.flat(result.params) ** 2)
    assert penalty + result.hinges.mean() == pytest.approx(result.primal, rel=1e-4)


def test_examples_that_changed_after_the_fit_are_not_taken_for_its_own():
    case, xs, ys = problem("binary", 12)
    result = ssvmjax.fit(case.model, xs, ys)
    xs *= -1
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = result.hinges
