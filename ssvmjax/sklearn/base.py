"""What the estimators share: the call of `ssvmjax.fit`, and what is kept of its result."""

import numbers
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ssvmjax.core import surrogates
from ssvmjax.core.model import Model
from ssvmjax.solvers import Solver
from ssvmjax.solvers.cccp import CCCP
from ssvmjax.training.fit import fit
from ssvmjax.utils import validation

AnySolver: TypeAlias = Solver[Any] | CCCP
Seed: TypeAlias = int | np.random.RandomState | None


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that keeps NumPy parameters and a few numbers, and nothing of the solver."""

    lam: float
    tol: float | None
    max_passes: int
    solver: AnySolver | None
    surrogate: surrogates.Name
    random_state: Seed
    progress: bool

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "params_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags

    def _drop_fit(self) -> None:
        """Drop an earlier fit, so that one that fails leaves no mixture of the two."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _train(self, model: Model, xs: Any, ys: Any, weights: NDArray[np.float64] | None) -> None:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        result = fit(
            model,
            xs,
            ys,
            lam=self.lam,
            tol=self.tol,
            max_passes=self.max_passes,
            seed=validation.integer("random_state", seed, least=0),
            solver=self.solver,
            surrogate=self.surrogate,
            sample_weight=None if weights is None else weights / weights.mean(),
            progress=self.progress,
        )
        if result.interrupted:
            # A search would otherwise score the unfinished model and go on to the next.
            raise KeyboardInterrupt
        self.params_ = jax.tree.map(np.array, result.params)
        self.primal_, self.gap_ = result.primal, result.gap
        self.converged_, self.n_iter_ = result.converged, result.passes
