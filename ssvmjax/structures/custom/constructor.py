"""The textbook interface: a model from a joint feature, a loss and two or three decoders."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from ssvmjax.core import model as contract
from ssvmjax.core.latent import Latent
from ssvmjax.core.model import Exactness, Input, Output, Params
from ssvmjax.structures.custom.dense import Custom, NumpyCustom
from ssvmjax.structures.custom.latent import (
    GivingPair,
    LatentCustom,
    NumpyLatentCustom,
    NumpySparseLatentCustom,
    SparseLatentCustom,
    TakingPair,
)
from ssvmjax.structures.custom.sparse import NumpySparseCustom, SparseCustom
from ssvmjax.utils import validation

_Shape: TypeAlias = int | Sequence[int]

# By whether a model is sparse and whether it is latent: its class in JAX, and in NumPy.
# Pickles know the first two as members of this module.
_CLASSES: dict[tuple[bool, bool], tuple[type[Custom], type[Custom]]] = {
    (False, False): (Custom, NumpyCustom),
    (False, True): (LatentCustom, NumpyLatentCustom),
    (True, False): (SparseCustom, NumpySparseCustom),
    (True, True): (SparseLatentCustom, NumpySparseLatentCustom),
}


def custom(
    *,
    params_shape: _Shape | Mapping[str, _Shape],
    joint_feature: Callable[..., Any],
    loss: Callable[..., Any],
    decode: Callable[[Params, Input], Output],
    loss_augmented_decode: Callable[[Params, Input, Output], Output],
    complete: Callable[[Params, Input, Output], Latent] | None = None,
    initial_latent: Callable[[Input, Output], Latent] | None = None,
    columns: Callable[[Input], Any] | None = None,
    numpy: bool = False,
    exactness: Exactness = "exact",
) -> Custom:
    """A model from your own functions of one example, as in SVM-struct and pystruct.

    Inputs and outputs are arrays, or tuples or dicts of arrays. Test the result with
    `ssvmjax.check_model`. BCFW keeps a whole ``Phi`` for each example; with many features, make
    it sparse with `columns`.

    ``score(y) = <params, Phi(x, y)>`` (Tsochantaridis, Joachims, Hofmann and Altun 2005). With
    `complete` it is ``score(y, h) = <params, Phi(x, y, h)>`` (Yu and Joachims 2009).

    Args:
        params_shape: the shape of the parameters, or a dict of shapes.
        joint_feature: ``(x, y) -> Phi``, shaped like the parameters.
        loss: ``(x, y_true, y) -> loss``, zero at `y_true`.
        decode: ``(params, x) -> y``, maximising ``<params, Phi(x, y)>``. The shape of `y` may
            depend on `x` alone.
        loss_augmented_decode: ``(params, x, y_true) -> y``, maximising that plus the loss.
        complete: ``(params, x, y_true) -> h``, maximising ``<params, Phi(x, y_true, h)>``. It makes
            the model latent: `joint_feature` then takes ``(x, y, h)`` and `loss` takes
            ``(x, y_true, y, h)``, and both decoders return ``(y, h)``. The shape of `h` may
            depend on `x` alone.
        initial_latent: ``(x, y_true) -> h``, where training starts. By default that is random.
        columns: ``x -> indices``: every weight that any output of `x` can use, in any shape and
            with repeats or not. It makes the model sparse, so that an example costs memory for
            those weights alone. `params_shape` is then one number, and the parameters are
            ``{"weights": w}``. `joint_feature` returns an `ssvmjax.Sparse` or, in NumPy, a SciPy
            sparse row. The decoders get `w` itself, which in JAX offers only ``w[indices]``.
        numpy: the functions are plain Python and NumPy, and run through a host callback.
            Examples may then differ freely in size. JAX functions are compiled once for each
            size.
        exactness: ``"approximate"`` if `loss_augmented_decode` may miss the maximum, so that no
            certificate is claimed; ``"relaxed"`` if it maximises over a larger set.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.custom(
    ...     params_shape=2,
    ...     joint_feature=lambda x, y: y * x,
    ...     loss=lambda x, y_true, y: y_true != y,
    ...     decode=lambda w, x: 1 * (w @ x > 0),
    ...     loss_augmented_decode=lambda w, x, y_true: 1 * (w @ x > 2 * y_true - 1),
    ... )
    >>> int(model.decode(np.ones(2), np.array([2.0, -1.0])))
    1
    """
    required = {
        "joint_feature": joint_feature,
        "loss": loss,
        "decode": decode,
        "loss_augmented_decode": loss_augmented_decode,
    }
    optional = {"complete": complete, "initial_latent": initial_latent, "columns": columns}
    for name, function in (required | optional).items():
        if not callable(function) and (name in required or function is not None):
            raise TypeError(f"{name} must be a function, not {function!r}")
    if initial_latent is not None and complete is None:
        raise TypeError("initial_latent is for a latent model, which needs `complete` too")

    structure, shapes = _read_shapes(params_shape, is_sparse=columns is not None)
    extras: dict[str, Any] = {} if columns is None else {"column_function": columns}
    if complete is not None:
        extras |= {"completer": complete, "initializer": initial_latent}
        joint_feature, loss = TakingPair(joint_feature), TakingPair(loss)
        decode = GivingPair("decode", decode)
        loss_augmented_decode = GivingPair("loss_augmented_decode", loss_augmented_decode)
    in_jax, in_numpy = _CLASSES[columns is not None, complete is not None]
    functions = joint_feature, loss, decode, loss_augmented_decode
    model = (in_numpy if numpy else in_jax)(structure, shapes, *functions, exactness, **extras)
    contract.exactness(model)
    return model


def _read_shapes(params_shape: Any, *, is_sparse: bool) -> tuple[Any, tuple[tuple[int, ...], ...]]:
    """The structure of the parameters, and the shape of each array in it."""
    if is_sparse:
        if isinstance(params_shape, Mapping) or np.size(params_shape) != 1:
            raise ValueError(f"with `columns`, params_shape must be one number, not {params_shape}")
        params_shape = {"weights": params_shape}
    given, structure = jax.tree.flatten(params_shape, is_leaf=lambda v: not isinstance(v, dict))
    shapes = tuple(
        tuple(validation.integer("params_shape", size) for size in np.atleast_1d(shape))
        for shape in given
    )
    return structure, shapes
