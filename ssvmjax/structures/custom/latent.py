"""The latent form of each of `custom`'s models (Yu and Joachims 2009).

The models beneath take an output whole, so here it is a pair ``(y, h)``.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from ssvmjax.core.latent import Latent
from ssvmjax.core.model import Input, Output, Params, Scores, zero_params
from ssvmjax.structures.base import static
from ssvmjax.structures.custom.dense import Custom, Inference, NumpyCustom
from ssvmjax.structures.custom.sparse import NumpySparseCustom, SparseCustom
from ssvmjax.utils import trees, validation
from ssvmjax.utils.trees import Tree


@dataclasses.dataclass(frozen=True)
class TakingPair:
    """A user's function of ``(..., y, h)`` as one of ``(..., (y, h))``."""

    function: Callable[..., Any]

    def __call__(self, *args: Tree) -> Tree:
        *others, (y, h) = args
        return self.function(*others, y, h)


@dataclasses.dataclass(frozen=True)
class GivingPair:
    """A user's decoder, with a check that it returns ``(y, h)``."""

    name: str
    function: Inference

    def __call__(self, *args: Tree) -> tuple[Output, Latent]:
        output = self.function(*args)
        if not isinstance(output, tuple | list) or len(output) != 2:
            raise TypeError(
                f"custom was given `complete`, so {self.name} must return a pair (y, h)"
            )
        return output[0], output[1]


@static
class LatentCustom(Custom):
    """The model that `custom` builds from JAX functions and `complete`."""

    completer: Callable[..., Latent]
    initializer: Callable[[Input, Output], Latent] | None

    def complete(self, scores: Scores, x: Input, y_true: Output) -> Latent:
        return self.infer("complete", self._explain, scores, x, y_true)[1]

    def decode_augmented(self, scores: Scores, x: Input, y_true: Output) -> Output:
        return self.infer("loss_augmented_decode", self.augmented_decoder, scores, x, y_true)

    @property
    def initial_latent(self) -> Callable[[Input, Output], Latent]:
        """A property, so that the model lacks it if the user gave none."""
        if (initializer := self.initializer) is None:
            raise AttributeError("initial_latent")

        def explain(_: Params, x: Input, y_true: Output) -> Output:
            return y_true, initializer(x, y_true)

        def choose(x: Input, y_true: Output) -> Latent:
            zeros = self.scores(zero_params(self, trees.float_dtype(x)), x)
            return self.infer("initial_latent", explain, zeros, x, y_true)[1]

        return choose

    def _explain(self, params: Params, x: Input, y_true: Output) -> Output:
        return y_true, self.completer(params, x, y_true)


@static
class NumpyLatentCustom(LatentCustom, NumpyCustom):
    """The same from NumPy functions."""

    def _whole_output(self, x: Input, y_true: Output) -> Output:
        output = self._call(self._explain, self._zero_scores(x), x, y_true)
        return validation.real_tree("h", output)


@static
class SparseLatentCustom(LatentCustom, SparseCustom):
    """The same from JAX functions, with a sparse joint feature."""


@static
class NumpySparseLatentCustom(NumpyLatentCustom, NumpySparseCustom):
    """The same from NumPy functions, with a sparse joint feature."""
