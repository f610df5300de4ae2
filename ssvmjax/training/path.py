"""`fit_path`: one model at many values of `lam`, each fit starting from those before it."""

import dataclasses
import math
import os
from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from ssvmjax.core import nonnegative, surrogates
from ssvmjax.core.model import Model
from ssvmjax.packing.mesh import suspend_current_mesh
from ssvmjax.training.fit import fit_packed, make_settings
from ssvmjax.training.problem import pack_problem
from ssvmjax.training.result import Result, amend
from ssvmjax.training.settings import Settings
from ssvmjax.utils import trees, validation


def fit_path(
    model: Model,
    xs: Any,
    ys: Any,
    *,
    lams: Iterable[float],
    surrogate: surrogates.Name = "hinge",
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> list[Result]:
    """`fit` at each of `lams`, to the same tolerance, for less than separate fits cost.

    The examples are packed once. The fits run from the largest `lam` down. Each takes over the
    solver's state from the last, and starts from weights extrapolated from the last two:
    ``w + (w - w_before) log(lam_last / lam) / log(lam_before / lam_last)``.

    Args:
        model: the structure.
        xs: the inputs.
        ys: the true outputs.
        lams: the regularisation strengths, in any order.
        surrogate: as in `fit`.
        sample_weight: as in `fit`.
        **options: any other options of `fit`, which apply to each fit. `warm_start` starts the
            first. Each fit has its own `checkpoint`, whose name ends in ``.0``, ``.1`` and so on.

    Returns:
        A result for each of `lams`, in their order. To save memory, only the last to be fitted
        keeps its `state`. After Ctrl-C, the values that were not reached are left out.

    >>> import ssvmjax
    >>> model, xs = ssvmjax.models.binary(n_features=1), [[-2.0], [-1.0], [1.0]]
    >>> results = ssvmjax.fit_path(model, xs, [0, 0, 1], lams=[0.1, 1.0])
    >>> [(result.lam, result.converged) for result in results]
    [(0.1, True), (1.0, True)]
    """
    if "lam" in options or not isinstance(lams, Iterable):
        raise TypeError("fit_path takes a list of values, as lams=[0.1, 0.01]; for one, use fit")
    values = [validation.number(f"lams[{i}]", lam) for i, lam in enumerate(lams)]
    if not values:
        raise ValueError("lams is empty, but needs at least one value")
    settings = make_settings(model, surrogate=surrogate, **options)

    def settings_at(number: int, lam: float, warm_start: Any) -> Settings:
        path = settings.checkpoint and f"{os.fspath(settings.checkpoint)}.{number}"
        return dataclasses.replace(settings, lam=lam, warm_start=warm_start, checkpoint=path)

    with suspend_current_mesh(settings.mesh):
        problem = pack_problem(model, xs, ys, sample_weight, settings_at(0, max(values), None))
    validation.regularization(min(values), problem.engine.dtype)

    done: list[Result] = []
    for lam in sorted(set(values), reverse=True):
        start = _extrapolate(model, done, lam) if done else settings.warm_start
        if done:
            done[-1] = amend(done[-1], state=None, _finisher_state=None)
        done.append(fit_packed(problem, settings_at(len(done), lam, start)))
        if done[-1].interrupted:
            break
    results = {result.lam: result for result in done}
    return [results[lam] for lam in values if lam in results]


def _extrapolate(model: Model, done: list[Result], lam: float) -> Result:
    """The last result, with its weights carried on along a straight line in ``log(lam)``."""
    if len(done) < 2:
        return done[-1]
    before, last = done[-2:]
    # Going further than the last step did would magnify the two fits' errors.
    reach = min(math.log(last.lam / lam) / math.log(before.lam / last.lam), 1)
    params = trees.add_scale(last.params, reach, trees.sub(last.params, before.params))
    return amend(last, params=nonnegative.clip(model, params))
