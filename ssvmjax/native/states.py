"""A solver's state in the native layout, and its way to and from the layout that JAX steps on."""

import dataclasses
from typing import Any

import jax
import numpy as np

from ssvmjax.core.model import param_shapes
from ssvmjax.core.ragged import Column, Integers, RaggedExamples, SparseRows, offsets
from ssvmjax.native.flat_data import (
    FlatData,
    Layout,
    count_transition_rows,
    label_places,
    row_width,
)
from ssvmjax.native.handlers import Difference
from ssvmjax.packing.pack import plan_buckets
from ssvmjax.solvers.bcfw import BCFWState
from ssvmjax.solvers.common.dual import Blocks
from ssvmjax.structures.chain.model import Chain
from ssvmjax.utils.trees import Tree


@dataclasses.dataclass(frozen=True)
class NativeState:
    """What a native fit leaves. It is converted only if someone asks for `Result.state`."""

    state: Tree
    layout: Layout
    examples: list[RaggedExamples]
    is_given_up: bool = False

    def give_up(self) -> "NativeState":
        """Only what one warm start needs, which will write over it. That saves a second state."""
        if not isinstance(self.state, BCFWState):
            return self
        state = _scalars(self.state)._replace(blocks=self.state.blocks)
        return dataclasses.replace(self, state=state, is_given_up=True)

    def to_jax(self) -> Tree:
        """The state that the same solver would have on ``pack(..., bucket=True)``."""
        layout, leaves = self.layout, jax.tree.leaves([group.x for group in self.examples])
        is_sparse = any(isinstance(leaf, SparseRows) for leaf in leaves)

        def convert(leaf: Any) -> Any:
            if isinstance(leaf, Blocks) or leaf.ndim < 2:
                return leaf
            if leaf.ndim > 2:  # L-BFGS keeps a stack of tables
                return jax.tree.map(lambda *v: np.stack(v), *map(convert, np.asarray(leaf)))
            params = layout.to_params(leaf, param_shapes(layout.model))
            return params | {"weights": params["weights"].T} if is_sparse else params

        state = jax.tree.map(convert, self.state, is_leaf=lambda leaf: isinstance(leaf, Blocks))
        if isinstance(state, BCFWState):
            buckets = _flat_places(self.examples)
            state = state._replace(blocks=tuple(self._pad(state.blocks[0], v) for v in buckets))
        return jax.device_put(state)

    def _pad(self, blocks: Blocks, rows: Integers) -> Blocks:
        """The blocks of one bucket."""
        (unary, transitions), loss, gap = jax.device_get(blocks)
        model, lengths = self.layout.model, self.layout.lengths
        unary = unary[: lengths.sum(), label_places(model)]
        if not isinstance(model, Chain):
            return Blocks(unary[rows], loss[rows], gap[rows])
        shape = len(rows), lengths[rows].max(), model.n_labels
        difference = {
            "unary": Column(unary, lengths[:, None]).pad(rows, shape),
            "transitions": transitions.reshape(len(loss), model.n_labels, -1)[rows, :, : shape[2]],
        }
        return Blocks(difference, loss[rows], gap[rows])


def flat_blocks(
    earlier: Tree, examples: list[RaggedExamples], data: FlatData, layout: Layout
) -> tuple[Blocks, BCFWState | None]:
    """Blocks that may be written over, an earlier fit's if it has any, and that fit's scalars."""
    if isinstance(earlier, NativeState) and isinstance(earlier.state, BCFWState):
        own = earlier.state.blocks[0]
        return own if earlier.is_given_up else _copy(own), _scalars(earlier.state)
    room, width = len(data.example_weights), row_width(layout.model)
    n_rows = len(data.labels), room * count_transition_rows(layout.model)
    difference = Difference(*(np.zeros((size, width), np.float32) for size in n_rows))
    blocks: Any = Blocks(difference, *np.zeros((2, room), np.float32))
    if not isinstance(earlier, BCFWState):
        return _copy(blocks), None
    model, starts = layout.model, offsets(layout.lengths)
    (unary, transitions), places = blocks.difference, label_places(model)
    for rows, bucket in zip(_flat_places(examples), jax.device_get(earlier.blocks), strict=True):
        blocks.loss[rows], blocks.gap[rows] = bucket.loss, bucket.gap
        if not isinstance(model, Chain):
            unary[rows, places] = bucket.difference
            continue
        positions = np.arange(bucket.difference["unary"].shape[1])
        is_real = positions < layout.lengths[rows, None]
        unary[(starts[rows, None] + positions)[is_real], places] = bucket.difference["unary"][
            is_real
        ]
        by_example = transitions.reshape(len(blocks.loss), model.n_labels, -1)
        by_example[rows, :, places] = bucket.difference["transitions"]
    return _copy(blocks), _scalars(earlier)


def _copy(blocks: Blocks) -> Blocks:
    """A copy that XLA owns."""
    copied: Blocks = jax.device_put(blocks, may_alias=False)
    return copied


def _scalars(state: BCFWState) -> BCFWState:
    """The state without its large arrays."""
    small: BCFWState = jax.tree.map(lambda leaf: None if leaf.ndim else np.asarray(leaf), state)
    return small._replace(w=None, lag=None, blocks=(), cache=None)


def _flat_places(examples: list[RaggedExamples]) -> list[Integers]:
    """For each bucket that JAX would train on, where its examples lie in the flat arrays."""
    places = np.argsort(np.concatenate([group.ids for group in examples]))
    return [places[group.ids[rows]] for group, rows in plan_buckets(examples, bucket=True)]
