"""The three inference problems of a latent model, on examples as `ssvmjax.fit` takes them.

Each result has one unpadded NumPy value for each example: in a list, or in one array if each is a
single number. Under `jax.jit`, use the model's `decode`, `decode_augmented` and `complete` on one
example, and `complete_data` on a data set.
"""

from typing import Any

import jax
from jax import Array

from ssvmjax import prediction
from ssvmjax.core.latent import Completed, LatentModel, is_latent
from ssvmjax.core.model import Input, Model, Output, Params, Scores
from ssvmjax.core.ragged import Inputs, Outputs
from ssvmjax.packing.arrays import convert_params
from ssvmjax.packing.completion import best_latent, first_latent, with_latent
from ssvmjax.packing.data import Data
from ssvmjax.packing.pack import require_outputs

__all__ = ["complete", "complete_data", "most_violated", "predict"]


def predict(model: Model, params: Params, xs: Inputs) -> tuple[Any, Any]:
    """``(ys, hs)``: the best output of each input, and the latent value behind it.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.coreference(n_features=1)
    >>> x = np.array([[0, -1, 2], [0, 0, -1], [0, 0, 0.0]])[..., None]
    >>> (clusters,), (parents,) = ssvmjax.latent.predict(model, {"weights": np.ones(1)}, [x])
    >>> clusters.tolist(), parents.tolist()
    ([0, 1, 0], [-1, -1, 0])
    """
    return _split(prediction.infer(_require_latent(model), params, xs))


def most_violated(model: Model, params: Params, xs: Inputs, ys: Outputs) -> tuple[Any, Any]:
    """``(ys, hs)`` that maximise ``loss(y_true, y, h) + score(y, h)`` (Yu and Joachims 2009).

    >>> import numpy as np, ssvmjax
    >>> model, params = ssvmjax.models.coreference(n_features=1), {"weights": np.zeros(1)}
    >>> ssvmjax.latent.most_violated(model, params, [np.ones((2, 2, 1))], [[0, 0]])[0][0].tolist()
    [0, 1]
    """
    ys = require_outputs(ys)
    return _split(prediction.infer(_require_latent(model), params, xs, ys, _decode_augmented))


def complete(model: Model, params: Params, xs: Inputs, ys: Outputs) -> Any:
    """``argmax_h score(y_true, h)``: the latent value that best explains each true output.

    >>> import numpy as np, ssvmjax
    >>> model, params = ssvmjax.models.coreference(n_features=1), {"weights": np.ones(1)}
    >>> ssvmjax.latent.complete(model, params, [np.ones((2, 2, 1))], [[0, 0]])[0].tolist()
    [-1, 0]
    """
    ys = require_outputs(ys)
    return _split(prediction.infer(_require_latent(model), params, xs, ys, _complete))[1]


def complete_data(data: Data, params: Params | None = None, *, key: Array | None = None) -> Data:
    """The convex problem in which each example has ``h = argmax_h score(y_true, h)``. It is pure.

    Its objective lies above the latent one, and touches it at `params`. So a round of the
    concave-convex procedure (Yu and Joachims 2009) is
    ``solve(complete_data(data, params), lam, params=params)``, which never raises the objective.

    Args:
        data: a latent model's data, from `Data.from_arrays` or `pack`.
        params: the parameters that choose each `h`. None gives a first `h`: the model's
            `initial_latent` if it has one, and else a random one. Zeros would make every `h` tie.
        key: seeds that random choice; by default ``jax.random.key(0)``.

    Returns:
        A `Data` for `ssvmjax.solve` or any solver. The `y` of each bucket is the pair ``(y, h)``.

    >>> import numpy as np, ssvmjax
    >>> data = ssvmjax.pack(ssvmjax.models.coreference(1), [np.ones((2, 2, 1))], [[0, 0]])
    >>> ssvmjax.latent.complete_data(data, {"weights": np.ones(1)}).buckets[0].y[1].tolist()
    [[-1, 0]]
    """
    if not isinstance(data, Data):
        raise TypeError(f"data must be an ssvmjax.Data, not a {type(data).__name__}")
    if isinstance(data.model, Completed):
        raise TypeError("data is completed already. Pass the data that it was made from")
    _require_latent(data.model)
    fixed = jax.lax.stop_gradient(data)  # the choice of `h` has no gradient
    if params is None:
        return with_latent(data, first_latent(fixed, jax.random.key(0) if key is None else key))
    params = convert_params(data.model, params, data.dtype, "params")
    return with_latent(data, best_latent(fixed, jax.lax.stop_gradient(params)))


def _require_latent(model: Model) -> LatentModel:
    if not is_latent(model):
        raise TypeError(f"{type(model).__name__} is not a latent model: it has no `complete`")
    return model


def _decode_augmented(model: LatentModel, scores: Scores, x: Input, y_true: Output) -> Output:
    if hasattr(model, "decode_augmented"):  # a user's model need not inherit it
        return model.decode_augmented(scores, x, y_true)
    return LatentModel.decode_augmented(model, scores, x, y_true)


def _complete(model: LatentModel, scores: Scores, x: Input, y_true: Output) -> Output:
    return y_true, model.complete(scores, x, y_true)


def _split(outputs: list[Any]) -> tuple[Any, Any]:
    ys, hs = (prediction.stack_if_scalar(list(values)) for values in zip(*outputs, strict=True))
    return ys, hs
