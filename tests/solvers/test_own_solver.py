"""Solvers as users write them, from the public methods of `Solver`."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ssvmjax
from ssvmjax import solvers
from tests.support import reference
from tests.support.cases import problem
from tests.support.stored import MOTIFS

CASE, XS, YS = problem("multiclass", 30)
INNER = solvers.bcfw()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Minimal(solvers.Solver):
    def init(self, data, lam, *, params=None):
        return {"w": data.model.init(), "lam": lam, "k": jnp.ones(())}

    def step(self, state, data, indices, *, bucket=None):
        x, y = jax.tree.map(lambda leaf: leaf[indices[0]], data.buckets[bucket][:2])
        model, w, k = data.model, state["w"], state["k"]
        slope = jax.grad(lambda w: ssvmjax.hinge(model, model.scores(w, x), x, y))(w)
        w = jax.tree.map(lambda w, g: (1 - 1 / k) * w - g / (state["lam"] * k), w, slope)
        return state | {"w": w, "k": k + 1}, None

    def params(self, state, data):
        return state["w"]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Wrapping(solvers.Solver):
    init, step, params = INNER.init, INNER.step, INNER.params
    end_pass, dual, resume = INNER.end_pass, INNER.dual, INNER.resume
    state_sharding, shift_truth = INNER.state_sharding, INNER.shift_truth


def test_the_abstract_methods_are_enough():
    result = ssvmjax.fit(CASE.model, XS, YS, lam=1, solver=Minimal(), tol=None, max_passes=50)
    assert result.primal == pytest.approx(reference.optimum(CASE, XS, YS, 1), rel=0.01)
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "data")
    with pytest.raises(TypeError, match="Minimal does not run on a mesh"):
        ssvmjax.fit(CASE.model, XS, YS, solver=Minimal(), mesh=mesh)


@pytest.mark.parametrize("on_mesh", [False, True], ids=["one device", "mesh"])
def test_a_wrapper_of_bcfw_keeps_warm_starts_and_meshes(on_mesh):
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "data") if on_mesh else None
    job = {"model": CASE.model, "xs": XS, "ys": YS, "solver": Wrapping(), "mesh": mesh}
    first = ssvmjax.fit(**job, lam=0.1)
    assert first.converged
    assert first.dual <= reference.optimum(CASE, XS, YS, 0.1) * (1 + 1e-5)
    start = ssvmjax.fit(**job, lam=0.101, warm_start=first, tol=None, max_passes=0)
    assert start.dual > 0.9 * first.dual


def test_a_wrapper_of_bcfw_keeps_its_state_between_the_rounds_of_cccp():
    result = ssvmjax.fit(**MOTIFS | {"solver": Wrapping()})
    assert result.converged
    assert result.state.inner is not None


@pytest.mark.parametrize(
    "solver",
    [
        getattr(solvers, name)()
        for name in solvers.__all__
        if name not in ("Solver", "cccp", "lbfgs")
    ],
    ids=lambda solver: type(solver).__name__,
)
def test_a_convex_solver_refuses_latent_data(solver):
    data = ssvmjax.pack(MOTIFS["model"], MOTIFS["xs"], np.array(MOTIFS["ys"]))
    with pytest.raises(TypeError, match=r"Motif is a latent model.*ssvmjax\.fit"):
        solver.init(data, 0.1)
