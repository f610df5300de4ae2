"""`init` and `step` inside a caller's own jit, scan and vmap."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax.solvers import bcfw, subgradient
from tests.support import reference
from tests.support.cases import problem
from tests.support.helpers import scanned
from tests.support.reference import flat


@pytest.mark.parametrize("name", ["chain", "chain-sparse"])
def test_plain_bcfw_is_the_published_algorithm(name, x64):
    """Algorithm 4 of Lacoste-Julien et al., with a weight vector for each example."""
    case, xs, ys = problem(name, 6, np.float64)
    data, solver, lam, n = ssvmjax.pack(case.model, xs, ys), bcfw(accelerate=False), 0.1, len(ys)
    step, state = jax.jit(solver.step), solver.init(data, lam)
    size = len(flat(state.w))
    w_blocks, l_blocks, average = np.zeros((n, size)), np.zeros(n), np.zeros(size)
    for k, i in enumerate(np.random.default_rng(0).integers(n, size=40)):
        state, info = step(state, data, i)
        w, (psi, losses) = w_blocks.sum(axis=0), reference.planes(case, xs[i], ys[i])
        assert_allclose(info.hinge, [np.max(losses - psi @ w)], atol=1e-9)
        # On a tie the paper allows any of the most violated outputs.
        options = []
        for j in np.flatnonzero(np.isclose(losses - psi @ w, info.hinge[0])):
            dw, dl = psi[j] / (lam * n) - w_blocks[i], losses[j] / n - l_blocks[i]
            gamma = np.clip((dl - lam * dw @ w) / (lam * dw @ dw + 1e-300), 0, 1)
            options.append(
                (gamma * dw, gamma * dl, average + 2 / (k + 2) * (w + gamma * dw - average))
            )
        ours = flat(solver.params(state, data))
        dw, dl, average = min(options, key=lambda option: np.abs(option[2] - ours).max())
        w_blocks[i] += dw
        l_blocks[i] += dl
        assert_allclose(ours, average, atol=1e-9)
    dual = l_blocks.sum() - lam / 2 * np.sum(w_blocks.sum(axis=0) ** 2)
    assert solver.dual(solver.end_pass(state, data)) == pytest.approx(dual)


def test_the_classical_schedule_is_sgd_with_step_one_over_lam_k(x64):
    case, xs, ys = problem("binary-sparse", 12, np.float64)
    data, lam, order = ssvmjax.pack(case.model, xs, ys), 0.13, np.tile(np.arange(12), 3)
    results = [
        solver.params(scanned(solver, data, lam, order)[0], data)
        for solver in (subgradient(), subgradient(optax.sgd(lambda k: 1 / (lam * (k + 1.0)))))
    ]
    assert_allclose(flat(results[0]), flat(results[1]), rtol=1e-5)


def test_steps_alone_solve_the_original_problem():
    case, xs, ys = problem("multiclass", 30)
    data, solver = ssvmjax.pack(case.model, xs, ys), bcfw()
    state, _ = scanned(solver, data, 0.1, np.random.default_rng(0).integers(30, size=20_000))
    value = ssvmjax.primal(solver.params(state, data), data, 0.1)
    assert value == pytest.approx(reference.optimum(case, xs, ys, 0.1), rel=2e-3)


@pytest.mark.parametrize("name", ["multiclass", "chain-sparse"])
def test_batches_never_lower_the_dual_whatever_their_indices(name):
    case, xs, ys = problem(name, 12)
    xs, ys = [xs[i % 3 + 1] for i in range(12)], [ys[i % 3 + 1] for i in range(12)]
    data, solver = ssvmjax.pack(case.model, xs, ys), bcfw(accelerate=False)

    def step(state, indices):
        state = solver.end_pass(solver.step(state, data, indices)[0], data)
        return state, solver.dual(state)

    order = np.random.default_rng(0).integers(-2, 14, size=(400, 8))  # repeats, and out of range
    _, duals = jax.lax.scan(step, solver.init(data, 0.1), order)
    optimum = reference.optimum(case, xs, ys, 0.1)
    assert np.diff(duals).min() >= -1e-6
    assert 0.95 * optimum <= duals[-1] <= optimum * (1 + 1e-5)


@pytest.mark.parametrize("solver", [bcfw(), subgradient(), subgradient(optax.adam(0.1))])
def test_a_skipped_index_changes_nothing(solver):
    case, xs, ys = problem("multiclass", 5)
    data = ssvmjax.pack(case.model, xs, ys)
    states, infos = zip(
        *(
            scanned(solver, data, 0.1, np.array(o))
            for o in ([0, 1, 2, 3, -1, 5], [0, -1, 1, 9, 2, 3])
        ),
        strict=True,
    )
    assert np.array_equal(flat(states[0]), flat(states[1]))
    assert infos[0].hinge[-2:].tolist() == [[0], [0]]


def test_a_sweep_over_lam_is_one_vmap():
    case, xs, ys = problem("chain", 30)
    data, solver, lams = ssvmjax.pack(case.model, xs, ys), bcfw(), np.array([1.0, 0.3, 0.1])

    def train(lam):
        def one_pass(state, key):
            return solver.run_pass(state, data, key), None

        keys = jax.random.split(jax.random.key(0), 100)
        state, _ = jax.lax.scan(one_pass, solver.init(data, lam), keys)
        return ssvmjax.primal(solver.params(state, data), data, lam), solver.dual(state)

    optima = [reference.optimum(case, xs, ys, lam) for lam in lams]
    primals, duals = jax.jit(jax.vmap(train))(lams)
    assert_allclose(primals, optima, rtol=2e-3)
    assert_allclose(duals, optima, rtol=2e-3)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("solver", [bcfw(), bcfw(batch_size=4), subgradient()], ids=str)
def test_a_scanned_step_copies_no_large_buffer(solver, sparse, optimized):
    """Such a copy makes a pass quadratic. It shows in the compiled loop, with no timing."""
    n, width = 211, 5003 if sparse else 6
    x = scipy.sparse.eye_array(5, width, format="csr") if sparse else np.eye(5, width)
    data = ssvmjax.pack(ssvmjax.models.chain(7, width), [x] * n, [np.arange(5)] * n)
    order = np.zeros((9, solver.batch_size or 1), np.int32)
    text = jax.jit(scanned).lower(solver, data, 0.1, order).compile().as_text()
    large = rf"f32\[({n},|5003,|7,5003)[^ ]*"
    bodies = [
        c
        for c in text.split("\n\n")
        if set(re.findall(r"^%\S+", c)) & set(re.findall(r"body=(%[\w.-]+)", text))
    ]
    assert any(re.search(large, body) for body in bodies)
    assert not [m for body in bodies for m in re.findall(rf"\S+ = {large} copy\(", body)]


def test_misuse_is_named():
    case, xs, ys = problem("own-class", 4)
    with pytest.raises(ValueError, match=r"example 0 has shapes.*example 1 has.*bucket=True"):
        ssvmjax.pack(case.model, xs, ys)
    data, solver = ssvmjax.pack(case.model, xs, ys, bucket=True), bcfw()
    with pytest.raises(ValueError, match="lam must be finite and positive"):
        solver.init(data, 0.0)
    with pytest.raises(ValueError, match="2 buckets"):
        solver.step(solver.init(data, 1.0), data, 0)
    with pytest.raises(ValueError, match="vector of integers"):
        solver.step(solver.init(data, 1.0), data, 0.5, bucket=0)


def test_hinge_takes_scores_from_anywhere():
    model, y = ssvmjax.models.chain(2, 1), jnp.array([0, 1, 1])
    scores = {
        "unary": jnp.array([[3.0, 0.0], [0.5, 0.0], [9.0, 0.0]]),
        "transitions": jnp.zeros((2, 2)),
    }
    value, grad = jax.value_and_grad(ssvmjax.hinge, 1)(
        model, scores, ssvmjax.models.Tokens(length=2), y
    )
    assert value == 1.5
    assert grad["unary"].tolist() == [[0, 0], [1, -1], [0, 0]]
    assert grad["transitions"].tolist() == [[1, -1], [0, 0]]


@pytest.mark.parametrize(
    ("solver", "field"),
    [
        (subgradient(), "seen"),
        (ssvmjax.solvers.perceptron(), "steps"),
        (bcfw(accelerate=False), "steps"),
    ],
    ids=["subgradient", "perceptron", "bcfw"],
)
def test_a_count_that_fills_its_type_leaves_the_weights_as_they_are(solver, field):
    case, xs, ys = problem("multiclass", 6)
    data, guess = ssvmjax.pack(case.model, xs, ys), {"weights": np.ones((3, 4), np.float32)}
    state = solver.init(data, 1.0, params=guess)
    count = np.array(np.iinfo(getattr(state, field).dtype).max - 1, getattr(state, field).dtype)
    state = state._replace(**{field: jnp.asarray(count)})
    if field == "seen":
        state = state._replace(total=jax.tree.map(lambda v: v * float(count) / 6, state.total))
    before = flat(solver.params(state, data))
    for seed in range(2):
        state = jax.jit(solver.run_pass)(state, data, jax.random.key(seed))
    assert_allclose(flat(solver.params(state, data)), before, atol=1e-5)
    assert getattr(state, field) > count // 4
