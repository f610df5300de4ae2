"""The suite that every model and decoder runs. The cases are in `tests/support/cases`."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssvmjax
from tests.support import reference
from tests.support.cases import collect
from tests.support.helpers import SCALES, among, close
from tests.support.reference import flat

every_model = pytest.mark.parametrize("case", collect("MODELS"), ids=lambda case: case.name)
every_decoder = pytest.mark.parametrize("case", collect("DECODERS"), ids=lambda case: case.name)


@every_model
def test_inference_matches_enumeration(case, dtype):
    """Padded examples of mixed sizes, under jit and vmap, against each one enumerated alone."""
    rng, model = np.random.default_rng(0), case.model
    xs, ys = case.sample(rng, 8, dtype)
    data = ssvmjax.pack(model, xs, ys, bucket=True)

    def describe(params, x, y):
        value, grad = jax.value_and_grad(lambda w: ssvmjax.hinge(model, model.scores(w, x), x, y))(
            params
        )
        return ssvmjax.joint_feature(model, x, y), model.loss(x, y, y), value, grad

    batched, single = jax.jit(jax.vmap(describe, (None, 0, 0))), jax.jit(describe)
    for scale in SCALES:
        params = reference.random_params(model, rng, dtype, scale)
        w, tolerance = flat(params), close(dtype, scale)
        for bucket in data.buckets:
            together = jax.device_get(batched(params, bucket.x, bucket.y))
            for row, i in enumerate(bucket.ids.tolist()):
                x, y, mapped = jax.tree.map(
                    lambda v, r=row: np.asarray(v)[r], (bucket.x, bucket.y, together)
                )
                psi, losses = reference.planes(case, xs[i], ys[i])
                for phi, own_loss, value, grad in (mapped, single(params, x, y)):
                    assert value.dtype == dtype
                    assert own_loss == 0
                    assert_allclose(flat(phi), flat(case.feature(xs[i], ys[i])), **close(dtype))
                    assert_allclose(value, np.max(losses - psi @ w), **tolerance)
                    # The gradient is that of one most violated output, even when all tie.
                    worst = np.isclose(losses - psi @ w, value, **tolerance)
                    assert np.isclose(psi[worst], -flat(grad), **close(dtype)).all(axis=1).any()
        for x, y in zip(xs, ssvmjax.predict(model, params, xs), strict=True):
            assert among(y, case.outputs(x))
            best = max(flat(case.feature(x, other)) @ w for other in case.outputs(x))
            assert_allclose(flat(case.feature(x, y)) @ w, best, **tolerance)


@every_model
def test_checker_passes(case):
    xs, ys = case.sample(np.random.default_rng(1), 2, np.float32)
    assert ssvmjax.check_model(case.model, xs, ys, trials=16) is None


@every_model
def test_fit_brackets_the_optimum_of_a_qp_solver(case):
    rng = np.random.default_rng(2)
    xs, ys = case.sample(rng, 30, np.float32)
    weights = np.append(rng.uniform(0.5, 2, 29), 0)
    for lam in (1.0, 0.03):
        result = ssvmjax.fit(case.model, xs, ys, lam=lam, sample_weight=weights)
        optimum = reference.optimum(case, xs, ys, lam, weights)
        value = reference.objective(case, result.params, xs, ys, lam, weights)
        assert result.converged
        assert result.primal == pytest.approx(value, rel=1e-5)
        assert optimum * (1 - 1.01e-3) <= result.dual <= optimum * (1 + 1e-5)
        assert optimum * (1 - 1e-5) <= result.primal <= optimum * (1 + 1.01e-3)


@every_decoder
def test_decoder_matches_enumeration(case, dtype):
    rng = np.random.default_rng(3)
    draws = [
        np.zeros,
        lambda shape: rng.integers(-1, 2, shape),
        lambda shape: rng.normal(size=shape),
        lambda shape: 1e-6 * rng.normal(size=shape),
        lambda shape: 1e6 * rng.normal(size=shape),
    ]
    variants = [
        case.problems(rng, lambda s, draw=draw: np.asarray(draw(s), dtype)) for draw in draws
    ]
    decode = jax.jit(lambda problem: case.decoder(**problem))
    for problems in zip(*variants, strict=True):
        mapped = jax.vmap(decode)(jax.tree.map(lambda *leaves: np.stack(leaves), *problems))
        for row, problem in enumerate(problems):
            outputs = list(case.outputs(**problem))
            scores = np.array([case.score(y, **problem) for y in outputs], float)
            for y in jax.device_get((decode(problem), mapped[row])):
                assert among(y, outputs)
                slack = 20 * np.finfo(dtype).eps * np.abs(scores).max()
                assert case.score(y, **problem) >= scores.max() - slack
