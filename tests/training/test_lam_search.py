"""The walk over `lam` on curves whose best value is known, and the scale that it starts from."""

import math

import numpy as np
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax.packing.pack import prepare
from ssvmjax.training import lam_search
from ssvmjax.training.lam_search import Scale, Trial

UNIT = Scale(1.0, 1.0)


def walk(score, primal=math.sqrt, scale=UNIT):
    """`score` takes log10(lam). The default objective falls as it does when a model overfits."""
    trials = lam_search.search(
        scale, lambda lam, _: Trial(lam, score(math.log10(lam)), primal(lam))
    )
    lams = [trial.lam for trial in trials]
    assert lams == sorted(set(lams), reverse=True)
    return lam_search.choose(trials), lams


@pytest.mark.parametrize("peak", [-8, -2, 0, 1, 7])
def test_a_peak_is_found_with_a_decade_to_each_side(peak):
    choice, lams = walk(lambda power: -abs(power - peak))
    assert choice.found
    assert choice.lam == pytest.approx(10.0**peak)
    assert lams[0] == pytest.approx(10.0 ** max(peak + 1, 1))
    assert lams[-1] == pytest.approx(10.0 ** min(peak - 1, 0))


def test_one_dip_is_no_turn():
    choice, _ = walk(lambda power: -abs(power + 3) - 5 * (power == -1))
    assert choice.lam == 1e-3


def test_a_flat_score_is_followed_until_the_small_features_count():
    def score(power):
        return 1.0 if power == -16 else 0.5 if power < 1 else 0.0

    flat = lambda lam: 1.0 if lam > 1e-16 else lam  # noqa: E731
    assert walk(score, flat, Scale(1.0, 1e-16))[0].lam == 1e-16
    assert walk(score, flat, UNIT)[1][-1] > 1e-2


def test_a_constant_prediction_at_the_top_is_no_turn():
    assert walk(lambda power: max(0, 1 - abs(power + 3)))[0].lam == 1e-3


def test_of_tied_values_the_middle_one_is_taken():
    assert walk(lambda power: min(-abs(power + 2), -0.6))[0].lam == 1e-2


def test_a_tie_with_the_first_value_widens_the_path():
    choice, lams = walk(lambda power: power in (0, 1))
    assert (choice.lam, lams[0]) == (10, 30)


@pytest.mark.parametrize(
    ("score", "words"),
    [(lambda p: p, "did not turn"), (lambda p: -p, "did not turn"), (lambda p: 0, "at each of")],
)
def test_a_score_that_cannot_choose_is_reported(score, words):
    choice, lams = walk(score)
    assert not choice.found
    assert words in choice.status
    assert score(math.log10(choice.lam)) == max(score(math.log10(lam)) for lam in lams)


@pytest.mark.parametrize("size", [1e-70, 1e70])
def test_every_value_is_a_float32(size):
    for sign in (1, -1):
        lams = np.float32(walk(lambda p, sign=sign: sign * p, scale=Scale(size, size))[1])
        assert (lams >= np.finfo(np.float32).tiny).all()
        assert np.isfinite(lams).all()


def scale_of(xs):
    model, size = ssvmjax.models.binary(xs.shape[1]), xs.shape[0]
    return lam_search.measure_scale(prepare(model, xs, np.zeros(size, int)), np.ones(size))


def test_the_scale_is_that_of_the_median_feature_and_of_the_least():
    signs = np.tile([[1.0], [-1.0]], (5, 1))
    assert scale_of(signs * [0.1, 2, 500, 0] + 7) == pytest.approx((3 * 4 / 10, 0.03 / 10), 1e-4)
    assert scale_of(scipy.sparse.csr_array(3 * np.eye(10))) == scale_of(3 * np.eye(10))
    assert scale_of(3 * np.eye(10)) == pytest.approx((0.81, 0.81))
    assert scale_of(np.zeros((10, 2))) == scale_of(scipy.sparse.csr_array((10, 2))) == (0.1, 0.1)
