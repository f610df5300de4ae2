"""A view of a model: the base of those that change what a solver sees of it."""

import dataclasses
from typing import Any

import jax

from ssvmjax.core import model as contract
from ssvmjax.core import nonnegative
from ssvmjax.core.model import Model
from ssvmjax.utils.trees import Tree


@dataclasses.dataclass(frozen=True)
class Wrapper(Model):
    """A model with the parameters, scores, parts and decoder of another."""

    model: Any

    def __init_subclass__(cls) -> None:
        def flatten(view: Any) -> tuple[Any, Any]:
            return (view.model,), type(view.model)  # the class is named as it is in `Data`

        jax.tree_util.register_pytree_node(cls, flatten, lambda _, inner: cls(*inner))

    @property
    def exactness(self) -> contract.Exactness:
        return contract.exactness(self.model)

    def nonnegative(self) -> Tree | None:
        return nonnegative.mask(self.model)

    def init(self) -> Tree:
        return self.model.init()

    def scores(self, params: Tree, x: Tree) -> Tree:
        return self.model.scores(params, x)

    def parts(self, x: Tree, y: Tree) -> Tree:
        return self.model.parts(x, y)

    def decode(self, scores: Tree, x: Tree) -> Tree:
        return self.model.decode(scores, x)
