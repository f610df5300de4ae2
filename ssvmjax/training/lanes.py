"""Work on all the chunks, shared out over a CPU's cores.

XLA runs the programs that one thread launches one after another, and a small example keeps only
one core busy. So work whose chunks do not depend on each other is launched from several threads.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax

from ssvmjax.packing.chunks import Dealing
from ssvmjax.utils import threads, xla
from ssvmjax.utils.compiling import host_jit

_T = TypeVar("_T")
Lane = Sequence[tuple[int, Callable[..., Any]]]  # chunks by number, each with its program

_MOST_LANES = 4
_MOST_WEIGHTS = 1 << 23  # in all the lanes, each of which works on a copy


def count_lanes(n_chunks: int, n_weights: int) -> int:
    """The sizes alone decide it, so that a sum rounds in the same way on any number of cores."""
    if xla.kind() != "cpu":
        return 1
    return max(1, min(_MOST_LANES, n_chunks, _MOST_WEIGHTS // max(n_weights, 1)))


def run_lanes(
    work: Callable[[Lane], _T],
    program: host_jit[Any],
    list_arguments: Callable[[int], Sequence[Any]],
    dealing: Dealing,
    n_lanes: int,
) -> list[_T]:
    """``work(lane)`` for each lane, once its result is ready. The chunks are dealt out in turn.

    ``list_arguments(number)`` gives arguments like those that `work` will launch a chunk with. The
    programs are compiled for them here, because another thread would trace with JAX's default
    settings, and not with the caller's.
    """
    buckets = dealing.list_chunks()
    if n_lanes == 1:
        return [_finish(work, [(number, program.launch) for own in buckets for number in own])]
    launches = [program.compile(*list_arguments(own[0])) for own in buckets]
    chunks = [(n, launch) for own, launch in zip(buckets, launches, strict=True) for n in own]
    has_x64 = jax.config.read("jax_enable_x64")

    def run(first: int) -> _T:
        with jax.enable_x64(has_x64):
            return _finish(work, chunks[first::n_lanes])

    with threads.Pool(min(n_lanes, os.cpu_count() or 1)) as pool:
        return list(pool.map(run, range(n_lanes)))


def _finish(work: Callable[[Lane], _T], lane: Lane) -> _T:
    result: _T = jax.block_until_ready(work(lane))  # type: ignore[no-untyped-call]
    return result
