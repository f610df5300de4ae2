"""`predict_marginals`: how sure a model is of each part of its prediction."""

from typing import Any

import jax
import numpy as np

from ssvmjax.core.model import Marginals, Model, Tabular, require_model, zero_params
from ssvmjax.packing import pack as batching
from ssvmjax.prediction import decoded
from ssvmjax.utils.trees import Tree


def predict_marginals(model: Model, params: Tree, xs: Any) -> Any:
    """The expected parts of each input, when an output has probability ``exp(score) / Z``.

    These are the model's own probabilities if it was trained with ``surrogate="crf"``. After any
    other training they rank the predictions by confidence, but are not calibrated.

    The arguments are those of `predict`.

    Returns:
        For each example, NumPy arrays shaped like its scores. A chain gives a list of
        ``{"unary": (T, K), "transitions": (K, K)}``: the probability of each label at each
        position, and the expected count of each transition. A multiclass model gives one
        ``(examples, K)`` array, and a binary one the ``(examples,)`` probabilities of label 1.

    >>> import ssvmjax
    >>> model = ssvmjax.models.multiclass(n_classes=2, n_features=1)
    >>> ssvmjax.predict_marginals(model, model.init(), [[3.0]]).tolist()
    [[0.5, 0.5]]
    """
    require_model(model)
    if not isinstance(model, Marginals):
        raise TypeError(
            f"{type(model).__name__} cannot sum over its outputs (it has no `marginals`), "
            "so it gives no probabilities. Use ssvmjax.predict"
        )
    examples = batching.prepare(model, xs, None)
    data, stacks, order = decoded(model, params, examples, _marginals)
    finite = np.isfinite(np.concatenate([log_partition for log_partition, _ in stacks]))[order]
    if not finite.all():
        raise ValueError(
            f"example {np.argmin(finite)}: the constraints allow no output, "
            f"or the sum of the scores overflows {data.dtype.name}"
        )
    if isinstance(model, Tabular):
        return jax.tree.map(lambda *v: np.concatenate(v)[order], *(parts for _, parts in stacks))

    shapes = jax.eval_shape(lambda: zero_params(model, data.dtype))

    def unpadded(parts: Tree, row: int, x: Tree) -> Tree:
        return jax.tree.map(
            lambda leaf, like: leaf[(row, *map(slice, like.shape))].copy(),
            parts,
            _scores.eval_shape(model, shapes, x),
        )

    rows = [
        unpadded(parts, row, examples[number][0])
        for bucket, (_, parts) in zip(data.buckets, stacks, strict=True)
        for row, number in enumerate(bucket.ids.tolist())
    ]
    return [rows[place] for place in order]


@jax.jit
def _scores(model: Model, params: Tree, x: Tree) -> Tree:
    """Under `jit` so that examples of one shape are traced once."""
    return model.scores(params, x)


def _marginals(model: Any, scores: Tree, x: Tree, _: None) -> Tree:
    return model.marginals(scores, x)
