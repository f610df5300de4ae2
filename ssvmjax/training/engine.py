"""What the training loop asks of an engine, and the engine that runs any solver in JAX."""

import contextlib
import functools
from typing import Any, Literal, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ssvmjax.core.model import Model, Params, zero_params
from ssvmjax.packing.data import Data
from ssvmjax.packing.objective import compiled_primal
from ssvmjax.solvers import Solver
from ssvmjax.solvers.base import HostSolver
from ssvmjax.training.result import as_jax_state
from ssvmjax.training.stopping import find_lightest
from ssvmjax.utils import trees
from ssvmjax.utils.compiling import holding_interrupts, host_jit
from ssvmjax.utils.trees import Tree


class Engine(Protocol):
    """A solver with the examples that it runs on. Weights, keys and states are in its own form."""

    name: Literal["native", "jax"]
    solver: Any
    model: Model
    dtype: np.dtype[Any]

    @property
    def calls_host(self) -> bool:
        """Whether the oracle runs Python code."""

    @property
    def lightest(self) -> float:
        """The least positive weight of an example, over the mean weight."""

    def make_key(self, seed: int) -> Tree:
        """The key of a run's first pass."""

    def from_params(self, params: Params | None) -> Tree:
        """A model's parameters as weights; None gives zeros."""

    def to_params(self, w: Tree) -> Params:
        """Weights as a model's parameters, which outlast the next pass."""

    def start(self, lam: float, guess: Tree | None, earlier: Tree) -> tuple[Tree, Array | None]:
        """The first state and its dual, from any guess and any state on the same examples."""

    def precompile(self, state: Tree, key: Tree) -> jax.stages.Lowered | None:
        """The program that `advance` will run, if it is slow to compile."""

    def advance(self, state: Tree, key: Tree) -> tuple[Tree, Tree, Array | None, tuple[Tree, ...]]:
        """Run a pass. Returns the state, the next key, the dual, and the weights to evaluate."""

    def primal(self, w: Tree, lam: float) -> float:
        """The objective."""

    def release(self, state: Tree) -> Tree:
        """A state as a `Result` keeps it."""

    def uninterrupted(self) -> contextlib.AbstractContextManager[None]:
        """A context for calling `advance` and keeping what it returns."""


class JaxEngine:
    """The `Engine` for every model, solver and device. Its weights are the model's parameters."""

    name: Literal["native", "jax"] = "jax"

    def __init__(self, solver: Solver[Any], data: Data) -> None:
        self.solver, self.data, self.model, self.dtype = solver, data, data.model, data.dtype

    def make_key(self, seed: int) -> Array:
        return trees.make_key(seed)

    def from_params(self, params: Params | None) -> Params:
        return _zero_params(self.data) if params is None else jax.tree.map(jnp.asarray, params)

    def to_params(self, w: Params) -> Params:
        return w

    def start(self, lam: float, guess: Params | None, earlier: Tree) -> tuple[Tree, Array | None]:
        return _start(self.solver, self.data, self.dtype.type(lam), guess, as_jax_state(earlier))

    def precompile(self, state: Tree, key: Array) -> jax.stages.Lowered | None:
        return self._advance.lower(self.solver, state, self.data, key)

    def advance(
        self, state: Tree, key: Array
    ) -> tuple[Tree, Array, Array | None, tuple[Params, ...]]:
        return self._advance(self.solver, state, self.data, key)

    def primal(self, w: Params, lam: float) -> float:
        return float(compiled_primal(w, self.data, self.dtype.type(lam)))

    def release(self, state: Tree) -> Tree:
        return state

    def uninterrupted(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.calls_host else holding_interrupts()

    @functools.cached_property
    def calls_host(self) -> bool:
        return compiled_primal.calls_host(self.from_params(None), self.data, self.dtype.type(1))

    @functools.cached_property
    def lightest(self) -> float:
        return float(_lightest(tuple(bucket.weight for bucket in self.data.buckets)))

    @property
    def _advance(self) -> host_jit[tuple[Tree, Array, Array | None, tuple[Params, ...]]]:
        """A pass writes over the old state, unless Ctrl-C may cut it short in NumPy code."""
        return _advance if self.calls_host else _advance_in_place


class HostEngine(JaxEngine):
    """The `Engine` for a `HostSolver`, of whose work only the oracle is compiled."""

    def start(self, lam: float, guess: Params | None, earlier: Tree) -> tuple[Tree, Array | None]:
        state = self.solver.resume(as_jax_state(earlier), self.data, lam, guess)
        return state, self.solver.dual(state)

    def precompile(self, state: Tree, key: Array) -> None:
        return None

    def advance(
        self, state: Tree, key: Array
    ) -> tuple[Tree, Array, Array | None, tuple[Params, ...]]:
        state = self.solver.run_pass(state, self.data, key)
        return state, key, self.solver.dual(state), self.solver.candidates(state, self.data)

    def uninterrupted(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


def make_engine(solver: Solver[Any], data: Data) -> JaxEngine:
    """The engine that runs this solver on packed data."""
    return (HostEngine if isinstance(solver, HostSolver) else JaxEngine)(solver, data)


_lightest = host_jit(find_lightest)


@host_jit
def _zero_params(data: Data) -> Params:
    return zero_params(data.model, data.dtype)


@host_jit
def _start(
    solver: Solver[Any], data: Data, lam: Array, guess: Params | None, earlier: Tree
) -> tuple[Tree, Array | None]:
    if earlier is None:
        state = solver.init(data, lam, params=guess)
    else:
        state = solver.resume(earlier, data, lam, guess)
    return trees.cast_like(state, state), solver.dual(state)


@host_jit
def _advance(
    solver: Solver[Any], state: Tree, data: Data, key: Array
) -> tuple[Tree, Array, Array | None, tuple[Params, ...]]:
    key, now = jax.random.split(key)
    state = solver.run_pass(state, data, now)
    return state, key, solver.dual(state), solver.candidates(state, data)


_advance_in_place = host_jit(_advance.function, donate=(1,))
