"""A user's dynamic program against enumeration, and the checker against the usual mistakes."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import ssvmjax
from ssvmjax import DynamicProgram, check_program, models
from tests.support.cases.programs import LINEAR, SPACED, choices, never_two_in_a_row, sample
from tests.support.distributions import assert_drawn_from, describe

K = 2


def paths(ring, scores, length):
    def step(ring, message, at):
        position, unary = at
        following = ring.sum(message[:, None] + scores["pairs"], axis=0) + unary
        return jnp.where(position < length, following, message), None

    unary = scores["unary"]
    return ring.sum(ring.scan(step, unary[0], (jnp.arange(1, len(unary)), unary[1:]))[0])


CHAIN = DynamicProgram(paths, axes={"unary": "T _", "pairs": "_ _"})


def chain_parts(labels):
    unary = np.eye(K, dtype=int)[np.asarray(labels)]
    return {"unary": unary, "pairs": np.swapaxes(unary[..., :-1, :], -1, -2) @ unary[..., 1:, :]}


def one_in_each_row(ring, scores, length):
    best = ring.map(lambda ring, row: ring.sum(row), scores)
    return jnp.where(jnp.arange(len(scores)) < length["R"], best, 0).sum()


@pytest.mark.parametrize("kind", ["ties", "random", "forbidden", "large"])
def test_everything_matches_enumeration_with_padding(kind):
    scores = np.random.default_rng(0).normal(size=7).astype(np.float32)
    scores = {"ties": 0 * scores, "large": 1e6 + np.round(scores)}.get(kind, scores)
    scores[5:], scores[1] = np.nan, -np.inf if kind == "forbidden" else scores[1]
    outputs = np.pad(choices(5), ((0, 0), (0, 2)))
    totals = np.array([scores[y == 1].sum(dtype=float) for y in outputs])
    log_z, chances, entropy = describe(totals)

    assert totals[outputs.tolist().index(SPACED.decode(scores, length=5).tolist())] == totals.max()
    found, marginals = SPACED.marginals(scores, length=5)
    assert_allclose([found, SPACED.log_partition(scores, length=5)], log_z, rtol=1e-6)
    assert_allclose(marginals, chances @ outputs, atol=1e-6)
    assert_allclose(SPACED.entropy(scores, length=5), entropy, atol=1e-6)
    assert_drawn_from(lambda key: SPACED.sample(key, scores, length=5), outputs, chances)
    worst = np.asarray(SPACED.decode_augmented(scores, outputs[1], length=5))
    augmented = totals + (outputs != outputs[1]).sum(axis=1)
    assert augmented[outputs.tolist().index(worst.tolist())] == augmented.max()


def test_a_program_with_no_allowed_output_says_so():
    scores = {"unary": jnp.zeros((3, K)), "pairs": jnp.full((K, K), -jnp.inf)}
    log_z, marginals = CHAIN.marginals(scores)
    assert log_z == -np.inf
    assert not any(np.any(leaf) for leaf in marginals.values())
    assert all((leaf == -1).all() for leaf in CHAIN.decode(scores).values())


@pytest.mark.parametrize("name", ["hinge", "crf"])
def test_the_losses_of_a_chain_written_as_a_program_are_the_built_in_ones(name):
    """With a shared table, holes in the mask, and a cost of 1 for each wrong label."""
    rng, mask = np.random.default_rng(0), np.array([[1, 0, 1, 1], [1, 1, 0, 0]], bool)
    labels, unary = rng.integers(K, size=(2, 4)), rng.normal(size=(2, 4, K))
    scores = {"unary": np.where(mask[..., None], unary, np.nan), "pairs": rng.normal(size=(K, K))}
    pairs = [chain_parts(y[real])["pairs"] for y, real in zip(labels, mask, strict=True)]
    truth = {"unary": chain_parts(labels)["unary"], "pairs": np.array(pairs)}
    program = DynamicProgram(
        paths,
        axes={"unary": "T _", "pairs": "_ _"},
        costs=lambda y: {"unary": 1 - y["unary"], "pairs": 0 * y["pairs"]},
    )
    built_in = getattr(ssvmjax.losses, f"chain_{name}")
    ours, theirs = (
        jax.jit(jax.value_and_grad(loss))(scores)
        for loss in (
            lambda s: getattr(program, name)(s, truth, mask=mask).sum(),
            lambda s: built_in(s["unary"], s["pairs"], labels, mask=mask).sum(),
        )
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), ours, theirs)


def test_latent_losses_keep_to_the_parts_that_are_known():
    """Item 1 is required against its score, which forbidding other parts could not bring about."""
    scores = np.tile(np.array([3.0, -50.0, 2.0, 0.5, 1.0], np.float32), (2, 1))
    labels, outputs = np.array([[-1, 1, -1, -1, -1], [0, -1, -1, -1, 0]]), np.array(choices(5))
    totals, errors = outputs @ scores[0], ((labels[:, None] == 1 - outputs[None]).sum(axis=2))
    agreeing = np.where(errors == 0, totals, -np.inf)
    hinges = (totals + errors).max(axis=1) - agreeing.max(axis=1)
    assert_allclose(SPACED.hinge(scores, labels, latent=True), hinges, rtol=1e-6)
    losses = logsumexp(totals) - logsumexp(agreeing, axis=1)
    assert_allclose(SPACED.crf(scores, labels, latent=True), losses, rtol=1e-5)


def test_it_runs_in_shard_map_with_no_promotion_and_no_nan():
    def run(scores, length, key):
        chosen = SPACED.decode(scores, length=length)
        return (
            SPACED.sample(jax.random.wrap_key_data(key), jnp.zeros(3)),
            SPACED.entropy(scores, length=length),
            jax.grad(SPACED.hinge)(scores, chosen),
            jax.grad(lambda scores: SPACED.crf(scores, 2 * chosen - 1, latent=True))(scores),
        )

    scores = np.array([[1, -np.inf, 0.5], [0, 0, 7]], np.float32)
    arrays = scores, np.array([3, 2], np.int32), np.arange(4, dtype=np.uint32).reshape(2, 2)
    mesh, split = jax.sharding.Mesh(np.array(jax.devices()[:2]), "i"), jax.P("i")
    mapped = jax.shard_map(jax.vmap(run), mesh=mesh, in_specs=split, out_specs=split)
    with jax.numpy_dtype_promotion("strict"), jax.debug_nans(True):
        found = jax.jit(mapped)(*arrays)
    jax.tree.map(assert_allclose, found, jax.jit(jax.vmap(run))(*arrays))


def test_labels_that_are_no_output_raise_or_give_nan():
    scores, labels = jnp.zeros((2, 3)), jnp.array([[1, 0, 1], [1, 1, 0]])
    with pytest.raises(ValueError, match=r"labels\[1\] is 2, but no output of the program agrees"):
        SPACED.hinge(scores, labels)
    with pytest.raises(ValueError, match=r"labels\[0, 1\] is -1, but must be from 0 to 1"):
        SPACED.hinge(scores, labels.at[0, 1].set(-1))
    assert np.isnan(jax.jit(SPACED.hinge)(scores, labels)).tolist() == [False, True]
    with pytest.raises(ValueError, match=r"scores\[1\] is NaN"):
        SPACED.decode(np.array([0, np.nan]))


def test_a_vmap_of_the_users_own_is_refused_where_it_would_repeat_the_noise():
    program = DynamicProgram(lambda ring, s, _: jax.vmap(ring.sum)(s).sum(), axes="2 2")
    assert program.decode(np.eye(2)).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError, match=r"ring\.map"):
        program.sample(jax.random.key(0), np.eye(2))
    mapped = DynamicProgram(one_in_each_row, axes="R C")
    outputs = np.eye(2, dtype=int)[list(itertools.product(range(2), repeat=2))]
    assert_drawn_from(lambda key: mapped.sample(key, np.zeros((2, 2))), outputs, np.full(4, 0.25))


def test_the_checker_passes_a_program_with_a_table():
    def outputs(length):
        return map(chain_parts, itertools.product(range(K), repeat=length))

    assert check_program(CHAIN, outputs, sizes=[1, 3]) is None


def one_item(length):
    return np.eye(length)


MISTAKES = {
    "in 2 ways": lambda ring, s, n: ring.sum(jnp.tile(s, 2)),
    "cannot derive the output": lambda ring, s, n: ring.sum(s[1:]),
    "not among the outputs": lambda ring, s, n: ring.sum([ring.sum(s), 0.0]),
    "fractions of parts": lambda ring, s, n: s.max(),
    "do not choose by the scores": lambda ring, s, n: s[s.argmax()],
    "no constant": lambda ring, s, n: ring.sum(s) + 1,
    "gives NaN": lambda ring, s, n: ring.sum(s) + 0 * s[0],
    "right without padding": lambda ring, s, n: ring.sum([ring.sum(s[:1]), s[-1]]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_the_checker_names_each_mistake(message):
    with pytest.raises(ValueError, match=message):
        check_program(DynamicProgram(MISTAKES[message], axes="N"), one_item, sizes=[2])


def test_the_checker_finds_a_negative_loss():
    program = DynamicProgram(lambda ring, s, n: ring.sum(s), axes="N", costs=lambda y: y)
    with pytest.raises(ValueError, match="the loss -1"):
        check_program(program, one_item, sizes=[2])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((2, 3)), [1, 1], "no output of the program agrees with y"),
        (np.ones((2, 3)), [1, 0, 0], r"y has shape \(3,\)"),
        (np.ones((2, 3)), [0.5, 0], "y must hold whole numbers"),
        (np.ones((2, 3)), [2, 0], r"y\[0\] is 2"),
        (np.ones(3), [0], r"x has shape \(3,\), but its axes are 'T _'"),
    ],
)
def test_a_models_bad_example_is_named(x, y, message):
    with pytest.raises(ValueError, match=f"example 1: {message}"):
        ssvmjax.pack(models.from_program(SPACED, **LINEAR), [np.ones((1, 3)), x], [[1], y])


def test_an_input_may_forbid_parts():
    model = models.from_program(SPACED, **LINEAR, allowed=lambda x: x[:, 1] > 0)
    x = np.array([[5.0, -1, 0], [1, 1, 0]])
    assert ssvmjax.predict(model, np.eye(3)[0], [x])[0].tolist() == [0, 1]
    with pytest.raises(ValueError, match="example 0: no output"):
        ssvmjax.pack(model, [x], [[1, 0]])


def test_a_model_serves_solve_tune_and_save(tmp_path):
    program = DynamicProgram(never_two_in_a_row, axes="T")  # equal to the contract suite's
    model, (xs, ys) = (
        models.from_program(program, **LINEAR),
        sample(np.random.default_rng(2), 30, np.float32),
    )
    tuning = ssvmjax.tune(model, xs, ys, validation=(xs, ys))
    solution = ssvmjax.solve(ssvmjax.pack(model, xs, ys), tuning.lam)
    assert solution.primal == pytest.approx(tuning.result.primal, rel=3e-3)
    ssvmjax.save(tmp_path / "model.npz", model, tuning.result.params)
    assert_allclose(ssvmjax.load(tmp_path / "model.npz")[1], tuning.result.params)


@pytest.mark.parametrize("latent", [False, True])
@pytest.mark.parametrize("name", ["hinge", "crf"])
def test_an_example_that_is_all_padding_has_no_loss_though_the_program_has_no_empty_output(
    name, latent
):
    program = DynamicProgram(lambda ring, scores, length: ring.sum(scores), axes="N")
    labels = np.array([[1, 0], [0, 0]])
    mask = np.array([[True, True], [False, False]])

    def total(scores):
        losses = getattr(program, name)(scores, labels, mask=mask, latent=latent)
        return losses.sum(), losses

    gradient, losses = jax.grad(total, has_aux=True)(jnp.zeros((2, 2)))
    assert_allclose(losses, [2 if name == "hinge" else np.log(2), 0], atol=1e-6)
    assert_allclose(gradient, np.array([[-1, 1], [0, 0]]) * (1 if name == "hinge" else 0.5))


def test_allowed_parts_of_the_wrong_shape_are_named():
    model = models.from_program(SPACED, **LINEAR, allowed=lambda x: x > 0)
    xs, ys = sample(np.random.default_rng(0), 2, np.float32)
    with pytest.raises(ValueError, match=r"example 0: allowed returned shape \(\d+, \d+\), but"):
        ssvmjax.fit(model, xs, ys)
