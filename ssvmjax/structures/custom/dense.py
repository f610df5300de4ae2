"""A model from a user's joint feature and decoders, which run in JAX or in NumPy.

It is the case of the contract in which the scores are the parameters and the parts are ``Phi``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.typing import ArrayLike
from numpy.typing import NDArray

from ssvmjax.core.features import Sparse
from ssvmjax.core.model import Exactness, Input, Loss, Model, Output, Params, Parts, Scores
from ssvmjax.structures.base import static
from ssvmjax.utils import callbacks, trees, validation
from ssvmjax.utils.trees import Tree, is_known

Inference: TypeAlias = Callable[..., Output]  # (params, x) or (params, x, y_true) -> an output


@static
class Custom(Model):
    """The model that `custom` builds from JAX functions."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    feature_function: Callable[..., Tree]
    loss_function: Callable[..., ArrayLike]
    decoder: Inference
    augmented_decoder: Inference
    exactness: Exactness

    def init(self) -> Params:
        return self.structure.unflatten([jnp.zeros(shape) for shape in self.shapes])

    def scores(self, params: Params, x: Input) -> Scores:
        return params

    def parts(self, x: Input, y: Output) -> Parts:
        return self._feature(x, y)

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        return jnp.asarray(self._loss(x, y_true, y), trees.float_dtype(x))

    def decode(self, scores: Scores, x: Input) -> Output:
        return self.infer("decode", self.decoder, scores, x)

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        y = self.infer("loss_augmented_decode", self.augmented_decoder, scores, x, y_true)
        return self.parts(x, y), self.loss(x, y_true, y)

    def infer(
        self, name: str, function: Inference, scores: Scores, x: Input, *y_true: Output
    ) -> Output:
        """The output of one of the user's inference functions. Messages call it `name`."""
        return self._call(function, *jax.lax.stop_gradient((scores, x)), *y_true)

    # The three calls of the user's functions, on an example without padding.

    def _feature(self, x: Input, y: Output) -> Parts:
        feature = self.feature_function(x, y)
        if isinstance(feature, Sparse) or scipy.sparse.issparse(feature):
            raise TypeError("joint_feature returned a sparse vector, so custom needs `columns`")
        found, wanted = jax.tree.map(np.shape, feature), self.structure.unflatten(self.shapes)
        if found != wanted:
            raise ValueError(f"joint_feature returned shape {found}, but params_shape is {wanted}")
        return feature

    def _loss(self, x: Input, y_true: Output, y: Output) -> ArrayLike:
        return self.loss_function(x, y_true, y)

    def _call(self, function: Inference, scores: Scores, x: Input, *y_true: Output) -> Output:
        return function(scores, x, *y_true)


class Padded(NamedTuple):
    """An input with what it takes to undo padding, which NumPy functions never see."""

    x: Input
    x_shapes: Tree
    y_zeros: Tree
    y_shapes: Tree


@static
class NumpyCustom(Custom):
    """The model that `custom` builds from NumPy functions, which run on the host."""

    def parts(self, x: Input, y: Output) -> Parts:
        declared = self._parts_type(x)

        def on_host(x: Input, y: Output) -> Tree:
            x, y = _strip_padding(x, y)
            return self._host_parts(x, y, declared)

        return callbacks.call(on_host, declared, x, y)

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        value: Loss = callbacks.call(
            lambda *a: self._host_loss(*_strip_padding(*a)), _loss_type(x), x, y_true, y
        )
        return value

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        declared = self._parts_type(x), _loss_type(x)

        def most_violated(scores: Scores, x: Input, y_true: Output) -> tuple[Tree, Any]:
            x, y_true = _strip_padding(x, y_true)
            y = self._call(self.augmented_decoder, scores, x, y_true)
            return self._host_parts(x, y, declared[0]), self._host_loss(x, y_true, y)

        parts, loss = callbacks.call(most_violated, declared, scores, x, y_true)
        return parts, loss

    def infer(
        self, name: str, function: Inference, scores: Scores, x: Input, *y_true: Output
    ) -> Output:
        if not isinstance(x, Padded):
            return self._call(function, *to_host((scores, x, *y_true)))
        declared = jax.eval_shape(lambda y: y, x.y_zeros)

        def padded_output(scores: Scores, x: Padded, *y_true: Output) -> Tree:
            y = validation.real_tree("y", self._call(function, scores, *_strip_padding(x, *y_true)))
            found, wanted = (jax.tree.map(np.shape, v) for v in (y, _crop(x.y_zeros, x.y_shapes)))
            if found != wanted:
                raise ValueError(f"{name} returned shape {found}, but this input needs {wanted}")
            return _pad(y, declared)

        return callbacks.call(padded_output, declared, scores, x, *y_true)

    def prepare(self, x: Input, y: Output) -> tuple[Padded, Tree]:
        x, y = self._prepare_input(validation.real_tree("x", x)), validation.real_tree("y", y)
        if y is None:
            like = validation.real_tree("y", self._call(self.decoder, self._zero_scores(x), x))
        else:
            like = self._whole_output(x, y)
            # So that a fault is met here, where the example has a number.
            _require_finite("joint_feature", self._feature(x, like))
        return Padded(x, _leaf_shapes(x), jax.tree.map(np.zeros_like, like), _leaf_shapes(like)), y

    def unpad(self, x: Padded, y: Output) -> Tree:
        return _crop(y, x.y_shapes)

    def _prepare_input(self, x: Input) -> Input:
        return x

    def _whole_output(self, x: Input, y_true: Output) -> Output:
        """An output of the form that the decoders return."""
        return y_true

    def _zero_scores(self, x: Input) -> Scores:
        return self.structure.unflatten([np.zeros(shape) for shape in self.shapes])

    def _parts_type(self, x: Input) -> Tree:
        dtype = trees.float_dtype(x)
        return self.structure.unflatten([jax.ShapeDtypeStruct(v, dtype) for v in self.shapes])

    def _host_parts(self, x: Input, y: Output, declared: Tree) -> Tree:
        return _pad(_require_finite("joint_feature", self._feature(x, y)), declared)

    def _host_loss(self, x: Input, y_true: Output, y: Output) -> ArrayLike:
        return np.asarray(_require_finite("loss", self._loss(x, y_true, y)))


def to_host(tree: Tree) -> Tree:
    """An example that `prepare` has not seen, as NumPy arrays."""
    if not is_known(tree):
        raise TypeError(
            "this model runs in NumPy, and must see its examples before they are traced. "
            "Use ssvmjax.pack"
        )
    return jax.tree.map(np.asarray, tree)


def _loss_type(x: Input) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), trees.float_dtype(x))


def _leaf_shapes(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: np.array(np.shape(leaf), np.int32), tree)


def _pad(tree: Tree, declared: Tree) -> Tree:
    """The arrays, followed by zeros up to the declared shapes."""

    def pad(like: jax.ShapeDtypeStruct, leaf: ArrayLike) -> NDArray[Any]:
        padded = np.zeros(like.shape, like.dtype)
        padded[tuple(map(slice, np.shape(leaf)))] = leaf
        return padded

    return jax.tree.map(pad, declared, tree)


def _crop(tree: Tree, shapes: Tree) -> Tree:
    """The arrays cut to their shapes. A bare `y` takes the first of those of a pair ``(y, h)``."""
    leaves, structure = jax.tree.flatten(tree)
    pairs = zip(leaves, jax.tree.leaves(shapes), strict=False)
    return jax.tree.unflatten(structure, [leaf[tuple(map(slice, shape))] for leaf, shape in pairs])


def _strip_padding(x: Input, *ys: Output) -> tuple[Tree, ...]:
    """An input and its outputs without their padding."""
    if not isinstance(x, Padded):
        return (x, *ys)
    return (_crop(x.x, x.x_shapes), *(_crop(y, x.y_shapes) for y in ys))


def _require_finite(name: str, value: Tree) -> Tree:
    for leaf in jax.tree.leaves(value):
        if found := validation.first_unusable(validation.real_array(name, leaf), np.float32):
            raise ValueError(f"{name} returned a value that is {found[1]}")
    return value
