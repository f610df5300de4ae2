"""The suite that every latent model runs. The cases are in `tests/support/cases`."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssvmjax
from tests.support import reference
from tests.support.cases import collect
from tests.support.helpers import SCALES, among, close
from tests.support.reference import flat

CASES = collect("LATENT_MODELS")
every_model = pytest.mark.parametrize("case", CASES, ids=lambda c: c.name)


def enumerated(case, x, y):
    """For every output: its joint feature, its loss, and whether it explains `y`."""
    rows = [
        (flat(case.feature(x, output)), case.loss(x, y, output), case.explains(y, output))
        for output in case.outputs(x)
    ]
    return map(np.array, zip(*rows, strict=True))


def latent_objective(case, params, xs, ys, lam, weights):
    w, hinges = flat(params), []
    for x, y in zip(xs, ys, strict=True):
        phi, losses, explains = enumerated(case, x, y)
        hinges.append(np.max(phi @ w + losses) - np.max(phi[explains] @ w))
    return lam / 2 * w @ w + np.mean(weights * np.array(hinges))


@every_model
def test_the_three_inference_problems_match_enumeration(case):
    rng, model = np.random.default_rng(0), case.model
    xs, ys = case.sample(rng, 10, np.float32)
    tables = [list(enumerated(case, x, y)) for x, y in zip(xs, ys, strict=True)]
    draws = [reference.random_params(model, rng, np.float32, scale) for scale in SCALES]
    draws += [jax.tree.map(f, draws[2]) for f in (np.round, lambda v: -np.abs(v))]
    for params in draws:
        w = flat(params)
        tolerance = close(np.float32, np.abs(w).max())
        predicted = zip(*ssvmjax.latent.predict(model, params, xs), strict=True)
        violated = zip(*ssvmjax.latent.most_violated(model, params, xs, ys), strict=True)
        completed = ssvmjax.latent.complete(model, params, xs, ys)
        plain = ssvmjax.predict(model, params, xs)
        answers = zip(xs, ys, tables, predicted, violated, completed, plain, strict=True)
        for x, y, (phi, losses, explains), best, worst, h, bare in answers:
            outputs = case.outputs(x)
            assert among(best, outputs)
            assert among(worst, outputs)
            assert np.array_equal(bare, best[0])
            assert_allclose(flat(case.feature(x, best)) @ w, np.max(phi @ w), **tolerance)
            value = flat(case.feature(x, worst)) @ w + case.loss(x, y, worst)
            assert_allclose(value, np.max(phi @ w + losses), **tolerance)
            assert among(h, [output[1] for output in outputs if case.explains(y, output)])
            assert_allclose(
                flat(case.feature(x, (y, h))) @ w, np.max(phi[explains] @ w), **tolerance
            )


@every_model
def test_the_latent_hinge_and_its_gradient_match_enumeration(case, dtype):
    rng, model = np.random.default_rng(1), case.model
    xs, ys = case.sample(rng, 10, dtype)
    (bucket,) = ssvmjax.pack(model, xs, ys).buckets
    hinge = jax.value_and_grad(lambda w, x, y: ssvmjax.hinge(model, model.scores(w, x), x, y))
    batched = jax.jit(jax.vmap(hinge, (None, 0, 0)))
    tables = [list(enumerated(case, x, y)) for x, y in zip(xs, ys, strict=True)]
    for scale in SCALES:
        params = reference.random_params(model, rng, dtype, scale)
        w, tolerance = flat(params), close(dtype, scale)
        values, grads = jax.device_get(batched(params, bucket.x, bucket.y))
        assert values.dtype == dtype
        for i, (phi, losses, explains) in enumerate(tables):
            augmented, true = phi @ w + losses, np.where(explains, phi @ w, -np.inf)
            assert_allclose(values[i], augmented.max() - true.max(), **tolerance)
            worst, best = (phi[np.isclose(v, v.max(), **tolerance)] for v in (augmented, true))
            grad = flat(jax.tree.map(lambda leaf, i=i: leaf[i], grads))
            assert np.isclose(worst[:, None] - best[None], grad, **close(dtype)).all(axis=2).any()


@pytest.mark.parametrize("case", [c for c in CASES if c.checked], ids=lambda c: c.name)
def test_checker_passes(case):
    xs, ys = case.sample(np.random.default_rng(2), 2, np.float32)
    assert ssvmjax.check_model(case.model, xs, ys, outputs=case.outputs, trials=16) is None


@every_model
def test_fit_ends_where_a_qp_solver_cannot_improve_on_its_latent_values(case):
    rng, lam = np.random.default_rng(3), 0.05
    xs, ys = case.sample(rng, 20, np.float32)
    weights = np.append(rng.uniform(0.5, 2, 19), 0)
    result = ssvmjax.fit(case.model, xs, ys, lam=lam, sample_weight=weights)
    assert result.converged
    assert result.dual is result.gap is result.certificate is None
    value = latent_objective(case, result.params, xs, ys, lam, weights)
    assert result.primal == pytest.approx(value, rel=1e-5)
    objectives = [record.objective for record in result.history]
    assert objectives == sorted(objectives, reverse=True)

    (latent,) = jax.device_get(result.state.latent)
    sizes = map(np.shape, (case.outputs(x)[0][1] for x in xs))
    truths = [(y, h[tuple(map(slice, size))]) for y, h, size in zip(ys, latent, sizes, strict=True)]
    convex = dataclasses.replace(case, loss=lambda x, truth, y: case.loss(x, truth[0], y))
    optimum = reference.optimum(convex, xs, truths, lam, weights)
    assert optimum * (1 - 1e-5) <= result.primal <= optimum * (1 + 5e-3)
