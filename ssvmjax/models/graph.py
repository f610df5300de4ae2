"""The max-margin Markov network (Taskar, Guestrin and Koller 2003): any labels on any graph.

Shapes: N nodes, E edges, K labels, F features of an edge.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core import features
from ssvmjax.core.model import Input, Loss, Params, Parts, Scores
from ssvmjax.decoders import lp_relaxation
from ssvmjax.decoders.edges import require_forest
from ssvmjax.models import hamming
from ssvmjax.models.common import make_finite, nan_unless, static_model
from ssvmjax.models.nodes import Graph, NodeModel, as_graph, real_edges, real_nodes
from ssvmjax.models.pairwise import FOR_LOOPS, Decoder, Pairwise, checked_decoder
from ssvmjax.utils import trees, validation


@static_model
class MarkovNetwork(Pairwise, NodeModel):
    """The model that `graph` builds.

    Scores and parts are ``{"unary": (N, K), "pairwise": (F, K, K)}``. The pairwise parts are summed
    over the edges, so a solver's memory does not grow with edges times pairs of labels.
    """

    n_labels: int
    n_features: int
    n_edge_features: int
    decoder: Decoder
    iterations: int
    symmetric: bool
    bias: bool
    normalize_loss: bool
    label_weights: tuple[float, ...] | None
    triangular: bool = False

    def init(self) -> Params:
        k = self.n_labels
        params = {"weights": jnp.zeros((k, self.n_features))}
        params["pairwise"] = jnp.zeros((self.n_edge_features, k, k))
        return params | ({"bias": jnp.zeros(k)} if self.bias else {})

    def scores(self, params: Params, x: Input) -> Scores:
        unary = features.linear(params["weights"], as_graph(x).features)
        pairwise = params["pairwise"]
        if self.triangular:
            pairwise = jnp.tril(pairwise) + jnp.tril(pairwise, -1).mT
        return {
            "unary": unary + params["bias"][None, :] if self.bias else unary,
            "pairwise": (pairwise + pairwise.mT) / 2 if self.symmetric else pairwise,
        }

    def parts(self, x: Input, y: Int[Array, " N"]) -> Parts:
        x, k = as_graph(x), self.n_labels
        y, is_valid = self._checked_labels(x, y)
        dtype = trees.float_dtype(x.features)
        edges, rows = real_edges(x, dtype)
        pairs = jnp.zeros((k * k, rows.shape[1]), dtype)
        pairs = pairs.at[y[edges[:, 0]] * k + y[edges[:, 1]]].add(rows)
        unary = jax.nn.one_hot(jnp.where(real_nodes(x, len(y)), y, -1), k, dtype=dtype)
        return nan_unless(is_valid, {"unary": unary, "pairwise": pairs.T.reshape(-1, k, k)})

    def costs(self, x: Input, y_true: Int[Array, " N"]) -> tuple[Parts, Loss]:
        y_true, is_valid = self._checked_labels(x, y_true)
        unary = hamming.costs(y_true, self.n_labels, self._loss_weights(x, y_true))
        pairwise = jnp.zeros((self.n_edge_features, self.n_labels, self.n_labels), unary.dtype)
        constant = nan_unless(is_valid, jnp.zeros((), unary.dtype))
        return {"unary": unary, "pairwise": pairwise}, constant

    def decode(self, scores: Scores, x: Input) -> Int[Array, " N"]:
        return self._run_decoder(*self._decoder_arguments(scores, as_graph(x)))

    def oracle(self, scores: Scores, x: Input, y_true: Int[Array, " N"]) -> tuple[Parts, Loss]:
        if self.decoder != "lp":
            return super().oracle(scores, x, y_true)
        x, (costs, constant) = as_graph(x), self.costs(x, y_true)
        augmented = trees.add(scores, trees.cast_like(costs, scores))
        nodes, pairs = lp_relaxation(*self._decoder_arguments(augmented, x))
        rows = real_edges(x, pairs.dtype)[1]
        unary = jnp.where(real_nodes(x, len(nodes))[:, None], nodes, 0)
        pairwise = jnp.einsum("ef,eab->fab", rows, pairs, precision="highest")
        parts = {"unary": unary, "pairwise": pairwise}
        loss = jnp.sum(costs["unary"] * nodes) + constant
        return parts, nan_unless(nodes[0, 0] >= 0, loss)

    def _decoder_arguments(
        self, scores: Scores, x: Graph
    ) -> tuple[Float[Array, "N K"], Any, Float[Array, "E K K"]]:
        """The arguments of a decoder."""
        edges, rows = real_edges(x, scores["pairwise"].dtype)
        unary = jnp.where(real_nodes(x, len(scores["unary"]))[:, None], scores["unary"], 0)
        sizes = jnp.abs(rows)
        most_uses = (1 + sizes.sum()) / jnp.min(sizes, where=sizes > 0, initial=1)
        unary, tables = make_finite((unary, scores["pairwise"]), most_uses)
        pairwise = jnp.einsum("ef,fab->eab", rows, tables, precision="highest")
        return unary, edges, pairwise

    def _check_edges(self, edges: NDArray[np.int32], rows: NDArray[Any], n_nodes: int) -> None:
        if self.decoder == "exact":
            require_forest(edges, n_nodes, FOR_LOOPS)


def graph(
    n_labels: int,
    n_features: int,
    n_edge_features: int = 1,
    *,
    decoder: Decoder = "exact",
    iterations: int = 30,
    symmetric: bool = False,
    triangular: bool = False,
    bias: bool = True,
    normalize_loss: bool = False,
    label_weights: ArrayLike | None = None,
) -> MarkovNetwork:
    """A max-margin Markov network: a label for each node of a graph, with Hamming loss.

    An input is a `Graph`; an output is ``(nodes,)`` labels. The parameters are ``"weights"``
    ``(labels, features)``, ``"bias"`` ``(labels,)`` and ``"pairwise"`` ``(edge features, labels,
    labels)``: an edge ``(i, j)`` scores ``edge_features . pairwise[:, y_i, y_j]``. They do not
    depend on the decoder, so one decoder may train and another predict.

    ``score(y) = sum_i (weights[y_i] . x_i + bias[y_i]) + sum_(i,j) e_ij . pairwise[:, y_i, y_j]``
    (Taskar, Guestrin and Koller 2003).

    Args:
        n_labels: how many labels there are. Some may be absent from the training data.
        n_features: how many features each node has.
        n_edge_features: how many each edge has. They may have any sign.
        decoder: ``"exact"`` takes only trees and forests, and refuses any other graph. ``"lp"``
            trains on the LP relaxation, with a certificate for that relaxed objective, and rounds
            it to predict. ``"max_product"`` is approximate, and gives no certificate.
        iterations: how often ``"max_product"`` sends its messages.
        symmetric: ignore the direction of the edges, by using the symmetric part of each table.
        triangular: with `symmetric`, use each table's lower triangle for both directions, so that
            the norm counts a pair of labels once, as pystruct's undirected models do.
        bias: learn a score for each label. It is regularised like every other weight.
        normalize_loss: divide the loss by the number of nodes.
        label_weights: ``(n_labels,)`` the cost of an error at a node with that true label.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import ssvmjax
    >>> model = ssvmjax.models.graph(n_labels=3, n_features=5, decoder="lp")
    >>> model.exactness, model.init()["pairwise"].shape
    ('relaxed', (1, 3, 3))
    """
    n_labels = validation.integer("n_labels", n_labels)
    if triangular and not symmetric:
        raise ValueError("triangular=True is a form of symmetric table, so it needs symmetric=True")
    return MarkovNetwork(
        n_labels,
        validation.integer("n_features", n_features),
        validation.integer("n_edge_features", n_edge_features),
        checked_decoder(decoder),
        validation.integer("iterations", iterations),
        bool(symmetric),
        bool(bias),
        bool(normalize_loss),
        validation.label_costs(label_weights, n_labels),
        bool(triangular),
    )
