"""What every solver offers."""

import abc
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from ssvmjax.packing import sharding
from ssvmjax.packing.data import Data, mesh_of, specs
from ssvmjax.solvers.common import sweep
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Scalar, Tree

State = TypeVar("State")


class StepInfo(NamedTuple):
    """What a step saw, for each index of its batch; zero where the index was skipped.

    Attributes:
        hinge: the example's hinge at the parameters that the step started from.
    """

    hinge: jax.Array


class Solver(abc.ABC, Generic[State]):
    """A training algorithm, as pure functions over a state that is a pytree.

    Solvers are frozen dataclasses, so that equal ones share compiled code.
    """

    batch_size: int | None

    _needs_linear_scores: ClassVar[bool] = True
    _minimizes: ClassVar[bool] = True  # if not, `fit` returns the last parameters, not the best
    _split: ClassVar[tuple[str, ...]] = ()  # the state's fields with an entry for each example

    @abc.abstractmethod
    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> State:
        """The first state. `params` is a guess at the solution, for a warm start."""

    @abc.abstractmethod
    def step(
        self, state: State, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> tuple[State, StepInfo]:
        """Learn from the examples at `indices`, a scalar or a vector.

        Indices that are negative, too large or repeated are skipped, so -1 pads a batch. If the
        data has several buckets, the static `bucket` says which one the indices refer to.
        """

    @abc.abstractmethod
    def params(self, state: State, data: Data) -> Tree:
        """The solver's estimate of the best parameters."""

    def end_pass(self, state: State, data: Data) -> State:
        """The work that is due after each pass over the data."""
        return state

    def dual(self, state: State) -> jax.Array | None:
        """A lower bound on the optimum as of the last `end_pass`; None if the solver has none."""
        return None

    def run_pass(self, state: State, data: Data, key: jax.Array) -> State:
        """Step through all the examples in a random order, and then call `end_pass`."""
        return self.end_pass(self._visit(state, data, key), data)

    def _candidates(self, state: State, data: Data) -> tuple[Tree, ...]:
        """The parameters that `fit` should evaluate, to keep the best."""
        return (self.params(state, data),)

    def _resume(self, state: Any, data: Data, lam: Scalar, params: Tree) -> State:
        """Start from what an earlier fit, by any solver, left on the same examples."""
        return self.init(data, lam, params=params)

    def _unsplittable(self) -> str | None:
        """What keeps this solver from running on a mesh, if anything does.

        A step must sum over the devices itself, so only the library's own solvers can.
        """
        own = type(self).__module__.startswith(f"{__package__}.")
        return None if own else type(self).__name__

    def _batch(self, data: Data) -> int:
        """How many examples a step of `run_pass` takes on each device."""
        return self.batch_size or sweep.default_batch(data)

    def _visit(
        self, state: State, data: Data, key: jax.Array, wanted: Any = None, repeats: int = 1
    ) -> State:
        """Step `repeats` times running on each example that is `wanted` in its bucket."""

        def in_share(state: State, data: Data, key: jax.Array, wanted: Any) -> State:
            def step(state: State, indices: jax.Array, bucket: int) -> State:
                return self.step(state, data, indices, bucket=bucket)[0]

            return sweep.visit(step, state, data, key, wanted, self._batch(data), repeats)

        if (mesh := mesh_of(data)) is None:
            return in_share(state, data, key, wanted)
        held = jax.tree.map(lambda _: sharding.COPIED, state)
        held = held._replace(**dict.fromkeys(self._split, sharding.SPLIT))
        passing = (held, specs(data), sharding.COPIED, sharding.SPLIT)
        result: State = sharding.run(mesh, in_share, passing, held, state, data, key, wanted)
        return result


def checked_batch_size(batch_size: int | None) -> int | None:
    """A solver's `batch_size` argument: None, or a positive integer."""
    return None if batch_size is None else validation.integer("batch_size", batch_size)


def checked_lam(lam: Scalar, data: Data) -> jax.Array:
    """`lam` in the data's float type; refused unless positive, wherever its value is known."""
    if not isinstance(lam, jax.core.Tracer):
        lam = validation.regularization(lam, data.dtype)
    return jnp.asarray(lam, data.dtype)
