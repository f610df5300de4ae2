"""Scores in, outputs or their probabilities out. Each works under `jax.jit` and `jax.vmap`."""

from ssvmjax.decoders.arborescence import arborescence
from ssvmjax.decoders.argmax import argmax
from ssvmjax.decoders.chain_distribution import chain_entropy, sample_chain
from ssvmjax.decoders.eisner import eisner, inside_outside
from ssvmjax.decoders.forest import spanning_forest
from ssvmjax.decoders.forward_backward import forward_backward
from ssvmjax.decoders.graph_cut import graph_cut
from ssvmjax.decoders.k_best import k_best_viterbi
from ssvmjax.decoders.matching import matching
from ssvmjax.decoders.matrix_tree import matrix_tree
from ssvmjax.decoders.max_product import max_product
from ssvmjax.decoders.ranking import most_violated_ranking
from ssvmjax.decoders.relaxation import lp_relaxation
from ssvmjax.decoders.second_order import second_order_marginals, second_order_viterbi
from ssvmjax.decoders.semi_markov import semi_markov, semi_markov_marginals
from ssvmjax.decoders.tree import tree_max_product
from ssvmjax.decoders.viterbi import viterbi

__all__ = [
    "arborescence",
    "argmax",
    "chain_entropy",
    "eisner",
    "forward_backward",
    "graph_cut",
    "inside_outside",
    "k_best_viterbi",
    "lp_relaxation",
    "matching",
    "matrix_tree",
    "max_product",
    "most_violated_ranking",
    "sample_chain",
    "second_order_marginals",
    "second_order_viterbi",
    "semi_markov",
    "semi_markov_marginals",
    "spanning_forest",
    "tree_max_product",
    "viterbi",
]
