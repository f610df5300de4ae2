"""The latent and the sparse forms of `custom`, and CCCP from pure calls."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax.latent import complete_data
from ssvmjax.utils import trees
from tests.support import reference
from tests.support.hashed import COMPLETED, PLAIN, D, best_truths, hashed, sample
from tests.support.reference import flat

W = np.random.default_rng(1).normal(size=D).astype(np.float32)


def latent_objective(w, xs, ys, lam):
    return reference.objective(COMPLETED, w, xs, best_truths(w, xs, ys), lam)


@pytest.mark.parametrize("xp", [jnp, np], ids=["jax", "numpy"])
@pytest.mark.parametrize(("sparse", "latent"), [(True, False), (False, True), (True, True)])
def test_the_objective_matches_enumeration(xp, sparse, latent):
    xs, ys = sample(6, (1, 3) if xp is np else (2,))
    data = ssvmjax.pack(hashed(xp, sparse=sparse, latent=latent), xs, ys)
    found = jax.jit(ssvmjax.primal)({"weights": W} if sparse else W, data, 0.1)
    plain = reference.objective(PLAIN, W, xs, ys, 0.1)
    assert found == pytest.approx(latent_objective(W, xs, ys, 0.1) if latent else plain)


def test_a_sparse_model_takes_no_memory_for_unused_columns():
    (xs, ys), model = sample(40), hashed(jnp, sparse=True, latent=False, size=1 << 20)
    state = jax.eval_shape(ssvmjax.solvers.bcfw().init, ssvmjax.pack(model, xs, ys), 0.1)
    assert trees.n_bytes(state.blocks) == 4 * len(xs) * (xs[0].size + 2)


def test_a_sparse_latent_model_in_numpy_trains_and_predicts():
    def as_row(x, y, h):
        return scipy.sparse.csr_array(np.bincount(x[h, y], minlength=D)[None])

    xs, ys = sample(6, (1, 3))
    model = hashed(np, sparse=True, latent=True, joint_feature=as_row)
    solver = ssvmjax.solvers.bcfw(accelerate=False)
    result = ssvmjax.fit(model, xs, ys, lam=1.0, tol=0.01, solver=solver)
    w = flat(result.params)
    assert result.primal == pytest.approx(latent_objective(w, xs, ys, 1.0), rel=1e-5)
    truths = zip(ys, result.state.latent[0].tolist(), strict=True)
    assert result.primal <= 1.011 * reference.optimum(COMPLETED, xs, list(truths), 1.0)
    labels, items = ssvmjax.latent.predict(model, {"weights": W}, xs)
    assert (3 * items + labels).tolist() == [W[x].sum(axis=2).argmax() for x in xs]


def test_the_rounds_of_a_jitted_cccp_solve_their_problem_and_descend():
    (xs, ys), model = sample(12), hashed(jnp, sparse=True, latent=True)

    @jax.jit
    def train(x, y):
        data = ssvmjax.Data.from_arrays(model, x, y)

        def one_round(params, _):
            solution = ssvmjax.solve(complete_data(data, params), 0.1, params=params)
            return solution.params, (params["weights"], solution.primal)

        return jax.lax.scan(one_round, {"weights": W}, length=3)[1]

    starts, objectives = jax.device_get(train(np.array(xs), ys))
    optimum = reference.optimum(COMPLETED, xs, best_truths(W, xs, ys), 0.1)
    assert_allclose(objectives[0], optimum, rtol=1.1e-3)
    assert objectives[2] <= objectives[1] <= latent_objective(starts[1], xs, ys, 0.1) + 1e-6
    assert objectives[1] < objectives[0]


@pytest.mark.parametrize("xp", [jnp, np], ids=["jax", "numpy"])
def test_the_first_latent_values_are_the_users(xp):
    xs, ys = sample(6)
    model = hashed(xp, sparse=True, latent=True, initial_latent=lambda x, y: y % 2)
    completed = jax.jit(complete_data)(ssvmjax.pack(model, xs, ys))
    assert completed.buckets[0].y[1].tolist() == (ys % 2).tolist()
    with pytest.raises(TypeError, match="completed already"):
        complete_data(completed)


def test_an_index_that_is_not_listed_gives_nan_in_jax():
    model = hashed(jnp, sparse=True, latent=False, columns=lambda x: x[0])
    x = np.arange(12).reshape(2, 3, 2)
    assert np.isnan(jax.jit(model.parts)(x, 0)).all()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"columns": lambda x: x[0]}, ValueError, "example 0: .*index .* that `columns` lists"),
        ({"columns": lambda x: x / 2}, TypeError, "columns must return integer indices"),
        ({"columns": None}, TypeError, "custom needs `columns`"),
        ({"columns": 3}, TypeError, "columns must be a function"),
        ({"size": (D, 2)}, ValueError, "params_shape must be one number"),
        ({"joint_feature": lambda x, y: np.ones(D)}, TypeError, "must return an ssvmjax.Sparse"),
        ({"joint_feature": lambda x, y: ssvmjax.Sparse(x, [1])}, ValueError, "a value for each"),
        ({"joint_feature": lambda x, y: ssvmjax.Sparse(x, np.nan)}, ValueError, "that is NaN"),
        ({"initial_latent": lambda x, y: 0}, TypeError, "needs `complete` too"),
    ],
)
def test_a_faulty_function_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        ssvmjax.pack(hashed(np, sparse=True, latent=False, **changes), *sample(2))


def test_misuse_of_a_latent_model_is_named():
    xs, ys = sample(2)
    with pytest.raises(TypeError, match=r"example 0: .*decode must return a pair \(y, h\)"):
        ssvmjax.predict(hashed(np, sparse=False, latent=True, decode=lambda w, x: 0), W, xs)
    model = hashed(np, sparse=False, latent=True)
    with pytest.raises(ValueError, match=r"runs in NumPy.*ssvmjax.pack"):
        ssvmjax.Data.from_arrays(model, xs, ys)
    with pytest.raises(TypeError, match="complete_data"):
        ssvmjax.solve(ssvmjax.pack(model, xs, ys), 1.0)
