"""`solve`: a whole fit as one pure function, which stops on its own duality gap."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.core import nonnegative
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Input, Output, Params, exactness, is_built_in, unwrap, zero_params
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.core.surrogates import SoftmaxMargin
from ssvmjax.packing.arrays import convert_params, is_traced, require_scalar
from ssvmjax.packing.data import Data
from ssvmjax.packing.loops import per_example
from ssvmjax.packing.objective import primal
from ssvmjax.solvers.base import Solver, check_problem
from ssvmjax.solvers.bcfw import bcfw
from ssvmjax.solvers.host import HostSolver
from ssvmjax.solvers.lbfgs import lbfgs
from ssvmjax.training.derivatives import Optimum, differentiable, read_planes
from ssvmjax.training.stopping import (
    WINDOW,
    Verdict,
    Yardstick,
    find_lightest,
    judge,
    rounding_error,
)
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import Scalar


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
    with respect to `lam`, the features, the example weights, `l1` and `prior`, and unrolls nothing.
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
    if tol is not None and not is_traced(tol):
        tol = validation.number("tol", tol, allow_zero=True)
    if not is_traced(max_passes):
        max_passes = validation.integer("max_passes", max_passes, least=0)
    if isinstance(key, int):
        raise TypeError(f"key must be a JAX key, such as jax.random.key({key})")
    key = jax.random.key(0) if key is None else key
    if params is not None:
        params = convert_params(data.model, params, data.dtype, "params")
        params = nonnegative.clip(data.model, params)

    # JAX would remember the code of a user's model, which may have changed since.
    run = _run_compiled if is_built_in(data.model) else _run
    fixed = jax.lax.stop_gradient((data, lam, params, tol, max_passes))
    optimum, passes, converged = run(solver, key, *fixed)
    optimum = differentiable(optimum, data, lam)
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


class _Progress(NamedTuple):
    """The best that a problem has reached, what its bounds say, and whether it is done."""

    best: Optimum
    passes: Int[Array, ""]
    verdict: Verdict
    is_done: Bool[Array, ""]


def _run(
    solver: Solver[Any],
    key: Array,
    data: Data,
    lam: Array,
    guess: Params | None,
    tol: Scalar | None,
    max_passes: Array | int,
) -> tuple[Optimum, Int[Array, ""], Bool[Array, ""]]:
    """Run passes until the gap closes. Returns the best point, the passes, and whether it did."""
    lam = jnp.where(lam > 0, lam, jnp.nan)
    state = solver.init(data, lam, params=guess)
    state = trees.cast_like(state, state)
    zeros = zero_params(data.model, data.dtype)
    at_zero = primal(zeros, data, lam)
    risk = at_zero if Regularizer.of(data.model).prior is None else primal(zeros, data, 0.0)
    lightest = find_lightest([bucket.weight for bucket in data.buckets])
    yardstick = Yardstick(rounding_error(data.dtype), at_zero, risk, lightest)

    def report(best: Optimum, passes: Array, gaps: Array) -> tuple[Array, _Progress]:
        """`gaps` has those of the last `WINDOW` passes, each in the place of its number."""
        is_last, verdict = passes >= max_passes, Verdict(*jnp.zeros(3, bool))
        if best.dual is not None:
            earlier_gap = jnp.where(is_last, 0, gaps[passes % WINDOW])
            gaps = gaps.at[passes % WINDOW].set(best.primal - best.dual)
            share = jnp.asarray(0 if tol is None else tol, data.dtype)
            verdict = judge(best.primal, best.dual, earlier_gap, share, yardstick)
        has_ended = (verdict.is_closed | verdict.is_stuck) & (tol is not None)
        return gaps, _Progress(best, passes, verdict, has_ended | ~_is_finite(best) | is_last)

    def run_pass(carry: tuple[Any, Array, Array, _Progress]) -> tuple[Any, Array, Array, _Progress]:
        state, passes, gaps, last = carry
        state = solver.run_pass(state, data, jax.random.fold_in(key, passes))
        best = _keep_best(solver, last.best, solver.candidates(state, data), data, lam)
        dual = jax.tree.map(jnp.maximum, best.dual, solver.dual(state))  # both may be None
        gaps, now = report(best._replace(dual=dual, planes=read_planes(state)), passes + 1, gaps)
        # Under `vmap` all the problems run until the last is done, but each keeps its own result.
        return state, passes + 1, gaps, trees.where(last.is_done, last, now)

    first = Optimum(zeros, at_zero, solver.dual(state), read_planes(state))
    if guess is not None:
        first = _keep_best(solver, first, (guess,), data, lam)
    start = state, jnp.int32(0), *report(first, jnp.int32(0), jnp.full(WINDOW, jnp.inf, data.dtype))
    best, passes, verdict, _ = jax.lax.while_loop(lambda c: _any(~c[3].is_done), run_pass, start)[3]

    is_finite, converged = _is_finite(best), jnp.asarray(False)
    if best.dual is None or exactness(data.model) == "approximate":
        best = best._replace(dual=None)
    else:
        is_bound = jnp.logical_not(verdict.is_contradicted)
        if not is_built_in(data.model):
            is_bound &= _are_scores_linear(best.params, data)
        converged = is_bound & is_finite & verdict.is_closed & (tol is not None)
        best = best._replace(dual=jnp.where(is_bound, jnp.minimum(best.dual, best.primal), jnp.nan))
    return jax.tree.map(lambda v: jnp.where(is_finite, v, jnp.nan), best), passes, converged


_run_compiled = jax.jit(_run)


def _keep_best(
    solver: Solver[Any], best: Optimum, candidates: tuple[Params, ...], data: Data, lam: Array
) -> Optimum:
    """`best`, with the candidate that has the lowest objective if that is lower still."""

    def compare(best: Optimum, params: Params) -> tuple[Optimum, None]:
        value = primal(params, data, lam)
        is_kept = (best.primal <= value) & jnp.isfinite(value) & solver.minimizes
        params, value = trees.where(is_kept, (best.params, best.primal), (params, value))
        return best._replace(params=params, primal=value), None

    # In a loop, so that the objective is compiled once.
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *candidates)
    return jax.lax.scan(compare, best, stacked)[0]


@trees.full_precision
def _are_scores_linear(params: Params, data: Data) -> Bool[Array, ""]:
    """Whether every example's scores change sign with the parameters, and grow as they do."""

    def is_linear(x: Input, _: Output) -> Array:
        scores = data.model.scores(params, x)
        bend = trees.add_scale(data.model.scores(trees.scale(-2, params), x), 2, scores)
        return trees.dot(bend, bend) <= jnp.finfo(data.dtype).eps * trees.dot(scores, scores)

    return jnp.concatenate(per_example(is_linear, data)).all()


def _is_finite(best: Optimum) -> Bool[Array, ""]:
    return jnp.isfinite(best.primal if best.dual is None else best.primal - best.dual)


@jax.custom_batching.custom_vmap
def _any(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """The flag or, under `vmap`, whether any problem has it set.

    A loop whose condition differs between problems would give each its own count of passes and
    order of examples, and every loop within a pass would then select over its whole state.
    """
    return flag


@_any.def_vmap
def _any_of_batch(_size: int, _is_batched: object, flags: Bool[Array, " B"]) -> tuple[Array, bool]:
    return _any(flags.any()), False
