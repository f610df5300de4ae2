"""The one-slack cutting-plane method (Joachims, Finley and Yu 2009). Shapes: M planes, P weights.

Each pass adds the plane that touches the mean hinge at the current weights, and maximises the
dual over all mixtures of the planes. It is Frank-Wolfe with a full correction at each step.
"""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float, Int

from ssvmjax.core.model import Params
from ssvmjax.packing.data import Data
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.base import BatchSolver, check_problem
from ssvmjax.solvers.common import simplex_qp
from ssvmjax.solvers.common.dual import DualPoint, Number, batch_vertex, first_weights
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import Scalar

_NEWTON_STEPS = 4


class Bundle(NamedTuple):
    """Planes ``loss - <psi, w>`` that lie below the mean hinge. An unused one is zero.

    Attributes:
        psi: their slopes.
        loss: their heights at zero.
        gram: the inner products of `psi`.
        alpha: the share of each in the dual point.
        idle: for how many passes each has had no share.
    """

    psi: Float[Array, "M P"]
    loss: Float[Array, " M"]
    gram: Float[Array, "M M"]
    alpha: Float[Array, " M"]
    idle: Int[Array, " M"]


class CuttingPlaneState(NamedTuple):
    """The state of `cutting_plane`.

    Attributes:
        lam: the regularisation strength.
        w: the stored weights to decode at: those of the dual iterate, or at first a guess.
        dual: that iterate's value.
        bundle: the planes, which hold for any `lam`.
        sample_weight: the example weights that they hold for.
    """

    lam: Number
    w: Weights
    dual: Number
    bundle: Bundle
    sample_weight: tuple[Array, ...]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class CuttingPlane(BatchSolver[CuttingPlaneState]):
    """The solver that `cutting_plane` builds."""

    max_planes: int

    takes_l1_and_prior: ClassVar[bool] = True

    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> CuttingPlaneState:
        lam, size = check_problem(data, lam), self.max_planes
        w = first_weights(WeightSpace.of(data), params, lam)
        zeros = jnp.zeros(size, data.dtype)
        psi = jnp.zeros((size, len(ravel_pytree(w)[0])), data.dtype)
        bundle = Bundle(psi, zeros, jnp.diag(zeros), zeros.at[0].set(1), jnp.ones(size, jnp.int32))
        weights = tuple(jnp.asarray(bucket.weight) for bucket in data.buckets)
        return CuttingPlaneState(lam, w, zeros[0], bundle, weights)

    @trees.full_precision
    def run_pass(self, state: CuttingPlaneState, data: Data, key: Array) -> CuttingPlaneState:
        # The most violated joint constraint: the mean of all the examples' answers
        plane = batch_vertex(state.w, data, jnp.ones_like(state.lam))
        # Add it to the working set, and solve the quadratic program over that set
        bundle, slot = _make_room(state.bundle)
        bundle = _add_plane(bundle, slot, ravel_pytree(plane.w)[0], plane.loss)
        return _solve_master(state, bundle, WeightSpace.of(data))

    def params(self, state: CuttingPlaneState, data: Data) -> Params:
        return WeightSpace.of(data).to_params(state.w)

    def dual(self, state: CuttingPlaneState) -> Number:
        return state.dual

    @trees.full_precision
    def resume(self, state: object, data: Data, lam: Scalar, params: Params) -> CuttingPlaneState:
        fresh = self.init(data, lam, params=params)
        if not isinstance(state, CuttingPlaneState) or len(state.bundle.loss) != self.max_planes:
            return fresh
        resumed: CuttingPlaneState = jax.lax.cond(
            jnp.array([*map(jnp.array_equal, state.sample_weight, fresh.sample_weight)]).all(),
            lambda: _solve_master(fresh, state.bundle, WeightSpace.of(data)),
            lambda: fresh,
        )
        return resumed


def _make_room(bundle: Bundle) -> tuple[Bundle, Array]:
    """Free the slot that has been idle longest; if none is idle, merge the two least used."""
    usefulness = jnp.where(bundle.alpha > 0, bundle.alpha, -bundle.idle.astype(bundle.alpha.dtype))
    pair = jnp.argsort(usefulness)[:2]
    slot, heir, total = pair[0], pair[1], bundle.alpha[pair].sum()

    def merge() -> Bundle:
        shares = bundle.alpha[pair] / total
        mixed = _add_plane(bundle, heir, shares @ bundle.psi[pair], shares @ bundle.loss[pair])
        return mixed._replace(alpha=bundle.alpha.at[heir].set(total).at[slot].set(0))

    return jax.lax.cond(bundle.alpha[slot] > 0, merge, lambda: bundle), slot


def _add_plane(bundle: Bundle, slot: Array, psi: Array, loss: Array) -> Bundle:
    planes = bundle.psi.at[slot].set(psi)
    products = planes @ psi
    gram = bundle.gram.at[slot].set(products).at[:, slot].set(products)
    losses, idle = bundle.loss.at[slot].set(loss), bundle.idle.at[slot].set(0)
    return Bundle(planes, losses, gram, bundle.alpha, idle)


def _solve_master(
    state: CuttingPlaneState, bundle: Bundle, space: WeightSpace
) -> CuttingPlaneState:
    """The state at the best mixture of the planes, found from the last one."""
    lam, unravel = state.lam, ravel_pytree(state.w)[1]

    def point(alpha: Array) -> DualPoint:
        return DualPoint(unravel(alpha @ bundle.psi / lam), alpha @ bundle.loss)

    def weights_at(v: Array) -> Array:
        return ravel_pytree(space.weights_at(unravel(v), lam))[0]

    def solve(alpha: Array, w: Array, gram: Array) -> Array:
        # Taken from the planes, not from their Gram matrix, the gradient loses half as many digits.
        return simplex_qp.maximize(alpha, bundle.loss - bundle.psi @ w, gram / lam)

    def newton_step(_: Array, alpha: Array) -> Array:
        # The dual is quadratic for as long as the same weights are held at zero.
        v = alpha @ bundle.psi / lam
        w, is_free = jax.jvp(weights_at, (v,), (jnp.ones_like(v),))
        free = is_free[None, :] * bundle.psi
        target = solve(alpha, w, free @ free.T)
        step = point(alpha).best_step(point(target), lam, space)
        return (1 - step) * alpha + step * target

    if not space.shrinks:
        alpha = solve(bundle.alpha, weights_at(bundle.alpha @ bundle.psi / lam), bundle.gram)
    else:
        alpha = jax.lax.fori_loop(0, _NEWTON_STEPS, newton_step, bundle.alpha)
    bundle = bundle._replace(alpha=alpha, idle=jnp.where(alpha > 0, 0, bundle.idle + 1))
    best = point(alpha)
    w = space.weights_at(best.w, lam)
    return state._replace(w=w, dual=best.value(lam, space), bundle=bundle)


def cutting_plane(*, max_planes: int = 64) -> CuttingPlane:
    """The one-slack cutting-plane method of SVM-struct, with a certificate.

    Each pass adds the plane ``loss - <psi, w>`` that touches the mean hinge, and minimises
    ``lam/2 |w|^2`` plus the highest plane (Joachims, Finley and Yu 2009).
    It keeps nothing for each example, and uses no randomness.

    Args:
        max_planes: how many planes to keep, each as large as the parameters. A new plane takes
            the place of the one that has been idle longest. If all are in use, two are merged,
            which slows convergence but never lowers the dual.

    Returns:
        A `Solver`.

    >>> import ssvmjax
    >>> model, xs = ssvmjax.models.binary(1), [[-1.0], [2.0]]
    >>> result = ssvmjax.fit(model, xs, [0, 1], lam=1.0, solver=ssvmjax.solvers.cutting_plane())
    >>> ssvmjax.predict(model, result.params, xs).tolist()
    [0, 1]
    """
    return CuttingPlane(validation.integer("max_planes", max_planes, least=2))
