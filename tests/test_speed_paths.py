"""The quick ways must give what the plain ones do. Their speed is for `benchmarks/` to show."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax import solvers
from ssvmjax.core import features
from ssvmjax.core.latent import convex
from ssvmjax.solvers.common import sweep
from ssvmjax.training import loop
from ssvmjax.utils import xla
from tests.cases import collect
from tests.reference import flat, random_params
from tests.test_solvers import problem

needs_kernels = pytest.mark.skipif(
    xla.platform() != "cpu" or not xla._TESTED, reason="this JAX runs no single kernels"
)


@needs_kernels
@pytest.mark.parametrize("sparse", [False, True])
def test_a_pass_is_one_kernel_whose_steps_copy_no_large_buffer(sparse, optimized):
    n, width = 211, 5003 if sparse else 6
    x = scipy.sparse.eye_array(5, width, format="csr") if sparse else np.eye(5, width)
    data = ssvmjax.pack(ssvmjax.models.chain(7, width), [x] * n, [np.arange(5)] * n)
    solver, key = solvers.bcfw(), jax.random.key(0)
    lowered = loop._advance.lower(solver, solver.init(data, 0.1), data, key)
    # The key, the noise, the steps, the sum of a sparse dual point, and the acceleration.
    assert lowered.as_text().count("xla_cpu_small_call") == 4 + sparse
    text = lowered.compile().as_text()
    names = set(re.findall(r"body=(%[\w.-]+)", text))
    bodies = [c for c in text.split("\n\n") if set(re.findall(r"^%\S+", c)) & names]
    large = rf"f32\[({n},|5003,|7,5003)[^ ]*"
    assert any(re.search(large, body) for body in bodies)
    assert not [m for body in bodies for m in re.findall(rf"\S+ = {large} copy\(", body)]


@needs_kernels
@pytest.mark.parametrize("sparse", [False, True])
def test_products_in_a_kernel_have_the_right_gradients(sparse):
    rng = np.random.default_rng(0)
    weights, values, scale = (jnp.float32(rng.normal(size=s)) for s in ((3, 4), (5, 4), (5, 3)))
    indices, scale = rng.integers(4, size=(5, 4)), scale.at[1].set(0).at[4].set(0)

    def total(weights, values):
        x = features.Sparse(indices, values) if sparse else values
        return jnp.sum(scale * features.linear(weights, x, 4))

    def both(inputs):
        return jax.value_and_grad(total, (0, 1))(*inputs)

    fused = xla.jit(lambda *inputs: xla.fused(both, inputs, wanted=True))
    assert "xla_cpu_small_call" in fused.lower(weights, values).as_text()
    assert_allclose(flat(fused(weights, values)), flat(both((weights, values))), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda a, b: a + 0 * b.astype(int), [3, 1]),
        (lambda a, b: jax.lax.fori_loop(0, 1, lambda _, v: (v[1], v[1]), (a, b))[0], [5, 6]),
        (lambda a, b: jnp.sort(a), [1, 3]),
        (
            lambda a, b: jax.jvp(features.linear, (jnp.eye(2), a[None]), (jnp.eye(2), b[None]))[1][
                0
            ],
            [8, 7],
        ),
    ],
    ids=["argument folded away", "carry overwritten", "unsupported", "forward derivative"],
)
def test_what_a_kernel_cannot_take_still_runs(function, wanted):
    fused = xla.jit(lambda *v: xla.fused(lambda v: function(*v), v, wanted=True))
    assert fused(jnp.array([3.0, 1.0]), jnp.array([5.0, 6.0])).tolist() == wanted


def test_rows_out_of_range_are_treated_in_a_kernel_as_jax_treats_them():
    def add(table):
        return xla.add_at(table, jnp.array([-1, 1, 7, -9]), jnp.arange(1.0, 5), 2.0)

    fused = xla.jit(lambda table: xla.fused(add, table, wanted=True))
    assert fused(jnp.zeros(3)).tolist() == add(jnp.zeros(3)).tolist() == [0, 4, 2]


def test_many_labels_decode_in_a_kernel_as_outside_one():
    rng, model = np.random.default_rng(0), ssvmjax.models.chain(40, 3)
    params, x = random_params(model, rng, np.float32), np.float32(rng.normal(size=(9, 3)))
    (y,) = ssvmjax.predict(model, params, [x])
    assert y.tolist() == jax.jit(lambda: model.decode(model.scores(params, x), x))().tolist()


def test_an_heir_of_the_chain_keeps_its_own_prepare():
    base = ssvmjax.models.chain(2, 1)
    prepare = {"prepare": lambda self, x, y: base.prepare(x / 4, y)}
    heir = jax.tree_util.register_static(type("Heir", (type(base),), prepare))(**vars(base))
    assert ssvmjax.pack(heir, [np.ones((2, 1))], [[0, 1]]).buckets[0].x.features.max() == 0.25


def test_kernels_can_be_turned_off(monkeypatch):
    case, xs, ys = problem("chain", 5)
    monkeypatch.setenv("SSVMJAX_KERNELS", "0")
    lowered = loop.compiled_primal.lower(case.model.init(), ssvmjax.pack(case.model, xs, ys), 1.0)
    assert "xla_cpu_small_call" not in lowered.as_text()


@pytest.mark.parametrize("sparse", [False, True])
def test_packing_all_at_once_equals_packing_one_by_one(sparse):
    rng, model = np.random.default_rng(0), ssvmjax.models.chain(3, 40)
    lengths = [*rng.integers(1, 5, size=300), 400]
    xs = [rng.normal(size=(n, 40)) * (rng.random((n, 40)) < 0.1) for n in lengths]
    xs[0][:], ys = 0, [rng.integers(3, size=n) for n in lengths]
    xs = [scipy.sparse.csr_array(x) for x in xs] if sparse else xs
    assert model._prepare_all(xs, ys)
    together = ssvmjax.pack(model, xs, ys, bucket=True)
    apart = ssvmjax.pack(model, [ssvmjax.models.Tokens(x) for x in xs], ys, bucket=True)
    assert len(together.buckets) == 2
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), together, apart)


@pytest.mark.parametrize("size", [1, 1000, 1 << 20])
def test_the_order_of_a_pass_is_a_shuffle_with_the_wanted_examples_first(size):
    rng = np.random.default_rng(0)
    wanted, noise = rng.random(size) < 0.7, rng.integers(1 << 32, size=size, dtype=np.uint32)
    order = np.asarray(jax.jit(sweep._shuffled)(wanted, noise))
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
    assert solvers.bcfw()._batch(data) == wanted
