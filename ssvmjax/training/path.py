"""`fit_path`: one model at many values of `lam`, each fit starting from those before it."""

import dataclasses
import math
import os
from collections.abc import Iterable
from typing import Any

import jax
from numpy.typing import ArrayLike

from ssvmjax.core import nonnegative, surrogates
from ssvmjax.core.model import Model
from ssvmjax.training import driver
from ssvmjax.training.engine_choice import pack_problem, pose_problem
from ssvmjax.training.fit import make_settings
from ssvmjax.training.result import Result, warn_if_short
from ssvmjax.training.settings import Settings
from ssvmjax.training.warm_start import WarmStart, plan_warm_start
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

    def number_checkpoint(number: int) -> Settings:
        path = settings.checkpoint and f"{os.fspath(settings.checkpoint)}.{number}"
        return dataclasses.replace(settings, checkpoint=path)

    problem = pose_problem(model, xs, ys, sample_weight, settings)
    packed = pack_problem(problem, number_checkpoint(0))
    validation.regularization(min(values), packed.engine.dtype)

    done: list[Result] = []
    for lam in sorted(set(values), reverse=True):
        warm = None
        if done:
            warm = plan_warm_start(done[-1], packed.engine, packed.fingerprint, lam)
            warm = _extrapolate(model, warm, done, lam)
            done[-1] = dataclasses.replace(done[-1], state=None, _finisher_state=None)
        done.append(warn_if_short(driver.train(packed, lam, number_checkpoint(len(done)), warm)))
        if done[-1].interrupted:
            break
    results = {result.lam: result for result in done}
    return [results[lam] for lam in values if lam in results]


def _extrapolate(model: Model, warm: WarmStart, done: list[Result], lam: float) -> WarmStart:
    """The start, with its weights carried on along a straight line in ``log(lam)``."""
    if len(done) < 2:
        return warm
    before, last = done[-2:]
    # Going further than the last step did would magnify the two fits' errors.
    reach = min(math.log(last.lam / lam) / math.log(before.lam / last.lam), 1)
    params = trees.add_scale(last.params, reach, trees.sub(last.params, before.params))
    return warm._replace(params=jax.device_get(nonnegative.clip(model, params)))
