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
from ssvmjax.core.model import Exactness, Model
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

    def init(self) -> Tree:
        return self.structure.unflatten([jnp.zeros(shape) for shape in self.shapes])

    def scores(self, params: Tree, x: Tree) -> Tree:
        return params

    def parts(self, x: Tree, y: Tree) -> Tree:
        return self._feature(x, y)

    def loss(self, x: Tree, y_true: Tree, y: Tree) -> jax.Array:
        return jnp.asarray(self.loss_function(x, y_true, y), trees.float_dtype(x))

    def decode(self, scores: Tree, x: Tree) -> Tree:
        return self.decoder(scores, x)

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        y = self.augmented_decoder(scores, x, y_true)
        return self.parts(x, y), self.loss(x, y_true, y)

    def _feature(self, x: Tree, y: Tree) -> Tree:
        feature = self.feature_function(x, y)
        found, wanted = jax.tree.map(np.shape, feature), self.structure.unflatten(self.shapes)
        if found != wanted:
            raise ValueError(f"joint_feature returned shape {found}, but params_shape is {wanted}")
        return feature


class Padded(NamedTuple):
    """An input with what it takes to undo padding, which NumPy functions never see."""

    x: Tree
    x_shapes: Tree
    y_zeros: Tree
    y_shapes: Tree


def _shapes(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: np.array(np.shape(leaf), np.int32), tree)


def _cut(tree: Tree, shapes: Tree) -> Tree:
    return jax.tree.map(lambda leaf, shape: leaf[tuple(map(slice, shape))], tree, shapes)


def _bare(x: Tree, *ys: Tree) -> tuple[Tree, ...]:
    """An input and its outputs without their padding."""
    if not isinstance(x, Padded):
        return (x, *ys)
    return (_cut(x.x, x.x_shapes), *(_cut(y, x.y_shapes) for y in ys))


def _finite(name: str, value: Tree, dtype: Any) -> Tree:
    for leaf in jax.tree.leaves(value):
        if found := validation.first_unusable(validation.real_array(name, leaf), dtype):
            raise ValueError(f"{name} returned a value that is {found[1]}")
    return value


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class NumpyCustom(Custom):
    """The model that `custom` builds from NumPy functions, which run on the host."""

    def parts(self, x: Tree, y: Tree) -> Tree:
        return callbacks.call(lambda *a: self._parts(*_bare(*a)), self._declared(x)[0], x, y)

    def loss(self, x: Tree, y_true: Tree, y: Tree) -> jax.Array:
        declared = self._declared(x)[1]
        value: jax.Array = callbacks.call(lambda *a: self._loss(*_bare(*a)), declared, x, y_true, y)
        return value

    def decode(self, scores: Tree, x: Tree) -> Tree:
        if not isinstance(x, Padded):
            return self.decoder(*jax.tree.map(np.asarray, (scores, x)))

        def padded_output(scores: Tree, x: Padded) -> Tree:
            y = validation.real_tree("y", self.decoder(scores, *_bare(x)))
            found, wanted = (jax.tree.map(np.shape, v) for v in (y, _cut(x.y_zeros, x.y_shapes)))
            if found != wanted:
                raise ValueError(f"decode returned shape {found}, but this input needs {wanted}")
            for target, leaf in zip(jax.tree.leaves(x.y_zeros), jax.tree.leaves(y), strict=True):
                target[tuple(map(slice, leaf.shape))] = leaf
            return x.y_zeros

        return callbacks.call(padded_output, jax.eval_shape(lambda y: y, x.y_zeros), scores, x)

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        def most_violated(scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, Any]:
            x, y_true = _bare(x, y_true)
            y = self.augmented_decoder(scores, x, y_true)
            return self._parts(x, y), self._loss(x, y_true, y)

        parts, loss = callbacks.call(most_violated, self._declared(x), scores, x, y_true)
        return parts, loss

    def prepare(self, x: Any, y: Any | None) -> tuple[Padded, Tree]:
        x, y = validation.real_tree("x", x), validation.real_tree("y", y)
        like = y
        if y is None:
            zeros = self.structure.unflatten([np.zeros(shape) for shape in self.shapes])
            like = validation.real_tree("y", self.decoder(zeros, x))
        else:
            self._parts(x, y)  # so that a fault is met here, where the example has a number
        return Padded(x, _shapes(x), jax.tree.map(np.zeros_like, like), _shapes(like)), y

    def unpad(self, x: Padded, y: Tree) -> Tree:
        return _cut(y, x.y_shapes)

    def _parts(self, x: Tree, y: Tree) -> Tree:
        return _finite("joint_feature", self._feature(x, y), np.float32)

    def _loss(self, x: Tree, y_true: Tree, y: Tree) -> Any:
        return _finite("loss", self.loss_function(x, y_true, y), np.float32)

    def _declared(self, x: Tree) -> tuple[Tree, jax.ShapeDtypeStruct]:
        """The shapes and types of the parts and of the loss."""
        dtype = trees.float_dtype(x)
        parts = [jax.ShapeDtypeStruct(shape, dtype) for shape in self.shapes]
        return self.structure.unflatten(parts), jax.ShapeDtypeStruct((), dtype)


def custom(
    *,
    params_shape: _Shape | Mapping[str, _Shape],
    joint_feature: Callable[[Any, Any], Any],
    loss: Callable[[Any, Any, Any], Any],
    decode: Callable[[Any, Any], Any],
    loss_augmented_decode: Callable[[Any, Any, Any], Any],
    numpy: bool = False,
    exactness: Exactness = "exact",
) -> Custom:
    """A model from your own functions of one example, as in SVM-struct and pystruct.

    Inputs and outputs are arrays, or tuples or dicts of arrays. Test the result with
    `ssvmjax.check_model`. BCFW keeps a whole ``Phi`` for each example of such a model; with many
    features, write an `ssvmjax.Model` instead.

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
    """
    functions = {
        "joint_feature": joint_feature,
        "loss": loss,
        "decode": decode,
        "loss_augmented_decode": loss_augmented_decode,
    }
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
    given, structure = jax.tree.flatten(params_shape, is_leaf=lambda v: not isinstance(v, dict))
    shapes = tuple(
        tuple(validation.integer("params_shape", size) for size in np.atleast_1d(shape))
        for shape in given
    )
    build = NumpyCustom if numpy else Custom
    model = build(structure, shapes, joint_feature, loss, decode, loss_augmented_decode, exactness)
    contract.exactness(model)
    return model
