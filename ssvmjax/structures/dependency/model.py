"""Dependency trees with a score for each arc (McDonald, Pereira, Ribarov and Hajič 2005).

Shapes: N nodes, of which node 0 is the root; D features.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jaxtyping import Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features, ragged
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Input, Loss, Parts, Scores
from ssvmjax.structures.base import FeatureModel, ProbabilisticModel, static_model
from ssvmjax.structures.common.checks import Length, count_real, nan_unless, require_memory
from ssvmjax.structures.dependency.structure import Trees
from ssvmjax.utils import trees, validation


class Arcs(NamedTuple):
    """A sentence's input with its length. Where nothing is padded, pass the bare features.

    Attributes:
        features: ``(N, N, D)``, with the arc from head h to word m at ``[h, m]``; or a SciPy
            sparse matrix that has it in row ``h * N + m``. When the scores come from elsewhere, as
            in `ssvmjax.hinge`, None will do.
        length: how many nodes are real, the root included, if the arrays are padded.
    """

    features: Matrix
    length: Length = None


def _as_arcs(x: Input) -> Arcs:
    return x if isinstance(x, Arcs) else Arcs(x)


@static_model
class DependencyTree(FeatureModel, ProbabilisticModel):
    """The model that `dependency_tree` builds. Its ``(N, N)`` parts are the arcs."""

    n_features: int
    projective: bool
    single_root: bool

    axes = Axes({"features": "N N _"}, y="N", real={"N": "length"})
    as_input = staticmethod(_as_arcs)

    def make_structure(self, x: Input) -> Trees:
        length = _as_arcs(x).length
        return Trees(length=length, projective=self.projective, single_root=self.single_root)

    def oracle(self, scores: Scores, x: Input, y_true: Int[Array, " N"]) -> tuple[Parts, Loss]:
        # The decoder gives a tree or all -1, so the costly check of `parts` is spared.
        outputs = self.make_structure(x)
        costs, constant = trees.cast(self.costs(x, y_true), scores.dtype)
        y = self.decode(scores + costs, x)
        is_found = (y.max() >= 0) | (count_real(outputs.length, len(y)) <= 1)
        arcs = nan_unless(is_found, outputs.parts(y).astype(scores.dtype))
        return arcs, jnp.sum(arcs * costs) + constant

    def check_example(self, x: Input, y: ArrayLike | None) -> tuple[Arcs, NDArray[np.int32] | None]:
        given, size, length = self._flatten_features(_as_arcs(x))
        table = features.matrix(
            given, self.n_features, item="the arc", name=lambda row: divmod(int(row), length)
        )
        if scipy.sparse.issparse(table):
            indices, values, used = ragged.sparse_rows(table, local=y is not None)
            if given.dtype.itemsize == 1:  # indicators, on which floats would waste much memory
                values = values.astype(given.dtype)
            shape = length, length, -1
            table = features.Sparse(indices.reshape(shape), values.reshape(shape), used)
        else:
            table = table.reshape(length, length, -1)
        if y is not None:
            y = np.asarray(y)[:length] if np.shape(y) == (size,) else y
            y = self.make_structure(x).check_heads(y, length)
        return Arcs(table, np.int32(length)), y

    def _flatten_features(self, x: Arcs) -> tuple[Any, int, int]:
        """The real arcs' features, a row each, and the numbers of given and of real nodes."""
        sparse = scipy.sparse.issparse(x.features)
        table = x.features if sparse else validation.real_array("the features", x.features)
        size = math.isqrt(math.prod(table.shape[:-1]))
        if not size or table.shape != (*([size * size] if sparse else [size] * 2), self.n_features):
            raise ValueError(
                f"the features have shape {table.shape}, but the model needs shape (nodes, nodes, "
                f"{self.n_features}) or, if sparse, (nodes**2, {self.n_features}), where the nodes "
                "are the root and the words"
            )
        length = size if x.length is None else validation.integer("length", x.length)
        if length > size:
            raise ValueError(f"the features are for {size} nodes, but length is {length}")
        require_memory(32 * length**2, f"The arcs of {length:,} nodes", "Split the sentence.")
        if not sparse:
            return table[:length, :length].reshape(-1, self.n_features), size, length
        if length < size:
            rows = np.arange(size * size).reshape(size, -1)[:length, :length]
            table = scipy.sparse.csr_array(table)[rows.ravel()]
        return table, size, length


def dependency_tree(
    n_features: int, *, projective: bool = False, single_root: bool = True
) -> DependencyTree:
    """A dependency parser: each word takes a head, so that the arcs form a tree.

    A sentence's nodes are the root, which is node 0, and then its words. An input is a
    ``(nodes, nodes, n_features)`` array that describes the arc from each head to each word; a SciPy
    sparse matrix with a row for each arc, such as `ssvmjax.datasets.arc_features` gives; or an
    `Arcs`. An output is the head of each node, starting with -1 for the root. The parameters are
    ``"weights"`` ``(features,)``, and the loss is the number of words with a wrong head.

    ``score(y) = sum_m weights . x[y_m, m]``, over the words (McDonald, Pereira, Ribarov and Hajič
    2005).

    Args:
        n_features: how many features each arc has.
        projective: allow only trees whose arcs do not cross. A true tree whose arcs do is an error.
        single_root: whether exactly one word hangs from the root, or else any number.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.dependency_tree(n_features=1)
    >>> x = np.eye(4, k=1)[:, :, None]  # true where a word follows its head
    >>> ssvmjax.predict(model, {"weights": [1.0]}, [x])[0].tolist()
    [-1, 0, 1, 2]
    """
    n_features = validation.integer("n_features", n_features)
    return DependencyTree(n_features, bool(projective), bool(single_root))
