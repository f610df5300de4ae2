"""What a model must offer, what it may add, and the joint feature that follows from it.

An output is a set of *parts*: a label at a position, a transition, an edge. A model scores each
part, and the score of an output is ``<scores(params, x), parts(x, y)>``.
"""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, runtime_checkable

import jax

from ssvmjax.utils import trees
from ssvmjax.utils.trees import Tree

Exactness: TypeAlias = Literal["exact", "relaxed", "approximate"]

_REQUIRED = ("init", "scores", "parts", "loss", "decode", "oracle")


class Model(abc.ABC):
    """A structure to predict. Each method is a pure function of one example.

    Write a model as a frozen dataclass registered as a pytree, so that equal models share
    compiled code. Inheriting from this class is optional; it supplies the default `oracle`.
    """

    @abc.abstractmethod
    def init(self) -> Tree:
        """Zero parameters: any pytree."""

    @abc.abstractmethod
    def scores(self, params: Tree, x: Tree) -> Tree:
        """A finite score for each part: any pytree, linear in `params`."""

    @abc.abstractmethod
    def parts(self, x: Tree, y: Tree) -> Tree:
        """The parts that `y` uses, shaped like the scores and zero on padding."""

    @abc.abstractmethod
    def loss(self, x: Tree, y_true: Tree, y: Tree) -> jax.Array:
        """The task loss of predicting `y`, which is zero at `y_true`."""

    @abc.abstractmethod
    def decode(self, scores: Tree, x: Tree) -> Tree:
        """The output with the highest score; on a tie, any one of them."""

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        """The parts and the loss of the output with the highest score plus loss."""
        if not isinstance(self, AdditiveLoss):
            raise TypeError(f"{type(self).__name__} must define `oracle` or `costs`")
        pair = self.costs(x, y_true)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("costs() must return a pair: the cost of each part, and a constant")
        costs = pair[0]
        y = self.decode(trees.add(scores, trees.cast_like(costs, scores)), x)
        return self.parts(x, y), self.loss(x, y_true, y)


@runtime_checkable
class AdditiveLoss(Protocol):
    """A model whose loss is a sum over the predicted parts."""

    def costs(self, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        """``(costs, constant)``, so that the loss of `y` is ``<costs, parts(x, y)> + constant``."""


@runtime_checkable
class Marginals(Protocol):
    """A model that can sum over its outputs, each weighted by the exponential of its score."""

    def marginals(self, scores: Tree, x: Tree) -> tuple[jax.Array, Tree]:
        """The log of that sum, and the expected parts, which are its gradient."""


@runtime_checkable
class KBest(Protocol):
    """A model that can rank its outputs."""

    def k_best(self, scores: Tree, x: Tree, k: int) -> tuple[Tree, jax.Array]:
        """The `k` best outputs on a first axis, padded with zeros, and whether each exists."""


@runtime_checkable
class LossLevels(Protocol):
    """A model whose loss takes few values."""

    def best_by_loss(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        """Stacked outputs that include a best one for each loss, and whether each exists."""


@runtime_checkable
class Enumerable(Protocol):
    """A model whose outputs are few enough to list."""

    def outputs(self, x: Tree) -> Tree:
        """Every output, once, on a first axis."""


@runtime_checkable
class Local(Protocol):
    """A model whose examples each touch few of the parameters, which are held in a dict."""

    def localize(self, x: Tree) -> tuple[Mapping[str, jax.Array], Tree]:
        """The columns of each named parameter that `x` touches, and `x` re-indexed to them.

        Columns index the last axis. Those that the re-indexed `x` uses must be distinct.
        A parameter that is not named is used whole.
        """


@runtime_checkable
class Ragged(Protocol):
    """A model that checks its examples on the host and lets them be padded with zeros."""

    def prepare(self, x: Any, y: Any | None) -> tuple[Tree, Tree]:
        """One example as NumPy arrays on which trailing zeros, on any axis, change nothing.

        `y` is None at prediction. A `ValueError` raised here gets the example's number added.
        """

    def unpad(self, x: Tree, y: Tree) -> Any:
        """The decoded output `y` cut to the size of the prepared, unpadded input `x`."""


class Stack(NamedTuple):
    """Examples of one shape on the host; each leaf has them on its first axis."""

    x: Tree
    y: Tree


@runtime_checkable
class Tabular(Protocol):
    """A model whose data set is one table, checked at once because its rows are many."""

    def prepare_table(self, xs: Any, ys: Any | None) -> Stack | Sequence[tuple[Tree, Tree]]:
        """All rows stacked or, if their shapes vary, each as `Ragged.prepare` would give it."""


def exactness(model: Model) -> Exactness:
    """How well the model's oracle maximises: its `exactness` attribute, else ``"exact"``."""
    value: Exactness = getattr(model, "exactness", "exact")
    if value not in ("exact", "relaxed", "approximate"):
        raise ValueError(f"exactness must be 'exact', 'relaxed' or 'approximate', not {value!r}")
    return value


def require_model(model: Any) -> None:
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


def zero_params(model: Model, dtype: Any) -> Tree:
    """The model's zero parameters in the given precision."""
    return trees.cast(model.init(), dtype)


@trees.full_precision
def joint_feature(model: Model, x: Tree, y: Tree) -> Tree:
    """``Phi(x, y)``, shaped like the parameters: ``<params, Phi>`` is the score of `y`.

    It is the transpose of the model's `scores`, applied to the parts of `y`.

    >>> import jax.numpy as jnp, ssvmjax
    >>> model = ssvmjax.models.multiclass(n_classes=2, n_features=2, bias=False)
    >>> ssvmjax.joint_feature(model, jnp.array([3.0, 4.0]), 1)["weights"].tolist()
    [[0.0, 0.0], [3.0, 4.0]]
    """
    zeros = zero_params(model, trees.float_dtype(x))
    scores, transpose = jax.vjp(lambda params: model.scores(params, x), zeros)
    return transpose(trees.cast_like(model.parts(x, y), scores))[0]
