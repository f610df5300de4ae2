"""What the models of graphs share: their input, its checks and a loss for each node.

Shapes: N nodes, E edges, D features of a node, F features of an edge.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features
from ssvmjax.core.axes import Axes
from ssvmjax.core.features import Matrix
from ssvmjax.core.model import Input
from ssvmjax.structures.base import FeatureModel, StructuredModel, structure
from ssvmjax.structures.common.checks import Length, cut_labels, is_real, require_memory
from ssvmjax.structures.graph.edges import node_pairs
from ssvmjax.structures.labelling import Labelling
from ssvmjax.utils import trees, validation


class Graph(NamedTuple):
    """The input of `graph` and `graph_cut`. A plain tuple of the first fields will do too.

    Attributes:
        features: ``(N, D)``, dense or SciPy sparse. May be None when the scores come from
            elsewhere, as in `ssvmjax.hinge`.
        edges: ``(E, 2)`` pairs of nodes, numbered from 0. There may be none.
        edge_features: ``(E, F)``. None gives each edge the single feature 1.
        loss_weights: ``(N,)`` the cost of a wrong label at each node.
        n_nodes: how many nodes are real, if the arrays are padded.
        n_edges: how many edges are real.
    """

    features: Matrix
    edges: Any
    edge_features: Matrix = None
    loss_weights: ArrayLike | None = None
    n_nodes: Length = None
    n_edges: Length = None


def grid_edges(height: int, width: int, *, diagonal: bool = False) -> NDArray[np.int32]:
    """The ``(edges, 2)`` pairs of neighbours in an image, whose pixels are numbered row by row.

    That is the order of ``image.reshape(height * width, -1)``. The edges to the right come first,
    then those downwards, and then any down to the right and down to the left.

    Args:
        height: how many rows there are.
        width: how many columns.
        diagonal: give each pixel eight neighbours, and not four.

    >>> import ssvmjax
    >>> ssvmjax.models.grid_edges(2, 2).tolist()
    [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    shape = validation.integer("height", height), validation.integer("width", width)
    n_pixels = shape[0] * shape[1]
    what = f"The edges of a grid of {height:,} by {width:,} pixels"
    require_memory(n_pixels * (68 if diagonal else 36), what, "Cut the image into tiles.")
    if n_pixels > np.iinfo(np.int32).max:
        raise ValueError(f"the grid has {n_pixels:,} pixels, which 32-bit integers cannot number")
    at = np.arange(n_pixels, dtype=np.int32).reshape(shape)
    pairs = [(at[:, :-1], at[:, 1:]), (at[:-1], at[1:])]
    if diagonal:
        pairs += [(at[:-1, :-1], at[1:, 1:]), (at[:-1, 1:], at[1:, :-1])]
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in pairs])


def as_graph(x: Input) -> Graph:
    """`x` as a `Graph`, if it is one or a tuple of its first fields."""
    if not isinstance(x, tuple | list) or not 2 <= len(x) <= len(Graph._fields):
        found = f"a sequence of {len(x)}" if isinstance(x, tuple | list) else type(x).__name__
        raise TypeError(
            f"the input must be a ssvmjax.models.Graph(features, edges, ...), not {found}"
        )
    return Graph(*x)


def real_nodes(x: Graph, padded: int) -> Bool[Array, " N"]:
    """False on padding."""
    return is_real(x.n_nodes, padded, "n_nodes")


def real_edges(x: Graph, dtype: trees.DType) -> tuple[Any, Float[Array, "E F"]]:
    """The edges and their features, with padding as self-loops that have none."""
    edges = x.edges if len(x.edges) else np.zeros((0, 2), np.int32)
    edges = np.asarray(edges) if isinstance(edges, list | tuple) else edges
    given = jnp.ones((len(edges), 1)) if x.edge_features is None else x.edge_features
    if x.n_edges is None:
        return edges, jnp.asarray(given, dtype)
    real = is_real(x.n_edges, len(edges), "n_edges")[:, None]
    return jnp.where(real, edges, 0), jnp.where(real, jnp.asarray(given, dtype), 0)


@structure
class NodeLabels(Labelling):
    """The labels of a graph's nodes. A model adds the parts of its edges, and its decoder."""

    item = "node"
    length_name = "n_nodes"


class NodeModel(FeatureModel, StructuredModel):
    """A model that labels each node of a `Graph`, with Hamming loss."""

    n_labels: int
    n_edge_features: int
    normalize_loss: bool
    label_weights: tuple[float, ...] | None

    axes = Axes(
        {"features": "N _", "edges": "E 2", "edge_features": "E _", "loss_weights": "N"},
        y="N",
        real={"N": "n_nodes"},
    )
    as_input = staticmethod(as_graph)
    no_output = "the scores of the edges overflow; scale the features down"

    def make_structure(self, x: Input) -> NodeLabels:
        x = as_graph(x)
        return NodeLabels(
            length=x.n_nodes,
            n_labels=self.n_labels,
            label_weights=self.label_weights,
            loss_weights=x.loss_weights,
            normalize_loss=self.normalize_loss,
        )

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Graph, NDArray[np.int32] | None]:
        x = as_graph(x)
        rows = features.matrix(x.features, self.n_features, item="node")
        padded = rows.shape[0]
        if padded == 0:
            raise ValueError("the graph is empty, but needs at least one node")
        size = _checked_count("n_nodes", x.n_nodes, padded, least=1)
        edges, edge_rows = self._prepare_edges(x, size)
        self._check_edges(edges, edge_rows, size)
        weights = None
        if x.loss_weights is not None:
            weights = validation.weights("loss_weights", x.loss_weights, (padded,))
            weights = weights[:size].astype(rows.dtype)
        if y is not None:
            y = validation.labels(cut_labels(y, padded, size, "graph"), self.n_labels, item="node")
        counts, edge_rows = (np.int32(size), np.int32(len(edges))), edge_rows.astype(rows.dtype)
        rows = rows if size == padded else rows[:size]
        if len(edges) == 0:  # one edge of padding, since XLA cannot index an empty array
            edges, edge_rows = (np.pad(v, ((0, 1), (0, 0))) for v in (edges, edge_rows))
        return Graph(rows, edges, edge_rows, weights, *counts), y

    def _check_edges(self, edges: NDArray[np.int32], rows: NDArray[Any], n_nodes: int) -> None:
        """Refuse edges, or features of edges, on which the decoder is not what it claims."""

    def _prepare_edges(self, x: Graph, n_nodes: int) -> tuple[NDArray[np.int32], NDArray[Any]]:
        given = validation.real_array("edges", x.edges)
        padded = len(given) if given.ndim else 0
        size = _checked_count("n_edges", x.n_edges, padded, least=0)
        edges = node_pairs(given if size == padded else given[:size], n_nodes)
        if padded == 0 and (x.edge_features is None or np.size(x.edge_features) == 0):
            return edges, np.zeros((0, self.n_edge_features))
        if x.edge_features is None:
            if self.n_edge_features != 1:
                raise ValueError(
                    f"the graph has no edge_features, but the model needs {self.n_edge_features} "
                    "for each edge"
                )
            return edges, np.ones((size, 1))
        rows = features.matrix(x.edge_features, self.n_edge_features, item="edge")
        if rows.shape[0] != padded:
            raise ValueError(f"the graph has {padded} edges but {rows.shape[0]} rows of features")
        return edges, (rows.toarray() if scipy.sparse.issparse(rows) else rows)[:size]


def _checked_count(name: str, value: Length, padded: int, *, least: int) -> int:
    """How many of the `padded` nodes or edges are real."""
    count = padded if value is None else validation.integer(name, value, least=least)
    if count > padded:
        raise ValueError(f"{name} is {count}, but the arrays hold only {padded}")
    return count
