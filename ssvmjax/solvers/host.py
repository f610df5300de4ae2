"""Solvers that work in NumPy on the host."""

import abc
from typing import NoReturn

import jax

from ssvmjax.solvers.base import BatchSolver, State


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
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
            raise TypeError(
                f"{type(self).__name__} works on the host, so it cannot run under jit, vmap or "
                "grad. Pass it to ssvmjax.fit, or use ssvmjax.solvers.bcfw()"
            )
