"""Running a task on examples of any number and size, with few compiled programs."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ssvmjax.core.model import Input, Model, Output, Params
from ssvmjax.core.ragged import Integers, RaggedExamples
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.packing.fingerprint import Task, read_code
from ssvmjax.packing.ladder import choose_rung, count_values, find_ladder
from ssvmjax.packing.loops import map_examples
from ssvmjax.packing.pack import float_dtype, plan_buckets, stack
from ssvmjax.packing.param_layout import WeightSpace
from ssvmjax.utils import trees, xla
from ssvmjax.utils.compiling import code_version, host_jit
from ssvmjax.utils.trees import Tree

# A call has room for a fixed number of examples, but works only through those that are there, in
# batches. Each of the two is limited in values and in examples.
_CALL = {"cpu": (1 << 18, 4096), "accelerator": (1 << 22, 4096)}
_BATCH = {"cpu": (1 << 14, 16), "accelerator": (1 << 22, 4096)}


class Chunk(NamedTuple):
    """Some rows of a group, with the task's padded result for each, and whether it overflowed."""

    group: RaggedExamples
    rows: Integers
    results: Tree
    overflowed: NDArray[np.bool_]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Job:
    task: Task
    batch_size: int


def run_task(
    model: Model, params: Params, examples: list[RaggedExamples], task: Task
) -> Iterator[Chunk]:
    """``task(model, scores, x, y)`` of every example, a chunk at a time."""
    kind, dtype = "cpu" if xla.platform() == "cpu" else "accelerator", float_dtype(examples)
    n_params, params = sum(leaf.size for leaf in jax.tree.leaves(params)), jax.device_put(params)
    for group, bucket in plan_buckets(examples, bucket=True):
        ladder = find_ladder(model, group)
        rung, code = choose_rung(model, group, bucket, ladder), None
        size = max(1, count_values(rung))
        batch_size = max(1, min(_BATCH[kind][0] // size, _BATCH[kind][1]))
        # Each call lays the parameters out anew, so it must have as much else to do.
        room = min(max(_CALL[kind][0], n_params) // size, _CALL[kind][1])
        room = max(1, room // batch_size) * batch_size
        for rows in np.split(bucket, range(room, len(bucket), room)):
            x, y = stack(group, rows, rung, room, dtype)
            data = Data(model, (Bucket(x, y, np.zeros(room, dtype), np.zeros(room, np.int32)),))  # type: ignore[arg-type]
            code = code or read_code(data, task)
            # Python would have to decode each copy that fills a batch.
            job = _Job(task, 1 if code.calls_host else batch_size)
            with code_version(code.digest):
                found = _run(job, params, data, np.int32(len(rows)))
            if rung not in ladder:
                ladder.append(rung)
            yield Chunk(group, rows, *jax.tree.map(lambda v: np.asarray(v)[: len(rows)], found))  # noqa: B023


@host_jit
@trees.full_precision
def _run(job: _Job, params: Params, data: Data, count: Array) -> tuple[Tree, Array]:
    space, (bucket,) = WeightSpace.of(data), data.buckets
    w = space.from_params(params)

    def run_one(x: Input, y: Output) -> tuple[Tree, Array]:
        scores = space.scores(w, x)
        # If this sum is finite, so are those that a decoder makes.
        total = sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(scores))
        return job.task(data.model, scores, x, y), ~jnp.isfinite(total)

    def run_batch(number: Array | int) -> tuple[Tree, Array]:
        # A row of zeros may be no valid example, so the last real one fills the last batch.
        rows = jnp.minimum(number * job.batch_size + jnp.arange(job.batch_size), count - 1)
        found: tuple[Tree, Array] = map_examples(
            run_one, *jax.tree.map(lambda leaf: jnp.asarray(leaf)[rows], (bucket.x, bucket.y))
        )
        return found

    def add_batch(number: Array, results: Tree) -> Tree:
        def write(leaf: Array, new: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(leaf, new, number * job.batch_size, 0)

        return jax.tree.map(write, results, run_batch(number))

    shapes = jax.eval_shape(run_batch, 0)
    zeros = jax.tree.map(lambda v: jnp.zeros((bucket.size, *v.shape[1:]), v.dtype), shapes)
    results: tuple[Tree, Array] = jax.lax.fori_loop(
        0, -(-count // job.batch_size), add_batch, zeros
    )
    return results
