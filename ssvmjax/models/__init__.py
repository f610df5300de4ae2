"""The built-in structures, and the constructor for your own."""

from ssvmjax.models.average_precision import average_precision
from ssvmjax.models.binary import binary
from ssvmjax.models.chain import Tokens, chain
from ssvmjax.models.constraints import bio_constraints
from ssvmjax.models.coreference import coreference
from ssvmjax.models.correlation_clustering import correlation_clustering
from ssvmjax.models.custom import custom
from ssvmjax.models.dependency_tree import Arcs, dependency_tree
from ssvmjax.models.graph import graph
from ssvmjax.models.graph_cut import graph_cut
from ssvmjax.models.hidden_states import LatentGraph, hidden_states
from ssvmjax.models.matching import Links, matching
from ssvmjax.models.motif import motif
from ssvmjax.models.multiclass import multiclass
from ssvmjax.models.multilabel import chow_liu_tree, multilabel
from ssvmjax.models.nodes import Graph, grid_edges
from ssvmjax.models.pairwise_ranking import pairwise_ranking
from ssvmjax.models.partial_labels import partial_labels
from ssvmjax.models.precision_at_k import precision_at_k
from ssvmjax.models.second_order import second_order_chain
from ssvmjax.models.semi_markov import Segments, semi_markov

__all__ = [
    "Arcs",
    "Graph",
    "LatentGraph",
    "Links",
    "Segments",
    "Tokens",
    "average_precision",
    "binary",
    "bio_constraints",
    "chain",
    "chow_liu_tree",
    "coreference",
    "correlation_clustering",
    "custom",
    "dependency_tree",
    "graph",
    "graph_cut",
    "grid_edges",
    "hidden_states",
    "matching",
    "motif",
    "multiclass",
    "multilabel",
    "pairwise_ranking",
    "partial_labels",
    "precision_at_k",
    "second_order_chain",
    "semi_markov",
]
