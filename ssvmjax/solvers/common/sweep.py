"""One pass over the data: in what order, and in batches of what size."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp

from ssvmjax.packing import param_layout as layout
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Data, fits_kernel
from ssvmjax.solvers.common.dual import stored_guess
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

_State = TypeVar("_State")

# A pass visits the buckets in turn this many times. One bucket after another needs four times
# the passes of a uniform order; this many turns needs no more than it.
_TURNS = 64

_LEAST_STEPS = 16  # in a pass; with this many, batches need about a third more passes
_LARGEST_BATCH = {"cpu": 16, "accelerator": 4096}
_BATCH_BYTES = 1 << 28
_LEAST_NOISE = 12  # bits


def default_batch(data: Data) -> int:
    """One example on a single CPU; else a power of two that leaves a pass enough steps."""
    kind = "cpu" if xla.platform() == "cpu" else "accelerator"
    if kind == "cpu" and not sharding.inside():
        return 1

    def example_and_direction(x: Tree) -> Tree:
        x = jax.tree.map(lambda leaf: leaf[0], x)
        return x, layout.gather(stored_guess(data, None), layout.localize(data.model, x)[0])

    each = max(trees.n_bytes(jax.eval_shape(example_and_direction, b.x)) for b in data.buckets)
    size = min(data.size // sharding.count() // _LEAST_STEPS, _BATCH_BYTES // each)
    return min(_LARGEST_BATCH[kind], 1 << max(size, 1).bit_length() - 1)


def visit(
    step: Callable[[_State, jax.Array, int], _State],
    state: _State,
    data: Data,
    key: jax.Array,
    wanted: Sequence[jax.Array] | None,
    batch_size: int,
    repeats: int,
) -> _State:
    """Call ``step(state, indices, bucket)`` on random batches, interleaving the buckets."""
    sizes = [bucket.size for bucket in data.buckets]
    wanted = [jnp.ones(size, bool) for size in sizes] if wanted is None else wanted
    key = jax.random.fold_in(key, sharding.number()) if sharding.inside() else key
    noise = xla.fused(
        lambda key: jax.random.bits(key, (sum(sizes),), jnp.uint32), key, wanted=fits_kernel(data)
    )
    orders = [_shuffled(v, noise[sum(sizes[:i]) :][: len(v)]) for i, v in enumerate(wanted)]
    counts = [jnp.sum(v) for v in wanted]
    longest = [sharding.most(count) for count in counts]  # all devices take the same steps
    turns = _TURNS if len(sizes) > 1 else 1

    def visit_bucket(state: _State, number: int, turn: jax.Array) -> _State:
        batch = min(batch_size, sizes[number])

        def one_step(i: jax.Array, state: _State) -> _State:
            place = i // repeats * batch + jnp.arange(batch)
            return step(state, jnp.where(place < counts[number], orders[number][place], -1), number)

        # In two terms, because ``turn * batches`` could overflow.
        whole, rest = divmod(-(-longest[number] // batch), turns)
        first, last = (t * whole + t * rest // turns for t in (turn, turn + 1))
        result: _State = jax.lax.fori_loop(first * repeats, last * repeats, one_step, state)
        return result

    def take_turn(turn: jax.Array, state: _State) -> _State:
        for number in range(len(sizes)):
            state = visit_bucket(state, number, turn)
        return state

    result: _State = xla.fused(
        lambda state: jax.lax.fori_loop(0, turns, take_turn, state),
        state,
        wanted=batch_size == 1 and fits_kernel(data),
    )
    return result


def _shuffled(wanted: jax.Array, noise: jax.Array) -> jax.Array:
    """The numbers of the wanted examples in the order of their noise, and then the others."""
    numbers, bits = jnp.arange(len(wanted), dtype=jnp.uint32), len(wanted).bit_length()
    rank = noise >> 1 | (~wanted).astype(jnp.uint32) << 31
    if bits > 31 - _LEAST_NOISE:
        return jax.lax.sort((rank, numbers), num_keys=1)[1].astype(jnp.int32)
    # One array sorts several times quicker than two, so each number rides in the low bits.
    packed = jax.lax.sort(rank >> bits << bits | numbers, is_stable=False)
    return (packed & (1 << bits) - 1).astype(jnp.int32)
