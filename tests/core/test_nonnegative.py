"""Weights that a model forbids to be negative, against a QP solver with the same constraint."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax import solvers
from tests.support import reference
from tests.support.cases.user_models import Subset, subset_case


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Signed(Subset):
    mask: tuple = (True, True, False)

    def nonnegative(self):
        return np.array(self.mask)


CASE, LAM = subset_case("signed", Signed()), 0.1
_rng = np.random.default_rng(0)
XS = _rng.normal(size=(40, 3, 3)).astype(np.float32)
YS = (XS @ [1, -2, -1] + _rng.normal(size=(40, 3)) > 0).astype(int)


@pytest.mark.parametrize(
    "solver",
    [solvers.bcfw(), solvers.bcfw(batch_size=4), solvers.cutting_plane(), solvers.frank_wolfe()],
    ids=["bcfw", "batches", "cutting_plane", "frank_wolfe"],
)
def test_the_certificate_is_for_the_constrained_problem(solver):
    optimum = reference.optimum(CASE, XS, YS, LAM)
    assert optimum > 1.2 * reference.optimum(subset_case("free", Subset()), XS, YS, LAM)
    result = ssvmjax.fit(CASE.model, XS, YS, lam=LAM, solver=solver)
    assert result.converged
    assert result.dual <= optimum * (1 + 1e-6) <= result.primal * (1 + 2e-6)
    assert np.sign(result.params).tolist() == [1, 0, -1]


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.01)], ids=["classical", "adam"])
def test_subgradient_descent_keeps_the_constraint(optimizer):
    solver = solvers.subgradient(optimizer)
    result = ssvmjax.fit(CASE.model, XS, YS, lam=LAM, solver=solver, tol=None, max_passes=200)
    assert result.primal == pytest.approx(reference.optimum(CASE, XS, YS, LAM), rel=0.01)
    assert result.params[1] >= 0


def test_what_breaks_the_constraint_is_refused():
    with pytest.raises(ValueError, match=r"params\[1\] is -2, but the model needs it not to be"):
        ssvmjax.predict(CASE.model, np.array([1.0, -2.0, -1.0]), XS)
    with pytest.raises(TypeError, match="oeg cannot keep"):
        ssvmjax.fit(CASE.model, XS, YS, solver=solvers.oeg())
    with pytest.raises(ValueError, match=r"mask of shape \(2,\) for weights of shape \(3,\)"):
        ssvmjax.fit(Signed((True, False)), XS, YS)


def test_sparse_weights_take_one_boolean():
    base = ssvmjax.models.multiclass(3, 3, bias=False)
    rule = {"nonnegative": lambda _: {"weights": np.tri(3, dtype=bool)}}
    model = jax.tree_util.register_static(type("Masked", (type(base),), rule))(**vars(base))
    with pytest.raises(ValueError, match="'weights' is sparse, so nonnegative"):
        ssvmjax.fit(model, scipy.sparse.eye_array(3, format="csr"), [0, 1, 2])


def test_a_field_of_that_name_is_no_rule():
    model = jax.tree_util.register_static(type("Flagged", (Subset,), {"nonnegative": True}))()
    assert ssvmjax.predict(model, -np.ones(3), [-np.eye(3)])[0].tolist() == [1, 1, 1]
