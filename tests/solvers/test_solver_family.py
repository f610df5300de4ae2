"""The cutting plane, Frank-Wolfe, exponentiated gradient, the perceptron and BCFW's options."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax.solvers import bcfw, cutting_plane, frank_wolfe, lbfgs, oeg, perceptron
from ssvmjax.solvers.acceleration import schedule
from tests.support import reference
from tests.support.cases import problem, user_models
from tests.support.helpers import scanned
from tests.support.reference import flat

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("name", "solver"),
    [
        ("chain-sparse", cutting_plane()),
        ("custom-numpy", cutting_plane()),
        ("multiclass", cutting_plane(max_planes=4)),
        ("chain-constrained", frank_wolfe()),
        ("chain-sparse", oeg()),
        ("chain-constrained", oeg()),
        ("binary", oeg()),
        ("multiclass", bcfw(accelerate=False, average=False, gap_sampling=True)),
        ("own-class", bcfw(gap_sampling=True, cache_size=2)),
        ("chain-sparse", bcfw(cache_size=3, batch_size=4)),
    ],
    ids=str,
)
def test_solver_brackets_the_optimum_of_a_qp_solver(name, solver):
    case, xs, ys = problem(name, 30)
    weights = np.linspace(0, 2, 30)
    for lam in (1.0, 0.1):
        result = ssvmjax.fit(
            case.model, xs, ys, lam=lam, solver=solver, sample_weight=weights, max_passes=10_000
        )
        optimum = reference.optimum(case, xs, ys, lam, weights)
        value = reference.objective(case, result.params, xs, ys, lam, weights)
        assert result.converged
        assert optimum * (1 - 1.01e-3) <= result.dual <= optimum * (1 + 1e-5)
        assert result.primal == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("solver", [cutting_plane(max_planes=4), frank_wolfe(), oeg()], ids=str)
def test_float32_dual_stays_below_the_optimum_on_hard_problems(solver):
    case, xs, ys = problem("multiclass", 30)
    for scale, lam in ((1, 1e-5), (1e4, 1.0), (1e-3, 1e-3)):
        scaled = xs * np.float32(scale)
        result = ssvmjax.fit(case.model, scaled, ys, lam=lam, tol=None, solver=solver)
        optimum = reference.optimum(case, scaled.astype(float) / scale, ys, lam / scale**2)
        assert 0 <= result.dual <= optimum * (1 + 1e-5)


@pytest.mark.parametrize(
    ("solver", "surrogate"),
    [
        (cutting_plane(), "zero_one"),
        (frank_wolfe(), "slack_rescaled"),
        (lbfgs(), "crf"),
        (oeg(), "hinge"),
        (perceptron(), "hinge"),
        (bcfw(gap_sampling=True, cache_size=2), "hinge"),
    ],
    ids=str,
)
def test_passes_run_under_scan_and_vmap_and_keep_float32(solver, surrogate, x64):
    case, xs, ys = problem("chain-sparse", 4)
    data = ssvmjax.pack(case.model, xs, ys, surrogate=surrogate)

    def train(lam):
        def one_pass(state, key):
            return solver.run_pass(state, data, key), None

        state, _ = jax.lax.scan(one_pass, solver.init(data, lam), jax.random.split(KEY))
        return solver.params(state, data), solver.dual(state)

    shapes = jax.eval_shape(jax.vmap(train), np.array([1.0, 0.1]))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(shapes)} == {"float32"}


@pytest.mark.parametrize("solver", [bcfw(), bcfw(cache_size=2), oeg(), perceptron()], ids=str)
def test_a_skipped_index_leaves_the_first_example_alone(solver):
    case, xs, ys = problem("multiclass", 5)
    data, step = ssvmjax.pack(case.model, xs, ys), jax.jit(solver.step)
    state, _ = step(jax.jit(solver.init)(data, 0.1), data, 0)
    assert np.array_equal(flat(step(state, data, -1)[0]), flat(state))


def most_violated(case, xs, ys, w):
    """The mean psi and the mean loss of the most violated outputs, by enumeration."""
    tables = [reference.planes(case, x, y) for x, y in zip(xs, ys, strict=True)]
    rows = [np.column_stack(table)[np.argmax(table[1] - table[0] @ w)] for table in tables]
    mean = np.mean(rows, axis=0)
    return mean[:-1], mean[-1]


def iterates(solver, case, xs, ys, lam, passes):
    """The weights and the dual before each pass, from a random guess so that nothing ties."""
    data = ssvmjax.pack(case.model, xs, ys)
    guess = reference.random_params(case.model, np.random.default_rng(0), np.float64, 0.1)
    state, run_pass = solver.init(data, lam, params=guess), jax.jit(solver.run_pass)
    for _ in range(passes):
        yield flat(solver.params(state, data)), float(solver.dual(state))
        state = run_pass(state, data, KEY)


def test_a_frank_wolfe_step_on_the_dual_is_a_subgradient_step_on_the_primal(x64):
    case, xs, ys = problem("multiclass", 30, np.float64)
    lam = 0.2
    _, *steps = iterates(frank_wolfe(), case, xs, ys, lam, 12)
    for (w, dual), (following, _) in itertools.pairwise(steps):
        psi, loss = most_violated(case, xs, ys, w)
        subgradient, gap = lam * w - psi, lam / 2 * w @ w + loss - psi @ w - dual
        assert_allclose(
            following, w - min(gap / (subgradient @ subgradient), 1 / lam) * subgradient
        )


def test_the_cutting_plane_iterate_is_the_fully_corrective_frank_wolfe_one(x64):
    """Frank-Wolfe's corners, from enumeration, with SciPy maximising the dual on their hull."""
    case, xs, ys = problem("multiclass", 30, np.float64)
    lam = 0.2
    (w, _), *steps = iterates(cutting_plane(), case, xs, ys, lam, 12)
    corners, losses = [0 * w], [0.0]

    def negated_dual(alpha):
        w = alpha @ corners
        return lam / 2 * w @ w - alpha @ losses, lam * np.array(corners) @ w - losses

    for found, dual in steps:
        psi, loss = most_violated(case, xs, ys, w)
        corners.append(psi / lam)
        losses.append(loss)
        best = scipy.optimize.minimize(
            negated_dual,
            np.eye(len(losses))[0],
            jac=True,
            bounds=[(0, 1)] * len(losses),
            constraints={"type": "eq", "fun": lambda alpha: alpha.sum() - 1},
            tol=1e-15,
        )
        w = best.x @ corners
        assert_allclose(found, w, atol=1e-6)
        assert dual == pytest.approx(-best.fun)


def test_a_full_bundle_never_lowers_the_dual(x64):
    case, xs, ys = problem("multiclass", 30, np.float64)
    duals = [dual for _, dual in iterates(cutting_plane(max_planes=2), case, xs, ys, 0.2, 40)]
    assert np.diff(duals).min() > 0


def test_planes_are_reused_for_another_lam_but_not_for_other_weights():
    case, xs, ys = problem("multiclass", 30)
    fit = functools.partial(ssvmjax.fit, case.model, xs, ys, solver=cutting_plane())
    earlier = fit(lam=0.1)
    assert fit(lam=0.09, warm_start=earlier).passes < fit(lam=0.09).passes / 2
    weights = np.linspace(0, 0.5, 30)
    result = fit(lam=0.1, warm_start=earlier, sample_weight=weights)
    assert result.primal == pytest.approx(reference.optimum(case, xs, ys, 0.1, weights), rel=1.1e-3)


def test_oeg_never_lowers_the_dual_whatever_its_indices():
    case, xs, ys = problem("multiclass", 12)
    data, solver = ssvmjax.pack(case.model, xs, ys), oeg()

    def step(state, indices):
        state = solver.end_pass(solver.step(state, data, indices)[0], data)
        return state, solver.dual(state)

    order = np.random.default_rng(0).integers(-2, 14, size=(1000, 4))
    _, duals = jax.lax.scan(step, solver.init(data, 0.1), order)
    assert np.diff(duals).min() >= -1e-6
    assert duals[-1] == pytest.approx(reference.optimum(case, xs, ys, 0.1), rel=0.01)


def test_the_perceptron_is_that_of_collins(x64):
    case, xs, ys = problem("multiclass-sparse-costs", 9, np.float64)
    data, order = ssvmjax.pack(case.model, xs, ys), np.tile(np.arange(9), 3)
    w, seen = flat(case.model.init()), []
    for i in order:
        psi, _ = reference.planes(case, xs[i], ys[i])
        w = w + psi[np.argmin(np.round(psi @ w, 9))]
        seen.append(w)
    state, _ = scanned(perceptron(), data, 1.0, order)
    assert_allclose(flat(perceptron(average=False).params(state, data)), w, atol=1e-9)
    assert_allclose(flat(perceptron().params(state, data)), np.mean(seen, axis=0), atol=1e-9)


def test_fit_returns_the_perceptrons_weights_though_zero_has_a_lower_objective():
    case, xs, _ = problem("chain", 30)
    teacher = reference.random_params(case.model, np.random.default_rng(0), np.float32)
    ys, solver = ssvmjax.predict(case.model, teacher, xs), perceptron(average=False)
    result = ssvmjax.fit(case.model, xs, ys, lam=1.0, solver=solver, tol=None, max_passes=200)
    assert np.array_equal(flat(ssvmjax.predict(case.model, result.params, xs)), flat(ys))
    assert result.primal > reference.objective(case, case.model.init(), xs, ys, 1.0)
    assert result.dual is None


def test_gap_sampling_follows_the_gaps_and_refreshes_them_all():
    gaps = np.repeat(np.array([0, 1, 3], np.float32), [1001, 4000, 4000])
    rounds = jax.jit(jax.vmap(schedule.draw, (None, None, 0, None)))
    refresh, sampled = (
        rounds(gaps, p, np.arange(schedule.SAMPLING_ROUNDS), KEY).sum(axis=0) for p in (0, 1)
    )
    assert (refresh == 1).all()
    assert (sampled.sum(), sampled[gaps == 0].sum()) == (len(gaps), 0)
    assert sampled[gaps == 3].sum() / sampled[gaps == 1].sum() == pytest.approx(3, rel=0.1)


def test_the_cache_spares_the_oracle():
    case, xs, ys = problem("custom-numpy", 60)
    calls = []

    def counted(*arguments):
        calls[-1] += 1
        return user_models.functions(np)["loss_augmented_decode"](*arguments)

    model = dataclasses.replace(case.model, augmented_decoder=counted)
    for cache_size in (0, 4):
        calls.append(0)
        solver = bcfw(accelerate=False, cache_size=cache_size)
        result = ssvmjax.fit(model, xs, ys, tol=None, max_passes=20, check_every=20, solver=solver)
        assert result.gap < 0.2 * result.primal
    assert calls[1] < 0.9 * calls[0]


def test_misuse_is_named():
    case, xs, ys = problem("multiclass", 4)
    data, solver = ssvmjax.pack(case.model, xs, ys), cutting_plane()
    with pytest.raises(TypeError, match=r"all the examples at once.*run_pass"):
        solver.step(None, data, 0)
    for build, option, value in (
        (cutting_plane, "max_planes", 1),
        (lbfgs, "memory_size", 0),
        (bcfw, "cache_size", -1),
        (perceptron, "batch_size", 0),
    ):
        with pytest.raises(ValueError, match=f"{option} must be at least"):
            build(**{option: value})
