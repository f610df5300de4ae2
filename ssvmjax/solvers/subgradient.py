"""Stochastic subgradient descent on the primal, with the classical schedule or through optax."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax

from ssvmjax.core import nonnegative
from ssvmjax.core.hinge import hinge
from ssvmjax.core.model import zero_params
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Data
from ssvmjax.solvers.base import Solver, StepInfo, checked_batch_size, checked_lam
from ssvmjax.solvers.common import minibatch as batches
from ssvmjax.solvers.common.dual import stored_guess
from ssvmjax.solvers.common.weights import combine
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Scalar, Tree


class ClassicalState(NamedTuple):
    """The state of the classical schedule, in the stored layout.

    With step ``1 / (lam k)``, the weights after k examples are ``total / (lam k)``. Keeping the
    sums instead of the weights lets a sparse step touch only its own rows.

    Attributes:
        lam: the regularisation strength.
        total: the sum of the negative subgradients of the hinges so far.
        lag: their sum when each is weighted by the number of examples seen before it.
        seen: k.
        squares: the sum of the squared batch sizes, which the average's normaliser needs.
    """

    lam: jax.Array
    total: Tree
    lag: Tree
    seen: jax.Array
    squares: jax.Array


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Classical(Solver[ClassicalState]):
    """The solver that `subgradient` builds when given no optimiser."""

    batch_size: int | None
    average: bool

    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> ClassicalState:
        lam = checked_lam(lam, data)
        # A guess counts as one pass, or the first, infinite step would erase it.
        seen = jnp.asarray(0 if params is None else data.size, jnp.uint32)
        k = seen.astype(data.dtype)
        total = trees.scale(lam * k, stored_guess(data, params))
        return ClassicalState(lam, total, trees.zeros_like(total), seen, k * k)

    @trees.full_precision
    def step(
        self, state: ClassicalState, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> tuple[ClassicalState, StepInfo]:
        batch = batches.select(data, batches.which_bucket(data, bucket), indices)
        local = batches.read_before_write(batch, lambda: batches.local_params(state.total, batch))
        w, local = trees.scale(_step_size(state), (state.total, local))
        answer, transpose = batches.ask_oracle(data, w, local, batch)
        violated = batch.weight * (answer.hinge > 0)
        update = combine(batch, violated, transpose(answer.difference)).of_all_devices()
        k, size = state.seen.astype(data.dtype), batch.n_used
        state = state._replace(
            total=update.added_to(state.total),
            lag=update.scaled(k).added_to(state.lag),
            seen=state.seen + size,
            squares=state.squares + size.astype(data.dtype) ** 2,
        )
        return state, StepInfo(jnp.where(batch.used, answer.hinge, 0))

    def params(self, state: ClassicalState, data: Data) -> Tree:
        return self._candidates(state, data)[0]

    def _candidates(self, state: ClassicalState, data: Data) -> tuple[Tree, ...]:
        k = state.seen.astype(data.dtype)
        mass = jnp.maximum((k * k + state.squares) / 2, 1)
        average = trees.scale(
            1 / (state.lam * mass), trees.sub(trees.scale(k, state.total), state.lag)
        )
        last = trees.scale(_step_size(state), state.total)
        return tuple(
            layout.released(data, w) for w in ((average, last) if self.average else (last,))
        )

    def _resume(self, state: Any, data: Data, lam: Scalar, params: Tree) -> ClassicalState:
        if not isinstance(state, ClassicalState):
            return self.init(data, lam, params=params)
        lam = checked_lam(lam, data)
        total, lag = trees.scale(lam / state.lam, (state.total, state.lag))
        return state._replace(lam=lam, total=total, lag=lag)


def _step_size(state: ClassicalState) -> jax.Array:
    return 1 / (state.lam * jnp.maximum(state.seen, 1).astype(state.lam.dtype))


class OptaxState(NamedTuple):
    """The state of subgradient descent through an optax optimiser."""

    lam: jax.Array
    w: Tree
    average: Tree
    steps: jax.Array
    optimizer: optax.OptState


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Optax(Solver[OptaxState]):
    """The solver that `subgradient` builds around an optimiser. Its steps are dense."""

    optimizer: optax.GradientTransformation
    batch_size: int | None
    average: bool

    _needs_linear_scores: ClassVar[bool] = False

    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> OptaxState:
        w = (
            zero_params(data.model, data.dtype)
            if params is None
            else trees.cast(params, data.dtype)
        )
        steps = jnp.zeros((), jnp.int32)
        return OptaxState(checked_lam(lam, data), w, w, steps, self.optimizer.init(w))

    @trees.full_precision
    def step(
        self, state: OptaxState, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> tuple[OptaxState, StepInfo]:
        model = data.model
        batch = batches.select(data, batches.which_bucket(data, bucket), indices, local=False)
        # A short batch takes a short step, so that every example counts the same.
        size = max(len(batch.indices), min(self._batch(data), data.size // sharding.count()))

        def objective(w: Tree) -> tuple[jax.Array, jax.Array]:
            hinges = batches.each(
                lambda x, y: hinge(model, model.scores(w, x), x, y), batch.x, batch.y
            )
            terms = batch.weight * hinges + batch.used * state.lam / 2 * trees.dot(w, w)
            return jnp.sum(terms) / (size * sharding.count()), hinges

        (value, hinges), grad = jax.value_and_grad(objective, has_aux=True)(state.w)
        value, grad = sharding.total((value, grad))
        updates, optimizer = optax.with_extra_args_support(self.optimizer).update(
            grad,
            state.optimizer,
            state.w,
            value=value,
            grad=grad,
            value_fn=sharding.summed(lambda w: objective(nonnegative.clip(model, w))[0]),
        )
        w = nonnegative.clip(model, optax.apply_updates(state.w, updates))
        average = optax.incremental_update(
            w, state.average, 2 / (state.steps + 2).astype(data.dtype)
        )
        new = OptaxState(state.lam, w, average, state.steps + 1, optimizer)
        state = trees.where(batch.n_used > 0, trees.cast_like(new, state), state)
        return state, StepInfo(jnp.where(batch.used, hinges, 0))

    def params(self, state: OptaxState, data: Data) -> Tree:
        return state.average if self.average else state.w

    def _candidates(self, state: OptaxState, data: Data) -> tuple[Tree, ...]:
        return (state.average, state.w) if self.average else (state.w,)

    def _resume(self, state: Any, data: Data, lam: Scalar, params: Tree) -> OptaxState:
        fresh = self.init(data, lam, params=params)
        same_kind = len({jax.tree.structure(state), jax.tree.structure(fresh)}) == 1
        return OptaxState(fresh.lam, *state[1:]) if same_kind else fresh


def subgradient(
    optimizer: optax.GradientTransformation | None = None,
    *,
    batch_size: int | None = None,
    average: bool = True,
) -> Classical | Optax:
    """Stochastic subgradient descent. It gives no certificate, so `fit` runs `max_passes` passes.

    Args:
        optimizer: any optax optimiser. The default is the classical step ``1 / (lam (k + 1))``
            (Shalev-Shwartz et al. 2007), whose cost on sparse data is that of the non-zeros.
        batch_size: how many examples a step of `run_pass` takes. None takes 1 on a CPU, and a
            large batch on an accelerator or a mesh.
        average: return the average of the iterates, in which the k-th has weight k.
    """
    batch_size = checked_batch_size(batch_size)
    if optimizer is None:
        return Classical(batch_size, bool(average))
    if isinstance(optimizer, optax.MultiSteps):
        optimizer = optimizer.gradient_transformation()
    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must come from optax, as optax.adam(0.01), not {optimizer!r}")
    return Optax(optimizer, batch_size, bool(average))
