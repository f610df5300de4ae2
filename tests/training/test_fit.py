"""What `fit`, `predict` and `objective` promise, beyond the optimum."""

import os
import pickle
import signal
import threading

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax.solvers import bcfw, subgradient
from tests.support import reference
from tests.support.cases import problem
from tests.support.cases.chains import chain_case
from tests.support.reference import flat

CASE, XS, YS = problem("chain", 30)


def fit(**options):
    return ssvmjax.fit(ssvmjax.models.chain(3, 4), XS, YS, **{"lam": 0.03} | options)


def test_a_second_fit_gives_the_same_result_and_compiles_nothing(compilations):
    first = fit()
    assert compilations
    compilations.clear()
    second, other = fit(), fit(lam=1, seed=1, tol=0.1, sample_weight=np.arange(30))
    assert compilations == []
    assert first.history == second.history != other.history
    assert np.array_equal(flat(first.params), flat(second.params))
    assert fit(seed=1).history != first.history


def test_the_result_describes_its_parameters():
    result = fit()
    assert result.primal == pytest.approx(
        ssvmjax.objective(CASE.model, result.params, XS, YS, lam=0.03)
    )
    assert result.gap == result.primal - result.dual <= 1.01e-3 * result.primal
    assert (result.converged, result.certificate, result.interrupted) == (True, "exact", False)
    assert [record.passes for record in result.history] == list(range(1, result.passes + 1))
    assert np.diff([record.gap for record in result.history]).max() <= 0
    shapes = {name: leaf.shape for name, leaf in result.params.items()}
    assert shapes == {
        "weights": (3, 4),
        "transitions": (3, 3),
        "bias": (3,),
        "first": (3,),
        "last": (3,),
    }


def test_the_callback_sees_each_pass_and_can_stop():
    seen = []

    def callback(record, params):
        seen.append((record, params))
        return record.passes == 3

    result = fit(callback=callback)
    assert tuple(record for record, _ in seen) == result.history
    assert (result.passes, result.converged) == (3, False)
    assert "callback" in result.status
    for record, params in seen:
        assert record.primal == pytest.approx(
            reference.objective(CASE, params, XS, YS, 0.03), rel=1e-5
        )


def test_the_progress_bar_shows_the_gap(capsys):
    fit()
    assert capsys.readouterr().err == ""
    fit(progress=True)
    assert "gap=" in capsys.readouterr().err


def test_ctrl_c_returns_the_best_so_far_and_can_be_continued():
    def press_soon(record, _):
        if record.passes == 3:
            threading.Timer(0.005, os.kill, (os.getpid(), signal.SIGINT)).start()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = fit(tol=None, max_passes=10**5, check_every=1000, callback=press_soon)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (result.interrupted, result.converged) == (True, False)
    assert result.primal < result.history[0].primal
    assert result.primal == pytest.approx(
        reference.objective(CASE, result.params, XS, YS, 0.03), rel=1e-5
    )
    assert len(result.history) == result.passes
    assert fit(warm_start=result).converged


@pytest.mark.parametrize(
    ("solver", "advice"),
    [(bcfw(), "Raise max_passes.*hardly falls, raise lam"), (subgradient(), "no certificate")],
)
def test_not_converging_warns_with_advice(solver, advice):
    with pytest.warns(ssvmjax.ConvergenceWarning, match=advice):
        result = fit(max_passes=2, solver=solver)
    assert (result.passes, result.converged) == (2, False)


def test_a_warm_start_saves_passes():
    first = pickle.loads(pickle.dumps(fit()))
    assert fit(warm_start=first).passes == 0
    assert fit(warm_start=first, lam=0.031, tol=0.01).passes < fit(lam=0.031, tol=0.01).passes
    assert fit(warm_start=first.params, tol=None, max_passes=1).primal <= first.primal


@pytest.mark.parametrize(
    "change", ["lam", "labels", "features", "weights", "size", "loss", "solver"]
)
def test_a_warm_start_never_carries_a_false_certificate(change):
    earlier = fit(solver=subgradient(), tol=None, max_passes=5) if change == "solver" else fit()
    case, xs, ys, lam, weights = CASE, XS, YS, 0.03, np.ones(30)
    if change == "lam":
        lam = 0.003
    elif change == "labels":
        ys = [np.zeros_like(y) for y in YS]
    elif change == "features":
        xs = [x + 3 * np.eye(4, dtype=np.float32)[y] for x, y in zip(XS, YS, strict=True)]
    elif change == "weights":
        weights = weights / 10
    elif change == "size":
        xs, ys, weights = XS[:5], YS[:5], weights[:5]
    elif change == "loss":
        case = chain_case("cheaper", normalize_loss=True)
    result = ssvmjax.fit(case.model, xs, ys, lam=lam, sample_weight=weights, warm_start=earlier)
    optimum = reference.optimum(case, xs, ys, lam, weights)
    assert result.dual <= optimum * (1 + 1e-5)
    assert result.primal == pytest.approx(optimum, rel=1.1e-3, abs=3e-6)


@pytest.mark.parametrize(("optimizer", "count"), [(None, "seen"), (optax.sgd(0.01), "steps")])
def test_subgradient_continues_where_it_stopped(optimizer, count):
    options = {"solver": subgradient(optimizer), "tol": None, "max_passes": 20}
    first = fit(**options)
    second = fit(**options, warm_start=first, seed=1)
    assert second.primal < first.primal
    assert getattr(second.state, count) == 2 * getattr(first.state, count)


def test_every_form_of_input_gives_the_same_predictions():
    params = fit().params
    expected = ssvmjax.predict(CASE.model, params, XS)
    forms = [
        jnp.asarray,
        np.ndarray.tolist,
        np.asfortranarray,
        scipy.sparse.coo_array,
        scipy.sparse.csc_matrix,
    ]
    mixed = [forms[i % len(forms)](x) for i, x in enumerate(XS)]
    assert flat(ssvmjax.predict(CASE.model, params, mixed)).tolist() == flat(expected).tolist()
    same_length = ssvmjax.predict(CASE.model, params, np.stack(XS[1::4]))
    assert np.array_equal(same_length, expected[1::4])
    result = ssvmjax.fit(CASE.model, mixed, [y.astype(float).tolist() for y in YS], lam=0.03)
    assert result.primal == pytest.approx(fit().primal, rel=1e-3)


def test_a_sparse_table_with_repeated_entries_sums_them():
    model, params = ssvmjax.models.binary(3, bias=False), {"weights": np.array([1.0, 0.0, -1.5])}
    table = scipy.sparse.csr_array(([1, 1, 1, 1, 1], [0, 2, 0, 2, 0], [0, 3, 5, 5]), shape=(3, 3))
    assert ssvmjax.predict(model, params, table).tolist() == [1, 0, 0]
    results = [ssvmjax.fit(model, xs, [1, 0, 1], lam=0.1) for xs in (table, table.toarray())]
    assert results[0].primal == pytest.approx(results[1].primal, rel=1e-3)
    assert table.nnz == 5


def test_a_class_absent_from_training_is_no_obstacle():
    model, xs = ssvmjax.models.multiclass(5, 3), np.eye(3)
    result = ssvmjax.fit(model, xs, [0, 2, 4], lam=0.1)
    assert ssvmjax.predict(model, result.params, xs).tolist() == [0, 2, 4]


def test_float32_input_stays_float32_under_x64(x64):
    result = fit(sample_weight=np.ones(30))
    assert result.converged
    assert {leaf.dtype for leaf in result.params.values()} == {np.dtype(np.float32)}


@pytest.mark.parametrize("engine", ["auto", "jax"])
def test_every_bit_of_the_seed_counts(engine):
    options = {"tol": None, "max_passes": 1, "engine": engine}
    assert len({fit(seed=seed, **options).dual for seed in (0, 1, 2**32, 2**64, 2**64 + 1)}) == 5


def test_an_objective_at_rounding_level_is_not_reported_as_a_share():
    model, xs = ssvmjax.models.binary(1, bias=False), [[1.0]]
    result = ssvmjax.fit(model, xs, [1], lam=1e-9, max_passes=0, warm_start={"weights": [2.0]})
    assert result.converged
    assert f"as far as rounding error allows: the objective is {result.primal:.3g}" in result.status
    assert "%" not in result.status
