"""`solve`: a whole fit as one pure function, which stops on its own duality gap."""

from typing import Any, NamedTuple

import jax
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.core import nonnegative
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Params, unwrap
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.core.surrogates import SoftmaxMargin
from ssvmjax.packing.arrays import convert_params, require_scalar
from ssvmjax.packing.data import Data
from ssvmjax.solvers.base import HostSolver, Solver, check_problem
from ssvmjax.solvers.bcfw import bcfw
from ssvmjax.solvers.lbfgs import lbfgs
from ssvmjax.training.derivatives import differentiable
from ssvmjax.training.pure_loop import Limits, minimize
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Scalar, is_known
from ssvmjax.utils.user_mesh import on_any_mesh


class Solution(NamedTuple):
    """What `solve` found; a pytree.

    Attributes:
        params: the best parameters that it saw.
        primal: their objective.
        dual: a lower bound on the optimum. None if the solver has none or the oracle is
            approximate. NaN if the model is faulty: the dual rose above the primal, or the
            scores are not linear.
        passes: how many passes it ran.
        converged: whether ``primal - dual`` fell to ``tol * primal``, or the objective itself to
            rounding error. It is the rule of `fit`.
    """

    params: Params
    primal: Float[Array, ""]
    dual: Float[Array, ""] | None
    passes: Int[Array, ""]
    converged: Bool[Array, ""]


@on_any_mesh
def solve(
    data: Data,
    lam: Scalar,
    *,
    solver: Solver[Any] | None = None,
    tol: Scalar | None = 1e-3,
    max_passes: int = 1000,
    key: Array | None = None,
    params: Params | None = None,
) -> Solution:
    """Minimise ``lam/2 |w|^2 + (1/n) sum_i weight_i hinge_i``, under `jit`, `vmap` and `grad`.

    The data may carry another surrogate, an `l1` or a `prior`. `jax.grad` goes through the result
    with respect to `lam` and every array of floats in the data, and unrolls nothing.
    Through ``primal`` it does so for every surrogate, by the envelope theorem (Danskin 1966).
    Through ``params`` it needs ``"crf"`` or ``"softmax_margin"``, and differentiates the condition
    that the gradient is zero (Krantz and Parks 2002). The error of both falls as ``sqrt(tol)``.
    Any other derivative raises `TypeError`.

    Args:
        data: from `Data.from_arrays` or `pack`. For a latent model, see `latent.complete_data`.
        lam: the regularisation strength.
        solver: by default ``bcfw()``, or ``lbfgs()`` for a smooth surrogate.
        tol: stop once the gap is this share of the objective. None runs `max_passes` passes, as
            does a solver that has no dual.
        max_passes: stop after this many passes in any case. No warning says so: read `converged`.
        key: seeds the order of the examples; by default ``jax.random.key(0)``.
        params: a guess to start from. The result is no worse than it.

    Returns:
        A `Solution`. Its numbers are NaN if a traced input is faulty or the objective overflows.

    >>> import jax, ssvmjax
    >>> data = ssvmjax.Data.from_arrays(ssvmjax.models.binary(1, bias=False), [[0.5]], [1])
    >>> value, slope = jax.value_and_grad(lambda lam: ssvmjax.solve(data, lam).primal)(1.0)
    >>> round(float(value), 3), round(float(slope), 3)
    (0.875, 0.125)
    """
    solver = _check_solver(solver, data)
    lam = check_problem(data, require_scalar("lam", lam))
    if tol is not None and is_known(tol):
        tol = validation.number("tol", tol, allow_zero=True)
    if is_known(max_passes):
        max_passes = validation.integer("max_passes", max_passes, least=0)
    if isinstance(key, int):
        raise TypeError(f"key must be a JAX key, such as jax.random.key({key})")
    key = jax.random.key(0) if key is None else key
    if params is not None:
        params = convert_params(data.model, params, data.dtype, "params")
        params = nonnegative.clip(data.model, params)

    limits = Limits(key, tol, max_passes)
    optimum, passes, converged = minimize(solver, data, lam, params, limits)
    optimum = differentiable(optimum, data, lam, limits)
    return Solution(optimum.params, optimum.primal, optimum.dual, passes, converged)


def _check_solver(solver: object, data: Data) -> Solver[Any]:
    """The solver to use, if it and the data make a convex problem."""
    if not isinstance(data, Data):
        raise TypeError(
            f"data must come from ssvmjax.Data.from_arrays or ssvmjax.pack, but is a "
            f"{type(data).__name__}"
        )
    if is_latent(data.model):
        raise TypeError(
            f"{type(unwrap(data.model)).__name__} is a latent model, so its objective is not "
            "convex. Solve ssvmjax.latent.complete_data(data, params) in rounds, or use ssvmjax.fit"
        )
    if solver is None:
        return lbfgs() if isinstance(data.model, SoftmaxMargin) else bcfw()
    if not isinstance(solver, Solver):
        raise TypeError(f"solver must be convex, such as ssvmjax.solvers.bcfw(), not {solver!r}")
    if isinstance(solver, HostSolver):
        raise TypeError(
            f"{type(solver).__name__} works on the host, and solve compiles its whole loop. Pass "
            "it to ssvmjax.fit, or use ssvmjax.solvers.bcfw()"
        )
    if not solver.takes_l1_and_prior:
        Regularizer.of(data.model).refuse(type(solver).__name__)
    return solver
