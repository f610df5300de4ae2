"""The derivatives of an optimum, from the conditions that it meets and not from the way there.

With the objective ``P(w, t)``, where `t` is `lam` and the data:

- the minimum has the derivative ``dP/dt``, with `w` held fixed (the envelope theorem);
- the minimiser has the derivative ``-H^-1 d(grad P)/dt``, where `H` is the Hessian in `w`.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Float

from ssvmjax.core.hinge import score_parts, violation
from ssvmjax.core.model import (
    Columns,
    Input,
    Loss,
    ModelView,
    Output,
    Params,
    Parts,
    Scores,
    localize,
)
from ssvmjax.core.offsets import add_offset
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.core.surrogates import SoftmaxMargin
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.packing.loops import per_example
from ssvmjax.packing.objective import primal
from ssvmjax.packing.param_layout import WeightSpace
from ssvmjax.solvers.bcfw import bcfw
from ssvmjax.solvers.common.dual import batch_vertex
from ssvmjax.training.pure_loop import Limits, Optimum, minimize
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
    "solve is differentiable through `params`, or twice, only if the objective is smooth. Make "
    "the data with surrogate='crf' or 'softmax_margin', or differentiate `primal` once"
)


@jax.custom_vjp
def differentiable(optimum: Optimum, data: Data, lam: Float[Array, ""], limits: Limits) -> Optimum:
    """`optimum` as it is, but with its derivatives as a function of `data` and `lam`."""
    return optimum


def _forward(optimum: Tree, data: Tree, lam: Tree, limits: Tree) -> tuple[Optimum, Tree]:
    """Note which arrays are being differentiated. JAX has wrapped each in a record that says so."""
    if any(leaf.perturbed for leaf in jax.tree.leaves(optimum)):
        raise TypeError(_CLOSED_OVER)
    varied = [leaf.value if leaf.perturbed else None for leaf in jax.tree.leaves((data, lam))]
    optimum, data, lam, limits = custom_vjp_primal_tree_values((optimum, data, lam, limits))
    optimum = differentiable(optimum, data, lam, limits)  # for a second derivative
    return optimum, (optimum, (data, lam), varied, limits)


@trees.full_precision
def _backward(saved: Tree, cotangent: Optimum) -> tuple[None, Data, Array | None, None]:
    optimum, problem, varied, limits = saved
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
    structure = jax.tree.structure(problem)

    def stand_in(varied: list[Array | None]) -> Loss:
        """A function of the varied arrays whose gradient is the one that is asked for."""
        data, lam = _replace_leaves(problem, varied)
        total = jnp.zeros_like(optimum.primal)
        if _is_used(cotangent.primal) and is_smooth:
            total += cotangent.primal * primal(optimum.params, data, lam)
        elif _is_used(cotangent.primal):
            marks = jax.tree.unflatten(structure, [leaf is not None for leaf in varied])[0]
            total += cotangent.primal * _saddle(optimum, data, lam, marks, limits)
        if adjoint is not None:
            total -= trees.dot(adjoint, jax.grad(primal)(optimum.params, data, lam))
        return total

    in_data, in_lam = jax.tree.unflatten(structure, jax.grad(stand_in)(varied))
    return None, in_data, in_lam, None


differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


def _is_used(cotangent: Tree) -> bool:
    return not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(cotangent))


def _fill_zeros(cotangent: Array | SymbolicZero) -> Array:
    is_zero = isinstance(cotangent, SymbolicZero)
    return jnp.zeros(cotangent.shape, cotangent.dtype) if is_zero else jnp.asarray(cotangent)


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


def _replace_leaves(tree: Tree, leaves: list[Array | None]) -> Tree:
    """The tree with these leaves in the place of its own, but where they are None."""
    old, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure, [a if b is None else b for a, b in zip(old, leaves, strict=True)]
    )


def _saddle(optimum: Optimum, data: Data, lam: Array, marks: Data, limits: Limits) -> Loss:
    """A function with the gradient of the minimum, for an objective that has kinks.

    At the optimum, support vectors sit on kinks, where the oracle gives just one of many slopes.
    The right one is the mixture that the dual variables make. `marks` says which arrays of the
    data are being differentiated.
    """
    fixed, params = jax.lax.stop_gradient(data), optimum.params
    # The example weights and the regulariser have no kinks.
    pairs = zip(fixed.buckets, data.buckets, strict=True)
    weighted = fixed._replace(buckets=tuple(a._replace(weight=b.weight) for a, b in pairs))
    rest = primal(params, weighted, jax.lax.stop_gradient(lam))
    rest += Regularizer.of(data.model).value(params, lam)

    tracked = _track(data, marks, params)
    if not jax.tree.leaves([bucket.x.varied for bucket in tracked.buckets]):
        return rest
    if optimum.planes is not None and _enter_by_scores_alone(data):
        margins = per_example(
            lambda x, _: add_offset(data.model, data.model.scores(params, x), x)[0], data
        )
        planes = optimum.planes
    else:
        margins = [bucket.x.varied for bucket in tracked.buckets]
        planes = tuple(p[1] for p in minimize(bcfw(), tracked, lam, params, limits)[0].planes or ())
    for bucket, margin, plane in zip(fixed.buckets, margins, planes, strict=True):
        rest -= trees.dot(margin, trees.scale_rows(bucket.weight, plane)) / data.size
    return rest


def _enter_by_scores_alone(data: Data) -> bool:
    """Whether the parts and the loss are independent of what is being differentiated."""

    def describe(x: Input, y: Output) -> tuple[Parts, Loss]:
        return data.model.parts(x, y), data.model.loss(x, y, y)

    example = jax.tree.map(lambda leaf: leaf[0], (data.buckets[0].x, data.buckets[0].y))
    try:
        xla.require_fixed(_VariesError(), describe(*example))
    except _VariesError:
        return False
    return True


class _VariesError(Exception):
    """A value depends on what is being differentiated."""


class _Tracked(NamedTuple):
    """An input, as a solver may re-index it and as it was given.

    `varied` has an entry for each array of the model, the input and the true output: the array if
    it is being differentiated, and else None.
    """

    local: Input
    given: Input
    varied: list[Array | None]


@dataclasses.dataclass(frozen=True, eq=False)
class _Tracking(ModelView):
    """A model whose outputs carry their slopes at `optimum` as further parts, which score 0.

    A solver keeps only the mean of each example's parts, and a mean cannot be differentiated. So
    this model is solved once more, and the mean of those further parts is the slope that is needed.
    """

    optimum: Params

    def localize(self, x: _Tracked) -> tuple[Columns, _Tracked]:
        columns, local = localize(self.model, x.local)
        return columns, x._replace(local=local)

    def scores(self, params: Params, x: _Tracked) -> Scores:
        return self.model.scores(params, x.local), trees.zeros_like(x.varied)

    def parts(self, x: _Tracked, y: Output) -> Parts:
        return self.model.parts(x.given, y), trees.zeros_like(x.varied)

    def oracle(self, scores: Scores, x: _Tracked, y_true: Output) -> tuple[Parts, Loss]:
        def height(varied: list[Array | None]) -> tuple[Loss, tuple[Parts, Loss]]:
            model, given, y = _replace_leaves((self.model, x.given, y_true), varied)
            difference, loss = violation(model, scores[0], given, y)
            parts = trees.sub(trees.cast_like(model.parts(given, y), difference), difference)
            return loss - score_parts(model.scores(self.optimum, given), difference), (parts, loss)

        slopes, (parts, loss) = jax.grad(height, has_aux=True)(x.varied)
        return (parts, slopes), loss


def _track(data: Data, marks: Data, optimum: Params) -> Data:
    """The same problem with a `_Tracking` model."""
    regularizer = jax.tree.leaves(Regularizer.of(data.model))

    def track(bucket: Bucket, marked: Bucket) -> Bucket:
        def for_each_example(leaf: Array, is_varied: bool) -> Array | None:
            is_needed = is_varied and not any(leaf is term for term in regularizer)
            return jnp.broadcast_to(leaf, (bucket.size, *jnp.shape(leaf))) if is_needed else None

        varied = list(map(for_each_example, *map(jax.tree.leaves, (data.model, marks.model))))
        own = (jax.tree.leaves((b.x, b.y)) for b in (bucket, marked))
        varied += [leaf if is_varied else None for leaf, is_varied in zip(*own, strict=True)]
        return bucket._replace(x=_Tracked(bucket.x, bucket.x, varied))

    return Data(_Tracking(data.model, optimum), tuple(map(track, data.buckets, marks.buckets)))
