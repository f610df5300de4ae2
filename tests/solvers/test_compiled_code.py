"""What a pass compiles to, on a CPU and for accelerators. Its speed is for `benchmarks/`."""

import re

import jax
import numpy as np
import optax
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax import solvers
from ssvmjax.packing.completion import convex
from ssvmjax.solvers.common import sweep
from ssvmjax.training import engine
from ssvmjax.utils import xla
from tests.support.cases import collect, problem


@pytest.mark.parametrize("sparse", [False, True])
def test_the_steps_of_a_pass_copy_no_large_buffer(sparse, optimized):
    n, width = 211, 5003 if sparse else 6
    x = scipy.sparse.eye_array(5, width, format="csr") if sparse else np.eye(5, width)
    data = ssvmjax.pack(ssvmjax.models.chain(7, width), [x] * n, [np.arange(5)] * n)
    solver, key = solvers.bcfw(), jax.random.key(0)
    lowered = engine._advance.lower(solver, solver.init(data, 0.1), data, key)
    text = lowered.compile().as_text()
    names = set(re.findall(r"body=(%[\w.-]+)", text))
    bodies = [c for c in text.split("\n\n") if set(re.findall(r"^%\S+", c)) & names]
    large = rf"f32\[({n},|5003,|7,5003)[^ ]*"
    assert any(re.search(large, body) for body in bodies)
    assert not [m for body in bodies for m in re.findall(rf"\S+ = {large} copy\(", body)]


@pytest.mark.parametrize("size", [1, 1000, 1 << 20])
def test_the_order_of_a_pass_is_a_shuffle_with_the_wanted_examples_first(size):
    rng = np.random.default_rng(0)
    wanted, noise = rng.random(size) < 0.7, rng.integers(1 << 32, size=size, dtype=np.uint32)
    order = np.asarray(jax.jit(sweep._shuffle)(wanted, noise))
    assert np.array_equal(np.sort(order), np.arange(size))
    assert wanted[order[: wanted.sum()]].all()
    assert size == 1 or 0.4 < np.mean(np.diff(order) > 0) < 0.6


SOLVERS = {
    "bcfw": solvers.bcfw(),
    "cache": solvers.bcfw(cache_size=2, gap_sampling=True),
    "subgradient": solvers.subgradient(),
    "adam": solvers.subgradient(optax.adam(0.1)),
    "perceptron": solvers.perceptron(),
    "cutting_plane": solvers.cutting_plane(),
    "frank_wolfe": solvers.frank_wolfe(),
    "oeg": solvers.oeg(),
    "lbfgs": solvers.lbfgs(),
}


def lowered_for_accelerators(solver, data, monkeypatch):
    monkeypatch.setattr(xla, "platform", lambda: "gpu")

    def bounds(data):
        state = solver.run_pass(solver.init(data, 0.1), data, jax.random.key(0))
        return solver.dual(state), ssvmjax.primal(solver.params(state, data), data, 0.1)

    traced = jax.jit(bounds).trace(data)
    return [traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu")]


def assert_exact_and_on_the_device(texts):
    for text in texts:
        products = [
            line for line in text.splitlines() if re.search("dot_general|convolution", line)
        ]
        assert all("HIGHEST" in line for line in products)
        assert "callback" not in text


@pytest.mark.parametrize("name", SOLVERS)
def test_every_solver_lowers_for_accelerators(name, monkeypatch):
    case, xs, ys = problem("chain", 64)
    data = ssvmjax.pack(case.model, xs, ys, surrogate="crf" if name == "lbfgs" else "hinge")
    texts = lowered_for_accelerators(SOLVERS[name], data, monkeypatch)
    assert all("dot_general" in text for text in texts)
    assert_exact_and_on_the_device(texts)


@pytest.mark.parametrize(
    "case",
    [case for case in collect("MODELS") + collect("LATENT_MODELS") if not case.on_host],
    ids=lambda case: case.name,
)
def test_every_model_lowers_for_accelerators(case, monkeypatch):
    xs, ys = case.sample(np.random.default_rng(0), 32, np.float32)
    data = ssvmjax.pack(case.model, xs, ys, bucket=True)
    data = jax.tree.map(lambda v: np.zeros(v.shape, v.dtype), jax.eval_shape(convex, data))
    assert_exact_and_on_the_device(lowered_for_accelerators(solvers.bcfw(), data, monkeypatch))


@pytest.mark.parametrize(
    ("platform", "size", "width", "wanted"),
    [
        ("cpu", 6251, 128, 1),
        ("gpu", 6251, 128, 256),
        ("tpu", 625_100, 128, 4096),
        ("gpu", 10, 128, 1),
        ("gpu", 6251, 1_000_000, 2),
    ],
)
def test_an_accelerator_gets_a_large_batch_that_fits(platform, size, width, wanted, monkeypatch):
    monkeypatch.setattr(xla, "platform", lambda: platform)
    data = ssvmjax.pack(ssvmjax.models.multiclass(26, width), np.zeros((1, width)), [0])
    data = jax.tree.map(lambda v: jax.ShapeDtypeStruct((size, *v.shape[1:]), v.dtype), data)
    assert sweep.batch_size(solvers.bcfw(), data) == wanted
