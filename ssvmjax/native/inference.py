"""`predict` and `objective` on the native engine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssvmjax.core.model import Model, Params, unwrap
from ssvmjax.core.ragged import RaggedExamples, offsets
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.native import handlers
from ssvmjax.native.flat_data import NativeModel, flatten
from ssvmjax.native.library import on_cpu
from ssvmjax.structures.chain.model import Chain
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.errors import InputError, in_example
from ssvmjax.utils.host_viterbi import NO_LABELLING

_NO_PATH = -1

_decode, _primal = host_jit(handlers.decode), host_jit(handlers.primal)


@on_cpu
def predict(model: NativeModel, params: Params, examples: list[RaggedExamples]) -> Any:
    """An array of a classifier's labels, or a list with the labels of each sequence."""
    data, layout = flatten(model, examples, None, for_training=False)
    starts = offsets(layout.lengths)
    labels = np.asarray(_decode(data, layout.from_params(params)))[: starts[-1]].copy()
    outcomes = np.empty(len(layout.ids), np.int32)
    outcomes[layout.ids] = labels[starts[:-1]]
    if len(failed := np.flatnonzero(outcomes < 0)):
        cause = NO_LABELLING if outcomes[failed[0]] == _NO_PATH else "the scores overflow float32"
        raise InputError(in_example(failed[0]), cause)
    if not isinstance(model, Chain):
        return outcomes
    order = np.argsort(layout.ids)
    spans = zip(starts[order].tolist(), starts[order + 1].tolist(), strict=True)
    return [labels[start:end] for start, end in spans]


@on_cpu
def objective(
    model: Model, params: Params, examples: list[RaggedExamples], weights: NDArray[Any], lam: float
) -> float:
    """The objective of a model that is wrapped in its surrogate."""
    data, layout = flatten(unwrap(model), examples, weights, for_training=False)  # type: ignore[arg-type]
    # The table lacks the features that no example has, so the regulariser is added here.
    w, nothing = layout.from_params(params), handlers.Penalty.of(layout, Regularizer())
    risk = _primal(data, w, handlers.surrogate_number(model), nothing)
    wide = {name: leaf.astype(np.float64) for name, leaf in params.items()}
    with np.errstate(over="ignore"):
        return float(np.float32(Regularizer.of(model).value(wide, lam) + float(risk)))
