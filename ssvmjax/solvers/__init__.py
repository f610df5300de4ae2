"""Training algorithms. Pass one to `ssvmjax.fit`, or call its pure `init` and `step` yourself."""

from typing import Any

from ssvmjax.core.surrogates import SMOOTH
from ssvmjax.solvers.base import Solver
from ssvmjax.solvers.bcfw import bcfw
from ssvmjax.solvers.cccp import cccp
from ssvmjax.solvers.cutting_plane import cutting_plane
from ssvmjax.solvers.frank_wolfe import frank_wolfe
from ssvmjax.solvers.interior_point import interior_point
from ssvmjax.solvers.lbfgs import lbfgs
from ssvmjax.solvers.oeg import oeg
from ssvmjax.solvers.perceptron import perceptron
from ssvmjax.solvers.subgradient import subgradient

__all__ = [
    "Solver",
    "bcfw",
    "cccp",
    "cutting_plane",
    "frank_wolfe",
    "interior_point",
    "lbfgs",
    "oeg",
    "perceptron",
    "subgradient",
]


def default_for(surrogate: str) -> Solver[Any]:
    """The solver that `fit` uses when it is given none."""
    return lbfgs() if surrogate in SMOOTH else bcfw()
