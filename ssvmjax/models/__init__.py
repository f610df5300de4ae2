"""The built-in structures, and the constructor for your own."""

from ssvmjax.storage.migrations import alias_moved_modules
from ssvmjax.structures.chain.constraints import bio_constraints
from ssvmjax.structures.chain.model import Tokens, chain
from ssvmjax.structures.chain.partial_labels import partial_labels
from ssvmjax.structures.classifiers.binary import binary
from ssvmjax.structures.classifiers.multiclass import multiclass
from ssvmjax.structures.clustering.coreference import coreference
from ssvmjax.structures.clustering.correlation import correlation_clustering
from ssvmjax.structures.custom.constructor import custom
from ssvmjax.structures.dependency.model import Arcs, dependency_tree
from ssvmjax.structures.graph.cut_model import graph_cut
from ssvmjax.structures.graph.model import graph
from ssvmjax.structures.graph.multilabel import chow_liu_tree, multilabel
from ssvmjax.structures.graph.nodes import Graph, grid_edges
from ssvmjax.structures.hidden.model import LatentGraph, hidden_states
from ssvmjax.structures.matching.model import Links, matching
from ssvmjax.structures.motif import motif
from ssvmjax.structures.ranking.average_precision import average_precision
from ssvmjax.structures.ranking.pairwise import pairwise_ranking
from ssvmjax.structures.ranking.precision_at_k import precision_at_k
from ssvmjax.structures.second_order.model import second_order_chain
from ssvmjax.structures.segments.model import Segments, semi_markov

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

alias_moved_modules(__name__)
