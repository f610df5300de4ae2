"""From a problem to an engine that holds its examples. The engine is chosen here, once."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from ssvmjax import checking
from ssvmjax.core import surrogates
from ssvmjax.core.model import Model, is_built_in, param_shapes
from ssvmjax.native.bcfw import NativeBCFW
from ssvmjax.native.engine import NativeLBFGS
from ssvmjax.native.library import find_obstacle
from ssvmjax.packing.completion import convex
from ssvmjax.packing.data import Data
from ssvmjax.packing.fingerprint import Code, Fingerprint, digest, read_code
from ssvmjax.packing.mesh import failing_together, place, spans_processes, suspend_current_mesh
from ssvmjax.packing.pack import pad
from ssvmjax.solvers import Solver
from ssvmjax.training.checkpoint import read_header
from ssvmjax.training.engine import Engine, make_engine
from ssvmjax.training.problem import Problem
from ssvmjax.training.settings import Settings
from ssvmjax.utils import memory, trees
from ssvmjax.utils.compiling import code_version, host_jit
from ssvmjax.utils.trees import Tree

# A pass holds the state that it started from, the one that it builds, and working space. Beside
# them are zero parameters, the best ones, and two candidates.
_STATE_COPIES, _PARAMS_COPIES = 3, 4


class PackedProblem(NamedTuple):
    """A problem that is ready to be trained on, at any `lam`.

    Attributes:
        problem: the problem.
        engine: what holds its examples.
        code: the model's code.
        fingerprint: what a warm start knows the problem by.
        stored_as: the digests of the padded examples and of their weights, if there is to be a
            checkpoint.
    """

    problem: Problem
    engine: Engine
    code: Code
    fingerprint: Fingerprint
    stored_as: tuple[bytes, bytes]


def pose_problem(
    model: Model, xs: object, ys: object, sample_weight: ArrayLike | None, settings: Settings
) -> Problem:
    """Check a user's examples, in every process of a mesh."""
    with suspend_current_mesh(settings.mesh), failing_together(settings.mesh):
        surrogate, l1, prior = settings.surrogate, settings.l1, settings.prior
        return Problem.check(model, xs, ys, sample_weight, surrogate=surrogate, l1=l1, prior=prior)


def pack_problem(problem: Problem, settings: Settings) -> PackedProblem:
    """Hand the examples to the engine that suits them."""
    with suspend_current_mesh(settings.mesh):
        with failing_together(settings.mesh):
            is_native = _runs_natively(problem, settings)
        return (_pack_natively if is_native else _pack_for_jax)(problem, settings)


def _runs_natively(problem: Problem, settings: Settings) -> bool:
    """Whether to use the native engine. A run goes on with the engine that it began with."""
    header = read_header(settings.checkpoint)
    began_with = header and header["engine"]
    if began_with and settings.engine not in ("auto", began_with):
        raise ValueError(
            f"the checkpoint {settings.checkpoint} is from another run: its engine differs "
            f"({began_with}, not {settings.engine}). Leave engine out, or use another path"
        )
    choice = began_with or settings.engine
    if choice == "jax":
        return False
    model = problem.regularized_model
    obstacle = find_obstacle(model, problem.examples, settings.solver, settings.mesh)
    if obstacle and began_with:
        raise ValueError(
            f"the checkpoint {settings.checkpoint} is from another run: its engine differs. It "
            f"needs the native engine, but {obstacle}"
        )
    if obstacle and choice == "native":
        raise ValueError(f"engine='native' cannot run this fit: {obstacle}")
    return not obstacle


def _pack_natively(problem: Problem, settings: Settings) -> PackedProblem:
    model, examples, weights, _ = problem
    native = NativeLBFGS if settings.surrogate in surrogates.SMOOTH else NativeBCFW
    with ThreadPoolExecutor(1) as pool:  # each of the two reads all the examples
        hashing = pool.submit(Fingerprint.of, model, Code(), examples, weights, None)
        engine = native(settings.convex_solver, model, examples, weights)
    stored_as = _digest_for(settings, *engine.stored_arrays())
    return PackedProblem(problem, engine, Code(), hashing.result(), stored_as)


def _pack_for_jax(problem: Problem, settings: Settings) -> PackedProblem:
    model, examples, weights, regularizer = problem
    mesh, solver = settings.mesh, settings.convex_solver
    with failing_together(mesh):
        # Processes could not agree on buckets without each having an example for every one.
        data = pad(model, examples, weights, bucket=not spans_processes(mesh))
        code = read_code(data)
        data = data._replace(model=problem.regularized_model)
        with code_version(code.digest):
            state = _init.eval_shape(solver, data)
        if not solver.takes_l1_and_prior:
            regularizer.refuse(type(solver).__name__)
        if mesh is not None:
            solver.state_sharding(state)
        _require_memory(data, state, settings)

    fingerprint = Fingerprint.of(model, code, examples, weights, mesh)
    if not regularizer.is_plain:  # as with other example weights, a state carries over but no bound
        fingerprint = fingerprint._replace(weights=fingerprint.weights + digest(regularizer))
    padded = model, [(b.x, b.y, b.ids) for b in data.buckets], np.zeros(0, data.dtype)
    stored_as = _digest_for(settings, padded, [bucket.weight for bucket in data.buckets])
    data = place(data, mesh)
    if not is_built_in(model):
        with code_version(code.digest):
            checking.screen(data, linear=solver.needs_linear_scores)
    return PackedProblem(problem, make_engine(solver, data), code, fingerprint, stored_as)


def _require_memory(data: Data, state: Tree, settings: Settings) -> None:
    n_params = sum(leaf.size for leaf in jax.tree.leaves(param_shapes(data.model)))
    needed = _STATE_COPIES * trees.n_bytes(state) + trees.n_bytes(data.buckets)
    memory.require(
        needed + _PARAMS_COPIES * n_params * data.dtype.itemsize,
        memory.device_bytes(settings.mesh),
        f"Training on these {data.size:,} examples",
        "ssvmjax.solvers.subgradient() keeps nothing for each example; otherwise use fewer "
        "examples, labels or features.",
    )


def _digest_for(settings: Settings, examples: Tree, weights: Tree) -> tuple[bytes, bytes]:
    return (b"", b"") if settings.checkpoint is None else (digest(examples), digest(weights))


@host_jit
def _init(solver: Solver[Any], data: Data) -> Tree:
    return solver.init(convex(data), 1.0)
