"""Block-coordinate Frank-Wolfe (Lacoste-Julien, Jaggi, Schmidt and Pletscher 2013)."""

import dataclasses
import itertools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from ssvmjax.core import nonnegative
from ssvmjax.core.model import Model
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Data, fits_kernel, mesh_of
from ssvmjax.solvers.acceleration import oracle_cache, proximal, schedule
from ssvmjax.solvers.base import Solver, StepInfo, checked_batch_size, checked_lam
from ssvmjax.solvers.common import minibatch as batches
from ssvmjax.solvers.common.dual import Blocks, DualPoint, at_truth, rebuild
from ssvmjax.solvers.common.line_search import line_search, step_sizes
from ssvmjax.solvers.common.weights import combine
from ssvmjax.utils import trees, validation, xla
from ssvmjax.utils.trees import Scalar, Tree

_WARM_KAPPA = 3.0  # in units of lam: how firmly a guess holds the first pass
_SETTLED = 0.01  # an example is settled when its gap is below this share of the mean gap
_REVISIT = 4  # a settled example is visited once in this many passes
_FEW_EXAMPLES = 512  # up to here, no example is skipped
_TINY_BYTES, _TINY_PASS = 1 << 20, 256  # on so little data, a pass takes about this many steps


class BCFWState(NamedTuple):
    """The state of `bcfw`. All weights are in the stored layout; read them with `params`.

    Attributes:
        lam: the regularisation strength.
        w: the current weights.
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

    lam: jax.Array
    w: Tree
    lag: Tree
    steps: jax.Array
    passes: jax.Array
    blocks: tuple[Blocks, ...]
    bound: DualPoint
    dual: jax.Array
    proximal: proximal.Proximal | None
    cache: oracle_cache.Cache | None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class BCFW(Solver[BCFWState]):
    """The solver that `bcfw` builds."""

    batch_size: int | None
    accelerate: bool
    average: bool
    gap_sampling: bool
    cache_size: int

    _split: ClassVar[tuple[str, ...]] = ("blocks",)

    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> BCFWState:
        lam = checked_lam(lam, data)
        blocks, origin = at_truth(data)
        # With no guess, kappa is 0 until the first `end_pass`: steps alone are then plain BCFW.
        kappa = jnp.zeros_like(lam) if params is None else _WARM_KAPPA * lam
        return self._start(data, lam, blocks, origin, params, kappa)

    @trees.full_precision
    def step(
        self, state: BCFWState, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> tuple[BCFWState, StepInfo]:
        bucket = batches.which_bucket(data, bucket)
        batch, blocks = batches.select(data, bucket, indices), state.blocks[bucket]
        own = blocks, None if state.cache is None else state.cache.corners[bucket]
        (old, kept), local = batches.read_before_write(
            batch,
            lambda: (batches.take(own, batch.indices), batches.local_params(state.w, batch)),
        )
        corner, transpose = batches.ask_oracle(data, state.w, local, batch)
        exact = batch.used
        if state.cache is not None:
            # This leaves the answer above unused, so it is never computed.
            corner, kept, hit = oracle_cache.consult(
                data.model, corner.scores, batch, old, kept, state.cache.mean_gap
            )
            corners = batches.replaced(state.cache.corners, bucket, batch, kept)
            state, exact = state._replace(cache=state.cache._replace(corners=corners)), exact & ~hit

        move, loss_move = trees.sub(corner.difference, old.difference), corner.loss - old.loss
        gap = batch.weight * (loss_move - batches.each(trees.dot, corner.scores, move))
        directions = transpose(batches.times(batch.weight, move))
        scale = data.size * (state.lam + (state.proximal.kappa if state.proximal else 0))
        gamma = step_sizes(scale * gap, directions, batch, state.w)
        update = combine(batch, gamma / scale, directions).of_all_devices()
        if sharding.inside():
            # Each device's steps would be best alone. Together they may overshoot.
            slope = sharding.total(jnp.sum(gamma * gap)) / scale
            shared = line_search(slope, update.squared_norm(state.w))
            gamma, update = shared * gamma, update.scaled(shared)

        difference = trees.add(old.difference, batches.times(gamma, move))
        new = Blocks(difference, old.loss + gamma * loss_move, jnp.where(exact, gap, old.gap))
        state = state._replace(
            w=update.added_to(state.w),
            lag=update.scaled(_mass(state)).added_to(state.lag),
            steps=state.steps + (batch.n_used > 0),
            blocks=batches.replaced(state.blocks, bucket, batch, new),
        )
        return state, StepInfo(jnp.where(batch.used, corner.hinge, 0))

    def end_pass(self, state: BCFWState, data: Data) -> BCFWState:
        point, gap = rebuild(state.blocks, data, state.lam), _mean_gap(state)
        weights: BCFWState = xla.fused(
            lambda v: _after_pass(v[0], v[1], v[2], data.model),
            (state._replace(blocks=(), cache=None), point, gap),
            wanted=fits_kernel(data) and trees.n_bytes(state.w) <= _TINY_BYTES,
        )
        kept = state.cache and state.cache._replace(mean_gap=gap)
        return weights._replace(blocks=state.blocks, cache=kept)

    def run_pass(self, state: BCFWState, data: Data, key: jax.Array) -> BCFWState:
        if self.gap_sampling:
            return self.end_pass(self._visit_by_gap(state, data, key), data)
        if not self.accelerate:
            return super().run_pass(state, data, key)
        least = jnp.where(state.passes < 2, -jnp.inf, _SETTLED * _mean_gap(state))
        wanted = [
            ~(b.gap <= least) | ((jnp.arange(len(b.gap)) + state.passes) % _REVISIT == 0)
            for b in state.blocks
        ]
        skipping = data.size > _FEW_EXAMPLES
        state = self._visit(state, data, key, wanted if skipping else None, _repeats(data))
        return self.end_pass(state, data)

    def params(self, state: BCFWState, data: Data) -> Tree:
        return layout.released(data, _average(state) if self.average else state.w)

    def dual(self, state: BCFWState) -> jax.Array:
        return state.dual

    def _unsplittable(self) -> str | None:
        if self.gap_sampling or self.cache_size:
            return "gap_sampling" if self.gap_sampling else "cache_size"
        return super()._unsplittable()

    def _candidates(self, state: BCFWState, data: Data) -> tuple[Tree, ...]:
        if not self.average or (self.accelerate and data.size > _FEW_EXAMPLES):
            return (self.params(state, data),)
        return self.params(state, data), layout.released(data, state.w)

    def _resume(self, state: Any, data: Data, lam: Scalar, params: Tree) -> BCFWState:
        if not isinstance(state, BCFWState):
            return self.init(data, lam, params=params)
        lam = checked_lam(lam, data)
        kappa = _WARM_KAPPA * lam
        if state.proximal is not None:
            kappa = jnp.where(state.lam == lam, state.proximal.kappa, kappa)
        return self._start(data, lam, state.blocks, rebuild(state.blocks, data, lam), params, kappa)

    def _visit_by_gap(self, state: BCFWState, data: Data, key: jax.Array) -> BCFWState:
        draws, orders = jax.random.split(key)
        repeats = _repeats(data) if self.accelerate else 1
        ends = list(itertools.accumulate(bucket.size for bucket in data.buckets))

        def one_round(number: jax.Array, state: BCFWState) -> BCFWState:
            gaps = jnp.maximum(jnp.concatenate([blocks.gap for blocks in state.blocks]), 0)
            wanted = jnp.split(schedule.draw(gaps, state.passes, number, draws), ends[:-1])
            return self._visit(state, data, jax.random.fold_in(orders, number), wanted, repeats)

        result: BCFWState = jax.lax.fori_loop(0, schedule.ROUNDS, one_round, state)
        return result

    def _start(
        self,
        data: Data,
        lam: jax.Array,
        blocks: tuple[Blocks, ...],
        point: DualPoint,
        guess: Tree | None,
        kappa: jax.Array,
    ) -> BCFWState:
        w, term, zero = point.w, None, jnp.zeros((), jnp.int32)
        if self.accelerate:
            centre = w if guess is None else layout.store(layout.sparse_names(data), guess)
            term = proximal.start(trees.cast(centre, data.dtype), kappa)
            w = proximal.weights(term, point.w, lam)
        kept = oracle_cache.empty(blocks, self.cache_size) if self.cache_size else None
        dual = point.value(lam, data.model)
        return BCFWState(lam, w, trees.zeros_like(w), zero, zero, blocks, point, dual, term, kept)


def _after_pass(state: BCFWState, point: DualPoint, gap: jax.Array, model: Model) -> BCFWState:
    """The state once a pass has ended at the dual `point`, with this mean of the block gaps."""
    state = state._replace(passes=state.passes + 1)
    if state.proximal is None:
        return state._replace(w=point.w, bound=point, dual=point.value(state.lam, model))
    average = nonnegative.clip(model, _average(state))
    term = proximal.advance(state.proximal, average, gap, state.lam, state.passes)
    bound = state.bound.best_mixture(point, state.lam, model)
    return state._replace(
        w=proximal.weights(term, point.w, state.lam),
        lag=trees.zeros_like(state.lag),
        steps=jnp.zeros_like(state.steps),
        bound=bound,
        dual=bound.value(state.lam, model),
        proximal=term,
    )


def _mass(state: BCFWState) -> jax.Array:
    """The summed weight of the iterates in the average, where the k-th has weight k."""
    k = state.steps.astype(state.lam.dtype)
    return k * (k + 1) / 2


def _average(state: BCFWState) -> Tree:
    average = trees.add_scale(state.w, -1 / jnp.maximum(_mass(state), 1), state.lag)
    if state.proximal is None:
        return average
    return trees.where(state.steps > 0, average, state.proximal.centre)


def _mean_gap(state: BCFWState) -> jax.Array:
    total = sum(jnp.maximum(blocks.gap, 0).sum() for blocks in state.blocks)
    return jnp.asarray(total) / sum(len(blocks.gap) for blocks in state.blocks)


def _repeats(data: Data) -> int:
    """Steps for each visit. In a tiny problem a block matters much and a step costs little."""
    costly = trees.n_bytes(data.buckets) > _TINY_BYTES or mesh_of(data) is not None
    return 1 if costly else max(1, _TINY_PASS // data.size)


def bcfw(
    *,
    batch_size: int | None = None,
    accelerate: bool = True,
    average: bool = True,
    gap_sampling: bool = False,
    cache_size: int = 0,
) -> BCFW:
    """Block-coordinate Frank-Wolfe: exact line searches on the dual, with a certificate.

    It has no step size to tune, and its memory does not grow with examples times features.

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
    """
    return BCFW(
        checked_batch_size(batch_size),
        bool(accelerate),
        bool(average),
        bool(gap_sampling),
        validation.integer("cache_size", cache_size, least=0),
    )
