"""A small network that scores every pair of a document's mentions.

Shapes: M mentions, H the encoder's width, U distinct vectors of pair features, F their entries.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import ssvmjax
from ssvmjax.datasets import Document, mention_pair_features

MENTION_UNITS, PRODUCT_UNITS, PAIR_UNITS = 128, 64, 32
INPUT_DROPOUT, MENTION_DROPOUT = 0.5, 0.2
# Adam moves every weight about as fast, so these set how soon each input to a pair is learnt.
PRODUCT_GAIN, SIMILARITY_GAIN, FEATURE_GAIN = 0.25, 3.0, 5.0
PADDING = 64  # documents are padded to a multiple of this, so that few shapes compile


class Example(NamedTuple):
    """A padded document.

    Attributes:
        embeddings: ``(M, 3, H)`` from `encoder.embed_mentions`.
        columns: ``(U, F)`` which indicator features each distinct vector has.
        rows: ``(M, M)`` which of those vectors each pair has.
        clusters: ``(M,)`` the true clusters.
        is_real: ``(M,)`` false on the padding.
    """

    embeddings: Any
    columns: Any
    rows: Any
    clusters: Any
    is_real: Any


def make_examples(documents: list[Document], embeddings: list[Any]) -> tuple[list[Example], int]:
    """The padded documents, and how many pair features there are."""
    examples = []
    for document, vectors in zip(documents, embeddings, strict=True):
        features = mention_pair_features(document)
        pairs, _ = ssvmjax.models.coreference(features.shape[1]).prepare(features, None)
        clusters = np.unique(document.clusters, return_inverse=True)[1].astype(np.int32)
        is_real = np.ones(len(clusters), bool)
        examples.append(Example(vectors, pairs.features.indices, pairs.rows, clusters, is_real))

    def round_up(example: Example) -> int:
        return -(-len(example.clusters) // PADDING) * PADDING

    def pad(example: Example) -> Example:
        size = round_up(example)
        n_vectors = max(len(other.columns) for other in examples if round_up(other) == size)
        shapes = (size,), (n_vectors,), (size, size), (size,), (size,)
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
    keys = (None, None) if key is None else jax.random.split(key)
    vectors = jax.nn.standardize(example.embeddings.astype(jnp.float32))
    centre = jnp.mean(vectors, axis=0, keepdims=True, where=example.is_real[:, None, None])
    centred = jax.nn.standardize(vectors - centre)
    similarities = jnp.einsum("ivh,jvh->ijv", centred, centred) / vectors.shape[-1]

    inputs = _drop_out(keys[0], vectors.reshape(len(vectors), -1), INPUT_DROPOUT)
    mentions = _drop_out(keys[1], jax.nn.relu(inputs @ params["mention"]), MENTION_DROPOUT)
    (first, first_alone), (second, second_alone) = (
        jnp.split(mentions @ params[role], [PRODUCT_UNITS], axis=1) for role in ("earlier", "later")
    )
    products = jnp.einsum("id,jdk->ijk", first, second[:, :, None] * params["product"][None])
    hidden = PRODUCT_GAIN * products + first_alone[:, None] + second_alone[None]
    hidden += SIMILARITY_GAIN * similarities @ params["similarity"]
    hidden += FEATURE_GAIN * params["features"][example.columns].sum(axis=1)[example.rows]
    return (jax.nn.relu(hidden) @ params["output"])[..., 0]


def score_leads(params: Any, example: Example, key: jax.Array | None = None) -> jax.Array:
    """`score_pairs`, less the best score of the later mention's other antecedents, or of none.

    At most one link back from each mention is then positive, so that a pronoun which fits two
    entities does not join them in the spanning forest.
    """
    scores = score_pairs(params, example, key)
    earlier, later = jnp.indices(scores.shape)
    rivals = jnp.where(earlier < later, scores, 0)
    is_best = earlier == rivals.argmax(axis=0, keepdims=True)
    best, second = (v.max(axis=0, keepdims=True) for v in (rivals, jnp.where(is_best, 0, rivals)))
    return scores - jnp.where(is_best, second, best)


def _drop_out(key: jax.Array | None, values: jax.Array, rate: float) -> jax.Array:
    if key is None:
        return values
    return values * jax.random.bernoulli(key, 1 - rate, values.shape) / (1 - rate)
