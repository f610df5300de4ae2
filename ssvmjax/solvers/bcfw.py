"""Block-coordinate Frank-Wolfe (Lacoste-Julien, Jaggi, Schmidt and Pletscher 2013, algorithm 4).

The paper keeps ``w_i`` and ``l_i`` for each example. Here a block keeps the parts whose joint
feature is ``lam n w_i``, and the loss ``n l_i``.
"""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from ssvmjax.core.model import Params, Parts, Scores
from ssvmjax.packing.data import Data
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.acceleration import oracle_cache, proximal
from ssvmjax.solvers.acceleration.schedule import FEW_EXAMPLES, Schedule, mean_gap
from ssvmjax.solvers.base import Indices, OnMesh, StepInfo, check_batch_size, check_problem
from ssvmjax.solvers.common import minibatch
from ssvmjax.solvers.common.dual import (
    Blocks,
    DualPoint,
    Number,
    blocks_at_truth,
    point_at_truth,
    rebuild,
)
from ssvmjax.solvers.common.line_search import search_blocks
from ssvmjax.solvers.common.minibatch import Answer, Batch
from ssvmjax.solvers.common.sweep import sweep
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import Scalar


class BCFWState(NamedTuple):
    """The state of `bcfw`. All weights are in the stored layout; read them with `params`.

    Attributes:
        lam: the regularisation strength.
        w: the current weights, before `WeightSpace.shrink`.
        lag: the average of the weights is ``w - lag / (k (k + 1) / 2)``, after k steps. Unlike the
            average itself, it changes only where `w` does.
        steps: k.
        passes: how often `end_pass` has run.
        blocks: the dual variables of each bucket.
        bound: the dual point behind `dual`.
        dual: its value.
        proximal: the accelerating term, or None.
        cache: the oracle's earlier answers, or None.
    """

    lam: Number
    w: Weights
    lag: Weights
    steps: Array
    passes: Array
    blocks: tuple[Blocks, ...]
    bound: DualPoint
    dual: Number
    proximal: proximal.Proximal | None
    cache: oracle_cache.Cache | None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class BCFW(OnMesh[BCFWState]):
    """The solver that `bcfw` builds."""

    batch_size: int | None
    accelerate: bool
    average: bool
    gap_sampling: bool
    cache_size: int

    takes_l1_and_prior: ClassVar[bool] = True

    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> BCFWState:
        lam, space = check_problem(data, lam), WeightSpace.of(data)
        guess = None if params is None else space.from_params(params)
        return self._start(lam, blocks_at_truth(data), point_at_truth(space), guess, None, space)

    @trees.full_precision
    def step(
        self, state: BCFWState, data: Data, indices: Indices, *, bucket: int | None = None
    ) -> tuple[BCFWState, StepInfo]:
        batch = minibatch.select(data, bucket, indices)  # pick i
        block, scores = batch.read(state.blocks), batch.scores(state.w, lam=strength(state))
        # s = argmax_y loss_i(y) + <w, Phi(x_i, y)>
        corner, cache, is_exact = _ask_oracle(state.cache, batch, scores, block)
        # gap_i = lam <w_i - w_s, w> - l_i + l_s
        move = block.move_to(corner)
        gap = batch.weight * move.value(scores)
        # gamma = clip(gap_i / (lam |w_i - w_s|^2), 0, 1)
        gamma, update = search_blocks(batch, gap, move.difference, strength(state))
        # (w_i, l_i) += gamma ((w_s, l_s) - (w_i, l_i)), and w and its average follow
        block = block.take_step(gamma, move, jnp.where(batch.used & is_exact, gap, block.gap))
        return state._replace(
            w=update.add_to(state.w),
            lag=update.scale(mass(state)).add_to(state.lag),
            steps=trees.add_count(state.steps, batch.n_used > 0),
            blocks=batch.write(state.blocks, block),
            cache=cache,
        ), StepInfo(batch.where_used(corner.value(scores)))

    def end_pass(self, state: BCFWState, data: Data) -> BCFWState:
        point = rebuild(state.blocks, data, state.lam)
        gap = mean_gap([blocks.gap for blocks in state.blocks], data.size)
        return _finish_pass(state, point, gap, WeightSpace.of(data))

    def run_pass(self, state: BCFWState, data: Data, key: Array) -> BCFWState:
        schedule = Schedule(self.accelerate, self.gap_sampling)

        def run_round(number: Array, state: BCFWState) -> BCFWState:
            gaps = [blocks.gap for blocks in state.blocks]
            return sweep(self, state, data, schedule.plan(gaps, state.passes, data, key, number))

        return self.end_pass(jax.lax.fori_loop(0, schedule.rounds, run_round, state), data)

    def params(self, state: BCFWState, data: Data) -> Params:
        return self.candidates(state, data)[0]

    def dual(self, state: BCFWState) -> Number:
        return state.dual

    def candidates(self, state: BCFWState, data: Data) -> tuple[Params, ...]:
        space = WeightSpace.of(data)
        last = space.shrink(state.w, strength(state))
        iterates = (_average(state, space), last) if self.average else (last,)
        if self.accelerate and data.size > FEW_EXAMPLES:
            iterates = iterates[:1]
        return tuple(map(space.to_params, iterates))

    def resume(self, state: object, data: Data, lam: Scalar, params: Params) -> BCFWState:
        if not isinstance(state, BCFWState):
            return self.init(data, lam, params=params)
        lam, space = check_problem(data, lam), WeightSpace.of(data)
        point = rebuild(state.blocks, data, lam)
        return self._start(lam, state.blocks, point, space.from_params(params), state, space)

    def state_sharding(self, state: BCFWState) -> PyTree[bool]:
        if self.gap_sampling or self.cache_size:
            option = "gap_sampling" if self.gap_sampling else "cache_size"
            raise TypeError(f"{option} does not run on a mesh. Use ssvmjax.solvers.bcfw()")
        split = jax.tree.map(lambda _: True, state.blocks)
        return super().state_sharding(state)._replace(blocks=split)

    def shift_truth(self, state: BCFWState, changes: Sequence[Parts]) -> BCFWState:
        pairs = zip(state.blocks, changes, strict=True)
        shifted = (b._replace(difference=trees.add(b.difference, change)) for b, change in pairs)
        return state._replace(blocks=tuple(shifted))

    def _start(
        self,
        lam: Number,
        blocks: tuple[Blocks, ...],
        point: DualPoint,
        guess: Weights | None,
        earlier: BCFWState | None,
        space: WeightSpace,
    ) -> BCFWState:
        """The state before a first pass, at some blocks and their dual `point`."""
        w, term, zero = space.regularizer.add_prior(point.w), None, jnp.zeros((), jnp.int32)
        if self.accelerate:
            centre = space.shrink(w, lam) if guess is None else guess
            term = proximal.start(centre, lam, is_guess=guess is not None, earlier=earlier)
            w = proximal.weights(term, w, lam)
        cache = oracle_cache.empty(blocks, self.cache_size) if self.cache_size else None
        dual = point.value(lam, space)
        return BCFWState(lam, w, trees.zeros_like(w), zero, zero, blocks, point, dual, term, cache)


def _finish_pass(state: BCFWState, point: DualPoint, gap: Number, space: WeightSpace) -> BCFWState:
    """The state once a pass has ended at the dual `point`, with this mean of the block gaps."""
    cache = state.cache and state.cache._replace(mean_gap=gap)
    state = state._replace(passes=state.passes + 1, cache=cache)
    w = space.regularizer.add_prior(point.w)
    if state.proximal is None:
        return state._replace(w=w, bound=point, dual=point.value(state.lam, space))
    average = _average(state, space)
    term = proximal.advance(state.proximal, average, gap, state.lam, state.passes)
    if space.regularizer.l1 is not None:
        term = proximal.keep_zeros(term, average)
    bound = state.bound.best_mixture(point, state.lam, space)
    return state._replace(
        w=proximal.weights(term, w, state.lam),
        lag=trees.zeros_like(state.lag),
        steps=jnp.zeros_like(state.steps),
        bound=bound,
        dual=bound.value(state.lam, space),
        proximal=term,
    )


def strength(state: BCFWState) -> Number:
    """The regularisation that a step sees: `lam`, and that of the proximal term."""
    return state.lam + (state.proximal.kappa if state.proximal else 0)


def _ask_oracle(
    cache: oracle_cache.Cache | None, batch: Batch, scores: Scores, block: Blocks
) -> tuple[Answer, oracle_cache.Cache | None, Array | bool]:
    """The corners to move to, the cache after that, and whether they are the best corners."""
    if cache is None:
        return batch.oracle(scores), None, True
    return oracle_cache.consult(cache, batch, scores, block)


def mass(state: BCFWState) -> Number:
    """The summed weight of the iterates in the average, where the k-th has weight k."""
    k = state.steps.astype(state.lam.dtype)
    return k * (k + 1) / 2


def _average(state: BCFWState, space: WeightSpace) -> Weights:
    average = trees.add_scale(state.w, -1 / jnp.maximum(mass(state), 1), state.lag)
    average = space.shrink(average, strength(state))
    if state.proximal is None:
        return average
    return trees.where(state.steps > 0, average, state.proximal.centre)


def bcfw(
    *,
    batch_size: int | None = None,
    accelerate: bool = True,
    average: bool = True,
    gap_sampling: bool = False,
    cache_size: int = 0,
) -> BCFW:
    """Block-coordinate Frank-Wolfe: exact line searches on the dual, with a certificate.

    Each step moves one example's dual variables towards its most violated output, by
    ``gamma = clip(gap_i / (lam |w_i - w_s|^2), 0, 1)`` (Lacoste-Julien, Jaggi, Schmidt and
    Pletscher 2013). It has no step size to tune, and its memory does not grow with examples times
    features.

    Args:
        batch_size: how many examples a step of `run_pass` decodes at once. Their step sizes are
            chosen together, so the dual never falls. None takes 1 on a CPU, and a large batch
            on an accelerator or a mesh.
        accelerate: make each pass a proximal-point step, which needs far fewer passes at small
            `lam`; visit settled examples less often; and on tiny problems take several steps at
            each visit. False gives the published algorithm with weighted averaging, which has
            no use for the `params` of `init`.
        average: return the weighted average of the iterates. False returns the last one.
        gap_sampling: draw the examples in proportion to their last known gaps, and visit them
            all only in every fifth pass (Osokin et al. 2016).
        cache_size: keep this many of the oracle's answers for each example, and call it only
            when none of them promises enough progress. This pays when decoding is costly. Each
            answer takes as much memory as the example's dual variables. A batch spares the
            oracle only if all its examples can.

    Returns:
        A `Solver`.

    >>> import ssvmjax
    >>> model, xs, solver = ssvmjax.models.binary(1), [[-1.0], [2.0]], ssvmjax.solvers.bcfw()
    >>> result = ssvmjax.fit(model, xs, [0, 1], lam=1.0, solver=solver)
    >>> ssvmjax.predict(model, result.params, xs).tolist()
    [0, 1]
    """
    return BCFW(
        check_batch_size(batch_size),
        bool(accelerate),
        bool(average),
        bool(gap_sampling),
        validation.integer("cache_size", cache_size, least=0),
    )
