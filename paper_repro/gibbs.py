"""A Gibbs sampler for motifs (Lawrence et al. 1993), the baseline of Yu and Joachims (2009).

It sees the positive sequences alone, each of which holds one site. It draws the sites given the
motif's base frequencies, and the frequencies given the sites. The rest of a sequence is a Markov
chain, which is counted on background sequences. The parameters are those of `models.motif`, with
log probabilities as weights, so that a place's score is its log odds against the background.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import ssvmjax

PSEUDO_COUNT = 1.0


class Sample(NamedTuple):
    """The likeliest parameters that a chain met, and their mean log likelihood ratio."""

    params: dict[str, Any]
    likelihood: float


def count_background(model: Any, sequences: Sequence[str]) -> np.ndarray:
    """For each k-mer, the log probability of its last base after the others."""
    kmers = np.concatenate([model.prepare(x, None)[0].kmers.ravel() for x in sequences])
    size = 4**model.kmer_length
    counts = np.bincount(kmers, minlength=size)[:size].reshape(-1, 4) + PSEUDO_COUNT
    return np.log(counts / counts.sum(axis=1, keepdims=True)).ravel().astype(np.float32)


class Sampler:
    """Runs chains on one set of positive sequences."""

    def __init__(self, model: Any, positives: Sequence[str], background: Sequence[str]) -> None:
        self.data = ssvmjax.pack(model, positives, np.ones(len(positives), int), bucket=True)
        self.start = model.init() | {"background": count_background(model, background)}

    def run(self, seed: int, n_sweeps: int, params: Any = None) -> Sample:
        """One chain, from `params` or else from sites that the background alone suggests."""
        keys = jax.random.split(jax.random.key(seed), n_sweeps)
        likelihoods, motifs = _run_chain(self.data, params or self.start, keys)
        best = int(np.argmax(likelihoods[1:])) + 1  # the start need not be a distribution
        return Sample(self.start | {"motif": np.asarray(motifs[best])}, float(likelihoods[best]))


@jax.jit
def _run_chain(data: Any, params: Any, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The likelihood and the motif before each sweep."""
    model = data.model

    def draw_site(motif: jax.Array, x: Any, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A sequence's log likelihood ratio, and the bases of a site that is drawn from it."""
        scores = model.scores(params | {"motif": motif}, x)
        n_strands, n_places = len(scores), x.length - model.width + 1
        is_real = jnp.arange(scores.shape[1])[None, :] < n_places
        scores = jnp.where(is_real, scores, -jnp.inf)
        drawn = jax.random.categorical(key, scores.ravel())
        site = jax.lax.dynamic_slice(x.bases, jnp.divmod(drawn, scores.shape[1]), (1, model.width))
        likelihood = jax.nn.logsumexp(scores) - jnp.log(jnp.float32(n_strands * n_places))
        return likelihood, jax.nn.one_hot(site[0], 4)

    def sweep(motif: jax.Array, key: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        motif_key, *bucket_keys = jax.random.split(key, 1 + len(data.buckets))
        likelihood, counts = 0.0, PSEUDO_COUNT
        for bucket, bucket_key in zip(data.buckets, bucket_keys, strict=True):
            site_keys = jax.random.split(bucket_key, len(bucket.y))
            ratios, sites = jax.vmap(draw_site, (None, 0, 0))(motif, bucket.x, site_keys)
            likelihood, counts = likelihood + ratios.sum(), counts + sites.sum(axis=0)
        drawn = jnp.log(jax.random.dirichlet(motif_key, counts))
        return drawn, (likelihood / data.size, motif)

    return jax.lax.scan(sweep, jnp.asarray(params["motif"]), keys)[1]
