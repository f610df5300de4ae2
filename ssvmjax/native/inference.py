"""`predict` and `objective` on the native engine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssvmjax.core.model import Model, Params, unwrap
from ssvmjax.core.ragged import RaggedExamples, offsets
from ssvmjax.native import handlers
from ssvmjax.native.flat_data import NativeModel, flatten
from ssvmjax.structures.chain.model import NO_LABELLING, Chain
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.errors import InputError, in_example

_NO_PATH = -1

_decode, _primal = host_jit(handlers.decode), host_jit(handlers.primal)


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


def objective(
    model: Model, params: Params, examples: list[RaggedExamples], weights: NDArray[Any], lam: float
) -> float:
    """The objective of a model that is wrapped in its surrogate."""
    data, layout = flatten(unwrap(model), examples, weights, for_training=False)  # type: ignore[arg-type]
    # The table lacks the features that no example has, so the norm is taken here.
    w, no_norm = layout.from_params(params), np.float32(0)
    risk = _primal(data, w, handlers.surrogate_number(model), no_norm)
    squared_norm = sum(np.square(leaf, dtype=np.float64).sum() for leaf in params.values())
    with np.errstate(over="ignore"):
        return float(np.float32(lam / 2 * squared_norm + float(risk)))
