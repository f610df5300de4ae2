"""`custom(axes=...)` against the same functions on examples that are not padded."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ssvmjax
from tests.support import reference
from tests.support.cases import user_models
from tests.support.hashed import COMPLETED, LABELS, PLAIN, D, best_truths, hashed, sample

W = np.random.default_rng(1).normal(size=D).astype(np.float32)


def padded_hashed(*, sparse, latent):
    """`hashed` with masks. Its padding holds the index 0, which would count if it were read."""

    def joint_feature(x, y, *rest):
        *h, real = rest
        counts = jnp.arange(len(x)) == h[0] if latent else real["items"]
        row = ssvmjax.Sparse(x[:, y], jnp.outer(counts, jnp.ones(2)))
        return row if sparse else jnp.zeros(D).at[row.indices].add(row.values)

    def score_items(w, x, real):
        return jnp.where(real["items"][:, None], w[x].sum(axis=2), -jnp.inf if latent else 0)

    def decode(w, x, real, costs=0):
        table = score_items(w, x, real)
        h, y = divmod(((table if latent else table.sum(axis=0)) + costs).argmax(), LABELS)
        return (y, h) if latent else y

    def decode_augmented(w, x, y_true, real):
        costs = jnp.arange(LABELS) != y_true
        return decode(w, x, real, costs[None] if latent else costs)

    def complete(w, x, y_true, real):
        return score_items(w, x, real)[:, y_true].argmax()

    return ssvmjax.models.custom(
        params_shape=D,
        joint_feature=joint_feature,
        loss=lambda x, y_true, y, *_: y_true != y,
        decode=decode,
        loss_augmented_decode=decode_augmented,
        complete=complete if latent else None,
        columns=(lambda x, real: x) if sparse else None,
        axes={"x": f"items {LABELS} 2"},
    )


def subset_feature(x, y, real):
    return (y * real["rows"]) @ x


def subset_loss(x, y_true, y, real):
    return jnp.sum((y != y_true) & real["rows"])


def subset_decode(w, x, real):
    return (x @ w > 0).astype(int)


def subset_augmented(w, x, y_true, real):
    return (x @ w + 1 - 2 * y_true > 0).astype(int)


def subset(**changes):
    arguments = {
        "params_shape": 3,
        "joint_feature": subset_feature,
        "loss": subset_loss,
        "decode": subset_decode,
        "loss_augmented_decode": subset_augmented,
        "axes": {"x": "rows 3", "y": "rows"},
    }
    return ssvmjax.models.custom(**arguments | changes)


@pytest.mark.parametrize("latent", [False, True], ids=["convex", "latent"])
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_padding_changes_neither_the_objective_nor_a_prediction(sparse, latent):
    model, (xs, ys) = padded_hashed(sparse=sparse, latent=latent), sample(9, (1, 4, 2))
    params = {"weights": W} if sparse else W
    case, truths = (COMPLETED, best_truths(W, xs, ys)) if latent else (PLAIN, ys)
    wanted = reference.objective(case, W, xs, truths, 0.1)
    assert ssvmjax.objective(model, params, xs, ys, lam=0.1) == pytest.approx(wanted)
    unpadded = hashed(np, sparse=False, latent=latent)
    predict = ssvmjax.latent.predict if latent else ssvmjax.predict
    np.testing.assert_array_equal(predict(model, params, xs), predict(unpadded, W, xs))


def test_a_hundred_sizes_compile_a_handful_of_programs(compilations):
    rng, w = np.random.default_rng(0), np.float32([1, -2, 3])
    xs = [rng.normal(size=(size, 3)).astype(np.float32) for size in range(1, 101)]
    ys = [(x @ w > 0).astype(int) for x in xs]
    assert len(ssvmjax.pack(subset(), xs, ys, bucket=True).buckets) == 1
    compilations.clear()
    for x, y in zip(xs, ys, strict=True):
        assert ssvmjax.predict(subset(), w, [x])[0].tolist() == y.tolist()
    assert len(compilations) <= 4


def test_a_fit_reaches_the_optimum_of_the_unpadded_problem():
    xs, ys = user_models.sample(np.random.default_rng(0), 12, np.float32)
    model = pickle.loads(pickle.dumps(subset()))
    optimum = reference.optimum(user_models.MODELS[0], xs, ys, 0.5)
    assert ssvmjax.fit(model, xs, ys, lam=0.5).primal == pytest.approx(optimum, rel=1.1e-3)
    assert jax.jit(model.loss)(xs[1], ys[1], 1 - ys[1]) == 3  # a bare input has no padding


def test_a_latent_value_is_cut_to_its_axes():
    model = subset(
        joint_feature=lambda x, y, h, real: subset_feature(x, h, real),
        loss=lambda x, y_true, y, h, real: y != y_true,
        decode=lambda w, x, real: (jnp.any(x @ w > 0), subset_decode(w, x, real)),
        complete=lambda w, x, y_true, real: y_true * subset_decode(w, x, real),
        axes={"x": "rows 3", "h": "rows"},
    )
    labels, chosen = ssvmjax.latent.predict(model, [1.0, 0, 0], [np.eye(3), -np.eye(3)[:2]])
    assert (labels.tolist(), [h.tolist() for h in chosen]) == ([1, 0], [[1, 0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, r"example 1: y has shape \(3,\), but its axes are 'rows', and rows is 2"),
        ({"axes": {"x": "rows 4", "y": "rows"}}, r"example 0: x has shape \(2, 3\), .* 'rows 4'"),
        ({"axes": {"x": "rows 3"}}, r"example 0: y has shape \(2,\), but its axes are ''"),
        ({"axes": {"x": "rows 3", "y": "items"}}, "'items' for an output, but x has no such"),
        ({"axes": {"x": "rows _", "y": "rows"}}, "needs the size of an axis that is not padded"),
        ({"axes": {"x": "rows 3", "h": "rows"}}, r"no keys but \['x', 'y'\]"),
        ({"axes": {"x": ("rows", 3)}}, "must hold a string"),
        ({"numpy": True}, "axes is for JAX functions"),
    ],
)
def test_misuse_of_axes_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ssvmjax.pack(subset(**changes), [np.ones((2, 3))] * 2, [[0, 1], [0, 1, 1]])
