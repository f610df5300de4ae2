"""The first hidden states: for each label, k-means on its nodes and on the labels around them.

Shapes: N nodes, E edges, F features of an edge, R values that describe a node.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2, vq

from ssvmjax.core import features
from ssvmjax.utils import trees

_MOST_COLUMNS = 128
_MOST_ROWS = 2000  # of one label, to find its centres from
_TRIES = 8
_OTHER_UNIT = 10


class Nodes(NamedTuple):
    """What k-means sees of an example, or of a stack of them.

    Attributes:
        features: ``(..., N, R)`` each node's features.
        around: ``(..., N, A)`` the labels around it.
        labels: ``(..., N)``, with -1 at a latent node.
        is_real: ``(..., N)``, false on padding.
    """

    features: Any
    around: Any
    labels: Any
    is_real: Any


def fold_features(rows: features.Features, n_features: int) -> Float[Array, "N R"]:
    """The features as a dense table. Past `_MOST_COLUMNS`, several are summed in each column."""
    width, dtype = min(n_features, _MOST_COLUMNS), trees.float_dtype(rows)
    if not isinstance(rows, features.Sparse):
        return jnp.zeros((len(rows), width), dtype).at[:, np.arange(n_features) % width].add(rows)
    columns = rows.indices if rows.columns is None else rows.columns[rows.indices]
    nodes = jnp.arange(len(columns))[:, None]
    return jnp.zeros((len(columns), width), dtype).at[nodes, columns % width].add(rows.values)


def count_neighbours(
    labels: Int[Array, " N"],
    n_labels: int,
    edges: Int[Array, "E 2"],
    edge_features: Float[Array, "E F"],
    signs: Float[Array, " F"],
) -> Float[Array, "N R"]:
    """For each node, the edge features that lead to each label, and those that come from each.

    A feature whose sign is 1 is symmetric, and one whose sign is -1 antisymmetric. The model cannot
    tell the two directions of those apart, so they are merged.
    """
    marks = jax.nn.one_hot(labels, n_labels, dtype=edge_features.dtype)
    zeros = jnp.zeros((len(labels), n_labels, len(signs)), marks.dtype)

    def count(here: Array, there: Array) -> Array:
        return zeros.at[here].add(marks[there][:, :, None] * edge_features[:, None, :])

    leaving, arriving = count(edges[:, 0], edges[:, 1]), count(edges[:, 1], edges[:, 0])
    signs = signs[None, None, :]
    counts = leaving + signs * arriving, jnp.where(signs == 0, arriving, 0)
    return jnp.concatenate(counts, axis=1).reshape(len(labels), -1)


def cluster_states(
    stacks: Sequence[Nodes], state_labels: NDArray[np.int32], rng: np.random.Generator
) -> list[NDArray[np.int32]]:
    """A state for each node of each stack: one of its label's, by its cluster. Padding gets 0."""
    own, around, labels = (
        np.concatenate([getattr(nodes, name)[nodes.is_real] for nodes in stacks])
        for name in ("features", "around", "labels")
    )
    # The features must be about as large as the counts of neighbours, so that both have a say.
    size = own.std(axis=0, dtype=np.float64).max(initial=0)
    is_other_unit = size > 0 and not 1 / _OTHER_UNIT < size < _OTHER_UNIT
    rows = np.hstack([own / size if is_other_unit else own, around])
    chosen = np.zeros(len(labels), np.int32)
    for label in np.unique(labels):
        its = np.flatnonzero(state_labels == label)
        chosen[labels == label] = its[_k_means(rows[labels == label], len(its), rng)]
    states = [np.zeros(nodes.labels.shape, np.int32) for nodes in stacks]
    ends = np.cumsum([nodes.is_real.sum() for nodes in stacks])
    for padded, nodes, values in zip(states, stacks, np.split(chosen, ends[:-1]), strict=True):
        padded[nodes.is_real] = values
    return states


def _k_means(rows: NDArray[Any], k: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Each row's cluster, of at most `k`, by the best of several tries."""
    sample = rows[rng.permutation(len(rows))[:_MOST_ROWS]].astype(np.float64)
    k = min(k, len(np.unique(sample, axis=0)))
    if k == 1:
        return np.zeros(len(rows), np.int32)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of an empty cluster
        tries = [kmeans2(sample, k, minit="++", seed=rng)[0] for _ in range(_TRIES)]
    centres = min(tries, key=lambda centres: np.square(vq(sample, centres)[1]).sum())
    clusters: NDArray[np.int32] = vq(rows, centres)[0]
    return clusters
