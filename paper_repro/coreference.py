"""What the two coreference experiments share: the pairwise method, and the table of measures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from paper_repro.intervals import Estimate
from ssvmjax import metrics
from ssvmjax.datasets import Document

MEASURES = {
    "MITRE loss": metrics.mitre_loss,
    "pair loss": metrics.pair_loss,
    "mean F1": metrics.conll_f1,
}
GROUPS = 25  # scoring is slow, so the jackknife leaves out several documents at a time


def mark_training_pairs(clusters: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """``(M, M)`` the pairs that a pairwise classifier trains on, and the pairs that corefer.

    Each mention is paired with all those back to its nearest antecedent (Soon et al. 2001).
    """
    same = np.triu(np.equal.outer(clusters, clusters), 1)
    is_near = np.cumsum(same, axis=0) == same.sum(axis=0)
    return np.triu(is_near & same.any(axis=0), 1), same


def link_best_antecedents(scores: np.ndarray) -> list[int]:
    """Each mention joins the earlier one that scores highest, if that score is positive."""
    clusters: list[int] = []
    for mention, column in enumerate(np.triu(scores, 1).T):
        clusters.append(clusters[column.argmax()] if column.max() > 0 else mention)
    return clusters


def shorten(document: Document, n_mentions: int) -> Document:
    """The document up to the sentence of its last kept mention."""
    fields = ("mentions", "clusters", "entity_types")
    kept = {name: values[:n_mentions] for name in fields if (values := getattr(document, name))}
    last = max(sentence for sentence, _, _ in kept["mentions"])
    return Document(name=document.name, sentences=document.sentences[: last + 1], **kept)


def measure(truth: Sequence[Any], predictions: Mapping[str, Any]) -> dict[str, list[Estimate]]:
    """Each method's `MEASURES`."""
    size = max(1, len(truth) // GROUPS)
    return {
        name: [Estimate.of_metric(m, truth, found, group_size=size) for m in MEASURES.values()]
        for name, found in predictions.items()
    }
