"""The engine of accelerated BCFW in JAX: it plans a pass on the host, and launches its steps."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ssvmjax.core.model import Params
from ssvmjax.core.ragged import Integers, offsets
from ssvmjax.packing.data import Data
from ssvmjax.packing.loops import score_shapes
from ssvmjax.packing.padding import power_of_two
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.acceleration import polish, proximal, schedule
from ssvmjax.solvers.acceleration.feature_scales import Scales, get_weights
from ssvmjax.solvers.acceleration.proximal import Proximal
from ssvmjax.solvers.bcfw import BCFW, BCFWState, finish_pass, learn, raise_bound, soften
from ssvmjax.solvers.common import dual, minibatch, sweep
from ssvmjax.solvers.common.dual import Blocks, DualPoint, Number
from ssvmjax.training.chunk_base import ChunkEngine, Pass
from ssvmjax.training.lanes import Lane
from ssvmjax.utils import trees, xla
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.trees import Tree

_T = TypeVar("_T")

_TURNS = 32  # how often a pass comes back to each bucket, for the reason in sweep.py
_LEAST_ROOM = 256  # steps in a call


class ChunkBCFW(ChunkEngine):
    """Accelerated BCFW. `BCFW.run_pass` is its reference.

    A step on an example that weighs nothing only finds its hinge. So the steps' program gives the
    objective too, and the oracle is compiled once.
    """

    solver: BCFW

    def __init__(self, solver: BCFW, data: Data, scales: Scales | None) -> None:
        super().__init__(solver, data)
        self.scales = scales
        self._counts = np.concatenate(self._dealing.counts)
        self._weights = [np.asarray(b.weight)[: b.count] for b in data.buckets]
        self._batches, self._blocks = [], []  # for each chunk: its batches' size, and its shapes
        largest = sweep.batch_size(solver, data)
        for counts, chunks in zip(self._dealing.counts, self._dealing.list_chunks(), strict=True):
            bucket = data.buckets[chunks[0]]
            blocks = Blocks(score_shapes(data, bucket), bucket.weight, bucket.weight)
            self._blocks += [blocks] * len(chunks)
            self._batches += [min(largest, power_of_two(*counts))] * len(chunks)
        pairs = zip(data.buckets, self._counts.tolist(), strict=True)
        n_bytes = sum(trees.n_bytes(bucket) * count // bucket.size for bucket, count in pairs)
        self._repeats = schedule.count_repeats(data.size, n_bytes)

    def start(self, lam: float, guess: Params | None, earlier: Tree) -> tuple[BCFWState, Number]:
        if isinstance(earlier, BCFWState):
            blocks = _own(earlier.blocks)
            total = self._add_blocks(blocks)
            term = earlier.proximal and earlier.proximal._replace(centre=None, scales=None)
            earlier = _with_only(BCFWState, lam=earlier.lam, proximal=term)
        else:
            blocks, total, earlier = tuple(map(_zeros, self._blocks)), self._zero_point(), None
        numbers = self.dtype.type(lam), self._size
        state = self._on_weights(_start, self.solver, total, guess, earlier, self.scales, *numbers)
        return state._replace(blocks=blocks), state.dual

    def list_programs(self, state: Tree, key: Any) -> Iterator[jax.stages.Lowered]:
        firsts = [chunks[0] for chunks in self._dealing.list_chunks()]
        for number in firsts:
            yield self._run_steps.lower(*self._list_idle_arguments(number))
        for number in firsts:
            yield _add_blocks.lower(
                self._zero_point(), (state.blocks[number],), self._chunks[number], self._space
            )

    def advance(self, state: BCFWState, key: Any) -> Pass:
        random = np.random.default_rng(np.asarray(trees.plain(key)))
        order = random.permutation(schedule.list_due(self._read_gaps(state), state.passes))
        state = self._visit(state, order, random, self._repeats)
        blocks, total = state.blocks, self._add_blocks(state.blocks)
        with np.errstate(all="ignore"):
            gap = schedule.mean_gap([self._read_gaps(state)], self._size)
        arguments = self.solver, state._replace(blocks=()), total, gap, self._size
        state, iterates = self._on_weights(_end_pass, *arguments)
        if polish.is_due(state.passes) and proximal.is_scaled(state.proximal):
            total = self._polish(state._replace(blocks=_own(blocks)), random)
            state = self._on_weights(_raise_bound, state, total, self._size)
        candidates = iterates[:1] if self._size > schedule.FEW_EXAMPLES else iterates
        key = random.integers(1 << 32, size=2, dtype=np.uint32)
        return state._replace(blocks=blocks), key, state.dual, candidates

    def _visit(
        self, state: BCFWState, order: Integers, random: np.random.Generator, repeats: int = 1
    ) -> BCFWState:
        """The state after `repeats` steps on each of these examples. Its blocks are used up."""
        assert state.proximal is not None
        blocks, (_, kappa, *_, scales) = list(state.blocks), state.proximal
        running = _own(_for_steps(state.lam, kappa, scales, state.w, state.lag, state.steps))
        with self._guard():
            for number, rows in self._plan_calls(order, repeats, random):
                running = running._replace(blocks=(blocks[number],))
                arguments = self._list_arguments(running, self._chunks[number], number, rows)
                running, _ = self._run_steps.launch(*arguments)
                (blocks[number],) = running.blocks
            jax.block_until_ready(running)
        return state._replace(
            w=running.w, lag=running.lag, steps=running.steps, blocks=tuple(blocks)
        )

    def _polish(self, state: Any, random: np.random.Generator) -> DualPoint:
        """The sums of the blocks after a polish, which uses them up."""
        scales = jax.device_get(state.proximal.scales)
        n_labels = math.prod(get_weights(self._shapes).shape[:-1])
        for softness, order in polish.plan(scales, n_labels, self._read_gaps(state), random):
            softer = self._on_weights(_soften, state._replace(blocks=()), scales.soften(softness))
            state = self._visit(softer._replace(blocks=state.blocks), order, random)
        return self._add_blocks(state.blocks)

    def _trace_for_callbacks(self) -> bool:
        return _run_steps_in_place.calls_host(*self._list_idle_arguments(0))

    @property
    def _run_steps(self) -> host_jit[tuple[BCFWState, Array]]:
        """Steps write over the old state, unless Ctrl-C may cut them short in NumPy code."""
        return _run_steps_on_copy if self.calls_host else _run_steps_in_place

    def _sum_losses(self, w: Weights) -> Any:
        # So strong a regulariser keeps `l1` from shrinking the weights any further.
        lam = self.dtype.type(np.finfo(self.dtype).max ** 0.75)
        start = _for_steps(lam, 0 * lam, self.scales, w, _zeros(w), np.int32(0))

        def find_hinges(lane: Lane) -> dict[int, Array]:
            running, shapes, hinges = _own(start), None, {}
            for number, launch in lane:
                if self._blocks[number] is not shapes:
                    shapes = self._blocks[number]
                    running = running._replace(blocks=(_zeros(shapes),))
                (bucket,) = self._chunks[number].buckets
                nothing: Any = np.zeros(bucket.size, self.dtype)
                idle = Data(self.model, (bucket._replace(weight=nothing),))
                arguments = self._list_arguments(running, idle, number, np.arange(bucket.count))
                running, hinges[number] = launch(*arguments)
            return hinges

        lanes = self._run_lanes(find_hinges, self._run_steps, self._list_idle_arguments)
        hinges = {number: np.ravel(found) for lane in lanes for number, found in lane.items()}
        return sum(
            np.sum(weights * np.maximum(hinges[number][: len(weights)], 0), dtype=np.float64)
            for number, weights in enumerate(self._weights)
        )

    def _plan_calls(
        self, order: Integers, repeats: int, random: np.random.Generator
    ) -> list[tuple[int, Integers]]:
        """A pass's order as calls, each on some rows of one chunk. The buckets take turns."""
        starts = offsets(self._counts)
        owners = np.searchsorted(starts, order, side="right") - 1
        rows = (order - starts[owners])[np.argsort(owners, kind="stable")]
        by_chunk = np.split(rows, np.cumsum(np.bincount(owners, minlength=len(self._counts))))
        buckets = self._dealing.list_chunks()
        calls, times = [], []
        for chunks in buckets:
            turns, pieces = -(-_TURNS // len(chunks)) if len(buckets) > 1 else 1, []
            for number in random.permutation(chunks).tolist():
                batch = self._batches[number]
                own = np.repeat(_cut_batches(by_chunk[number], batch), repeats, axis=0).ravel()
                length = (
                    min(max(1, -(-len(own) // (turns * batch))), self._count_room(number)) * batch
                )
                pieces += [(number, own[at : at + length]) for at in range(0, len(own), length)]
            calls += pieces
            times += list(
                (np.arange(len(pieces)) + random.random(len(pieces))) / max(len(pieces), 1)
            )
        return [calls[place] for place in np.argsort(times)]

    def _count_room(self, number: int) -> int:
        """The most steps in a call on this chunk."""
        return -(-max(self.data.buckets[number].size, _LEAST_ROOM) // self._batches[number])

    def _list_arguments(self, running: BCFWState, chunk: Data, number: int, rows: Integers) -> Any:
        """Those of `_take_steps`, for these rows of a chunk."""
        order = np.full((self._count_room(number), self._batches[number]), -1, np.int32)
        order.ravel()[: len(rows)] = rows
        return (
            running,
            chunk,
            self._space,
            order,
            np.int32(-(-len(rows) // order.shape[1])),
            self._size,
        )

    def _list_idle_arguments(self, number: int) -> Any:
        """Arguments of the same form, to trace with."""
        w = self._zero_point().w
        running = _for_steps(self._size, self._size, self.scales, w, w, np.int32(0))
        running = running._replace(blocks=(self._blocks[number],))
        return self._list_arguments(running, self._chunks[number], number, np.arange(0))

    def _read_gaps(self, state: BCFWState) -> NDArray[Any]:
        pairs = zip(state.blocks, self._counts, strict=True)
        return np.concatenate([np.array(blocks.gap)[:count] for blocks, count in pairs])

    def _add_blocks(self, blocks: Sequence[Blocks]) -> DualPoint:
        return self._add_up(_add_blocks, lambda number: (blocks[number],))


def _cut_batches(rows: Integers, size: int) -> Integers:
    """The rows in batches. -1 fills the last, and stands for a row that its batch has already."""
    batches = np.full((-(-len(rows) // size), size), -1, np.int32)
    batches.ravel()[: len(rows)] = rows
    batches.sort(axis=1)
    batches[:, 1:][batches[:, 1:] == batches[:, :-1]] = -1
    return batches


def _own(tree: _T) -> _T:
    """Arrays that a program may write over. It copies NumPy's by itself."""

    def copy(leaf: Any) -> Any:
        return jax.device_put(leaf, may_alias=False) if isinstance(leaf, Array) else leaf

    copied: _T = jax.tree.map(copy, tree)
    return copied


def _zeros(like: _T) -> _T:
    zeros: _T = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
    return zeros


def _for_steps(
    lam: Any, kappa: Any, scales: Scales | None, w: Weights, lag: Weights, steps: Any
) -> BCFWState:
    """The part of a state that steps need, but for a chunk's blocks."""
    term = _with_only(Proximal, kappa=kappa, scales=scales)
    state: BCFWState = _with_only(BCFWState, lam=lam, w=w, lag=lag, steps=steps, proximal=term)
    return state


def _with_only(kind: Any, **fields: Tree) -> Any:
    """A named tuple whose other fields are None, so that no program is handed them."""
    return kind(**dict.fromkeys(kind._fields) | fields)


def _take_steps(
    state: BCFWState, chunk: Data, space: WeightSpace, order: Array, n_steps: Array, size: Number
) -> tuple[BCFWState, Array]:
    """Steps on the first rows of `order`, and the hinges that they saw."""

    def take_step(number: Array, carry: tuple[BCFWState, Array]) -> tuple[BCFWState, Array]:
        state, hinges = carry
        rows = xla.row(order, number)
        used = rows >= 0 if len(rows) > 1 else jnp.ones(1, bool)  # -1 fills a batch
        batch = minibatch.gather(space, chunk, 0, jnp.where(used, rows, 0), used)
        state, info = learn(state, dataclasses.replace(batch, n=size))  # type: ignore[arg-type]
        return state, xla.set_row(hinges, number, info.hinge)

    start = state, jnp.zeros(order.shape, chunk.dtype)
    end: tuple[BCFWState, Array] = jax.lax.fori_loop(np.int32(0), n_steps, take_step, start)
    return end


def _start(
    space: WeightSpace,
    solver: BCFW,
    total: DualPoint,
    guess: Params | None,
    earlier: BCFWState | None,
    scales: Scales | None,
    lam: Number,
    size: Number,
) -> BCFWState:
    guess = None if guess is None else space.from_params(guess)
    return solver.start(lam, (), dual.average(total, lam, size), guess, earlier, scales, space)


def _end_pass(
    space: WeightSpace, solver: BCFW, state: BCFWState, total: DualPoint, gap: Number, size: Number
) -> tuple[BCFWState, tuple[Params, ...]]:
    state = finish_pass(state, dual.average(total, state.lam, size), gap, space)
    return state, solver.list_iterates(state, space)


def _soften(space: WeightSpace, state: BCFWState, softer: Scales) -> BCFWState:
    return soften(state, softer, space)


def _raise_bound(space: WeightSpace, state: BCFWState, total: DualPoint, size: Number) -> BCFWState:
    return raise_bound(state, dual.average(total, state.lam, size), space)


_add_blocks = host_jit(dual.add_blocks, donate=(0,))
_run_steps_in_place = host_jit(_take_steps, donate=(0,))
_run_steps_on_copy = _run_steps_in_place.without_donation()
