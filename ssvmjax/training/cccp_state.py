"""Where the concave-convex procedure stands between rounds, and how it gets there."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ssvmjax import checking
from ssvmjax.core import nonnegative
from ssvmjax.core.latent import Latent
from ssvmjax.core.model import Input, Output, Params, Parts, Scores, zero_params
from ssvmjax.core.ragged import pad_arrays
from ssvmjax.packing.completion import first_latent, random_latent, with_latent
from ssvmjax.packing.data import Data
from ssvmjax.packing.loops import per_example
from ssvmjax.packing.mesh import all_rows, failing_together, mesh_holding, own_rows, split_rows
from ssvmjax.packing.objective import compiled_primal
from ssvmjax.solvers import Solver, bcfw
from ssvmjax.solvers.base import HostSolver
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.training import loop
from ssvmjax.training.engine import JaxEngine, make_engine
from ssvmjax.training.loop import Job
from ssvmjax.training.stopping import Stop, Stopping
from ssvmjax.training.warm_start import WarmStart
from ssvmjax.utils import trees, validation
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.errors import naming_example
from ssvmjax.utils.trees import Tree

_TIE = 8  # in epsilons: a new `h` must beat the old one by more than rounding
_FIRST_WEIGHTS = Stopping(tol=0.01, max_passes=200)
_SHORT_ROUND = Stopping(tol=0.1, max_passes=3, check_every=3)

_first_latent, _random_latent = host_jit(first_latent), host_jit(random_latent)


class CCCPState(NamedTuple):
    """The state of `cccp`.

    Attributes:
        latent: the padded `h` of each bucket's examples.
        inner: the solver's state for those, or None if it cannot outlive a change of `h`.
    """

    latent: list[Latent]
    inner: Tree


def first_start(
    options: CCCP, data: Data, lam: float, key: Array, warm: WarmStart
) -> tuple[Params | None, CCCPState]:
    """The first weights, if there are any, and the state to go with them."""
    model: Any = data.model
    solver, params = options.solver, jax.device_put(warm.params)
    if options.initial_latent is not None:
        latent = _pad_initial_latent(options.initial_latent, data, key)
        return params, fresh_state(solver, data, lam, latent, params)
    if params is None and hasattr(model, "initial_model"):
        simpler = data._replace(model=model.initial_model())
        job = Job(lam, _FIRST_WEIGHTS, key)
        result = loop.run_passes(JaxEngine(bcfw(), simpler), job, WarmStart())
        if result.stop is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        zeros = zero_params(model, data.dtype)
        params = nonnegative.clip(
            model, {n: result.params.get(n, zero) for n, zero in zeros.items()}
        )
    if isinstance(warm.state, CCCPState):
        return params, update_latent(solver, data, params, warm.state)[0]
    latent = (_clustered_latent if hasattr(model, "cluster_latent") else _first_latent)(data, key)
    if params is not None:
        latent = update_latent(solver, data, params, CCCPState(latent, None))[0].latent
    return params, fresh_state(solver, data, lam, latent, params)


def fresh_state(
    solver: Solver[Any], data: Data, lam: float, latent: list[Latent], params: Params | None = None
) -> CCCPState:
    """A first state of the form that later rounds have, so that they compile nothing new."""
    return _init_state(solver, data, data.dtype.type(lam), latent, params)


def random_start(solver: Solver[Any], data: Data, lam: float, key: Array) -> CCCPState:
    """The state for a random `h` of each example."""
    return fresh_state(solver, data, lam, _random_latent(data, key))


class Entrant(NamedTuple):
    """Where a start stands in the race."""

    params: Params
    objective: float
    state: CCCPState


def race(
    solver: Solver[Any], data: Data, lam: float, key: Array, zeros: Params, trials: int
) -> Iterator[Entrant]:
    """Each entrant after each of its rounds, for a model that has no start of its own.

    This is successive halving (Karnin, Koren and Somekh 2013). Every random start runs one short
    round, and the half with the lower objectives go on to the next. The last is the winner.
    """
    field: list[Entrant] = []

    def run(params: Params, state: CCCPState, key: Array) -> Entrant:
        entrant = _run_short_round(solver, data, lam, key, params, state)
        # A solver's state may be as large as the data, so only the running entrant has one.
        field.append(entrant._replace(state=entrant.state._replace(inner=None)))
        return entrant

    for own_key in jax.random.split(key, trials):
        yield run(zeros, random_start(solver, data, lam, own_key), own_key)
    while len(field) > 1:
        leaders = sorted(field, key=lambda entrant: entrant.objective)[: len(field) // 2]
        field.clear()
        for params, _, (latent, _) in leaders:
            state = fresh_state(solver, data, lam, latent, params)
            yield run(params, state, jax.random.fold_in(key, len(leaders)))


def _run_short_round(
    solver: Solver[Any], data: Data, lam: float, key: Array, params: Params, state: CCCPState
) -> Entrant:
    engine = make_engine(solver, with_latent(data, state.latent))
    result = loop.run_passes(engine, Job(lam, _SHORT_ROUND, key), WarmStart(params, state.inner))
    if result.stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    solved = CCCPState(state.latent, result.state)
    state, _ = update_latent(solver, data, result.params, solved)
    return Entrant(result.params, objective(data, lam, result.params, state), state)


def objective(data: Data, lam: float, params: Params, state: CCCPState) -> float:
    """The convex objective, which is the latent one wherever `state` completes `params`."""
    problem = with_latent(data, state.latent)
    return float(compiled_primal(params, problem, data.dtype.type(lam)))


def update_latent(
    solver: Solver[Any], data: Data, params: Params, state: CCCPState
) -> tuple[CCCPState, int]:
    """The state with each `h` that `params` can better replaced, and how many those are."""
    if isinstance(solver, HostSolver):  # its state cannot enter compiled code
        state = state._replace(inner=None)
    state, changed = _update_latent(solver, data, params, state)
    return state, int(changed)


@host_jit
@trees.full_precision
def _update_latent(
    solver: Solver[Any], data: Data, params: Params, state: CCCPState
) -> tuple[CCCPState, Array]:
    model: Any = data.model

    def choose(x: Input, truth: tuple[Output, Latent]) -> tuple[Latent, Array]:
        (y, old), scores = truth, model.scores(params, x)
        new = trees.cast_like(model.complete(scores, x, y), old)
        change = _change(model, scores, x, y, old, new)
        size = trees.dot(*jax.tree.map(jnp.abs, (scores, change)))
        # Keeping the old value on a tie stops w = 0, where all tie, from erasing a good start.
        better = trees.dot(scores, change) > _TIE * jnp.finfo(data.dtype).eps * size
        return trees.where(better, new, old), better

    def measure_change(x: Input, truth: tuple[Output, tuple[Latent, Latent]]) -> Parts:
        y, (old, new) = truth
        return _change(model, model.scores(params, x), x, y, old, new)

    # The barrier makes the shift see the very choice that is returned, not a recomputed one.
    found = jax.lax.optimization_barrier(per_example(choose, with_latent(data, state.latent)))
    latent = [h for h, _ in found]
    changes = per_example(
        measure_change, with_latent(data, list(zip(state.latent, latent, strict=True)))
    )
    inner = None if state.inner is None else solver.shift_truth(state.inner, changes)
    counts = (
        jnp.sum(is_new & (b.ids >= 0)) for (_, is_new), b in zip(found, data.buckets, strict=True)
    )
    return CCCPState(latent, inner), sum(counts, jnp.int32(0))


def _change(model: Any, scores: Scores, x: Input, y: Output, old: Latent, new: Latent) -> Parts:
    return trees.sub(*(trees.cast_like(model.parts(x, (y, h)), scores) for h in (new, old)))


@host_jit
def _init_state(
    solver: Solver[Any], data: Data, lam: Array, latent: list[Latent], params: Params | None
) -> CCCPState:
    problem = with_latent(data, latent)
    inner = solver.init(problem, lam, params=params)
    zeros = zero_params(data.model, data.dtype)
    unchanged = per_example(lambda x, _: trees.zeros_like(data.model.scores(zeros, x)), data)
    inner = solver.shift_truth(inner, unchanged)
    return CCCPState(latent, trees.cast_like(inner, inner))


def _clustered_latent(data: Data, key: Array) -> list[Latent]:
    """Each bucket's `h`, which the model chooses on the host with all the examples in view."""
    model: Any = data.model
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    latent = model.cluster_latent(jax.tree.map(all_rows, _describe_latent(data)), rng)
    ids = data.buckets[0].ids
    placed: list[Latent] = jax.device_put(latent, ids.sharding if mesh_holding(ids) else None)
    return placed


@host_jit
def _describe_latent(data: Data) -> list[Tree]:
    model: Any = data.model
    return per_example(model.describe_latent, data)


def _pad_initial_latent(given: Sequence[Any], data: Data, key: Array) -> list[Latent]:
    """A user's latent values, padded and bucketed like the data, if they explain its outputs."""
    mesh = mesh_holding(data.buckets[0].ids)
    numbers = [own_rows(bucket.ids) for bucket in data.buckets]
    real = np.concatenate([ids[ids >= 0] for ids in numbers])

    def pad(like: jax.ShapeDtypeStruct, value: object) -> Any:
        array, shape = validation.real_array("initial_latent", value), like.shape[1:]
        if array.ndim != len(shape) or np.greater(array.shape, shape).any():
            raise ValueError(f"initial_latent has shape {array.shape}, but must fit in {shape}")
        if not np.isfinite(array).all() or (like.dtype.kind != "f" and (array % 1).any()):
            raise ValueError(f"initial_latent holds values that are not {like.dtype.name}")
        return pad_arrays([array.astype(like.dtype)], shape)[0]

    def stack(ids: NDArray[Any], like: Tree) -> Latent:
        rows = []
        for number in (np.maximum(ids, ~ids) - real.min()).tolist():
            with naming_example(number):
                rows.append(jax.tree.map(pad, like, given[number]))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)

    with failing_together(mesh):
        if len(given) != len(real):
            raise ValueError(
                f"there are {len(real)} examples but {len(given)} initial latent values"
            )
        latent: list[Latent] = list(map(stack, numbers, _first_latent.eval_shape(data, key)))
    latent = jax.device_put(latent) if mesh is None else split_rows(mesh, latent)
    try:
        checking.screen(with_latent(data, latent), linear=False)
    except ValueError as error:
        raise ValueError(f"initial_latent does not explain the true output of {error}") from error
    return latent
