"""The textbook interface: a model from a joint feature, a loss and two decoders.

It is the case of the contract in which the scores are the parameters and the parts are ``Phi``.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ssvmjax.core import model as contract
from ssvmjax.core.model import Exactness, Input, Loss, Model, Output, Params, Parts, Scores
from ssvmjax.utils import callbacks, trees, validation
from ssvmjax.utils.trees import Tree

_Shape: TypeAlias = int | Sequence[int]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Custom(Model):
    """The model that `custom` builds from JAX functions."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    feature_function: Callable[..., Tree]
    loss_function: Callable[..., Any]
    decoder: Callable[..., Tree]
    augmented_decoder: Callable[..., Tree]
    exactness: Exactness

    def init(self) -> Params:
        return self.structure.unflatten([jnp.zeros(shape) for shape in self.shapes])

    def scores(self, params: Params, x: Input) -> Scores:
        return params

    def parts(self, x: Input, y: Output) -> Parts:
        feature = self.feature_function(x, y)
        found, wanted = jax.tree.map(np.shape, feature), self.structure.unflatten(self.shapes)
        if found != wanted:
            raise ValueError(f"joint_feature returned shape {found}, but params_shape is {wanted}")
        return feature

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        return jnp.asarray(self.loss_function(x, y_true, y), trees.float_dtype(x))

    def decode(self, scores: Scores, x: Input) -> Output:
        return self.decoder(scores, x)

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        y = self.augmented_decoder(scores, x, y_true)
        return self.parts(x, y), self.loss(x, y_true, y)


class Padded(NamedTuple):
    """An input with what it takes to undo padding, which NumPy functions never see."""

    x: Input
    x_shapes: Tree
    y_zeros: Tree
    y_shapes: Tree


def _leaf_shapes(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: np.array(np.shape(leaf), np.int32), tree)


def _crop(tree: Tree, shapes: Tree) -> Tree:
    return jax.tree.map(lambda leaf, shape: leaf[tuple(map(slice, shape))], tree, shapes)


def _strip_padding(x: Input, *ys: Output) -> tuple[Tree, ...]:
    """An input and its outputs without their padding."""
    if not isinstance(x, Padded):
        return (x, *ys)
    return (_crop(x.x, x.x_shapes), *(_crop(y, x.y_shapes) for y in ys))


def _require_finite(name: str, value: Tree, dtype: trees.DType) -> Tree:
    for leaf in jax.tree.leaves(value):
        if found := validation.first_unusable(validation.real_array(name, leaf), dtype):
            raise ValueError(f"{name} returned a value that is {found[1]}")
    return value


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class NumpyCustom(Custom):
    """The model that `custom` builds from NumPy functions, which run on the host."""

    def parts(self, x: Input, y: Output) -> Parts:
        return callbacks.call(
            lambda *a: self._host_parts(*_strip_padding(*a)), self._result_types(x)[0], x, y
        )

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        declared = self._result_types(x)[1]
        value: Loss = callbacks.call(
            lambda *a: self._host_loss(*_strip_padding(*a)), declared, x, y_true, y
        )
        return value

    def decode(self, scores: Scores, x: Input) -> Output:
        if not isinstance(x, Padded):
            return self.decoder(*jax.tree.map(np.asarray, (scores, x)))

        def padded_output(scores: Scores, x: Padded) -> Tree:
            y = validation.real_tree("y", self.decoder(scores, *_strip_padding(x)))
            found, wanted = (jax.tree.map(np.shape, v) for v in (y, _crop(x.y_zeros, x.y_shapes)))
            if found != wanted:
                raise ValueError(f"decode returned shape {found}, but this input needs {wanted}")
            for target, leaf in zip(jax.tree.leaves(x.y_zeros), jax.tree.leaves(y), strict=True):
                target[tuple(map(slice, leaf.shape))] = leaf
            return x.y_zeros

        return callbacks.call(padded_output, jax.eval_shape(lambda y: y, x.y_zeros), scores, x)

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        def most_violated(scores: Scores, x: Input, y_true: Output) -> tuple[Tree, Any]:
            x, y_true = _strip_padding(x, y_true)
            y = self.augmented_decoder(scores, x, y_true)
            return self._host_parts(x, y), self._host_loss(x, y_true, y)

        parts, loss = callbacks.call(most_violated, self._result_types(x), scores, x, y_true)
        return parts, loss

    def prepare(self, x: Any, y: Any | None) -> tuple[Padded, Tree]:
        x, y = validation.real_tree("x", x), validation.real_tree("y", y)
        like = y
        if y is None:
            zeros = self.structure.unflatten([np.zeros(shape) for shape in self.shapes])
            like = validation.real_tree("y", self.decoder(zeros, x))
        else:
            self._host_parts(x, y)  # so that a fault is met here, where the example has a number
        return Padded(x, _leaf_shapes(x), jax.tree.map(np.zeros_like, like), _leaf_shapes(like)), y

    def unpad(self, x: Padded, y: Output) -> Tree:
        return _crop(y, x.y_shapes)

    def _host_parts(self, x: Input, y: Output) -> Tree:
        return _require_finite("joint_feature", super().parts(x, y), np.float32)

    def _host_loss(self, x: Input, y_true: Output, y: Output) -> Any:
        return _require_finite("loss", self.loss_function(x, y_true, y), np.float32)

    def _result_types(self, x: Input) -> tuple[Tree, jax.ShapeDtypeStruct]:
        """The shapes and types of the parts and of the loss."""
        dtype = trees.float_dtype(x)
        parts = [jax.ShapeDtypeStruct(shape, dtype) for shape in self.shapes]
        return self.structure.unflatten(parts), jax.ShapeDtypeStruct((), dtype)


def custom(
    *,
    params_shape: _Shape | Mapping[str, _Shape],
    joint_feature: Callable[[Input, Output], Parts],
    loss: Callable[[Input, Output, Output], Any],
    decode: Callable[[Params, Input], Output],
    loss_augmented_decode: Callable[[Params, Input, Output], Output],
    numpy: bool = False,
    exactness: Exactness = "exact",
) -> Custom:
    """A model from your own functions of one example, as in SVM-struct and pystruct.

    Inputs and outputs are arrays, or tuples or dicts of arrays. Test the result with
    `ssvmjax.check_model`. BCFW keeps a whole ``Phi`` for each example of such a model; with many
    features, write an `ssvmjax.Model` instead.

    ``score(y) = <params, Phi(x, y)>`` (Tsochantaridis, Joachims, Hofmann and Altun 2005).

    Args:
        params_shape: the shape of the parameters, or a dict of shapes.
        joint_feature: ``(x, y) -> Phi``, shaped like the parameters.
        loss: ``(x, y_true, y) -> loss``, zero at `y_true`.
        decode: ``(params, x) -> y``, maximising ``<params, Phi(x, y)>``. The shape of `y` may
            depend on `x` alone.
        loss_augmented_decode: ``(params, x, y_true) -> y``, maximising that plus the loss.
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
    functions = joint_feature, loss, decode, loss_augmented_decode
    names = "joint_feature", "loss", "decode", "loss_augmented_decode"
    for name, function in zip(names, functions, strict=True):
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
    given, structure = jax.tree.flatten(params_shape, is_leaf=lambda v: not isinstance(v, dict))
    shapes = tuple(
        tuple(validation.integer("params_shape", size) for size in np.atleast_1d(shape))
        for shape in given
    )
    build = NumpyCustom if numpy else Custom
    model = build(structure, shapes, *functions, exactness)
    contract.exactness(model)
    return model
