"""Structured losses for networks: arrays with any leading batch axes in, a loss an example out.

Each works under `jax.jit`, `jax.vmap` and `jax.grad`, and sums in float32 at least. A score of
minus infinity forbids its part. What a mask leaves out may hold anything.
"""

from ssvmjax.losses.chain import chain_crf, chain_hinge
from ssvmjax.losses.coreference import coreference_hinge
from ssvmjax.losses.dependency_tree import dependency_tree_crf, dependency_tree_hinge
from ssvmjax.losses.matching import matching_hinge
from ssvmjax.losses.multiclass import multiclass_crf, multiclass_hinge
from ssvmjax.losses.partial_labels import partial_labels_crf, partial_labels_hinge
from ssvmjax.losses.second_order import second_order_chain_crf, second_order_chain_hinge
from ssvmjax.losses.semi_markov import semi_markov_crf, semi_markov_hinge

__all__ = [
    "chain_crf",
    "chain_hinge",
    "coreference_hinge",
    "dependency_tree_crf",
    "dependency_tree_hinge",
    "matching_hinge",
    "multiclass_crf",
    "multiclass_hinge",
    "partial_labels_crf",
    "partial_labels_hinge",
    "second_order_chain_crf",
    "second_order_chain_hinge",
    "semi_markov_crf",
    "semi_markov_hinge",
]
