"""The outputs of a user's program, as a structure. An output is its own parts, in integers.

A *table* is an array of scores that has no named axis, beside others that do. An output may use its
entries many times, and the default loss does not count them.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Self, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from ssvmjax.core.axes import is_padded
from ssvmjax.core.model import Loss, Output, Parts, Scores
from ssvmjax.structures.base import Fault, Terms, is_faultless, structure, traced
from ssvmjax.structures.common.checks import Length, order_real_first
from ssvmjax.structures.programs import passes
from ssvmjax.structures.programs.layout import Layout
from ssvmjax.structures.programs.semirings import Semiring
from ssvmjax.structures.programs.structure import ProgramStructure
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Tree

Function: TypeAlias = Callable[[Semiring, Scores, Tree], ArrayLike]  # (ring, scores, length)
Masks: TypeAlias = Mapping[str, Bool[Array, " N"]]


@structure
class Derivations(ProgramStructure):
    """The outputs that `function` derives.

    Attributes:
        layout: the axes of the scores.
        cost_function: what each part costs, given the true parts; None for the default.
        lengths: how many entries are real, on each named axis.
        allowed: booleans like the scores, which are false at the parts that this example forbids.
    """

    function: Function
    layout: Layout
    cost_function: Callable[[Output], Parts] | None
    lengths: Mapping[str, Length] = traced()
    allowed: Tree = traced()

    least = 0  # of the entries of a true output

    def recurse(self, ring: Semiring, scores: Scores) -> ArrayLike:
        lengths = {name: jnp.asarray(length, jnp.int32) for name, length in self.lengths.items()}
        length = lengths if len(lengths) > 1 else next(iter(lengths.values()), None)
        value = self.function(ring, scores, length)
        if not lengths:
            return value
        # An example that is all padding has the empty output, even if the program derives none.
        is_empty = sum(lengths.values()) == 0
        return jnp.where(is_empty & jnp.isneginf(value), 0, value)

    def restrict(self, scores: Scores) -> Scores:
        if self.allowed is not None:
            scores = jax.tree.map(lambda s, ok: jnp.where(ok, s, -jnp.inf), scores, self.allowed)
        return self.layout.fill_padding(scores, self._mark_real(scores), -jnp.inf)

    def read_output(self, value: Float[Array, ""], parts: Parts) -> Output:
        return jax.tree.map(
            lambda used: jnp.where(value > -jnp.inf, jnp.round(used), -1).astype(jnp.int32), parts
        )

    def parts(self, y: Output) -> Parts:
        return jax.tree.map(lambda used: jnp.maximum(used, 0), y)

    def costs(self, y_true: Output) -> tuple[Parts, Loss]:
        truth = trees.cast(self.parts(y_true), float)
        if self.cost_function is None:
            costs = self._map_counted(lambda used: 1 - 2 * used, jnp.zeros_like, truth)
        else:
            costs = self.cost_function(truth)
            found, wanted = (jax.tree.map(jnp.shape, tree) for tree in (costs, truth))
            if found != wanted:
                raise ValueError(f"costs returned shape {found}, but the parts have shape {wanted}")
        costs = jax.tree.map(
            lambda cost, y: jnp.where(y < 0, 0, jnp.asarray(cost, float)), costs, y_true
        )
        costs = self.layout.fill_padding(costs, self._mark_real(costs), 0)
        return costs, -trees.dot(costs, truth)

    def loss(self, y_true: Output, y: Output) -> Loss:
        moves = trees.cast(trees.sub(self.parts(y), self.parts(y_true)), float)
        return trees.dot(self.costs(y_true)[0], moves)

    def find_faults(self, y: Output, mask: Masks) -> list[Fault]:
        closed, _, moved = self.close_holes(None, y, mask)
        faults = self.find_strays(self.layout.fill_padding(y, mask, 0))
        marked = optax.tree.sum(self._map_counted(self.parts, jnp.zeros_like, moved))
        wanted = "no output of the program agrees with those labels"
        is_found = is_faultless(faults) & ~closed.is_possible(moved)
        return [*faults, Fault(is_found, (wanted,), "the number of parts in labels", marked)]

    def find_strays(self, y: Output, name: str = "labels") -> list[Fault]:
        """The entries of a true output that are out of range."""
        faults, places = [], self.layout.list_places(name)
        for place, counts, used in zip(
            places, self._are_counted(), jax.tree.leaves(y), strict=True
        ):
            is_once = counts and self.cost_function is None
            wanted = (
                f"must be from {self.least} to 1" if is_once else f"must be {self.least} or more"
            )
            faults.append(
                Fault((used < self.least) | (is_once & (used > 1)), (wanted,), place, used)
            )
        return faults

    def screen(self, y: Output) -> tuple[Output, Bool[Array, ""]]:
        """Whether the program derives `y` is asked on the host, since it takes a decoding."""
        y = self.layout.as_arrays("y", y, lambda _, used: jnp.asarray(used, jnp.int32))
        y = self.layout.fill_padding(y, self._mark_real(y), 0)
        return y, is_faultless(self.find_strays(y))

    def close_holes(self, scores: Scores, y: Output, mask: Masks) -> tuple[Self, Scores, Output]:
        orders = {name: order_real_first(real) for name, real in mask.items()}
        if scores is not None:
            scores = self.layout.reorder(self.layout.fill_padding(scores, mask, -jnp.inf), orders)
        y = self.layout.reorder(self.layout.fill_padding(y, mask, 0), orders)
        lengths = {name: real.sum(dtype=jnp.int32) for name, real in mask.items()}
        return dataclasses.replace(self, lengths=lengths), scores, y

    def is_possible(self, y_true: Output) -> Bool[Array, ""]:
        """Whether the program derives these parts, when all the others are forbidden."""
        scores = self._keep_to(y_true, self._find_required(y_true))
        value, parts = passes.find_best(self.recurse, self.restrict(scores))
        agrees = jax.tree.map(
            lambda a, b: jnp.all((a == b) | (b < 0)),
            trees.cast(parts, int),
            trees.cast(y_true, int),
        )
        return (value > -jnp.inf) & jnp.stack(jax.tree.leaves(agrees)).all()

    def explain(self, find: Callable[..., passes.Found], scores: Scores, y: Output) -> passes.Found:
        """One of the `passes`, over the outputs that agree with `y`."""
        required = self._find_required(y)
        value, parts = find(self.recurse, self.restrict(self._keep_to(y, scores)), required)
        required = trees.cast_like(required, parts)
        # The outputs with the most required parts may still lack one.
        has_all = trees.dot(required, parts) > trees.dot(required, required) - 0.5
        return jnp.where(has_all, value, -jnp.inf), parts

    def _find_required(self, y: Output) -> Scores:
        return self._map_counted(
            lambda used: (used > 0).astype(float), lambda used: jnp.zeros_like(used, float), y
        )

    def _keep_to(self, y: Output, scores: Scores) -> Scores:
        return jax.tree.map(lambda used, score: jnp.where(used == 0, -jnp.inf, score), y, scores)

    def _are_counted(self) -> list[bool]:
        """For each array, whether it is no table."""
        return [any(map(is_padded, names)) or not self.layout.names for names in self.layout.axes]

    def _map_counted(
        self, counted: Callable[[Array], Array], table: Callable[[Array], Array], tree: Tree
    ) -> Tree:
        pairs = zip(self._are_counted(), jax.tree.leaves(tree), strict=True)
        return self.layout.structure.unflatten([(counted if c else table)(v) for c, v in pairs])

    def _mark_real(self, tree: Tree) -> Masks:
        sizes = self.layout.measure("scores", tree)
        return {
            name: jnp.arange(size, dtype=jnp.int32) < jnp.asarray(self.lengths[name], jnp.int32)
            for name, size in sizes.items()
        }


@structure
class PartlyKnown(Derivations):
    """Derivations whose truth has 1 at a part that is used, 0 at one that is not, and else -1.

    The truth says nothing of the tables.
    """

    least = -1

    def screen_truth(self, y_true: Output) -> tuple[Output, Bool[Array, ""]]:
        y_true, is_valid = self.screen(y_true)
        return self._forget_tables(y_true), is_valid

    def close_holes(self, scores: Scores, y: Output, mask: Masks) -> tuple[Self, Scores, Output]:
        return super().close_holes(scores, self._forget_tables(y), mask)

    def complete(self, scores: Scores, y_true: Output) -> Output:
        """The best output that agrees with the truth."""
        return self.read_output(*self.explain(passes.find_best, scores, y_true))

    def score_truth(self, scores: Scores, y_true: Output) -> Terms:
        y = self.complete(scores, y_true)
        return jax.tree.map(
            lambda used, term: jnp.where(used < 0, -jnp.inf, term), y, self.score_terms(scores, y)
        )

    def _forget_tables(self, y: Output) -> Output:
        return self._map_counted(lambda used: used, lambda used: jnp.full_like(used, -1), y)
