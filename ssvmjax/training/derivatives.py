"""The derivatives of an optimum, from the conditions that it meets and not from the way there.

With the objective ``P(w, t)``, where `t` is `lam` and the data:

- the minimum has the derivative ``dP/dt``, with `w` held fixed (the envelope theorem);
- the minimiser has the derivative ``-H^-1 d(grad P)/dt``, where `H` is the Hessian in `w`.
"""

import functools
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Float

from ssvmjax.core.model import (
    Input,
    Loss,
    Model,
    ModelView,
    Output,
    Params,
    Parts,
    Scores,
    is_built_in,
)
from ssvmjax.core.surrogates import SoftmaxMargin
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.packing.loops import fold
from ssvmjax.packing.objective import primal
from ssvmjax.packing.param_layout import WeightSpace
from ssvmjax.solvers.bcfw import BCFWState
from ssvmjax.solvers.common.dual import batch_vertex
from ssvmjax.solvers.oeg import OEGState
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

_WORST_RESIDUAL = 0.01  # of the linear system, as a share of its right-hand side

_CLOSED_OVER = (
    "solve is differentiable in lam and the arrays of data, but the model or the solver closes "
    "over a value that is being differentiated. Put that value in x"
)
_UNCERTIFIED = (
    "the gradient of solve holds at the optimum, and nothing shows that this is one: the solver "
    "has no dual or the oracle is approximate. Use ssvmjax.solvers.bcfw() and an exact oracle"
)
_THROUGH_DUAL = "solve is not differentiable through `dual`. Use `primal`, which has the same limit"
_NOT_SMOOTH = (
    "solve is differentiable through `params`, or twice, only if the objective is smooth. Use "
    "surrogate='crf' or 'softmax_margin', or differentiate `primal` once"
)
_NO_PLANES = (
    "the gradient of solve in the features needs each example's dual variables, which this "
    "solver does not keep. Use ssvmjax.solvers.bcfw()"
)
_OUTSIDE_SCORES = (
    "solve is differentiable in features that enter through the model's `scores`, but this value "
    "enters its parts or its loss, as loss weights, the edge features of models.graph and the "
    "inputs of models.custom do"
)


class Optimum(NamedTuple):
    """A solution, with what its derivatives need.

    Attributes:
        params: the minimiser.
        primal: the minimum.
        dual: a lower bound on it, or None.
        planes: for each bucket, the true parts less their mean under the dual variables; or None.
    """

    params: Params
    primal: Loss
    dual: Loss | None
    planes: tuple[Parts, ...] | None


def read_planes(state: Any) -> tuple[Parts, ...] | None:
    """`Optimum.planes` from a solver's state, if it keeps dual variables for each example."""
    if isinstance(state, BCFWState):
        return tuple(blocks.difference for blocks in state.blocks)
    if isinstance(state, OEGState):
        return tuple(beliefs.difference for beliefs in state.beliefs)
    return None


def differentiable(optimum: Optimum, data: Data, lam: Float[Array, ""]) -> Optimum:
    """`optimum` as it is, but with the derivatives that it has as a function of the other two."""
    if not is_built_in(data.model):
        # The hinge stops the gradient of parts and losses, so `optimum` does not show this one.
        model, bucket = jax.lax.stop_gradient((data.model, data.buckets[0]))
        x, y = jax.tree.map(lambda leaf: leaf[0], (bucket.x, bucket.y))
        _require_fixed(_CLOSED_OVER, (model.parts(x, y), model.loss(x, y, y)))
    return _attach(optimum, data, lam)


@jax.custom_vjp
def _attach(optimum: Optimum, data: Data, lam: Array) -> Optimum:
    return optimum


def _forward(optimum: Any, data: Any, lam: Any) -> tuple[Optimum, Tree]:
    """Note which arrays are being differentiated. JAX has wrapped each in a record that says so."""
    if any(leaf.perturbed for leaf in jax.tree.leaves(optimum)):
        raise TypeError(_CLOSED_OVER)
    varied = [leaf.value if leaf.perturbed else None for leaf in jax.tree.leaves((data, lam))]
    optimum, data, lam = custom_vjp_primal_tree_values((optimum, data, lam))
    optimum = _attach(optimum, data, lam)  # so that a second derivative meets this rule
    return optimum, (optimum, (data, lam), varied)


@trees.full_precision
def _backward(saved: Tree, cotangent: Optimum) -> tuple[None, Data, Array | None]:
    optimum, problem, varied = saved
    if optimum.dual is None:
        raise TypeError(_UNCERTIFIED)
    if _is_used(cotangent.dual):
        raise TypeError(_THROUGH_DUAL)
    is_smooth = isinstance(problem[0].model, SoftmaxMargin)
    if not is_smooth and _is_used((cotangent.params, cotangent.planes)):
        raise TypeError(_NOT_SMOOTH)

    adjoint = None
    if _is_used(cotangent.params):
        gradient = jax.tree.map(_fill_zeros, cotangent.params)
        adjoint = _divide_by_hessian(gradient, optimum.params, *problem)
    leaves, structure = jax.tree.flatten(problem)

    def stand_in(varied: list[Array | None]) -> Loss:
        """A function of the varied arrays whose gradient is the one that is asked for."""
        merged = [old if new is None else new for old, new in zip(leaves, varied, strict=True)]
        data, lam = jax.tree.unflatten(structure, merged)
        total = jnp.zeros_like(optimum.primal)
        if _is_used(cotangent.primal):
            envelope = (
                primal(optimum.params, data, lam) if is_smooth else _saddle(optimum, data, lam)
            )
            total += cotangent.primal * envelope
        if adjoint is not None:
            total -= trees.dot(adjoint, jax.grad(primal)(optimum.params, data, lam))
        return total

    in_data, in_lam = jax.tree.unflatten(structure, jax.grad(stand_in)(varied))
    return None, in_data, in_lam


_attach.defvjp(_forward, _backward, symbolic_zeros=True)


def _is_used(cotangent: Tree) -> bool:
    return not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(cotangent))


def _fill_zeros(cotangent: Any) -> Any:
    return cotangent if _is_used(cotangent) else jnp.zeros(cotangent.shape, cotangent.dtype)


def _divide_by_hessian(vector: Params, params: Params, data: Data, lam: Array) -> Params:
    """``H^-1 vector`` among the weights that are free to move, by conjugate gradients.

    It is NaN if they fail, as they may in float32 at a very small `lam`.
    """
    is_free = _find_free(params, data, lam)
    _, hessian_times = jax.linearize(lambda w: jax.grad(primal)(w, data, lam), params)

    def keep_free(tree: Params) -> Params:
        return jax.tree.map(lambda free, leaf: jnp.where(free, leaf, 0), is_free, tree)

    def multiply(tree: Params) -> Params:
        return keep_free(hessian_times(keep_free(tree)))

    vector, tolerance = keep_free(vector), float(jnp.finfo(data.dtype).eps) ** (2 / 3)
    found, _ = jax.scipy.sparse.linalg.cg(multiply, vector, tol=tolerance)
    residual = trees.sub(multiply(found), vector)
    is_solved = trees.dot(residual, residual) <= _WORST_RESIDUAL**2 * trees.dot(vector, vector)
    return trees.scale(jnp.where(is_solved, 1, jnp.nan).astype(data.dtype), found)


def _find_free(params: Params, data: Data, lam: Array) -> Tree:
    """For each weight, whether a small change moves it. One that is held at zero stays there."""
    params, data, lam = jax.lax.stop_gradient((params, data, lam))
    space = WeightSpace.of(data)
    if not space.shrinks:
        return jax.tree.map(lambda _: True, params)
    v = batch_vertex(space.from_params(params), data, lam).w
    _, slopes = jax.jvp(lambda v: space.weights_at(v, lam), (v,), (optax.tree.ones_like(v),))
    # A weight at zero may be there by chance, and then it follows `v`.
    return jax.tree.map(lambda w, slope: (w != 0) | (slope != 0), params, space.to_params(slopes))


class _FixedScores(ModelView):
    """A model whose scores carry no gradient."""

    def scores(self, params: Params, x: Input) -> Scores:
        return jax.lax.stop_gradient(self.model.scores(params, x))

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        parts, loss = self.model.oracle(scores, x, y_true)
        return parts, loss


def _saddle(optimum: Optimum, data: Data, lam: Array) -> Loss:
    """A function with the gradient of the minimum, for an objective that has kinks.

    At the optimum, support vectors sit on kinks, where the oracle gives just one of many slopes
    in the scores. The right one is the mixture that the dual variables make.
    """

    def margin(x: Input, y: Output, plane: Parts | None) -> Loss:
        _require_fixed_outside_scores(data.model, x, y)
        scores = data.model.scores(optimum.params, x)
        if plane is None:
            _require_fixed(_NO_PLANES, scores)
            return jnp.zeros((), data.dtype)
        return trees.dot(scores, plane)

    def add_chunk(total: Loss, chunk: Bucket, planes: Parts | None) -> Loss:
        margins = jax.vmap(margin)(chunk.x, chunk.y, planes)
        return total + jnp.sum(jax.lax.stop_gradient(chunk.weight) * margins)

    margins: Loss = fold(add_chunk, jnp.zeros((), data.dtype), data, optimum.planes)
    rest = primal(optimum.params, data._replace(model=_FixedScores(data.model)), lam)
    return rest - margins / data.size


def _require_fixed_outside_scores(model: Model, x: Input, y: Output) -> None:
    """The dual variables are kept as mean parts and losses, which cannot be differentiated."""

    def describe(x: Input, y: Output) -> tuple[Parts, Loss]:
        return model.parts(x, y), model.loss(x, y, y)

    is_opaque = xla.calls_host(jax.make_jaxpr(describe)(x, y))
    _require_fixed(_OUTSIDE_SCORES, (x, y) if is_opaque else describe(x, y))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _require_fixed(message: str, values: Tree) -> Tree:
    """Raise `TypeError` if the values depend on what is being differentiated."""
    return values


@_require_fixed.defjvp
def _refuse(message: str, *_: Any) -> NoReturn:
    raise TypeError(message)
