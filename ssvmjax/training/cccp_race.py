"""The first start of a latent model that has none of its own: a race between random starts.

This is successive halving (Karnin, Koren and Somekh 2013). Every entrant runs one short round, and
the half with the lower objectives go on to the next.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
from jax import Array

from ssvmjax.core.model import Params
from ssvmjax.packing.completion import with_latent
from ssvmjax.packing.data import Data
from ssvmjax.solvers import Solver
from ssvmjax.training import cccp_state, loop
from ssvmjax.training.cccp_state import CCCPState
from ssvmjax.training.engine import make_engine
from ssvmjax.training.loop import Job
from ssvmjax.training.stopping import Stop, Stopping
from ssvmjax.training.warm_start import WarmStart

_SHORT_ROUND = Stopping(tol=0.1, max_passes=3, check_every=3)


class Entrant(NamedTuple):
    """Where a start stands in the race."""

    params: Params
    objective: float
    state: CCCPState


def race(
    solver: Solver[Any], data: Data, lam: float, key: Array, zeros: Params, trials: int
) -> Iterator[Entrant]:
    """Each entrant after each of its rounds. The last is the winner."""
    field: list[Entrant] = []

    def run(params: Params, state: CCCPState, key: Array) -> Entrant:
        entrant = _run_short_round(solver, data, lam, key, params, state)
        # A solver's state may be as large as the data, so only the running entrant has one.
        field.append(entrant._replace(state=entrant.state._replace(inner=None)))
        return entrant

    for own_key in jax.random.split(key, trials):
        yield run(zeros, cccp_state.random_start(solver, data, lam, own_key), own_key)
    while len(field) > 1:
        leaders = sorted(field, key=lambda entrant: entrant.objective)[: len(field) // 2]
        field.clear()
        for params, _, (latent, _) in leaders:
            state = cccp_state.fresh_state(solver, data, lam, latent, params)
            yield run(params, state, jax.random.fold_in(key, len(leaders)))


def _run_short_round(
    solver: Solver[Any], data: Data, lam: float, key: Array, params: Params, state: CCCPState
) -> Entrant:
    engine = make_engine(solver, with_latent(data, state.latent))
    result = loop.run_passes(engine, Job(lam, _SHORT_ROUND, key), WarmStart(params, state.inner))
    if result.stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    solved = CCCPState(state.latent, result.state)
    state, _ = cccp_state.update_latent(solver, data, result.params, solved)
    return Entrant(result.params, cccp_state.objective(data, lam, result.params, state), state)
