"""The engines on chunks: their plan, what they compile, and their state beside the pure one."""

import pickle

import jax
import numpy as np
import pytest

import ssvmjax
from ssvmjax import solvers
from ssvmjax.core.model import is_built_in
from ssvmjax.packing import bucketing, chunks, padding
from ssvmjax.packing.pack import prepare
from ssvmjax.training import chunk_base, lanes
from tests.support.cases import collect, problem
from tests.support.reference import flat

BUILT_IN = {
    type(case.model): case
    for case in reversed(collect("MODELS") + collect("LATENT_MODELS"))
    if is_built_in(case.model)
}


@pytest.mark.parametrize("case", BUILT_IN.values(), ids=lambda case: case.name)
def test_a_second_fit_on_nine_tenths_of_the_examples_compiles_nothing(case, compilations):
    xs, ys = case.sample(np.random.default_rng(0), 40, np.float32)
    options = {"lam": 1.0, "tol": None, "max_passes": 2, "engine": "jax"}
    if hasattr(case.model, "complete"):
        options["solver"] = solvers.cccp(trials=1)
    ssvmjax.fit(case.model, xs, ys, **options)
    compilations.clear()
    ssvmjax.fit(case.model, xs[:36], ys[:36], **options)
    assert compilations == []


def test_nine_tenths_of_a_large_set_seldom_need_a_shape_that_the_whole_did_not():
    rng, model = np.random.default_rng(0), ssvmjax.models.dependency_tree(40)
    xs = [np.zeros((n, n, 40), np.float32) for n in 2 + rng.gamma(2, 6, 400).astype(int)]

    def list_shapes(xs):
        return {tuple(p.shapes) for p in padding.plan_rounded(model, prepare(model, xs, None))}

    whole = list_shapes(xs)
    subsets = ([xs[i] for i in rng.permutation(400)[:360]] for _ in range(10))
    assert len(whole) > 1
    assert sum(list_shapes(subset) <= whole for subset in subsets) >= 8


def test_one_long_document_does_not_set_the_size_of_a_latent_fits_others():
    model = ssvmjax.models.coreference(1)
    xs = [np.zeros((n, n, 1), np.float32) for n in [380] * 40 + [500]]
    plans = padding.plan_rounded(model, prepare(model, xs, None))
    assert {plan.shapes[1]: len(plan.rows) for plan in plans} == {(384, 384): 40, (512, 512): 1}


def test_a_latent_checkpoint_with_the_buckets_of_a_convex_fit_resumes(tmp_path, monkeypatch):
    rng, sizes = np.random.default_rng(0), [60] * 8 + [90]
    ys = [rng.integers(5, size=n) for n in sizes]
    xs = [rng.normal(2.0 * (y[:, None] == y) - 1, 0.3).astype(np.float32)[..., None] for y in ys]
    job = ssvmjax.models.coreference(1), xs, ys
    options = {"lam": 1.0, "tol": None, "max_passes": 4, "solver": solvers.cccp(trials=1)}
    monkeypatch.setattr(bucketing, "FOR_LATENT", bucketing.FOR_ROUNDED)
    whole = ssvmjax.fit(*job, **options)
    ssvmjax.fit(*job, **options, checkpoint=tmp_path / "run", callback=lambda *_: True)

    monkeypatch.setattr(bucketing, "FOR_LATENT", (0, 0.0))
    resumed = ssvmjax.fit(*job, **options, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.params["weights"], whole.params["weights"])
    # A new fit has other buckets, and so can take only the parameters from this one.
    warm = ssvmjax.fit(*job, **options, warm_start=resumed)
    assert [len(result.state.latent) for result in (resumed, warm)] == [1, 2]


@pytest.fixture
def small_chunks(monkeypatch):
    """Several buckets of several chunks, from few examples."""
    monkeypatch.setattr(chunks, "_MOST_ROWS", 8)
    case, xs, ys = problem("chain", 30)
    xs, ys = [*xs, *[np.tile(xs[-1], (400, 1))] * 2], [*ys, *[np.tile(ys[-1], 400)] * 2]
    return {
        "model": case.model,
        "xs": xs,
        "ys": ys,
        "lam": 1.0,
        "sample_weight": 1 + np.arange(32) % 3,
    }


@pytest.mark.parametrize("few_weights", [True, False], ids=["in NumPy", "compiled"])
def test_the_state_on_chunks_is_that_of_the_pure_solver(small_chunks, few_weights, monkeypatch):
    monkeypatch.setattr(chunk_base, "_FEW_WEIGHTS", 1000 * few_weights)
    job, solver = small_chunks, solvers.bcfw()
    result = ssvmjax.fit(**job, engine="jax", solver=solver, tol=None, max_passes=3)
    data = ssvmjax.pack(
        job["model"], job["xs"], job["ys"], sample_weight=job["sample_weight"], bucket=True
    )
    assert len(data.buckets) == 2
    assert result.primal == pytest.approx(
        float(jax.jit(ssvmjax.primal)(result.params, data, 1.0)), rel=1e-5
    )
    # The pure solver sums the blocks afresh, and so arrives at the weights that the engine had.
    state = jax.jit(solver.resume)(result.state, data, 1.0, solver.params(result.state, data))
    np.testing.assert_allclose(
        *(flat(jax.device_get(v.w)) for v in (state, result.state)), atol=1e-4
    )


@pytest.mark.parametrize("options", [{"surrogate": "crf"}, {"solver": solvers.interior_point()}])
def test_the_other_engines_on_chunks_find_the_optimum_of_whole_buckets(small_chunks, options):
    job = small_chunks
    result = ssvmjax.fit(**job, engine="jax", **options)
    objective = {k: v for k, v in (job | options).items() if k != "solver"}
    assert result.converged
    assert result.primal == pytest.approx(
        ssvmjax.objective(params=result.params, **objective), rel=1e-4
    )
    assert result.dual <= ssvmjax.fit(**objective).primal


def test_a_state_passes_through_a_pickle_back_into_chunks(small_chunks):
    options = small_chunks | {"engine": "jax", "tol": None, "max_passes": 2}
    first = ssvmjax.fit(**options)
    direct, pickled = (
        ssvmjax.fit(**options, warm_start=start)
        for start in (first, pickle.loads(pickle.dumps(first)))
    )
    assert direct.history == pickled.history


@pytest.mark.parametrize("surrogate", ["hinge", "crf"])
def test_lanes_give_one_result_on_any_number_of_cores(small_chunks, surrogate, monkeypatch, dtype):
    xs = [x.astype(dtype) for x in small_chunks["xs"]]
    job = small_chunks | {"xs": xs, "surrogate": surrogate, "tol": None, "max_passes": 3}
    results = []
    for n_cores in (1, 3):
        monkeypatch.setattr(lanes.os, "cpu_count", lambda n_cores=n_cores: n_cores)
        results.append(ssvmjax.fit(**job))
    monkeypatch.setattr(lanes, "_MOST_LANES", 1)
    alone = ssvmjax.fit(**job)
    np.testing.assert_array_equal(*(flat(result.params) for result in results))
    assert results[0].dual == results[1].dual
    close = pytest.approx(
        (alone.primal, alone.dual), rel=1e3 * float(np.finfo(dtype).eps), abs=1e-9
    )
    assert (results[0].primal, results[0].dual) == close
