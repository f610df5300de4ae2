"""What the two motif experiments share: scores of sequences, and the logo."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from ssvmjax import plot


def reverse_complement(sequence: str) -> str:
    return sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))


def best_scores(model: Any, params: Any, sequences: Sequence[str]) -> np.ndarray:
    """The score of each sequence's best place for the motif."""

    def best(x: Any, y: jax.Array) -> jax.Array:
        scores = model.scores(params, x)
        return (scores * model.parts(x, (y, model.complete(scores, x, y)))).sum()

    (bucket,) = ssvmjax.pack(model, sequences, np.ones(len(sequences), int)).buckets
    return np.asarray(jax.jit(jax.vmap(best))(bucket.x, bucket.y))


def draw_logo(model: Any, params: Any, positives: Sequence[str], title: str, path: Path) -> str:
    """Save the logo of the sites that the model finds in `positives`; return their consensus."""
    figure = Figure(figsize=(1 + 0.6 * model.width, 3), layout="constrained")
    axes = plot.motif_logo(model, params, positives, ax=figure.subplots())
    figure.suptitle(title)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    return axes.get_title()
