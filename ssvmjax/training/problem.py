"""What is to be minimised, as plain data: a model, its checked examples and their weights."""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import surrogates
from ssvmjax.core.model import Model, Params
from ssvmjax.core.ragged import RaggedExamples
from ssvmjax.core.regularizer import Regularizer
from ssvmjax.packing import pack


class Problem(NamedTuple):
    """An objective, but for its `lam`. The examples may share memory with the user's.

    Attributes:
        model: the model, wrapped in its surrogate.
        examples: the examples.
        weights: their weights, in the float type to work in.
        regularizer: the `l1` and the `prior`.
    """

    model: Model
    examples: list[RaggedExamples]
    weights: NDArray[Any]
    regularizer: Regularizer

    @classmethod
    def check(
        cls,
        model: Model,
        xs: object,
        ys: object,
        sample_weight: ArrayLike | None,
        *,
        surrogate: surrogates.Name,
        l1: float,
        prior: Params | None,
    ) -> "Problem":
        """The problem that these arguments of `fit` pose."""
        examples = pack.prepare(model, xs, pack.require_outputs(ys))
        weights = pack.example_weights(examples, sample_weight)
        regularizer = pack.check_regularizer(model, l1, prior, weights.dtype)
        return cls(surrogates.wrap(model, surrogate), examples, weights, regularizer)

    @property
    def regularized_model(self) -> Model:
        """The model as a solver sees it, which carries the regulariser."""
        return self.regularizer.attach(self.model)
