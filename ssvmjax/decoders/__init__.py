"""Scores in, outputs or their probabilities out. Each works under `jax.jit` and `jax.vmap`."""

from ssvmjax.decoders.argmax import argmax
from ssvmjax.decoders.forest import spanning_forest
from ssvmjax.decoders.forward_backward import forward_backward
from ssvmjax.decoders.k_best import k_best_viterbi
from ssvmjax.decoders.matching import matching
from ssvmjax.decoders.ranking import most_violated_ranking
from ssvmjax.decoders.viterbi import viterbi

__all__ = [
    "argmax",
    "forward_backward",
    "k_best_viterbi",
    "matching",
    "most_violated_ranking",
    "spanning_forest",
    "viterbi",
]
