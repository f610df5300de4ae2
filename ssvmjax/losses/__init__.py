"""Structured losses for networks: arrays with any leading batch axes in, a loss an example out.

Each works under `jax.jit`, `jax.vmap` and `jax.grad`, and sums in float32 at least. A score of
minus infinity forbids its part. What a mask leaves out may hold anything.
"""

from ssvmjax.losses.chain import chain_crf, chain_hinge
from ssvmjax.losses.coreference import coreference_hinge
from ssvmjax.losses.matching import matching_hinge
from ssvmjax.losses.multiclass import multiclass_crf, multiclass_hinge

__all__ = [
    "chain_crf",
    "chain_hinge",
    "coreference_hinge",
    "matching_hinge",
    "multiclass_crf",
    "multiclass_hinge",
]
