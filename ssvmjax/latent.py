"""The three inference problems of a latent model, on examples as `ssvmjax.fit` takes them.

Each result has one unpadded NumPy value for each example: in a list, or in one array if each is a
single number. Under `jax.jit`, use the model's `decode`, `decode_augmented` and `complete`.
"""

from typing import Any

from ssvmjax import prediction
from ssvmjax.core.latent import Latent, LatentModel
from ssvmjax.core.model import Model
from ssvmjax.packing import pack as batching
from ssvmjax.utils.trees import Tree

__all__ = ["complete", "most_violated", "predict"]


def predict(model: Model, params: Tree, xs: Any) -> tuple[Any, Any]:
    """``(ys, hs)``: the best output of each input, and the latent value behind it.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.coreference(n_features=1)
    >>> x = np.array([[0, -1, 2], [0, 0, -1], [0, 0, 0.0]])[..., None]
    >>> (clusters,), (parents,) = ssvmjax.latent.predict(model, {"weights": np.ones(1)}, [x])
    >>> clusters.tolist(), parents.tolist()
    ([0, 1, 0], [-1, -1, 0])
    """
    return _split(prediction.infer(_required(model), params, xs))


def most_violated(model: Model, params: Tree, xs: Any, ys: Any) -> tuple[Any, Any]:
    """``(ys, hs)`` with the highest score plus loss: loss-augmented decoding."""
    ys = batching.require_outputs(ys)
    return _split(prediction.infer(_required(model), params, xs, ys, _augmented))


def complete(model: Model, params: Tree, xs: Any, ys: Any) -> Any:
    """The latent value that best explains each true output."""
    ys = batching.require_outputs(ys)
    return _split(prediction.infer(_required(model), params, xs, ys, _completion))[1]


def _required(model: Model) -> Model:
    if not isinstance(model, Latent):
        raise TypeError(f"{type(model).__name__} is not a latent model: it has no `complete`")
    return model


def _augmented(model: Any, scores: Tree, x: Tree, y_true: Tree) -> Tree:
    method = getattr(type(model), "decode_augmented", LatentModel.decode_augmented)
    return method(model, scores, x, y_true)


def _completion(model: Any, scores: Tree, x: Tree, y_true: Tree) -> Tree:
    return y_true, model.complete(scores, x, y_true)


def _split(outputs: list[Any]) -> tuple[Any, Any]:
    ys, hs = (prediction.gathered(list(values)) for values in zip(*outputs, strict=True))
    return ys, hs
