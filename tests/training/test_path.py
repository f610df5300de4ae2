"""`fit_path`, against the QP solver and against separate fits."""

import numpy as np
import pytest

import ssvmjax
from tests.support import reference
from tests.support.cases import problem


def test_each_point_is_certified_in_the_order_given():
    case, xs, ys = problem("multiclass", 30)
    lams, weights = [0.1, 1.0, 0.03, 0.1, 0.3], np.linspace(0, 2, 30)
    results = ssvmjax.fit_path(case.model, xs, ys, lams=lams, sample_weight=weights)
    assert [result.lam for result in results] == lams
    assert [result.lam for result in results if result.state is not None] == [0.03]
    for result in results:
        optimum = reference.optimum(case, xs, ys, result.lam, weights)
        assert result.converged
        assert result.dual <= optimum * (1 + 1e-5)
        assert result.primal == pytest.approx(optimum, rel=1.1e-3)


@pytest.mark.parametrize("surrogate", ["hinge", "crf"])
def test_a_path_takes_clearly_fewer_passes_than_separate_fits(surrogate, ocr):
    xs, ys = np.concatenate(ocr.x_train[::20]), np.concatenate(ocr.y_train[::20])
    problem, lams = (ssvmjax.models.multiclass(26, 128), xs, ys), np.geomspace(0.1, 0.01, 9)
    options = {"surrogate": surrogate, "tol": 0.01}
    path = ssvmjax.fit_path(*problem, lams=lams, **options)
    apart = [ssvmjax.fit(*problem, lam=lam, **options) for lam in lams]
    assert sum(r.passes for r in path) < 0.7 * sum(r.passes for r in apart)


def test_ctrl_c_returns_the_points_reached():
    case, xs, ys = problem("multiclass", 30)
    fits = []

    def interrupt_the_second(record, _):
        fits.append(record.passes == 1)
        if sum(fits) == 2:
            raise KeyboardInterrupt

    results = ssvmjax.fit_path(
        case.model, xs, ys, lams=[1, 0.1, 0.01], callback=interrupt_the_second
    )
    assert [(r.lam, r.interrupted) for r in results] == [(1, False), (0.1, True)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lams": []}, "lams is empty"),
        ({"lams": [1.0, 0.0]}, r"lams\[1\] must be finite and positive"),
        ({"lams": 0.1}, "takes a list"),
        ({"lams": [0.1], "lam": 0.1}, "takes a list"),
    ],
)
def test_misuse_is_named(options, message):
    case, xs, ys = problem("multiclass", 30)
    with pytest.raises((TypeError, ValueError), match=message):
        ssvmjax.fit_path(case.model, xs, ys, **options)
