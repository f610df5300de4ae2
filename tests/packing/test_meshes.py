"""Examples split over four simulated devices and over two processes, against a QP solver."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
import scipy.sparse

import ssvmjax
from examples.own_latent_model import Bags
from ssvmjax import solvers
from ssvmjax.packing import mesh as meshes
from ssvmjax.training import engine
from tests.support import mesh_worker, reference
from tests.support.cases import problem
from tests.support.cases.latent import D, bags

LAM = mesh_worker.LAM


@pytest.fixture
def mesh():
    return jax.make_mesh((2, 2), ("any", "names"), devices=jax.devices("cpu"))


@pytest.mark.parametrize(
    ("name", "solver"),
    [
        ("chain", solvers.bcfw()),
        ("chain-sparse", solvers.bcfw(batch_size=2)),
        ("own-class", solvers.cutting_plane()),  # it has two buckets
    ],
    ids=["dense", "sparse", "cutting_plane"],
)
def test_the_certificate_is_that_of_one_device(mesh, name, solver):
    case, xs, ys = problem(name, 30)  # not a multiple of 4
    weights = np.linspace(0, 2, 30)
    optimum = reference.optimum(case, xs, ys, LAM, weights)
    options = {"lam": LAM, "solver": solver, "sample_weight": weights, "mesh": mesh}
    with jax.set_mesh(mesh):
        result = ssvmjax.fit(case.model, xs, ys, **options)
    assert result.converged
    assert result.dual <= optimum * (1 + 1e-5)
    value = reference.objective(case, result.params, xs, ys, LAM, weights)
    assert value == pytest.approx(result.primal, rel=1e-5)
    for leaf in jax.tree.leaves(getattr(result.state, "blocks", ())):
        assert [len(piece.data) for piece in leaf.addressable_shards] == [8] * 4


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.01)], ids=["classical", "adam"])
def test_subgradient_descent_reaches_the_optimum(mesh, optimizer):
    case, xs, ys = problem("multiclass" if optimizer else "multiclass-sparse-costs", 30)
    solver = solvers.subgradient(optimizer, batch_size=2)
    result = ssvmjax.fit(
        case.model, xs, ys, lam=LAM, solver=solver, tol=None, max_passes=100, mesh=mesh
    )
    assert result.primal == pytest.approx(reference.optimum(case, xs, ys, LAM), rel=0.01)


def test_devices_that_all_step_the_same_way_do_not_lower_the_dual(mesh):
    case, xs, ys = problem("chain", 30)
    model, xs, ys = case.model, [xs[1]] * 4, [ys[1]] * 4
    data = meshes.place(jax.device_get(ssvmjax.pack(model, xs, ys)), meshes.check_mesh(mesh))
    solver = solvers.bcfw(accelerate=False)
    state, duals = jax.jit(solver.init)(data, LAM), [0.0]
    for _ in range(10):
        state, _, dual, _ = engine._advance(solver, state, data, jax.random.key(0))
        duals.append(float(dual))
    assert np.diff(duals).min() > -1e-6
    assert 0 < duals[-1] <= reference.optimum(case, xs, ys, LAM) * (1 + 1e-5)


def test_cccp_reaches_the_local_optimum_of_one_device(mesh):
    xs, ys = bags(np.random.default_rng(0), 21, np.float32)
    split = ssvmjax.fit(Bags(D), xs, ys, lam=0.1, solver=solvers.cccp(restarts=1), mesh=mesh)
    assert split.converged
    assert sum(record.changed for record in split.history) > 3
    alone = ssvmjax.fit(Bags(D), xs, ys, lam=0.1, warm_start=split.params)
    assert split.primal == pytest.approx(alone.primal, rel=3e-3)


def test_a_step_sends_touched_rows_and_never_examples(mesh):
    n, width = 212, 5003
    x = scipy.sparse.eye_array(5, width, format="csr")
    packed = ssvmjax.pack(ssvmjax.models.chain(7, width), [x] * n, [np.arange(5)] * n)
    data, solver = meshes.place(jax.device_get(packed), meshes.check_mesh(mesh)), solvers.bcfw()
    state = jax.jit(solver.init)(data, LAM)
    text = engine._advance.lower(solver, state, data, jax.random.key(0)).compile().as_text()
    sent = re.findall(r"= (.*) all-(?:gather|reduce|to-all)\(", text)
    assert not [shapes for shapes in sent if f"[{n}" in shapes]
    assert any(",5,7]" in shapes for shapes in sent)
    assert sum(str(width) in shapes for shapes in sent) == 1  # the dual point, once a pass


def test_what_cannot_be_split_is_refused(mesh):
    case, xs, ys = problem("chain", 5)
    own_step = {"step": lambda self, state, *_, **__: (state, None)}
    own = jax.tree_util.register_static(type("Own", (type(solvers.perceptron()),), own_step))(
        None, True
    )
    refused = {"oeg": solvers.oeg(), "cache_size": solvers.bcfw(cache_size=2), "Own": own}
    for name, solver in refused.items():
        with pytest.raises(TypeError, match=f"{name} does not run on a mesh"):
            ssvmjax.fit(case.model, xs, ys, solver=solver, mesh=mesh)
    with pytest.raises(TypeError, match=r"mesh must be a jax\.sharding\.Mesh"):
        ssvmjax.fit(case.model, xs, ys, mesh=jax.devices())


@pytest.fixture
def reports(tmp_path_factory):
    """What each of two processes has to say."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [sys.executable, "-m", "tests.support.mesh_worker"]
    workers = [
        subprocess.Popen(
            [*command, str(rank), str(port), tmp_path_factory.mktemp("process")],
            cwd=Path(__file__).parents[2],
            env=env | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in (0, 1)
    ]
    try:
        return [
            json.loads(worker.communicate(timeout=240)[0].splitlines()[-1]) for worker in workers
        ]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()


def test_two_processes_each_load_their_own_share_and_resume(reports):
    first, second = reports
    check_checkpoints(first, second)
    assert "process 1 failed" in first["errors"][0]
    assert "example 0: position 0 has label" in second["errors"][0]
    assert all("differ in their settings" in report["errors"][1] for report in (first, second))
    assert all(first[name] == second[name] for name in ("bounds", "params", "latent"))

    case, (dual, primal, converged) = mesh_worker.CASE, first["bounds"]
    xs, ys = (a + b for a, b in zip(mesh_worker.share(0), mesh_worker.share(1), strict=True))
    assert converged
    assert dual <= reference.optimum(case, xs, ys, LAM) * (1 + 1e-5)
    params = {name: np.array(value) for name, value in first["params"].items()}
    assert reference.objective(case, params, xs, ys, LAM) == pytest.approx(primal, rel=1e-5)
    assert first["rows"] == [17]

    xs, ys = ([*a, *b] for a, b in zip(*map(mesh_worker.latent_share, (0, 1)), strict=True))
    params, primal, converged = first["latent"]
    assert converged
    assert ssvmjax.objective(Bags(D), params, xs, ys, lam=LAM) == pytest.approx(primal, rel=1e-5)


def check_checkpoints(first, second):
    """One test makes all these checks, since starting the processes takes long."""
    for report, own_file in ((first, "run"), (second, "run.process-1")):
        found, unbroken = report["checkpoints"], report["unbroken"]
        for accident, passes_kept in {
            "stopped": 2,
            "killed in the first write": 0,
            "killed before all had written": 1,
            "killed before any had renamed": 2,
            "killed before all had renamed": 2,
            "failed write": 1,
            "finished": unbroken[2],
        }.items():
            seen = list(range(passes_kept + 1, unbroken[2] + 1))
            assert found[accident] == {"seen": seen, "result": unbroken}, accident
        assert unbroken[2] > 3
        rounds, result = report["unbroken latent"]
        assert len(rounds) > 2
        assert found["latent"] == {"seen": rounds[1:], "result": result}
        assert found["left"] == [own_file]
        assert "run.process-1, the file of process 1, is missing" in found["missing"]
        assert "process 1, is not from process 0's write" in found["mixed"]
        assert "differ in whether they keep a checkpoint" in found["one without"]
        assert ["keeps its earlier state" in text for text in found["warnings"]] == [True] * 2
    for accident, elsewhere, cause in (
        ("damaged", "process 1 failed", "run.process-1 is damaged"),
        ("other data", "process 1 failed", "its sample_weight differs"),
        ("unwritable", "OSError: process 1 could not write", "run.process-1"),
    ):
        assert elsewhere in first["checkpoints"][accident]
        assert cause in second["checkpoints"][accident]


@pytest.mark.parametrize("engine", ["auto", "jax"])
def test_a_current_mesh_does_not_disturb_a_fit_on_one_device(mesh, engine):
    case, xs, ys = problem("multiclass", 30)
    options, seen = {"engine": engine, "tol": None, "max_passes": 2}, []
    plain = ssvmjax.fit(case.model, xs, ys, **options)
    with jax.set_mesh(mesh):
        options["callback"] = lambda *_: seen.append(jax.sharding.get_mesh())
        result = ssvmjax.fit(case.model, xs, ys, **options)
        predicted = ssvmjax.predict(case.model, result.params, xs)
    assert result.history == plain.history
    assert set(seen) == {mesh}
    np.testing.assert_array_equal(predicted, ssvmjax.predict(case.model, plain.params, xs))
