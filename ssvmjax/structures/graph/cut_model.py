"""Binary labels on any graph, decoded exactly by a minimum cut.

Shapes: N nodes, E edges.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features
from ssvmjax.core.model import Input, Loss, Params, Parts, Scores
from ssvmjax.structures.base import static_model
from ssvmjax.structures.common.checks import is_real, nan_unless
from ssvmjax.structures.graph.edges import make_finite
from ssvmjax.structures.graph.graph_cut import graph_cut as minimum_cut
from ssvmjax.structures.graph.nodes import NodeModel, as_graph, real_edges, real_nodes
from ssvmjax.utils import trees, validation


@static_model
class GraphCut(NodeModel):
    """The model that `graph_cut` builds.

    Scores are ``{"unary": (N,), "edges": (E,)}``: what label 1 gains, and what a cut costs. So the
    parts are 1 at a node with label 1, and -1 at an edge that is cut.
    """

    n_features: int
    n_edge_features: int
    bias: bool
    normalize_loss: bool
    label_weights: tuple[float, ...] | None

    n_labels = 2

    def init(self) -> Params:
        params = {"weights": jnp.zeros(self.n_features), "edges": jnp.zeros(self.n_edge_features)}
        return params | ({"bias": jnp.zeros(())} if self.bias else {})

    def nonnegative(self) -> dict[str, bool]:
        return {"weights": False, "edges": True} | ({"bias": False} if self.bias else {})

    def scores(self, params: Params, x: Input) -> Scores:
        x = as_graph(x)
        unary = features.score(params["weights"], x.features)
        edges = features.score(params["edges"], real_edges(x, unary.dtype)[1])
        return {"unary": unary + params["bias"] if self.bias else unary, "edges": edges}

    def parts(self, x: Input, y: Int[Array, " N"]) -> Parts:
        x, (y, is_valid) = as_graph(x), self.make_structure(x).screen(y)
        dtype = trees.float_dtype(x.features)
        first, second = real_edges(x, dtype)[0].T
        parts = {"unary": y.astype(dtype), "edges": -(y[first] != y[second]).astype(dtype)}
        return nan_unless(is_valid, parts)

    def costs(self, x: Input, y_true: Int[Array, " N"]) -> tuple[Parts, Loss]:
        by_label, constant = super().costs(x, y_true)
        of_zero, of_one = by_label.T
        edges = jnp.zeros(len(as_graph(x).edges), by_label.dtype)
        return {"unary": of_one - of_zero, "edges": edges}, constant + of_zero.sum()

    def decode(self, scores: Scores, x: Input) -> Int[Array, " N"]:
        x = as_graph(x)
        gains = jnp.where(real_nodes(x, len(scores["unary"])), scores["unary"], 0)
        cuts = jnp.where(is_real(x.n_edges, len(scores["edges"]), "n_edges"), scores["edges"], 0)
        gains, cuts = make_finite((gains, cuts))
        unary = jnp.stack([jnp.zeros_like(gains), gains], axis=1)
        return minimum_cut(unary, real_edges(x, gains.dtype)[0], cuts)

    def _check_edges(self, edges: NDArray[np.int32], rows: NDArray[Any], n_nodes: int) -> None:
        if (rows < 0).any():
            e, f = np.argwhere(rows < 0)[0]
            raise ValueError(
                f"feature {f} of edge {e}, from {edges[e, 0]} to {edges[e, 1]}, is {rows[e, f]:g}, "
                "but a graph cut's edge features must not be negative"
            )


def graph_cut(
    n_features: int,
    n_edge_features: int = 1,
    *,
    bias: bool = True,
    normalize_loss: bool = False,
    label_weights: ArrayLike | None = None,
) -> GraphCut:
    """Labels 0 and 1 on any graph whose edges favour agreement, with Hamming loss. It is exact.

    An input is a `Graph` whose edge features are not negative; an output is ``(nodes,)`` labels.
    A node with label 1 scores ``weights . features + bias``, and an edge whose nodes differ costs
    ``edges . edge_features``. The parameters are ``"weights"`` ``(n_features,)``, a scalar
    ``"bias"``, and ``"edges"`` ``(n_edge_features,)``, which training keeps non-negative.

    ``score(y) = sum_i y_i (weights . x_i + bias) - sum_(i,j) [y_i != y_j] edges . e_ij``
    (Szummer, Kohli and Hoiem 2008).

    Args:
        n_features: how many features each node has.
        n_edge_features: how many each edge has.
        bias: learn a score for label 1. It is regularised like every other weight.
        normalize_loss: divide the loss by the number of nodes.
        label_weights: the costs of an error at a node whose true label is 0, and at one with 1.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import ssvmjax
    >>> model = ssvmjax.models.graph_cut(n_features=5)
    >>> model.nonnegative()
    {'weights': False, 'edges': True, 'bias': False}
    """
    return GraphCut(
        validation.integer("n_features", n_features),
        validation.integer("n_edge_features", n_edge_features),
        bool(bias),
        bool(normalize_loss),
        validation.label_costs(label_weights, 2),
    )
