"""The marginals, the entropy and the samples of every model that has marginals, by enumeration."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax.core.ragged import pad_arrays
from tests.support import reference
from tests.support.cases import collect
from tests.support.distributions import assert_drawn_from, describe
from tests.support.reference import flat

CASES = [c for c in collect("MODELS") + collect("LATENT_MODELS") if hasattr(c.model, "marginals")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_entropy_and_samples_match_enumeration(case):
    """On an example that is padded, with scores that tie, random ones, and a part forbidden."""
    rng, model = np.random.default_rng(0), case.model
    xs, ys = case.sample(rng, 6, np.float32)
    (bucket,) = ssvmjax.pack(model, xs, ys).buckets
    counts = [len(list(case.outputs(x))) for x in xs]
    number = counts.index(sorted(set(counts))[-2:][0])
    x = jax.tree.map(lambda leaf: np.asarray(leaf)[number], bucket.x)
    score = jax.jit(model.scores)
    like = jax.eval_shape(model.decode, score(model.init(), x), x)
    listed = list(case.outputs(xs[number]))
    is_latent = hasattr(model, "complete")
    outputs = [y[1] if is_latent else y for y in listed]
    like = like[1] if is_latent else like
    padded = pad_arrays([np.asarray(y, np.int32) for y in outputs], like.shape)
    as_output = (lambda h: (h, h)) if is_latent else (lambda y: y)
    find_parts = jax.jit(jax.vmap(lambda y: model.parts(x, as_output(y))))
    real = tuple(map(slice, np.shape(outputs[0])))

    @jax.jit
    def measure(scores):
        return model.marginals(scores, x), ssvmjax.entropy(model, scores, x)

    @jax.jit
    def draw(key, scores):
        y = ssvmjax.sample(key, model, scores, x)
        return y[1] if is_latent else y

    parts = np.column_stack(
        [np.reshape(v, (len(padded), -1)) for v in jax.tree.leaves(find_parts(padded))]
    )
    for scale, forbids in ((0.0, False), (0.5, False), (0.5, True)):
        params = reference.random_params(model, rng, np.float32, scale)
        totals = np.array([flat(case.feature(xs[number], y)) @ flat(params) for y in listed])
        scores, unravel = jax.flatten_util.ravel_pytree(score(params, x))
        if forbids:
            part = np.flatnonzero((parts != 0).any(axis=0) & (parts == 0).any(axis=0))[-1]
            scores, totals = scores.at[part].set(-np.inf), np.where(parts[:, part], -np.inf, totals)
        log_z, chances, entropy = describe(totals)
        (found, expected), found_entropy = measure(scores := unravel(scores))
        assert_allclose([found, found_entropy], [log_z, entropy], atol=2e-5)
        assert_allclose(flat(expected), chances @ parts, atol=2e-5)
        if scale:
            is_ragged = len({np.shape(y) for y in outputs}) > 1
            assert_drawn_from(
                draw,
                padded if is_ragged else outputs,
                chances,
                scores,
                crop=() if is_ragged else real,
            )


def test_a_model_without_marginals_says_so():
    model = ssvmjax.models.matching(1)
    with pytest.raises(TypeError, match=r"no `marginals`.*no entropy"):
        ssvmjax.entropy(model, np.zeros((2, 2)), np.zeros((2, 2, 1)))
    with pytest.raises(TypeError, match=r"no `marginals`.*no samples"):
        ssvmjax.sample(jax.random.key(0), model, np.zeros((2, 2)), np.zeros((2, 2, 1)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_entropy_is_the_same_whether_the_scores_are_learnt_or_fixed(case):
    rng, model = np.random.default_rng(0), case.model
    (bucket,) = ssvmjax.pack(model, *case.sample(rng, 1, np.float32)).buckets
    x = jax.tree.map(lambda leaf: np.asarray(leaf)[0], bucket.x)

    @jax.jit
    def measure(params):
        scores, shifted = model.scores(params, x), ssvmjax.models.with_offsets(model)
        zeros, offset = jax.tree.map(jax.numpy.zeros_like, scores), ssvmjax.models.Offset(x, scores)
        return ssvmjax.entropy(shifted, zeros, offset), ssvmjax.entropy(model, scores, x)

    assert_allclose(*measure(reference.random_params(model, rng, np.float32, 0.5)), atol=2e-5)
