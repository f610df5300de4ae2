"""From a user's examples to an engine that holds them. The engine is chosen here, once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax import checking
from ssvmjax.core import surrogates
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, exactness, is_built_in, param_shapes
from ssvmjax.core.ragged import RaggedExamples
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.native.bcfw import NativeBCFW
from ssvmjax.native.lbfgs import NativeLBFGS
from ssvmjax.native.library import find_obstacle
from ssvmjax.packing.completion import convex
from ssvmjax.packing.data import Data
from ssvmjax.packing.fingerprint import Code, Fingerprint, digest, read_code
from ssvmjax.packing.mesh import failing_together, place, spans_processes
from ssvmjax.packing.pack import check_regularizer, example_weights, pad, prepare, require_outputs
from ssvmjax.solvers import Solver
from ssvmjax.training.checkpoint import stored_engine
from ssvmjax.training.engine import Engine, make_engine
from ssvmjax.training.hand_over import Finisher
from ssvmjax.training.margins import TrainingSet
from ssvmjax.training.settings import Settings
from ssvmjax.utils import memory, trees
from ssvmjax.utils.compiling import code_version, host_jit

# A pass holds the state that it started from, the one that it builds, and working space. Beside
# them are zero parameters, the best ones, and two candidates.
_STATE_COPIES, _PARAMS_COPIES = 3, 4


class Problem(NamedTuple):
    """Examples that are ready to be trained on, at any `lam`.

    Attributes:
        engine: what holds them.
        code: the model's code.
        fingerprint: what a warm start knows them by.
        stored_as: the digests of their padded arrays and of their weights, if there is to be a
            checkpoint.
        training_set: what a result finds its hinges from.
        finisher: what BCFW may hand over to, if the objective allows that.
    """

    engine: Engine
    code: Code
    fingerprint: Fingerprint
    stored_as: tuple[bytes, bytes]
    training_set: TrainingSet
    finisher: Finisher | None


def pack_problem(
    model: Model, xs: Any, ys: Any, sample_weight: ArrayLike | None, settings: Settings
) -> Problem:
    """Check the examples, and hand them to the engine that suits them."""
    mesh, solver = settings.mesh, settings.convex_solver
    with failing_together(mesh):
        examples = prepare(model, xs, require_outputs(ys))
        weights = example_weights(examples, sample_weight)
        regularizer = check_regularizer(model, settings.l1, settings.prior, weights.dtype)
        model = surrogates.wrap(model, settings.surrogate)
        is_native = _runs_natively(regularizer.attach(model), examples, settings)
    if not is_native:
        return _pack_for_jax(model, regularizer, examples, weights, settings)
    native = NativeLBFGS if settings.surrogate in surrogates.SMOOTH else NativeBCFW
    with ThreadPoolExecutor(1) as pool:  # each of the two reads all the examples
        hashing = pool.submit(Fingerprint.of, model, Code(), examples, weights, mesh)
        engine = native(solver, model, examples, weights)
    stored_as = _digest_for(settings, *engine.stored_arrays())
    held = TrainingSet(model, examples, weights, is_whole=True)
    finisher = _plan_finisher(
        held, settings, lambda: jax.device_put(pad(model, examples, weights, bucket=True))
    )
    return Problem(engine, Code(), hashing.result(), stored_as, held, finisher)


def _runs_natively(model: Model, examples: list[RaggedExamples], settings: Settings) -> bool:
    """Whether to use the native engine. A run goes on with the engine that it began with."""
    began_with = stored_engine(settings.checkpoint)
    if began_with and settings.engine not in ("auto", began_with):
        raise ValueError(
            f"the checkpoint {settings.checkpoint} is from another run: its engine differs "
            f"({began_with}, not {settings.engine}). Leave engine out, or use another path"
        )
    choice = began_with or settings.engine
    if choice == "jax":
        return False
    obstacle = find_obstacle(model, examples, settings.solver, settings.mesh)
    if obstacle and began_with:
        raise ValueError(
            f"the checkpoint {settings.checkpoint} is from another run: its engine differs. It "
            f"needs the native engine, but {obstacle}"
        )
    if obstacle and choice == "native":
        raise ValueError(f"engine='native' cannot run this fit: {obstacle}")
    return not obstacle


def _pack_for_jax(
    model: Model,
    regularizer: Regularizer,
    examples: list[RaggedExamples],
    weights: NDArray[Any],
    settings: Settings,
) -> Problem:
    mesh, solver = settings.mesh, settings.convex_solver
    with failing_together(mesh):
        # Processes could not agree on buckets without each having an example for every one.
        data = pad(model, examples, weights, bucket=not spans_processes(mesh))
        code = read_code(data)
        data = data._replace(model=regularizer.attach(model))
        with code_version(code.digest):
            state = _init.eval_shape(solver, data)
        if not solver.takes_l1_and_prior:
            regularizer.refuse(type(solver).__name__)
        if mesh is not None:
            solver.state_sharding(state)
        n_params = sum(leaf.size for leaf in jax.tree.leaves(param_shapes(model)))
        needed = _STATE_COPIES * trees.n_bytes(state) + trees.n_bytes(data.buckets)
        needed += _PARAMS_COPIES * n_params * data.dtype.itemsize
        memory.require(
            needed,
            memory.device_bytes(mesh),
            f"Training on these {data.size:,} examples",
            "ssvmjax.solvers.subgradient() keeps nothing for each example; otherwise use fewer "
            "examples, labels or features.",
        )

    fingerprint = Fingerprint.of(model, code, examples, weights, mesh)
    if not regularizer.is_plain:  # as with other example weights, a state carries over but no bound
        fingerprint = fingerprint._replace(weights=fingerprint.weights + digest(regularizer))
    padded = model, [(b.x, b.y, b.ids) for b in data.buckets], np.zeros(0, data.dtype)
    stored_as = _digest_for(settings, padded, [bucket.weight for bucket in data.buckets])
    data = place(data, mesh)
    if not is_built_in(model):
        with code_version(code.digest):
            checking.screen(data, linear=solver.needs_linear_scores)
    held = TrainingSet(regularizer.attach(model), examples, weights, not spans_processes(mesh))
    finisher = _plan_finisher(held, settings, lambda: data)
    return Problem(make_engine(solver, data), code, fingerprint, stored_as, held, finisher)


def _plan_finisher(
    held: TrainingSet, settings: Settings, pack: Callable[[], Data]
) -> Finisher | None:
    """A finisher, where the objective is a convex sum of hinges with a certificate."""
    is_convex = not is_latent(held.model) and exactness(held.model) != "approximate"
    if not is_convex or settings.surrogate in surrogates.SMOOTH or settings.mesh is not None:
        return None
    arrays = jax.tree.leaves([group.arrays() for group in held.examples])
    return Finisher(held.model, len(held.weights), sum(v.size for v in arrays), pack)


def _digest_for(settings: Settings, examples: Any, weights: Any) -> tuple[bytes, bytes]:
    return (b"", b"") if settings.checkpoint is None else (digest(examples), digest(weights))


@host_jit
def _init(solver: Solver[Any], data: Data) -> Any:
    return solver.init(convex(data), 1.0)
