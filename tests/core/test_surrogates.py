"""The objectives other than the hinge, against their definitions and independent solvers."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression

import ssvmjax
from ssvmjax import solvers
from tests.support import reference
from tests.support.cases import problem
from tests.support.reference import flat

SMOOTH = ("crf", "softmax_margin")


def planes(case, surrogate, x, y_true):
    """The planes ``loss - psi.w`` whose maximum, or soft maximum, is the surrogate."""
    psi, losses = reference.planes(case, x, y_true)
    if surrogate == "nk_slack":
        subsets = np.array(list(np.ndindex(*[2] * len(losses))))
        return subsets @ psi, subsets @ losses
    if surrogate == "zero_one":
        return psi, np.array([float(not np.array_equal(y, y_true)) for y in case.outputs(x)])
    if surrogate == "slack_rescaled":
        return losses[:, None] * psi, losses
    return psi, losses * (surrogate == "softmax_margin")


def optimum(case, surrogate, xs, ys, lam, weights):
    tables = [planes(case, surrogate, x, y) for x, y in zip(xs, ys, strict=True)]
    if surrogate not in SMOOTH:
        # The QP of a made-up model whose outputs are the planes, and whose truth is None.
        listed = dataclasses.replace(
            case,
            outputs=lambda table: range(len(table[1])),
            feature=lambda table, j: 0 * table[0][0] if j is None else -table[0][j],
            loss=lambda table, _, j: table[1][j],
        )
        return reference.optimum(listed, tables, [None] * len(tables), lam, weights)

    def objective(w):
        terms = [logsumexp(losses - psi @ w) for psi, losses in tables]
        return lam / 2 * w @ w + np.mean(weights * terms)

    return scipy.optimize.minimize(objective, 0 * tables[0][0][0]).fun


PAIRS = [
    *(("multiclass-sparse-costs", s) for s in ("nk_slack", "zero_one", "slack_rescaled", *SMOOTH)),
    *(("binary", s) for s in ("nk_slack", "softmax_margin")),
    *(("chain-constrained", s) for s in ("zero_one", "softmax_margin")),
    *(("chain-sparse", s) for s in ("slack_rescaled", "crf")),
]


@pytest.mark.parametrize(("name", "surrogate"), PAIRS)
def test_loss_on_scores_matches_enumeration(name, surrogate):
    case, xs, ys = problem(name, 8)
    model, (bucket,) = case.model, ssvmjax.pack(case.model, xs, ys).buckets

    def loss(w, x, y):
        return ssvmjax.surrogate_loss(model, model.scores(w, x), x, y, surrogate=surrogate)

    batched = jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0, 0)))
    for scale in (0.0, 0.3, 1.0, 30.0, 1e6):
        params = reference.random_params(model, np.random.default_rng(0), np.float32, scale)
        values, grads = jax.device_get(batched(params, bucket.x, bucket.y))
        slack = 2e-5 * max(scale, 1)
        for i, (x, y) in enumerate(zip(xs, ys, strict=True)):
            psi, losses = planes(case, surrogate, x, y)
            heights, grad = (
                losses - psi @ flat(params),
                flat(jax.tree.map(lambda v, i=i: v[i], grads)),
            )
            if surrogate in SMOOTH:
                assert_allclose(values[i], logsumexp(heights), atol=slack)
                assert_allclose(grad, -softmax(heights) @ psi, atol=slack)
            else:
                assert_allclose(values[i], heights.max(), atol=slack)
                touching = psi[heights >= heights.max() - slack]
                assert np.isclose(touching, -grad, atol=1e-5).all(axis=1).any()


def test_the_crf_has_second_derivatives():
    model, y = ssvmjax.models.chain(3, 1), np.array([2, 0])
    unary = np.array([[0.5, -1.0, 0.0], [0.0, 0.0, 2.0]], np.float32)

    def loss(unary):
        scores = {"unary": unary, "transitions": np.zeros((3, 3), np.float32)}
        return ssvmjax.surrogate_loss(model, scores, None, y, surrogate="crf")

    p = softmax(unary[0])
    hessian = jax.jit(jax.hessian(loss))(unary)
    assert_allclose(hessian[0, :, 0, :], np.diag(p) - np.outer(p, p), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "surrogate", "solver"),
    [
        ("multiclass-sparse-costs", "nk_slack", None),
        ("multiclass-sparse-costs", "slack_rescaled", solvers.cutting_plane()),
        ("chain", "zero_one", None),
        ("chain", "slack_rescaled", None),
        ("chain-sparse", "crf", None),
        ("chain-constrained", "softmax_margin", None),
        ("multiclass", "softmax_margin", solvers.oeg()),
        ("multiclass", "crf", solvers.bcfw()),
    ],
    ids=str,
)
def test_fit_brackets_the_independent_optimum(name, surrogate, solver):
    case, xs, ys = problem(name, 30)
    options = {"surrogate": surrogate, "sample_weight": np.linspace(0, 2, 30)}
    for lam in (1.0, 0.03):
        result = ssvmjax.fit(case.model, xs, ys, lam=lam, solver=solver, **options)
        best = optimum(case, surrogate, xs, ys, lam, options["sample_weight"])
        assert result.converged
        assert best * (1 - 1.01e-3) <= result.dual <= best * (1 + 1e-5)
        assert best * (1 - 1e-5) <= result.primal <= best * (1 + 1.01e-3)
        value = ssvmjax.objective(case.model, result.params, xs, ys, lam=lam, **options)
        assert value == pytest.approx(result.primal)


def test_the_multiclass_crf_is_logistic_regression(dtype):
    case, xs, ys = problem("multiclass", 30, dtype)
    peer = LogisticRegression(fit_intercept=False, tol=1e-12, max_iter=1000)
    peer.fit(xs.astype(float), ys)
    result = ssvmjax.fit(case.model, xs, ys, lam=1 / len(ys), tol=0, surrogate="crf")
    atol = 5e-3 if dtype is np.float32 else 1e-6
    assert result.converged
    assert result.params["weights"].dtype == dtype
    assert_allclose(result.params["weights"], peer.coef_, atol=atol)
    found = ssvmjax.predict_marginals(case.model, result.params, xs)
    assert_allclose(found, peer.predict_proba(xs), atol=atol)


def test_a_users_model_gains_a_surrogate_by_one_method():
    case, xs, ys = problem("own-class", 8)
    xs, ys, extra = xs[1::2], ys[1::2], [0.0]

    @jax.tree_util.register_static
    class Soft(type(case.model)):
        def marginals(self, scores, x):
            return jax.nn.softplus(scores).sum() + extra[0], jax.nn.sigmoid(scores)

    result = ssvmjax.fit(Soft(), xs, ys, lam=0.1, surrogate="crf")
    assert result.primal == pytest.approx(optimum(case, "crf", xs, ys, 0.1, np.ones(4)), rel=1e-3)
    extra[0] = 1.0  # compiled code must not outlive a change to that method
    value = ssvmjax.objective(Soft(), result.params, xs, ys, lam=0.1, surrogate="crf")
    assert value == pytest.approx(result.primal + 1)


def test_a_warm_start_brings_no_bound_from_another_surrogate():
    case, xs, ys = problem("multiclass", 30)
    larger = ssvmjax.fit(case.model, xs, ys, lam=0.1, surrogate="crf", solver=solvers.bcfw())
    result = ssvmjax.fit(case.model, xs, ys, lam=0.1, warm_start=larger)
    assert result.dual <= reference.optimum(case, xs, ys, 0.1) * (1 + 1e-5) < larger.dual


@pytest.mark.parametrize(
    ("name", "surrogate", "solver", "message"),
    [
        ("chain", "nk_slack", None, "list of all the outputs.*Use 'hinge' or 'zero_one'"),
        ("custom-jax", "crf", None, "`marginals`.*Use 'hinge'$"),
        ("own-class", "zero_one", None, "two best outputs.*Subset"),
        ("chain-constrained", "slack_rescaled", None, "cost the same.*surrogate='hinge'"),
        ("chain", "squared", None, "surrogate must be one of.*not 'squared'"),
        ("chain", "hinge", solvers.lbfgs(), "smooth objective.*bcfw"),
        ("chain", "zero_one", solvers.oeg(), "ZeroOne is no sum over parts.*bcfw"),
        ("own-class", "hinge", solvers.oeg(), "Subset does not offer.*bcfw"),
        ("chain", "crf", solvers.perceptron(), "ignore the surrogate.*bcfw"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused_with_advice(name, surrogate, solver, message):
    case, xs, ys = problem(name, 4)
    with pytest.raises((TypeError, ValueError), match=message):
        ssvmjax.fit(case.model, xs, ys, surrogate=surrogate, solver=solver)


def test_rounding_makes_no_crf_term_negative():
    rng, model = np.random.default_rng(0), ssvmjax.models.chain(4, 4, bias=False, boundary=False)
    ys, params = rng.integers(4, size=(100, 30)), {"weights": np.eye(4), "transitions": np.eye(4)}
    xs = rng.normal(size=(100, 30, 4)) + 40 * np.eye(4)[ys]

    def term(x, y):
        return ssvmjax.surrogate_loss(model, model.scores(params, x), x, y, surrogate="crf")

    assert jax.jit(jax.vmap(term))(xs, ys).min() == 0
