"""Faults in a user's own model are found, and never earn a certificate."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import ssvmjax
from tests.support import reference
from tests.support.cases import model_case
from tests.support.cases.user_models import Subset, functions, outputs, sample

XS, YS = sample(np.random.default_rng(0), 8, np.float32)


def subset(**methods):
    return jax.tree_util.register_static(type("Altered", (Subset,), methods))()


def custom(xp=jnp, **changes):
    return ssvmjax.models.custom(**functions(xp) | changes, numpy=xp is np)


def first_only(scores):
    return ((scores > 0) & (jnp.arange(len(scores)) == 0)).astype(int)


SCREENED = [
    (subset(scores=lambda self, w, x: jnp.tanh(x @ w)), "example 0: the scores are not linear"),
    (subset(scores=lambda self, w, x: x @ w + 1), "example 0: the scores at init.. reach 1"),
    (subset(init=lambda self: jnp.ones(3)), "init.. must return zeros"),
    (subset(parts=lambda self, x, y: y[:, None]), "the parts have shape"),
    (
        subset(decode=lambda self, s, x: first_only(s)),
        "example 1: the decoder cannot give the true output",
    ),
    (
        custom(loss=lambda x, a, b: jnp.sum(a != b) + len(a) - 1),
        "example 1: the loss at the truth is 2",
    ),
    (custom(joint_feature=lambda x, y: x[0] / 0), "example 0: .* not finite"),
    (custom(joint_feature=lambda x, y: x[0, :2]), r"joint_feature returned shape \(2,\)"),
    (
        custom(np, joint_feature=lambda x, y: x[:, 0]),
        r"example 0: joint_feature returned shape \(1,\)",
    ),
]


@pytest.mark.parametrize(("model", "message"), SCREENED)
def test_fit_and_the_checker_refuse_a_broken_model(model, message):
    for call in (ssvmjax.check_model, ssvmjax.fit):
        with pytest.raises(ValueError, match=message):
            call(model, XS, YS)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            custom(loss_augmented_decode=lambda w, x, y: (x @ w > 0).astype(int)),
            "oracle is not exact",
        ),
        (custom(np, loss_augmented_decode=lambda w, x, y: y), "oracle is not exact"),
        (custom(loss=lambda x, a, b: -jnp.sum(a != b)), "must be finite and not negative"),
        (subset(costs=lambda self, x, y: (1.0 - y, jnp.sum(y))), "costs.. disagrees with loss"),
    ],
)
def test_the_checker_finds_what_only_comparison_shows(model, message):
    with pytest.raises(ValueError, match=rf"example \d: .*{message}"):
        ssvmjax.check_model(model, XS, YS)


def test_listed_outputs_expose_a_decoder_that_is_blind_to_them():
    model = subset(decode=lambda self, scores, x: first_only(scores))
    xs, ys = [XS[1]], [np.array([1, 0, 0])]
    ssvmjax.check_model(model, xs, ys)
    with pytest.raises(ValueError, match="example 0: the oracle is not exact"):
        ssvmjax.check_model(model, xs, ys, outputs=outputs)


def test_a_dual_above_the_primal_voids_the_certificate():
    def gives_up(w, x, y):
        return jnp.where(jnp.any(w != 0), y, 1 - y)

    model = custom(loss_augmented_decode=gives_up)
    with pytest.warns(ssvmjax.ConvergenceWarning, match="check_model"):
        result = ssvmjax.fit(model, [np.full((1, 3), 0.1)], [np.ones(1, int)], lam=1.0)
    assert (result.converged, result.dual, result.certificate) == (False, None, None)


@pytest.mark.parametrize(
    ("exactness", "certificate"), [("approximate", None), ("relaxed", "relaxed")]
)
def test_the_result_says_which_certificate_it_has(exactness, certificate):
    result = ssvmjax.fit(custom(exactness=exactness), XS[::2], YS[::2], lam=0.1)
    assert result.certificate == certificate
    assert result.converged == (result.gap is not None) == (certificate is not None)
    assert result.passes < 1000


def test_an_exception_in_numpy_code_reaches_the_caller_as_itself():
    def fragile(w, x, y):
        if w.any():
            raise LookupError("from the user's decoder")
        return 1 - y

    with pytest.raises(LookupError, match="from the user's decoder"):
        ssvmjax.fit(custom(np, loss_augmented_decode=fragile), XS, YS)
    assert ssvmjax.fit(custom(np), XS, YS, lam=1.0).converged


def test_ctrl_c_inside_numpy_code_returns_the_last_whole_pass():
    passes = []

    def decode(w, x, y):
        if len(passes) == 2:
            passes.append(None)
            raise KeyboardInterrupt
        return functions(np)["loss_augmented_decode"](w, x, y)

    model = custom(np, loss_augmented_decode=decode)
    result = ssvmjax.fit(model, XS, YS, tol=None, callback=lambda record, _: passes.append(record))
    assert (result.interrupted, result.passes, result.dual) == (True, 2, passes[1].dual)


def test_a_non_linear_model_trains_through_optax():
    model = subset(scores=lambda self, w, x: jnp.tanh(x @ w), init=lambda self: jnp.full(3, -0.1))
    solver = ssvmjax.solvers.subgradient(optax.adam(0.05))
    result = ssvmjax.fit(model, XS, YS, solver=solver, tol=None, max_passes=30)
    assert result.primal < 0.8 * ssvmjax.objective(model, model.init(), XS, YS, lam=0.01)


def test_a_model_that_is_no_pytree_gets_the_remedy():
    plain = dataclasses.make_dataclass("Plain", [], bases=(Subset,), frozen=True)
    with pytest.raises(TypeError, match="register_static"):
        ssvmjax.fit(plain(), XS, YS)


@pytest.mark.parametrize("xp", [jnp, np], ids=["jax", "numpy"])
def test_a_changed_global_is_not_served_from_stale_code_or_state(xp, compilations):
    cost = np.ones(1)
    model = custom(
        xp,
        loss=lambda x, a, b: xp.sum(cost * (a != b)),
        loss_augmented_decode=lambda w, x, y: (x @ w + cost * (1 - 2 * y) > 0).astype(int),
    )
    first = ssvmjax.fit(model, XS[1::2], YS[1::2], lam=1.0, tol=0.05)
    compilations.clear()
    assert ssvmjax.fit(model, XS[1::2], YS[1::2], lam=1.0, tol=0.05).history == first.history
    assert compilations == []
    cost = np.full(1, 0.1)
    second = ssvmjax.fit(model, XS[1::2], YS[1::2], lam=1.0, warm_start=first)
    cheap = dataclasses.replace(model_case("own-class"), loss=lambda x, a, b: 0.1 * sum(a != b))
    optimum = reference.optimum(cheap, XS[1::2], YS[1::2], 1.0)
    assert second.dual <= optimum * (1 + 1e-5)
    assert second.primal == pytest.approx(optimum, rel=1.1e-3)


def test_prepare_is_never_silently_ignored():
    with pytest.raises(TypeError, match="needs `unpad`"):
        ssvmjax.fit(subset(prepare=lambda self, x, y: (x, y)), XS, YS)


def one_of_three(loss_share=1.0):
    return ssvmjax.models.custom(
        params_shape=(3, 3),
        joint_feature=lambda x, y: jnp.outer(jax.nn.one_hot(y, 3), x),
        loss=lambda x, a, b: a != b,
        decode=lambda w, x: jnp.argmax(w @ x),
        loss_augmented_decode=lambda w, x, y: jnp.argmax(w @ x + loss_share * (jnp.arange(3) != y)),
    )


def test_a_truth_with_no_parts_is_found_unreachable():
    with pytest.raises(ValueError, match="example 2: the decoder cannot give the true output"):
        ssvmjax.fit(one_of_three(), XS[1], [1, 2, 3])


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_the_checker_sees_a_wrong_oracle_at_any_scale_of_features(scale):
    with pytest.raises(ValueError, match="the oracle is not exact"):
        ssvmjax.check_model(one_of_three(0.2), scale * XS[1], [0, 1, 2])


def test_models_that_differ_only_in_class_never_share_code_or_dual_state():
    twins = [
        jax.tree_util.register_dataclass(
            dataclasses.make_dataclass(name, [], bases=(Subset,), frozen=True)
        )()
        for name in ("One", "Other")
    ]
    packed = [ssvmjax.pack(model, XS[:1], YS[:1]) for model in twins]
    for name in ("crf", "softmax_margin"):
        packed.append(ssvmjax.pack(ssvmjax.models.binary(3), XS[0], [1], surrogate=name))
    structures = [jax.tree.structure(data) for data in packed]
    assert [structures.count(structure) for structure in structures] == [1, 1, 1, 1]


def test_the_checker_finds_a_loss_that_counts_the_padding():
    model = subset(prepare=lambda _, x, y: (x, y), unpad=lambda _, x, y: y[: len(x)])
    with pytest.raises(ValueError, match="example 0: padding it with zeros changes its hinge by 2"):
        ssvmjax.check_model(model, *sample(np.random.default_rng(0), 2, np.float32), trials=4)


def test_what_is_mistaken_for_a_model_or_its_costs_is_named(tmp_path):
    with pytest.raises(TypeError, match="what load gives for your own model"):
        ssvmjax.predict(None, np.ones(3), [np.eye(3)])
    with pytest.raises(TypeError, match=r"ChainSVM is an estimator.*pickle"):
        ssvmjax.save(tmp_path / "m", ssvmjax.sklearn.ChainSVM(), {})
    ssvmjax.save(tmp_path / "m", Subset(), np.ones(3))
    with pytest.raises(TypeError, match=r"like is a model.*init"):
        ssvmjax.load(tmp_path / "m", like=Subset())
    model = subset(costs=lambda _, x, y: 1 - 2 * y, oracle=ssvmjax.Model.oracle)
    with pytest.raises(TypeError, match=r"costs\(\) must return a pair"):
        ssvmjax.hinge(model, jnp.zeros(2), np.eye(3)[:2], jnp.zeros(2, int))
