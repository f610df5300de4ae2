"""What a new structure supplies, and the base classes of the built-in models."""

import abc
import dataclasses
from typing import ClassVar, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import scipy.sparse
from numpy.typing import ArrayLike

from ssvmjax.core import features, ragged
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Columns, Input, Model, Output, Params, Scores, built_in
from ssvmjax.core.ragged import Inputs, Outputs

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def static_model(cls: type[_T]) -> type[_T]:
    """Make a class a built-in model: a frozen dataclass, all of whose fields are static."""
    return built_in(jax.tree_util.register_static(dataclasses.dataclass(frozen=True)(cls)))


class PaddedModel(Model):
    """A model that checks the values of its examples, and leaves their padding to its `axes`."""

    axes: ClassVar[Axes]
    no_output: ClassVar[str | None] = None  # what it means if the decoder's labels are -1

    @abc.abstractmethod
    def check_example(self, x: Input, y: ArrayLike | None) -> tuple[Input, Output]:
        """One example as checked arrays, without padding. Sparse features may stay SciPy's."""

    def prepare(self, x: Input, y: ArrayLike | None) -> tuple[Input, Output]:
        def convert(leaf: Matrix) -> Matrix:
            is_sparse = scipy.sparse.issparse(leaf)
            return ragged.sparse_rows(leaf, local=y is not None) if is_sparse else leaf

        x, checked = self.check_example(x, y)
        return jax.tree.map(convert, x), checked

    def prepare_all(self, xs: Inputs, ys: Outputs | None) -> list[ragged.RaggedExamples]:
        return ragged.prepare_each(self.check_example, xs, ys, paddable=True)

    def unpad(self, x: Input, y: Output) -> Output:
        if self.no_output and jax.tree.leaves(y)[-1][0] < 0:
            raise ValueError(self.no_output)
        return self.axes.cut(y, {axis: getattr(x, name) for axis, name in self.axes.real.items()})


class FeatureModel(PaddedModel):
    """A model whose input holds ``features``. By default, each row of them scores one part."""

    n_features: int

    @staticmethod
    @abc.abstractmethod
    def as_input(x: Input) -> Input:
        """`x` as the model's named tuple, if it is the bare features."""

    def init(self) -> Params:
        return {"weights": jnp.zeros(self.n_features)}

    def scores(self, params: Params, x: Input) -> Scores:
        return features.score(params["weights"], self.as_input(x).features)

    def localize(self, x: Input) -> tuple[Columns, Input]:
        x = self.as_input(x)
        columns, local = features.localize(x.features)
        return columns, x._replace(features=local)
