"""What the engines share that drive a pass from the host, chunk by chunk.

Each compiled program works on one chunk (see packing/chunks.py), so it is small, and it serves any
number of examples. The host reads nothing back within a pass. What is left to do between passes
touches only the weights, and where those are few it runs in NumPy, with nothing to compile.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import jax
import numpy as np

from ssvmjax.core.model import Params, param_shapes, unwrap
from ssvmjax.packing.chunks import Dealing
from ssvmjax.packing.data import Data, each_bucket, one_of_each
from ssvmjax.packing.objective import sum_losses
from ssvmjax.packing.param_layout import Weights, WeightSpace
from ssvmjax.solvers.common.dual import DualPoint, Number
from ssvmjax.training.engine import JaxEngine
from ssvmjax.training.lanes import Lane, count_lanes, run_lanes
from ssvmjax.utils import callbacks, trees
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.trees import Tree

_T = TypeVar("_T")
Pass = tuple[Any, Any, Any, tuple[Params, ...]]  # the state, the key, the dual and the candidates

_FEW_WEIGHTS = 1 << 20  # up to here, NumPy ends all of a fit's passes before XLA has compiled one


class ChunkEngine(JaxEngine):
    """All of an engine but `start` and `advance`."""

    def __init__(self, solver: Any, data: Data) -> None:
        super().__init__(solver, data)
        self._chunks, self._dealing = each_bucket(data), Dealing.of(data)
        self._space, self._size = WeightSpace.of(data), self.dtype.type(data.size)
        self._host_space = self._space.on_host()
        self._shapes = param_shapes(unwrap(self.model))
        self._n_weights = sum(like.size for like in jax.tree.leaves(self._shapes))

    def with_truths(self, data: Data) -> Self:
        other = super().with_truths(data)
        other._chunks = each_bucket(data)
        return other

    def make_key(self, seed: int) -> Any:
        return np.random.SeedSequence(seed).generate_state(2)

    def from_params(self, params: Params | None) -> Params:
        if params is None:
            return jax.tree.map(lambda like: np.zeros(like.shape, self.dtype), self._shapes)
        return params

    def to_params(self, w: Params) -> Params:
        return jax.device_put(w)

    def list_programs(self, state: Tree, key: Any) -> Iterator[jax.stages.Lowered]:
        zeros = self._zero_point().w
        return (
            _sum_losses.lower(zeros, chunk, self._space)
            for chunk in each_bucket(one_of_each(self.data))
        )

    def primal(self, w: Params, lam: float) -> float:
        w, penalty = self._on_weights(_lay_out, w, self.dtype.type(lam))
        with np.errstate(all="ignore"):
            return float(penalty + self.dtype.type(self._sum_losses(w) / self._size))

    def _trace_for_callbacks(self) -> bool:
        return _sum_losses.calls_host(self._zero_point().w, self._chunks[0], self._space)

    def _sum_losses(self, w: Weights) -> Any:
        w = jax.device_put(w)

        def list_arguments(number: int) -> Sequence[Any]:
            return w, self._chunks[number], self._space

        def find_sums(lane: Lane) -> list[Number]:
            return [launch(*list_arguments(number)) for number, launch in lane]

        sums = jax.tree.leaves(self._run_lanes(find_sums, _sum_losses, list_arguments))
        return np.sum(jax.device_get(sums), dtype=np.float64)

    def _add_up(self, program: host_jit[DualPoint], extra: Callable[[int], Tree]) -> DualPoint:
        """The sum over the chunks by ``total = program(total, extra(number), chunk, space)``."""

        def list_arguments(number: int, total: DualPoint | None = None) -> Sequence[Any]:
            return total or self._zero_point(), extra(number), self._chunks[number], self._space

        def add_lane(lane: Lane) -> DualPoint | None:
            total = None
            for number, launch in lane:
                total = launch(*list_arguments(number, total))
            return total

        totals: Any = self._run_lanes(add_lane, program, list_arguments)
        if len(totals) > 1:
            with np.errstate(all="ignore"):
                totals = [functools.reduce(trees.add, jax.device_get(totals))]
        return totals[0]  # type: ignore[no-any-return]

    def _run_lanes(
        self,
        work: Callable[[Lane], _T],
        program: host_jit[Any],
        list_arguments: Callable[[int], Sequence[Any]],
    ) -> list[_T]:
        """`run_lanes` on the data. A user's NumPy code may not be safe to call from two threads."""
        n_lanes = 1 if self.calls_host else count_lanes(len(self._chunks), self._n_weights)
        with self._guard():
            return run_lanes(work, program, list_arguments, self._dealing, n_lanes)

    def _guard(self) -> contextlib.AbstractContextManager[None]:
        """A context in which to launch programs, and to wait for the last."""
        calls_host = self.calls_host
        return callbacks.guard(lambda: calls_host)

    def _on_weights(self, function: Callable[..., _T], *args: Tree) -> _T:
        """``function(space, *args)``: in NumPy if the weights are few, and else compiled."""
        if self._n_weights > _FEW_WEIGHTS:
            result: _T = _compile(function)(self._space, *args)
            return result
        with np.errstate(all="ignore"):  # the loop notices an overflow by the bounds
            return function(self._host_space, *jax.tree.map(np.asarray, args))

    def _zero_point(self) -> DualPoint:
        zeros = self._host_space.from_params(self.from_params(None))
        return DualPoint(zeros, np.zeros((), self.dtype))  # type: ignore[arg-type]


def _lay_out(space: WeightSpace, params: Params, lam: Number) -> tuple[Weights, Number]:
    w = space.from_params(params)
    return w, space.regularizer.value(w, lam)


_compile = functools.cache(lambda function: host_jit(trees.full_precision(function)))
_sum_losses = host_jit(sum_losses)
