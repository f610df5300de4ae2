"""The interior-point solver, against a QP solver."""

import jax
import numpy as np
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax.solvers import cccp, interior_point
from tests.support import reference
from tests.support.cases import problem
from tests.support.helpers import plain_classifier
from tests.support.stored import MOTIFS


@pytest.mark.parametrize(
    "name", ["binary", "chain-sparse", "chain-constrained", "custom-numpy", "graph-cut", "matching"]
)
def test_it_brackets_the_optimum_of_a_qp_solver(name):
    case, xs, ys = problem(name, 12)
    weights, result = np.linspace(0, 2, 12), None
    for lam in (1.0, 1e-4):
        result = ssvmjax.fit(
            case.model,
            xs,
            ys,
            lam=lam,
            solver=interior_point(),
            sample_weight=weights,
            warm_start=result,
        )
        optimum = reference.optimum(case, xs, ys, lam, weights)
        value = reference.objective(case, result.params, xs, ys, lam, weights)
        assert result.converged
        assert optimum * (1 - 1.01e-3) <= result.dual <= optimum * (1 + 1e-5)
        assert result.primal == pytest.approx(value, rel=1e-4)
        assert (reference.flat(result.params) >= 0)[
            reference.flat(reference.nonnegative(case.model)) > 0
        ].all()


@pytest.mark.parametrize("seed", range(20))
def test_the_default_certifies_any_scale_rank_and_separability(seed):
    rng, size, width = np.random.default_rng(seed), 30, (6, 150)[seed % 2]
    rank, lam = rng.integers(1, 7), 10 ** rng.uniform(-6, 0)
    hidden = rng.normal(size=(size, rank))
    xs = hidden @ rng.normal(size=(rank, width)) * 10 ** rng.uniform(-2, 2, width)
    xs = (xs * 10 ** rng.uniform(-2, 1)).astype(np.float32)
    noise = rng.choice([0, 0.3, 3]) * rng.normal(size=(size, 3))
    ys = np.argmax(hidden @ rng.normal(size=(rank, 3)) + noise, axis=1)
    case = plain_classifier(3, width)
    result = ssvmjax.fit(case.model, xs, ys, lam=lam)
    assert result.converged
    assert result.gap <= 1e-3 * result.primal
    value = reference.objective(case, result.params, xs, ys, lam)
    assert result.primal == pytest.approx(value, rel=1e-3)
    # The QP solver is exact to 1e-10, so it gets an objective of about 1.
    weight = 1 / result.primal
    assert result.dual * weight <= reference.optimum(case, xs, ys, lam * weight, weight) + 1e-5


@pytest.mark.parametrize("seed", range(16))
def test_the_default_certifies_l1_priors_weights_and_units_that_differ_by_1e9(seed):
    rng, size, width = np.random.default_rng(seed), 30, (6, 40)[seed % 2]
    units = 10 ** np.linspace(-3, rng.choice([0, 3, 6, 6]), width)
    xs = rng.normal(size=(size, width))
    ys = np.argmax(xs[:, [0, 3, -1]] + rng.choice([0, 1]) * rng.normal(size=(size, 3)), axis=1)
    case, xs, lam = plain_classifier(3, width), np.float32(xs * units), 10 ** rng.uniform(-6, 0)
    l1 = 10 ** rng.uniform(-4, -1) if seed & 2 else 0.0
    prior = {"weights": np.float32(rng.normal(size=(3, width)) / units)} if seed & 4 else None
    weights = 10 ** rng.uniform(-2, 2, size) if seed & 8 else np.ones(size)
    result = ssvmjax.fit(case.model, xs, ys, lam=lam, l1=l1, prior=prior, sample_weight=weights)
    assert result.converged
    value = reference.objective(case, result.params, xs, ys, lam, weights, l1, prior)
    assert result.primal == pytest.approx(value, rel=1e-3, abs=1e-6)
    factor = 1 / max(value, 1e-6)  # the QP solver is exact to 1e-10
    terms = factor * lam, factor * weights, factor * l1, prior, np.tile(np.maximum(units, 1), 3)
    optimum = reference.optimum(case, xs, ys, *terms) / factor
    assert result.dual <= optimum * (1 + 1e-4) + 1e-9
    assert value <= optimum * (1 + 2e-3) + 1e-6


def test_l1_and_a_prior_give_the_optimum_of_bcfw():
    case, xs, ys = problem("multiclass", 30)
    prior = reference.random_params(case.model, np.random.default_rng(0), np.float32, 0.2)
    options = {"lam": 0.1, "l1": 0.05, "prior": prior, "tol": 1e-4}
    ours, other = (
        ssvmjax.fit(case.model, xs, ys, solver=solver, **options)
        for solver in (interior_point(), ssvmjax.solvers.bcfw())
    )
    assert max(ours.dual, other.dual) <= min(ours.primal, other.primal) * (1 + 1e-6)
    assert ours.converged
    assert (reference.flat(ours.params) == 0).any()


def test_it_solves_the_rounds_of_cccp(compilations):
    job = MOTIFS | {"solver": cccp(interior_point())}
    result = ssvmjax.fit(**job)
    assert result.converged
    assert len(result.history) > 2
    assert result.primal == pytest.approx(
        ssvmjax.objective(job["model"], result.params, job["xs"], job["ys"], lam=job["lam"]), 1e-4
    )
    assert compilations.count("jit(_update_latent)") <= 1


def test_too_large_a_problem_is_refused_with_the_limit():
    xs, ys = scipy.sparse.eye_array(1001, 5000, format="csr"), np.arange(1001) % 2
    with pytest.raises(MemoryError, match=r"at most 4,000 weights.*5,001 weights and 1,001 ex"):
        ssvmjax.fit(ssvmjax.models.binary(5000), xs, ys, solver=interior_point())


def test_it_refuses_jit_and_a_mesh():
    case, xs, ys = problem("binary", 12)
    data, solver = ssvmjax.pack(case.model, xs, ys), interior_point()
    with pytest.raises(TypeError, match="works on the host"):
        jax.jit(solver.run_pass)(solver.init(data, 0.1), data, jax.random.key(0))
    with pytest.raises(TypeError, match="does not run on a mesh"):
        ssvmjax.fit(case.model, xs, ys, solver=solver, mesh=jax.make_mesh((2,), ("data",)))


def test_a_gap_that_rounding_holds_up_ends_the_run_with_advice():
    rng = np.random.default_rng(0)
    xs, ys = 1e7 + rng.normal(size=(12, 3)), np.arange(12) % 2
    with pytest.warns(ssvmjax.ConvergenceWarning, match="rounding error keeps it from falling"):
        result = ssvmjax.fit(ssvmjax.models.binary(3), xs, ys, lam=1e-12, solver=interior_point())
    assert not result.converged
    assert result.passes < 100
