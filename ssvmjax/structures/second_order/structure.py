"""Paths with a part for each three labels in a row. Shapes: T positions, K labels."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from ssvmjax.core.model import Loss, Parts, Scores
from ssvmjax.structures.base import structure
from ssvmjax.structures.chain.structure import Path, Paths
from ssvmjax.structures.common.lattice import safe_max
from ssvmjax.structures.second_order.decoders import second_order_marginals, second_order_viterbi


@structure
class SecondOrderPaths(Paths):
    """Scores and parts are those of `Paths`, and ``"triples"`` ``(K, K, K)``."""

    def decode(self, scores: Scores) -> Path:
        return second_order_viterbi(**self.list_arguments(scores))

    def marginals(self, scores: Scores) -> tuple[Float[Array, ""], Parts]:
        log_partition, *expected = second_order_marginals(**self.list_arguments(scores))
        return log_partition, dict(zip(("unary", "transitions", "triples"), expected, strict=True))

    def parts(self, y: Path) -> Parts:
        counts = self.mark_real(len(y))[2:].astype(float)
        triples = jnp.zeros((self.n_labels,) * 3).at[y[:-2], y[1:-1], y[2:]].add(counts)
        return super().parts(y) | {"triples": triples}

    def costs(self, y_true: Path) -> tuple[Parts, Loss]:
        costs, constant = super().costs(y_true)
        return costs | {"triples": jnp.zeros((self.n_labels,) * 3)}, constant

    def close_holes(
        self, scores: Scores, y: Path, mask: Bool[Array, " T"]
    ) -> tuple[Self, Scores, Path]:
        centred = scores["triples"] - safe_max(scores["triples"], axis=(0, 1, 2))
        return super().close_holes(scores | {"triples": centred}, y, mask)

    def score_terms(self, scores: Scores, y: Path) -> Float[Array, " T"]:
        ending = scores["triples"][jnp.roll(y, 2), jnp.roll(y, 1), y]
        has_triple = (jnp.arange(len(y)) >= 2) & self.mark_real(len(y))
        return super().score_terms(scores, y) + jnp.where(has_triple, ending, 0)
