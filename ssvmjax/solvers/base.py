"""What every solver offers."""

import abc
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, NamedTuple, NoReturn, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, PyTree

from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Params, Parts
from ssvmjax.packing.data import Data
from ssvmjax.solvers.common.sweep import Visits, sweep
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Scalar, is_known
from ssvmjax.utils.user_mesh import on_any_mesh

State = TypeVar("State")
Indices = Int[Array, "..."]


class StepInfo(NamedTuple):
    """What a step saw, for each index of its batch; zero where the index was skipped.

    Attributes:
        hinge: the example's hinge at the parameters that the step started from.
    """

    hinge: Float[Array, " B"]


class Solver(abc.ABC, Generic[State]):
    """A training algorithm, as pure functions over a state that is a pytree.

    Write one as a frozen dataclass under `jax.tree_util.register_static`, so that equal solvers
    share compiled code. Only `init`, `step` and `params` are required. The default `run_pass`
    takes as many examples a step as the solver's field ``batch_size`` says, if it has one.

    Attributes:
        minimizes: whether it lowers the objective. If not, `fit` returns the last parameters and
            not the best.
        needs_linear_scores: whether `fit` must refuse a model whose scores are not linear.
        takes_l1_and_prior: whether it minimises the objective that has those. If not, `fit`
            refuses them.
    """

    minimizes: ClassVar[bool] = True
    needs_linear_scores: ClassVar[bool] = True
    takes_l1_and_prior: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        """Let every solver take arrays on the caller's mesh, and give a state fit to donate."""
        super().__init_subclass__()
        for name in ("init", "step", "end_pass", "run_pass", "params"):
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, on_any_mesh(_unsharing(method) if name == "init" else method))

    @abc.abstractmethod
    def init(self, data: Data, lam: Scalar, *, params: Params | None = None) -> State:
        """The first state. `params` is a guess at the solution, for a warm start."""

    @abc.abstractmethod
    def step(
        self, state: State, data: Data, indices: Indices, *, bucket: int | None = None
    ) -> tuple[State, StepInfo]:
        """Learn from the examples at `indices`, a scalar or a vector.

        Indices that are negative, too large or repeated are skipped, so -1 pads a batch. If the
        data has several buckets, the static `bucket` says which one the indices refer to.
        """

    @abc.abstractmethod
    def params(self, state: State, data: Data) -> Params:
        """The solver's estimate of the best parameters."""

    def end_pass(self, state: State, data: Data) -> State:
        """The work that is due after each pass over the data."""
        return state

    def dual(self, state: State) -> Float[Array, ""] | None:
        """A lower bound on the optimum as of the last `end_pass`; None if the solver has none."""
        return None

    @on_any_mesh
    def run_pass(self, state: State, data: Data, key: Array) -> State:
        """Step through all the examples in a random order, and then call `end_pass`."""
        return self.end_pass(sweep(self, state, data, Visits(key)), data)

    def candidates(self, state: State, data: Data) -> tuple[Params, ...]:
        """The parameters that `fit` should evaluate, to keep the best. By default, `params`."""
        return (self.params(state, data),)

    def resume(self, state: object, data: Data, lam: Scalar, params: Params) -> State:
        """The first state of a warm start. By default, `init` with the earlier `params`.

        `state` is what an earlier fit, by any solver, left on the same examples. Its `lam` and
        its example weights may have been others.
        """
        return self.init(data, lam, params=params)

    def state_sharding(self, state: State) -> PyTree[bool]:
        """For each leaf of the state, whether a mesh splits it with the examples or copies it.

        On a mesh, `step` sees one device's examples and must sum over the devices itself, as the
        library's solvers do. So by default this raises `TypeError`, and `fit` refuses the mesh.
        """
        raise TypeError(
            f"{type(self).__name__} does not run on a mesh: it has no `state_sharding`. "
            "Use ssvmjax.solvers.bcfw()"
        )

    def shift_truth(self, state: State, changes: Sequence[Parts]) -> State | None:
        """The state once the true parts of each bucket's examples have grown by `changes`.

        `cccp` asks for this when latent values change. None, the default, makes it start afresh.
        """
        return None

    def fingerprint(self, params: Params) -> bytes:
        """A digest of the settings that are no plain fields, by which a checkpoint knows its run.

        `params` are the model's zero parameters. By default there are no such settings.
        """
        return b""


class OnMesh(Solver[State]):
    """A solver that runs on a mesh, where by default each device has a copy of its whole state."""

    def state_sharding(self, state: State) -> PyTree[bool]:
        # A user's subclass with a step of its own may not sum over the devices, and is refused.
        defines_step = next(cls for cls in type(self).__mro__ if "step" in vars(cls))
        if OnMesh not in defines_step.__bases__:
            return super().state_sharding(state)
        return jax.tree.map(lambda _: False, state)


class BatchSolver(OnMesh[State]):
    """A solver whose smallest step is a whole pass, in which the oracle runs on chunks."""

    batch_size = None

    def step(
        self, state: State, data: Data, indices: Indices, *, bucket: int | None = None
    ) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} learns from all the examples at once, so it has no step on "
            "some of them. Call run_pass, or use ssvmjax.solvers.bcfw()"
        )

    @abc.abstractmethod
    def run_pass(self, state: State, data: Data, key: Array) -> State:
        """Call the oracle on every example at one set of weights, and update. `key` is unused."""


def _unsharing(init: Callable[..., State]) -> Callable[..., State]:
    """`init`, with a buffer of its own for each leaf of the state, so that it can be donated."""

    def copy(leaf: object) -> object:
        return leaf.copy() if isinstance(leaf, Array) and is_known(leaf) else leaf

    @functools.wraps(init)
    def wrapped(*args: object, **kwargs: object) -> State:
        state: State = jax.tree.map(copy, init(*args, **kwargs))
        return state

    return wrapped


def check_batch_size(batch_size: int | None) -> int | None:
    """A solver's `batch_size` argument: None, or a positive integer."""
    return None if batch_size is None else validation.integer("batch_size", batch_size)


def check_problem(data: Data, lam: Scalar) -> Float[Array, ""]:
    """`lam` in the data's float type. It must be positive, if it is known, and the data convex."""
    if is_latent(data.model):
        raise TypeError(
            f"{type(data.model).__name__} is a latent model, so its objective is not convex and a "
            "solver's dual would be no bound. Train it with ssvmjax.fit"
        )
    if not isinstance(lam, jax.core.Tracer):
        lam = validation.regularization(lam, data.dtype)
    return jnp.asarray(lam, data.dtype)


class HostSolver(BatchSolver[State]):
    """A solver whose passes cannot be traced, and whose state's arrays may change their sizes.

    Its `init` alone must work under `jax.jit`.
    """

    @abc.abstractmethod
    def is_stuck(self, state: State) -> bool:
        """Whether further passes would gain nothing."""

    def state_sharding(self, state: State) -> NoReturn:
        raise TypeError(f"{type(self).__name__} does not run on a mesh. Use ssvmjax.solvers.bcfw()")

    def refuse_tracing(self, *arguments: object) -> None:
        """For the start of a pass."""
        if not is_known(arguments):
            raise TypeError(
                f"{type(self).__name__} works on the host, so it cannot run under jit, vmap or "
                "grad. Pass it to ssvmjax.fit, or use ssvmjax.solvers.bcfw()"
            )
