"""What a latent model adds to the contract, and the convex model that it is once `h` is fixed.

An output of a latent model is a pair ``(y, h)``, of which the training data shows only `y`.
"""

import abc
from collections.abc import Callable
from typing import Any, TypeAlias, TypeGuard

import jax
from jax import Array
from jaxtyping import PyTree

from ssvmjax.core.model import (
    Input,
    Loss,
    Model,
    ModelView,
    Output,
    Parts,
    Scores,
    decode_with_costs,
)

Latent: TypeAlias = PyTree[Array]  # a value of h


class LatentModel(Model):
    """A structure whose outputs are pairs ``(y, h)``, where `h` is never observed.

    Its hinge is ``max_(y, h) [loss + score(y, h)] - max_h score(y_true, h)`` (Yu and Joachims
    2009). `parts`, `decode`, `unpad` and the last argument of `loss` deal in pairs; every `y_true`
    is a bare `y`. The loss may depend on the predicted `h`, and is zero at every `h` that
    explains `y_true`. Besides `complete`, define `costs` or `decode_augmented`.

    Training starts from the best of several random `h`, unless the model defines one of these:

    - ``initial_latent(x, y_true)``: the first `h` of an example.
    - ``initial_model()``: an ordinary model for the same examples. It is trained first, and
      those of its parameters that this model has too, by name, give the first `h`.
    """

    @abc.abstractmethod
    def complete(self, scores: Scores, x: Input, y_true: Output) -> Latent:
        """The `h` that gives ``(y_true, h)`` the highest score."""

    def decode_augmented(self, scores: Scores, x: Input, y_true: Output) -> tuple[Output, Latent]:
        """The ``(y, h)`` with the highest score plus loss."""
        y, h = decode_with_costs(self, scores, x, y_true, instead="decode_augmented")
        return y, h

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        """The parts and the loss of what `decode_augmented` returns."""
        output = self.decode_augmented(scores, x, y_true)
        return self.parts(x, output), self.loss(x, y_true, output)


class Completed(ModelView):
    """A latent model as an ordinary one, whose truth is a pair ``(y, h)``.

    `costs` and `marginals` are properties, so that the view lacks them if the model does.
    """

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        return super().loss(x, y_true[0], y)

    def oracle(self, scores: Scores, x: Input, y_true: Output) -> tuple[Parts, Loss]:
        parts, loss = self.model.oracle(scores, x, y_true[0])
        return parts, loss

    @property
    def costs(self) -> Callable[[Input, Output], tuple[Parts, Loss]]:
        costs = self.model.costs
        return lambda x, y_true: costs(x, y_true[0])

    @property
    def marginals(self) -> Any:
        return self.model.marginals


def is_latent(model: Model) -> TypeGuard[LatentModel]:
    """Whether the model has `complete`. It need not inherit from `LatentModel`."""
    return hasattr(model, "complete")


def complete_truth(model: Model, scores: Scores, x: Input, y_true: Output) -> tuple[Model, Output]:
    """An ordinary model and truth that have the same hinge as these at the given scores."""
    if not is_latent(model):
        return model, y_true
    return Completed(model), (y_true, model.complete(jax.lax.stop_gradient(scores), x, y_true))
