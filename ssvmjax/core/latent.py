"""What a latent model adds to the contract, and the convex model that it is once `h` is fixed.

An output of a latent model is a pair ``(y, h)``, of which the training data shows only `y`.
"""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import optax

from ssvmjax.core import nonnegative
from ssvmjax.core.model import AdditiveLoss, Model, joint_feature, zero_params
from ssvmjax.core.wrapper import Wrapper
from ssvmjax.packing import sharding
from ssvmjax.packing.data import Bucket, Data, mesh_of, per_example, specs
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Tree

_DRAWS, _NOISE = 16, 0.1


class LatentModel(Model):
    """A structure whose outputs are pairs ``(y, h)``, where `h` is never observed.

    `parts`, `decode`, `unpad` and the last argument of `loss` deal in such pairs; every `y_true`
    is a bare `y`. The loss may depend on the predicted `h`, and is zero at every `h` that
    explains `y_true`. Besides `complete`, define `costs` or `decode_augmented`.

    Training starts from a random `h`, unless the model defines one of these:

    - ``initial_latent(x, y_true)``: the first `h` of an example.
    - ``initial_model()``: an ordinary model for the same examples. It is trained first, and
      those of its parameters that this model has too, by name, give the first `h`.
    """

    @abc.abstractmethod
    def complete(self, scores: Tree, x: Tree, y_true: Tree) -> Tree:
        """The `h` that gives ``(y_true, h)`` the highest score."""

    def decode_augmented(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, Tree]:
        """The ``(y, h)`` with the highest score plus loss."""
        if not isinstance(self, AdditiveLoss):
            raise TypeError(f"{type(self).__name__} must define `decode_augmented` or `costs`")
        costs = trees.cast_like(self.costs(x, y_true)[0], scores)
        y, h = self.decode(trees.add(scores, costs), x)
        return y, h

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
        """The parts and the loss of what `decode_augmented` returns."""
        output = self.decode_augmented(scores, x, y_true)
        return self.parts(x, output), self.loss(x, y_true, output)


@runtime_checkable
class Latent(Protocol):
    """A latent model, whether or not it inherits from `LatentModel`."""

    def complete(self, scores: Tree, x: Tree, y_true: Tree) -> Tree:
        """The `h` that gives ``(y_true, h)`` the highest score."""


class Completed(Wrapper):
    """A latent model as an ordinary one, whose truth is a pair ``(y, h)``. See `completed`."""

    def loss(self, x: Tree, y_true: Tree, y: Tree) -> Any:
        return self.model.loss(x, y_true[0], y)

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> Any:
        return self.model.oracle(scores, x, y_true[0])


_OPTIONAL: dict[str, Callable[..., Any]] = {
    "costs": lambda self, x, y_true: self.model.costs(x, y_true[0]),
    "localize": lambda self, x: self.model.localize(x),
    "marginals": lambda self, scores, x: self.model.marginals(scores, x),
}


@functools.cache
def _completed_class(methods: tuple[str, ...]) -> Any:
    # Protocols are looked up on the class, so each set of optional methods needs its own.
    return type("Completed", (Completed,), {name: _OPTIONAL[name] for name in methods})


def completed(model: Any) -> Completed:
    """The `Completed` view of a latent model, with the optional methods that the model has."""
    view: Completed = _completed_class(tuple(n for n in _OPTIONAL if hasattr(model, n)))(model)
    return view


def explained(model: Model, scores: Tree, x: Tree, y_true: Tree) -> tuple[Model, Tree]:
    """An ordinary model and truth that have the same hinge as these at the given scores."""
    if not isinstance(model, Latent):
        return model, y_true
    return completed(model), (y_true, model.complete(jax.lax.stop_gradient(scores), x, y_true))


def with_latent(data: Data, latent: Sequence[Tree]) -> Data:
    """The convex problem in which each bucket's examples have the given values of `h`."""
    buckets = (b._replace(y=(b.y, h)) for b, h in zip(data.buckets, latent, strict=True))
    return data._replace(model=completed(data.model), buckets=tuple(buckets))


@functools.partial(jax.jit, static_argnames="random")
def first_latent(data: Data, key: jax.Array, random: bool = False) -> list[Tree]:
    """Each bucket's `h`: the model's own first choice, or else the best at random weights."""
    model: Any = data.model
    chosen = hasattr(model, "initial_latent") and not random
    params = zero_params(model, data.dtype)
    if not chosen:
        passing = (specs(data), sharding.COPIED)
        params = sharding.run(mesh_of(data), _random_weights, passing, sharding.COPIED, data, key)

    def one(x: Tree, y: Tree) -> Tree:
        h = model.complete(model.scores(params, x), x, y)
        return trees.cast_like(model.initial_latent(x, y) if chosen else h, h)

    return per_example(one, data)


def _random_weights(data: Data, key: jax.Array) -> Tree:
    """The joint feature of one random example at a random `h`, with noise to break ties.

    Latent values that are drawn apart have nothing in common, and the best weights for them are
    often 0. Those that resemble one example's give the first round something to learn.
    """
    model: Any = data.model
    zeros, keys = zero_params(model, data.dtype), jax.random.split(key, 3)
    # An example may have no parts, as a negative one often has, so several are drawn.
    numbers = jax.random.randint(keys[0], (_DRAWS,), 0, data.size // sharding.count())
    weights, first = zeros, 0
    for bucket in data.buckets:

        def draw(weights: Tree, row: jax.Array, bucket: Bucket = bucket) -> tuple[Tree, None]:
            x, y = jax.tree.map(lambda leaf: leaf[row % bucket.size], (bucket.x, bucket.y))
            h = model.complete(optax.tree.random_like(keys[1], model.scores(zeros, x)), x, y)
            feature = joint_feature(model, x, (y, h))
            return trees.where(trees.dot(feature, feature) > 0, feature, weights), None

        here = (first <= numbers[0]) & (numbers[0] < first + bucket.size)
        weights = trees.where(here, jax.lax.scan(draw, zeros, numbers - first)[0], weights)
        first += bucket.size
    chosen = jax.random.randint(keys[2], (), 0, sharding.count()) == sharding.number()
    weights = sharding.total(trees.where(chosen, weights, zeros))
    size = optax.tree.norm(weights) / math.sqrt(optax.tree.size(weights))
    noise = optax.tree.random_like(keys[2], zeros)
    return nonnegative.clip(
        model, trees.add_scale(weights, _NOISE * jnp.where(size > 0, size, 1), noise)
    )


def convex(data: Data) -> Data:
    """The data as a solver sees it: itself or, for a latent model, completed by a first `h`."""
    if not isinstance(data.model, Latent):
        return data
    return with_latent(data, first_latent(data, jax.random.key(0)))
