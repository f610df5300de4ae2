"""What `fit` reports, during training and at its end."""

import dataclasses
from typing import Any, Literal

from ssvmjax.utils.trees import Tree


class ConvergenceWarning(UserWarning):
    """`fit` stopped without the certificate that was asked for. The result is still usable."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """Where training stood after one pass.

    Attributes:
        passes: how many passes were done.
        primal: the lowest objective measured so far.
        dual: the highest lower bound on the optimum so far; None if there is no certificate.
        seconds: the time since training began.
    """

    passes: int
    primal: float
    dual: float | None
    seconds: float = dataclasses.field(compare=False)

    @property
    def gap(self) -> float | None:
        """``primal - dual``: the most by which `primal` can exceed the optimum."""
        return None if self.dual is None else self.primal - self.dual


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Result(Record):
    """The outcome of `fit`: its last `Record`, and more.

    Attributes:
        params: the best parameters found, whose objective is `primal`.
        lam: the regularisation strength.
        converged: whether the gap proves `primal` to be within `tol` of the optimum or, for a
            latent model, whether a round solved to `tol` left less than `tol` to gain.
        certificate: what `dual` and `gap` refer to: the ``"exact"`` objective, or the
            ``"relaxed"`` one of a relaxed decoder. None if they are None.
        interrupted: whether Ctrl-C ended the run.
        status: why it stopped, and what to do about it, in words.
        history: a `Record` for each pass or, for a latent model, a `Round` for each round.
        state: the solver's last state, which a warm start continues from.
    """

    params: Tree = dataclasses.field(repr=False)
    lam: float
    converged: bool
    certificate: Literal["exact", "relaxed"] | None
    interrupted: bool
    status: str
    history: tuple[Record, ...] = dataclasses.field(repr=False)
    state: Any = dataclasses.field(repr=False)
    _origin: Any = dataclasses.field(repr=False, default=None)

    __eq__ = object.__eq__
    __hash__ = object.__hash__


@dataclasses.dataclass(frozen=True, kw_only=True)
class Round(Record):
    """The `Record` of a latent model's training, made after each round of `solvers.cccp`.

    Attributes:
        start: 0 for the first start, and then the number of the restart.
        objective: the latent objective after this round. `primal` is the lowest of any start.
        changed: how many examples took a new latent value at the end of this round.
    """

    start: int
    objective: float
    changed: int
