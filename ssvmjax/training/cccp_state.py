"""Where the concave-convex procedure stands between rounds, and how it gets there."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ssvmjax import checking
from ssvmjax.core import nonnegative
from ssvmjax.core.latent import first_latent, with_latent
from ssvmjax.core.model import zero_params
from ssvmjax.packing import mesh as meshes
from ssvmjax.packing import pack as batching
from ssvmjax.packing.data import Data, per_example
from ssvmjax.solvers import Solver, bcfw
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.solvers.common.dual import Blocks
from ssvmjax.training import loop
from ssvmjax.training.stopping import Stopping
from ssvmjax.training.warm_start import WarmStart
from ssvmjax.utils import trees, validation
from ssvmjax.utils.callbacks import guarded
from ssvmjax.utils.trees import Tree

_TIE = 8  # in epsilons: a new `h` must beat the old one by more than rounding
_FIRST_WEIGHTS = Stopping(tol=0.01, max_passes=200)


class CCCPState(NamedTuple):
    """The state of `cccp`.

    Attributes:
        latent: the padded `h` of each bucket's examples.
        inner: the solver's state for those, or None if it cannot outlive a change of `h`.
    """

    latent: list[Tree]
    inner: Any


def first_start(
    options: CCCP, data: Data, lam: float, key: jax.Array, warm: WarmStart
) -> tuple[Tree | None, CCCPState]:
    """The first weights, if there are any, and the state to go with them."""
    model: Any = data.model
    solver, params, strength = options.solver, warm.params, data.dtype.type(lam)
    if options.initial_latent is not None:
        latent = _checked(options.initial_latent, data, key)
        return params, _fresh(solver, data, strength, latent, params)
    if params is None and hasattr(model, "initial_model"):
        simpler = data._replace(model=model.initial_model())
        result, _ = loop.solve(
            bcfw(), simpler, lam, _FIRST_WEIGHTS, key, WarmStart(), lambda *_: None
        )
        if result.interrupted:
            raise KeyboardInterrupt
        zeros = zero_params(model, data.dtype)
        params = nonnegative.clip(
            model, {n: result.params.get(n, zero) for n, zero in zeros.items()}
        )
    if isinstance(warm.state, CCCPState):
        return params, recompleted(data, params, warm.state)[0]
    latent = guarded(first_latent, data, key, False)
    if params is not None:
        latent = recompleted(data, params, CCCPState(latent, None))[0].latent
    return params, _fresh(solver, data, strength, latent, params)


def form(solver: Solver[Any], data: Data, lam: float, latent: list[Tree]) -> CCCPState:
    """A state of the form that it has after any round."""
    state: CCCPState = _fresh(solver, data, data.dtype.type(lam), latent, None)
    return state


def random_start(solver: Solver[Any], data: Data, lam: float, key: jax.Array) -> CCCPState:
    """The state for a random `h` of each example."""
    latent = guarded(first_latent, data, key, hasattr(data.model, "initial_latent"))
    return form(solver, data, lam, latent)


def recompleted(data: Data, params: Tree, state: CCCPState) -> tuple[CCCPState, int]:
    """The state with each `h` that `params` can better replaced, and how many those are."""
    state, changed = guarded(_recomplete, data, params, state)
    return state, int(changed)


@jax.jit
@trees.full_precision
def _recomplete(data: Data, params: Tree, state: CCCPState) -> tuple[CCCPState, jax.Array]:
    model: Any = data.model

    def one(x: Tree, truth: tuple[Tree, Tree]) -> tuple[Tree, jax.Array]:
        (y, old), scores = truth, model.scores(params, x)
        new = trees.cast_like(model.complete(scores, x, y), old)
        change = _change(model, scores, x, y, old, new)
        size = trees.dot(*jax.tree.map(jnp.abs, (scores, change)))
        # Keeping the old value on a tie stops w = 0, where all tie, from erasing a good start.
        better = trees.dot(scores, change) > _TIE * jnp.finfo(data.dtype).eps * size
        return trees.where(better, new, old), better

    def moved(x: Tree, truth: tuple[Tree, tuple[Tree, Tree]]) -> Tree:
        return _change(model, model.scores(params, x), x, truth[0], *truth[1])

    # The barrier makes the shift see the very choice that is returned, not a recomputed one.
    found = jax.lax.optimization_barrier(per_example(one, with_latent(data, state.latent)))
    latent = [h for h, _ in found]
    changes = per_example(moved, with_latent(data, list(zip(state.latent, latent, strict=True))))
    inner = _shifted(state.inner, changes)
    counts = (jnp.sum(v[1] & (b.ids >= 0)) for v, b in zip(found, data.buckets, strict=True))
    return CCCPState(latent, inner), sum(counts, jnp.int32(0))


def _change(model: Any, scores: Tree, x: Tree, y: Tree, old: Tree, new: Tree) -> Tree:
    return trees.sub(*(trees.cast_like(model.parts(x, (y, h)), scores) for h in (new, old)))


def _shifted(state: Any, changes: Sequence[Tree]) -> Any:
    """The solver's state once each truth's parts have grown by `changes`; None if unknown."""
    blocks = getattr(state, "blocks", None)
    if not isinstance(blocks, tuple) or not all(isinstance(block, Blocks) for block in blocks):
        return None
    pairs = zip(blocks, changes, strict=True)
    return state._replace(
        blocks=tuple(b._replace(difference=trees.add(b.difference, c)) for b, c in pairs)
    )


@jax.jit
def _fresh(
    solver: Solver[Any], data: Data, lam: jax.Array, latent: list[Tree], params: Tree | None
) -> CCCPState:
    """A first state of the form that later rounds have, so that they compile nothing new."""
    problem = with_latent(data, latent)
    inner = solver.init(problem, lam, params=params)
    zeros = zero_params(data.model, data.dtype)
    unchanged = per_example(lambda x, _: trees.zeros_like(data.model.scores(zeros, x)), data)
    inner = _shifted(inner, unchanged)
    return CCCPState(latent, trees.cast_like(inner, inner))


def _checked(given: Sequence[Any], data: Data, key: jax.Array) -> list[Tree]:
    """A user's latent values, padded and bucketed like the data, if they explain its outputs."""
    mesh = meshes.holding(data.buckets[0].ids)
    numbers = [meshes.own_rows(bucket.ids) for bucket in data.buckets]
    real = np.concatenate([ids[ids >= 0] for ids in numbers])

    def padded(like: jax.ShapeDtypeStruct, value: Any) -> Any:
        array, shape = validation.real_array("initial_latent", value), like.shape[1:]
        if array.ndim != len(shape) or np.greater(array.shape, shape).any():
            raise ValueError(f"initial_latent has shape {array.shape}, but must fit in {shape}")
        if not np.isfinite(array).all() or (like.dtype.kind != "f" and (array % 1).any()):
            raise ValueError(f"initial_latent holds values that are not {like.dtype.name}")
        return batching.stack_padded([array.astype(like.dtype)], list(shape))[0]

    def stacked(ids: Any, like: Tree) -> Tree:
        rows = []
        for number in (np.maximum(ids, ~ids) - real.min()).tolist():
            with validation.naming_example(number):
                rows.append(jax.tree.map(padded, like, given[number]))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)

    with meshes.failing_together(mesh):
        if len(given) != len(real):
            raise ValueError(
                f"there are {len(real)} examples but {len(given)} initial latent values"
            )
        latent: list[Tree] = list(map(stacked, numbers, jax.eval_shape(first_latent, data, key)))
    latent = jax.device_put(latent) if mesh is None else meshes.split(mesh, latent)
    try:
        checking.screen(with_latent(data, latent), linear=False)
    except ValueError as error:
        raise ValueError(f"initial_latent does not explain the true output of {error}") from error
    return latent
