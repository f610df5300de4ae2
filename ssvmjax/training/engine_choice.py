"""From a problem to an engine that holds its examples. The engine is chosen here, once."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from ssvmjax import checking
from ssvmjax.core import surrogates
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Model, is_built_in, param_shapes, unwrap
from ssvmjax.kernels.model import Kernelized
from ssvmjax.native.bcfw import NativeBCFW
from ssvmjax.native.engine import NativeLBFGS
from ssvmjax.native.flat_data import feature_matrix
from ssvmjax.native.library import find_obstacle, suits_an_accelerator
from ssvmjax.packing import bucketing, chunks, padding
from ssvmjax.packing.chunks import Dealing, is_chunked
from ssvmjax.packing.completion import convex
from ssvmjax.packing.data import Data
from ssvmjax.packing.fingerprint import Code, Fingerprint, digest, read_code
from ssvmjax.packing.mesh import failing_together, place, spans_processes, suspend_current_mesh
from ssvmjax.packing.padding import Plan
from ssvmjax.solvers import Solver
from ssvmjax.solvers.acceleration.measure_scales import measure_data, measure_table
from ssvmjax.solvers.bcfw import BCFW
from ssvmjax.structures.ranking.pairwise import PairwiseRanking, list_pairs
from ssvmjax.training.checkpoint import read_header
from ssvmjax.training.chunk_engines import make_engine, runs_on_chunks
from ssvmjax.training.engine import Engine
from ssvmjax.training.problem import Problem
from ssvmjax.training.settings import Settings
from ssvmjax.utils import forks, memory, threads, trees
from ssvmjax.utils.compiling import code_version, host_jit
from ssvmjax.utils.trees import Tree

# A pass holds the state that it started from, the one that it builds, and working space. Beside
# them are zero parameters, the best ones, and two candidates.
_STATE_COPIES, _PARAMS_COPIES = 3, 4
_STATE_TABLES = 5  # of weights, in a state and its dual point


Layout: TypeAlias = list[dict[str, Any]]  # for each bucket: its examples, shapes and chunks' rows


class PackedProblem(NamedTuple):
    """A problem that is ready to be trained on, at any `lam`.

    Attributes:
        problem: the problem.
        engine: what holds its examples.
        code: the model's code.
        fingerprint: what a warm start knows the problem by.
        stored_as: the digests of the examples and of their weights, if there is to be a checkpoint.
        layout: the plan of its buckets, as a checkpoint keeps it. With None they have exact shapes,
            as several processes and the checkpoints of earlier releases need.
    """

    problem: Problem
    engine: Engine
    code: Code
    fingerprint: Fingerprint
    stored_as: tuple[bytes, bytes]
    layout: Layout | None


def pose_problem(
    model: Model, xs: object, ys: object, sample_weight: ArrayLike | None, settings: Settings
) -> Problem:
    """Check a user's examples, in every process of a mesh."""
    with suspend_current_mesh(), failing_together(settings.mesh):
        surrogate, l1, prior = settings.surrogate, settings.l1, settings.prior
        check = functools.partial(Problem.check, surrogate=surrogate, l1=l1, prior=prior)
        problem = check(model, xs, ys, sample_weight)
        if _lists_pairs(model, settings):
            return check(model, xs, list_pairs(ys), sample_weight)  # type: ignore[arg-type]
        return problem


def _lists_pairs(model: Model, settings: Settings) -> bool:
    """Whether this is a ranker's run with no layout, whose checkpoint digests its pairs."""
    if not isinstance(model.model if isinstance(model, Kernelized) else model, PairwiseRanking):
        return False
    header = read_header(settings.checkpoint)
    is_shared = settings.checkpoint is not None and spans_processes(settings.mesh)
    return is_shared or (header is not None and header["layout"] is None)


def pack_problem(problem: Problem, settings: Settings) -> PackedProblem:
    """Hand the examples to the engine that suits them."""
    forks.require_jax()
    with suspend_current_mesh():
        with failing_together(settings.mesh):
            header = read_header(settings.checkpoint)
            is_native = _runs_natively(problem, settings, header and header["engine"])
        layout = None if spans_processes(settings.mesh) else header["layout"] if header else []
        return (_pack_natively if is_native else _pack_for_jax)(problem, settings, layout)


def _runs_natively(problem: Problem, settings: Settings, began_with: Any) -> bool:
    """Whether to use the native engine. A run goes on with the engine that it began with."""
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
    return not obstacle and not (choice == "auto" and suits_an_accelerator(model, problem.examples))


def _pack_natively(problem: Problem, settings: Settings, layout: Layout | None) -> PackedProblem:
    _, examples, weights, _ = problem
    native = NativeLBFGS if settings.surrogate in surrogates.SMOOTH else NativeBCFW
    with threads.Pool(1) as pool:  # each of the two reads all the examples
        hashing = pool.submit(_take_fingerprint, problem, Code(), None, layout)
        solver, model = settings.convex_solver, problem.regularized_model
        scales = None
        if _takes_scales(solver, layout):
            scales = measure_table(model, feature_matrix(max(examples, key=len)))
        engine = native(solver, model, examples, weights, scales, is_former=layout is None)
    fingerprint = hashing.result()
    stored_as = fingerprint.examples, digest(weights)
    if layout is None:
        stored_as = _digest_for(settings, *engine.stored_arrays())
    return PackedProblem(problem, engine, Code(), fingerprint, stored_as, layout)


def _pack_for_jax(problem: Problem, settings: Settings, layout: Layout | None) -> PackedProblem:
    """`layout` is that of the checkpoint, or else empty."""
    model, examples, weights, _ = problem
    mesh, solver = settings.mesh, settings.convex_solver
    with failing_together(mesh):
        if layout is None:
            # Processes could not agree on buckets without each having an example for every one.
            plans = padding.plan_exact(examples, bucket=not spans_processes(mesh))
        else:
            plans = _plan_as_stored(problem, layout)
        code = read_code(padding.pad(model, [plans[0]._replace(rows=plans[0].rows[:1])], weights))
    with code_version(code.digest), threads.Pool(1) as pool:
        rows: Sequence[int | None] = [None] * len(plans)
        if layout is not None and mesh is None and runs_on_chunks(solver):
            hashing = pool.submit(_take_fingerprint, problem, code, None, layout)
            data = _pad_chunks(problem, plans, layout, solver)
            fingerprint, rows = hashing.result(), Dealing.of(data).sizes
        else:
            with failing_together(mesh):
                data = _pad_buckets(problem, plans, settings)
            fingerprint = _take_fingerprint(problem, code, mesh, layout)

        if is_latent(model):  # its buckets may be a checkpoint's, and a state fits no others
            counts = repr([len(plan.rows) for plan in plans]).encode()
            fingerprint = fingerprint._replace(model=fingerprint.model + counts)
        stored_as = fingerprint.examples, digest(weights)
        if layout is None:
            padded = model, [(b.x, b.y, b.ids) for b in data.buckets], np.zeros(0, data.dtype)
            stored_as = _digest_for(settings, padded, [bucket.weight for bucket in data.buckets])
        else:
            pairs = zip(plans, rows, strict=True)
            layout = [{"examples": len(p.rows), "shapes": p.shapes, "rows": n} for p, n in pairs]
        scales = measure_data(data) if _takes_scales(solver, layout) else None
        data = data if is_chunked(data) else place(data, mesh)
        if not is_built_in(model):
            checking.screen(data, linear=solver.needs_linear_scores)
        return PackedProblem(
            problem, make_engine(solver, data, scales), code, fingerprint, stored_as, layout
        )


def _plan_as_stored(problem: Problem, layout: Layout) -> list[Plan]:
    """The rounded buckets. A latent fit's checkpoint may hold those of a convex fit."""
    plans = padding.plan_rounded(problem.model, problem.examples)
    if layout and [len(plan.rows) for plan in plans] != [then["examples"] for then in layout]:
        return padding.plan_rounded(problem.model, problem.examples, bucketing.FOR_ROUNDED)
    return plans


def _takes_scales(solver: object, layout: Layout | None) -> bool:
    return layout is not None and type(solver) is BCFW and solver.takes_scales


def pad_for_finisher(problem: Problem, layout: Layout | None) -> Data:
    """The examples of a native fit, for `interior_point`."""
    if layout is None:
        plans = padding.plan_exact(problem.examples)
        return place(padding.pad(problem.regularized_model, plans, problem.weights), None)
    return _pad_chunks(problem, padding.plan_rounded(problem.model, problem.examples), [], None)


def _pad_buckets(problem: Problem, plans: list[Plan], settings: Settings) -> Data:
    data = padding.pad(problem.regularized_model, plans, problem.weights)
    state = _init.eval_shape(settings.convex_solver, data)
    if not settings.convex_solver.takes_l1_and_prior:
        problem.regularizer.refuse(type(settings.convex_solver).__name__)
    if settings.mesh is not None:
        settings.convex_solver.state_sharding(state)
    n_bytes = _STATE_COPIES * trees.n_bytes(state) + trees.n_bytes(data.buckets)
    _require_memory(problem, n_bytes, _PARAMS_COPIES, settings.mesh)
    return data


def _pad_chunks(problem: Problem, plans: list[Plan], layout: Layout, solver: object) -> Data:
    model, weights = problem.regularized_model, problem.weights
    batch_size = getattr(solver, "batch_size", None) or 1
    sizes = [chunks.choose_sizes(model, plan, weights, batch_size) for plan in plans]
    if len(layout) == len(plans):  # the checkpoint may be from another kind of device
        sizes = [
            v._replace(rows=then["rows"] or v.rows) for v, then in zip(sizes, layout, strict=True)
        ]
    n_blocks = 2 if isinstance(solver, BCFW) else 0  # a warm start copies them
    n_bytes = sum(
        (len(plan.rows) + size.rows) * (size.example_bytes + n_blocks * size.score_bytes)
        for plan, size in zip(plans, sizes, strict=True)
    )
    n_tables = _PARAMS_COPIES + 2 * (getattr(solver, "memory_size", 0) + _STATE_TABLES)
    _require_memory(problem, n_bytes, n_tables, None)
    return chunks.pad_chunks(model, plans, weights, [size.rows for size in sizes])


def _take_fingerprint(
    problem: Problem, code: Code, mesh: Mesh | None, layout: Layout | None
) -> Fingerprint:
    model, examples, weights, regularizer = problem
    fingerprint = Fingerprint.of(model, code, examples, weights, mesh)
    if layout is not None:  # a state on exact buckets fits no rounded ones
        fingerprint = fingerprint._replace(model=fingerprint.model + b"rounded")
    if not regularizer.is_plain:  # as with other example weights, a state carries over but no bound
        fingerprint = fingerprint._replace(weights=fingerprint.weights + digest(regularizer))
    return fingerprint


def _require_memory(problem: Problem, n_bytes: int, n_tables: int, mesh: Mesh | None) -> None:
    """Refuse a fit that has no room for so many bytes, and so many copies of the weights."""
    n_params = sum(leaf.size for leaf in jax.tree.leaves(param_shapes(unwrap(problem.model))))
    memory.require(
        n_bytes + n_tables * n_params * problem.weights.itemsize,
        memory.device_bytes(mesh),
        f"Training on these {len(problem.weights):,} examples",
        "ssvmjax.solvers.subgradient() keeps nothing for each example; otherwise use fewer "
        "examples, labels or features.",
    )


def _digest_for(settings: Settings, examples: Tree, weights: Tree) -> tuple[bytes, bytes]:
    return (b"", b"") if settings.checkpoint is None else (digest(examples), digest(weights))


@host_jit
def _init(solver: Solver[Any], data: Data) -> Tree:
    return solver.init(convex(data), 1.0)
