"""What a pass compiles to, on a CPU and for accelerators. Its speed is for `benchmarks/`."""

import re

import jax
import numpy as np
import optax
import pytest
import scipy.optimize
import scipy.sparse

import ssvmjax
from ssvmjax import solvers
from ssvmjax.packing.completion import convex
from ssvmjax.solvers.common import line_search, sweep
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


def test_under_vmap_a_step_selects_over_no_whole_state():
    n = 601  # enough for each run to skip settled examples of its own
    data = ssvmjax.pack(ssvmjax.models.chain(3, 2), [np.eye(4, 2)] * n, [[0, 1, 2, 0]] * n)
    data, solver = data._replace(buckets=2 * data.buckets), solvers.bcfw()

    def train(lam, key):
        return solver.run_pass(solver.init(data, lam), data, key)

    traced = jax.make_jaxpr(jax.vmap(train))(np.ones(4), jax.random.split(jax.random.key(0), 4))
    steps = [step for program in xla.programs(traced) for step in program.eqns]

    def holds_blocks(step):
        return any(result.aval.shape == (4, n, 4, 3) for result in step.outvars)

    loops = [step for step in steps if step.primitive.name == "while" and holds_blocks(step)]
    assert [loop.params["cond_jaxpr"].out_avals[0].shape for loop in loops] == [(), ()]
    body = loops[0].params["body_jaxpr"]
    steps = [step for program in xla.programs(body) for step in program.eqns]
    # Each step's read stays behind a conditional, which a batched one would not.
    reads = [step for step in steps if step.primitive.name == "cond"]
    assert any(result.aval.shape == (4, 1, 4, 3) for step in reads for result in step.outvars)
    assert not [step for step in steps if step.primitive.name == "select_n" and holds_blocks(step)]


def test_under_vmap_each_run_takes_its_own_steps():
    @jax.tree_util.register_static
    class Recorder:
        """Hashes the examples that it is shown, in their order."""

        def step(self, state, data, indices, *, bucket):
            shown = (31 * state + 100 * bucket + indices[0]) % 1_000_003
            return jax.numpy.where(indices[0] >= 0, shown, state), None

    data = ssvmjax.pack(ssvmjax.models.binary(1), np.ones((90, 1)), [0] * 90)
    data = data._replace(buckets=2 * data.buckets)

    def visit(masks):
        return sweep.sweep(Recorder(), 0, data, sweep.Visits(jax.random.key(0), list(masks), 2))

    masks = np.random.default_rng(0).random((3, 2, 90)) < np.array([0.1, 0.5, 1])[:, None, None]
    together, apart = jax.jit(lambda v: (jax.vmap(visit)(v), jax.lax.map(visit, v)))(masks)
    assert len(set(together.tolist())) == 3
    assert together.tolist() == apart.tolist()


@pytest.mark.parametrize("method", ["gram", "products"])
def test_the_step_sizes_of_a_batch_are_nearly_the_best(method):
    @jax.jit
    def climb(slopes, gram):
        if method == "gram":
            return line_search._climb_by_gram(slopes, gram)
        return line_search._climb_by_products(slopes, gram.diagonal(), lambda v: gram @ v)

    rng = np.random.default_rng(0)
    for scale in (1e-6, 1.0, 1e6):
        rows = scale * (rng.normal(size=(32, 200)) + 0.3) * rng.uniform(0.3, 3, (32, 1))
        slopes = np.sum(rows**2, axis=1) * rng.uniform(-0.2, 1.5, 32)
        # The best steps solve a least-squares problem within a box.
        target = np.linalg.lstsq(rows, slopes, rcond=None)[0]
        best = scipy.optimize.lsq_linear(rows.T / scale, target / scale, (0, 1)).x
        gram = np.pad(rows @ rows.T, (0, 2))  # two directions are zero
        *steps, idle, free = climb(np.append(slopes, [0, scale**2]), gram).tolist()
        found, most = (v @ slopes - np.sum((v @ rows) ** 2) / 2 for v in (np.array(steps), best))
        assert 0.95 * most < found <= 1.0001 * most
        assert (idle, free) == (0, pytest.approx(1, abs=0.05))


def test_an_accelerators_batches_reach_the_certificate_of_single_examples(monkeypatch):
    case, xs, ys = problem("multiclass", 40)
    single = ssvmjax.fit(case.model, xs, ys, lam=0.1, tol=1e-3)
    monkeypatch.setattr(xla, "platform", lambda: "gpu")
    batched = ssvmjax.fit(case.model, xs, ys, lam=0.1, tol=1e-3, solver=solvers.bcfw(batch_size=7))
    assert batched.converged
    assert max(single.dual, batched.dual) <= min(single.primal, batched.primal)


def test_an_accelerators_viterbi_finds_the_same_paths(monkeypatch):
    rng = np.random.default_rng(0)
    unary, transitions = 1e4 + rng.integers(9, size=(50, 11, 3)), rng.integers(9, size=(50, 3, 3))
    unary, lengths = np.where(rng.random(unary.shape) < 0.3, -np.inf, unary), np.arange(50) % 12

    def trace():
        def decode(unary, transitions, length):
            return ssvmjax.decoders.viterbi(unary, transitions, length=length)

        return jax.jit(jax.vmap(decode)).lower(unary, transitions, lengths)

    on_cpu = trace()
    monkeypatch.setattr(xla, "platform", lambda: "gpu")
    paths = [v.compile()(unary, transitions, lengths) for v in (on_cpu, trace())]
    assert (paths[0] == -1).any()
    assert np.array_equal(*paths)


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
