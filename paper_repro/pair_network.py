"""A small network that scores every pair of a document's mentions.

Shapes: M mentions, H the encoder's width, U distinct vectors of pair features, F their entries.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import ssvmjax
from paper_repro.coreference import mark_training_pairs
from ssvmjax.datasets import Document, mention_pair_features

MENTION_UNITS, PRODUCT_UNITS, PAIR_UNITS, DROPOUT = 128, 64, 32, 0.3
PADDING = 64  # documents are padded to a multiple of this, so that few shapes compile


class Example(NamedTuple):
    """A padded document.

    Attributes:
        embeddings: ``(M, 3, H)`` from `encoder.embed_mentions`.
        columns: ``(U, F)`` which indicator features each distinct vector has.
        rows: ``(M, M)`` which of those vectors each pair has.
        clusters: ``(M,)`` the true clusters.
        is_real: ``(M,)`` false on the padding.
        is_trained: ``(M, M)`` the pairs that a pairwise classifier trains on.
    """

    embeddings: Any
    columns: Any
    rows: Any
    clusters: Any
    is_real: Any
    is_trained: Any


def make_examples(documents: list[Document], embeddings: list[Any]) -> tuple[list[Example], int]:
    """The padded documents, and how many pair features there are."""
    examples = []
    for document, vectors in zip(documents, embeddings, strict=True):
        features = mention_pair_features(document)
        pairs, _ = ssvmjax.models.coreference(features.shape[1]).prepare(features, None)
        clusters = np.unique(document.clusters, return_inverse=True)[1].astype(np.int32)
        is_real, is_trained = np.ones(len(clusters), bool), mark_training_pairs(clusters)[0]
        fields = vectors, pairs.features.indices, pairs.rows, clusters, is_real, is_trained
        examples.append(Example(*fields))

    def round_up(example: Example) -> int:
        return -(-len(example.clusters) // PADDING) * PADDING

    def pad(example: Example) -> Example:
        size = round_up(example)
        n_vectors = max(len(other.columns) for other in examples if round_up(other) == size)
        shapes = (size,), (n_vectors,), (size, size), (size,), (size,), (size, size)
        return Example(*map(_pad_to, example, shapes))

    return jax.device_put(list(map(pad, examples))), features.shape[1]


def _pad_to(array: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """`array` with zeros added, so that its first axes have these sizes."""
    shape = (*sizes, *array.shape[len(sizes) :])
    return np.pad(array, [(0, new - old) for new, old in zip(shape, array.shape, strict=True)])


def init(key: jax.Array, width: int, n_features: int) -> dict[str, jax.Array]:
    shapes = {
        "mention": (3 * width, MENTION_UNITS),
        "earlier": (MENTION_UNITS, PRODUCT_UNITS + PAIR_UNITS),
        "later": (MENTION_UNITS, PRODUCT_UNITS + PAIR_UNITS),
        "product": (PRODUCT_UNITS, PAIR_UNITS),
        "similarity": (3, PAIR_UNITS),
        "features": (n_features, PAIR_UNITS),
        "output": (PAIR_UNITS, 1),
    }
    draw, keys = jax.nn.initializers.lecun_normal(), jax.random.split(key, len(shapes))
    return {name: draw(key, shape) for key, (name, shape) in zip(keys, shapes.items(), strict=True)}


def score_pairs(params: Any, example: Example, key: jax.Array | None = None) -> jax.Array:
    """``(M, M)`` scores, read at ``[earlier, later]``. With a key, units drop out."""
    vectors = jax.nn.standardize(example.embeddings.astype(jnp.float32))
    similarities = jnp.einsum("ivh,jvh->ijv", vectors, vectors) / vectors.shape[-1]
    vectors = vectors.reshape(len(vectors), -1)
    if key is not None:
        vectors *= jax.random.bernoulli(key, 1 - DROPOUT, vectors.shape) / (1 - DROPOUT)
    mentions = jax.nn.relu(vectors @ params["mention"])
    (first, first_alone), (second, second_alone) = (
        jnp.split(mentions @ params[role], [PRODUCT_UNITS], axis=1) for role in ("earlier", "later")
    )
    hidden = jnp.einsum("id,jdk->ijk", first, second[:, :, None] * params["product"][None])
    hidden += first_alone[:, None] + second_alone[None] + similarities @ params["similarity"]
    hidden += params["features"][example.columns].sum(axis=1)[example.rows]
    return (jax.nn.relu(hidden) @ params["output"])[..., 0]
