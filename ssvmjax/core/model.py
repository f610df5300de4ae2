"""What a model must offer, what it may add, and the joint feature that follows from it.

An output is a set of *parts*: a label at a position, a transition, an edge. A model scores each
part, and the score of an output is ``<scores(params, x), parts(x, y)>``.
"""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypeGuard, TypeVar

import jax
from jax import Array
from jaxtyping import Float, Int, PyTree

from ssvmjax.core import nonnegative
from ssvmjax.utils import trees

Params: TypeAlias = PyTree[Float[Array, "..."]]
Scores: TypeAlias = PyTree[Float[Array, "..."]]
Parts: TypeAlias = PyTree[Float[Array, "..."]]  # shaped like the scores
Input: TypeAlias = PyTree[Array]
Output: TypeAlias = PyTree[Array]
Loss: TypeAlias = Float[Array, ""]
Columns: TypeAlias = Mapping[str, Int[Array, " U"]]  # of each sparse parameter
Exactness: TypeAlias = Literal["exact", "relaxed", "approximate"]

_T = TypeVar("_T")
_REQUIRED = ("init", "scores", "parts", "loss", "decode", "oracle")

# The library's own model classes, by the names that saved files know them by.
BUILT_IN: dict[str, type] = {}


class Model(abc.ABC):
    """A structure to predict. Each method is a pure function of one example.

    The score of an output `y` is ``<scores(params, x), parts(x, y)>`` (Taskar, Guestrin and
    Koller 2003). Write a model as a frozen dataclass registered as a pytree, so that equal models
    share compiled code. Inheriting from this class is optional; it supplies the default `oracle`.

    A model is taken to be exact, and its weights to be free, unless it has the attribute
    ``exactness`` or the method ``nonnegative()``. The manual's page on the contract has the rest.
    """

    @abc.abstractmethod
    def init(self) -> Params:
        """Zero parameters: any pytree."""

    @abc.abstractmethod
    def scores(self, params: Params, x: Input) -> Scores:
        """A finite score for each part: any pytree, linear in `params`."""

    @abc.abstractmethod
    def parts(self, x: Input, y: Output) -> Parts:
        """The parts that `y` uses, shaped like the scores and zero on padding."""

    @abc.abstractmethod
    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        """The task loss of predicting `y`, which is zero at `y_true`."""

    @abc.abstractmethod
    def decode(self, scores: Scores, x: Input) -> Output:
        """The output with the highest score; on a tie, any one of them."""

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        """The parts and the loss of the output with the highest score plus loss."""
        y = decode_with_costs(self, scores, x, y_true, instead="oracle")
        return self.parts(x, y), self.loss(x, y_true, y)


class AdditiveLoss(Protocol):
    """A model whose loss is a sum over the predicted parts."""

    def costs(self, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        """``(costs, constant)``, so that the loss of `y` is ``<costs, parts(x, y)> + constant``."""


class Marginals(Protocol):
    """A model that can sum over its outputs, each weighted by the exponential of its score."""

    def marginals(self, scores: Scores, x: Input) -> tuple[Float[Array, ""], Parts]:
        """The log of that sum, and the expected parts, which are its gradient."""


class Local(Protocol):
    """A model whose examples each touch few of the parameters, which are held in a dict."""

    def localize(self, x: Input) -> tuple[Columns, Input]:
        """The columns of each named parameter that `x` touches, and `x` re-indexed to them.

        Columns index the last axis. Those that the re-indexed `x` uses must be distinct.
        A parameter that is not named is used whole.
        """


class Ragged(Protocol):
    """A model that checks its examples on the host and lets them be padded with zeros.

    A built-in one may check a whole data set at once: see `ssvmjax.packing.pack.prepare`.
    """

    def prepare(self, x: Input, y: Output | None) -> tuple[Input, Output]:
        """One example as NumPy arrays on which trailing zeros, on any axis, change nothing.

        `y` is None at prediction. A `ValueError` raised here gets the example's number added.
        """

    def unpad(self, x: Input, y: Output) -> Output:
        """The decoded output `y` cut to the size of the prepared, unpadded input `x`."""


@dataclasses.dataclass(frozen=True)
class ModelView(Model):
    """Another model as a solver is to see it. A subclass overrides what it changes."""

    model: Any

    def __init_subclass__(cls) -> None:
        def flatten(view: ModelView) -> tuple[list[Any], type]:
            fields = [getattr(view, field.name) for field in dataclasses.fields(view)]
            return fields, type(view.model)  # the class is named for the reason in `Data`

        jax.tree_util.register_pytree_node(cls, flatten, lambda _, inner: cls(*inner))

    @property
    def exactness(self) -> Exactness:
        return exactness(self.model)

    def nonnegative(self) -> PyTree[bool] | None:
        return nonnegative.mask(self.model)

    def localize(self, x: Input) -> tuple[Columns, Input]:
        return localize(self.model, x)

    def init(self) -> Params:
        return self.model.init()

    def scores(self, params: Params, x: Input) -> Scores:
        return self.model.scores(params, x)

    def parts(self, x: Input, y: Output) -> Parts:
        return self.model.parts(x, y)

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        loss: Loss = self.model.loss(x, y_true, y)
        return loss

    def decode(self, scores: Scores, x: Input) -> Output:
        return self.model.decode(scores, x)


def built_in(cls: type[_T]) -> type[_T]:
    """Register a class as one of the library's models."""
    BUILT_IN[cls.__name__] = cls
    return cls


def is_built_in(model: Model) -> bool:
    """True for the library's exact model classes and views of them; false for a subclass."""
    model = unwrap(model)
    return BUILT_IN.get(type(model).__name__) is type(model)


def unwrap(model: Model) -> Model:
    """The model that the user gave, from beneath any views."""
    return unwrap(model.model) if isinstance(model, ModelView) else model


def offers(model: object, concept: Any) -> TypeGuard[Any]:
    """Whether the model has every method of an optional concept, such as `Marginals`."""
    return all(hasattr(model, name) for name in vars(concept) if not name.startswith("_"))


def exactness(model: Model) -> Exactness:
    """How well the model's oracle maximises: its `exactness` attribute, else ``"exact"``."""
    value: Exactness = getattr(model, "exactness", "exact")
    if value not in ("exact", "relaxed", "approximate"):
        raise ValueError(f"exactness must be 'exact', 'relaxed' or 'approximate', not {value!r}")
    return value


def localize(model: Model, x: Input) -> tuple[Columns, Input]:
    """The model's `Local.localize`; without one, an example touches every parameter."""
    return model.localize(x) if offers(model, Local) else ({}, x)


def decode_with_costs(
    model: Model, scores: Scores, x: Input, y_true: Output, *, instead: str
) -> Output:
    """Loss-augmented decoding, for a model that defines `costs` and not the method `instead`."""
    if not offers(model, AdditiveLoss):
        raise TypeError(f"{type(model).__name__} must define `{instead}` or `costs`")
    pair = model.costs(x, y_true)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError("costs() must return a pair: the cost of each part, and a constant")
    return model.decode(trees.add(scores, trees.cast_like(pair[0], scores)), x)


def require_model(model: object) -> None:
    """Refuse an object that lacks a method of the contract or cannot pass through `jax.jit`."""
    name = type(model).__name__
    if isinstance(model, type):
        raise TypeError(f"model must be an instance, not the class {model.__name__}")
    if model is None:
        raise TypeError("model is None. That is what load gives for your own model: build it again")
    if hasattr(model, "get_params") and not hasattr(model, "decode"):
        raise TypeError(
            f"{name} is an estimator, not a model. Use its own methods, and keep it with pickle"
        )
    if missing := [method for method in _REQUIRED if not hasattr(model, method)]:
        raise TypeError(f"{name} is not a model: it lacks {', '.join(missing)}")
    if jax.tree_util.all_leaves([model]):
        raise TypeError(
            f"{name} is not a pytree: make it a frozen dataclass and decorate it with "
            "jax.tree_util.register_static (or register_dataclass, if it holds arrays)"
        )


def zero_params(model: Model, dtype: trees.DType) -> Params:
    """The model's zero parameters in the given precision."""
    return trees.cast(model.init(), dtype)


def param_shapes(model: Model) -> PyTree[jax.ShapeDtypeStruct]:
    """The shapes of the model's parameters, found without making them."""
    if is_built_in(model) and not jax.tree.leaves(model):  # arrays and tracers cannot be hashed
        return _built_in_shapes(model)
    return jax.eval_shape(lambda: model.init())


@functools.lru_cache(maxsize=64)
def _built_in_shapes(model: Model) -> PyTree[jax.ShapeDtypeStruct]:
    return jax.eval_shape(model.init)


@trees.full_precision
def joint_feature(model: Model, x: Input, y: Output) -> Params:
    """``Phi(x, y)``, the joint feature of Tsochantaridis, Joachims, Hofmann and Altun (2005).

    It is the transpose of the model's `scores`, applied to the parts of `y`.

    Returns:
        A pytree like the parameters, such that ``<params, Phi>`` is the score of `y`.

    >>> import jax.numpy as jnp, ssvmjax
    >>> model = ssvmjax.models.multiclass(n_classes=2, n_features=2, bias=False)
    >>> ssvmjax.joint_feature(model, jnp.array([3.0, 4.0]), 1)["weights"].tolist()
    [[0.0, 0.0], [3.0, 4.0]]
    """
    zeros = zero_params(model, trees.float_dtype(x))
    scores, transpose = jax.vjp(lambda params: model.scores(params, x), zeros)
    return transpose(trees.cast_like(model.parts(x, y), scores))[0]
