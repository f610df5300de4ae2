"""The memory of a hashed parser from `models.custom`, with a sparse joint feature and without.

The sentences are synthetic, and their trees are the best at hidden weights. The dense state is
sized by `jax.eval_shape`, and never made.
"""

import argparse
import resource
import sys

import jax
import jax.numpy as jnp
import numpy as np

import ssvmjax
from benchmarks.timing import machine
from ssvmjax.utils import trees

VOCABULARY, TAGS, LAM = 5000, 17, 0.1


def build_parser(size: int, *, sparse: bool) -> ssvmjax.Model:
    """An input is the word ids of the root and the words. An output is the head of each."""

    def arc_indices(words):
        """``(heads, dependents, templates)`` hashed features."""
        words, places = words.astype(jnp.uint32), jnp.arange(len(words), dtype=jnp.uint32)
        head, dependent, distance = words[:, None], words[None], places[:, None] - places[None]
        pairs = [
            (head, dependent),
            (head, dependent % TAGS),
            (head % TAGS, dependent),
            (head % TAGS, dependent % TAGS),
            (head % TAGS * TAGS + dependent % TAGS, distance),
        ]
        keys = [(a * 40503 + b) * 8 + template for template, (a, b) in enumerate(pairs)]
        return ((jnp.stack(keys, axis=-1) * np.uint32(2654435761) >> 7) % size).astype(int)

    def joint_feature(words, heads):
        indices = arc_indices(words)[heads[1:], jnp.arange(1, len(words))]
        return ssvmjax.Sparse(indices, 1.0) if sparse else jnp.zeros(size).at[indices].add(1)

    def decode(w, words, true_heads=None):
        scores = w[arc_indices(words)].sum(axis=-1)
        if true_heads is not None:
            scores += jnp.arange(len(words))[:, None] != true_heads[None]
        return ssvmjax.decoders.arborescence(scores)

    return ssvmjax.models.custom(
        params_shape=size,
        joint_feature=joint_feature,
        loss=lambda words, true_heads, heads: jnp.sum(true_heads[1:] != heads[1:]),
        decode=decode,
        loss_augmented_decode=decode,
        columns=arc_indices if sparse else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=2000)
    parser.add_argument("--words", type=int, default=25, help="in a sentence")
    parser.add_argument("--bits", type=int, default=20, choices=range(1, 26), help="of the hash")
    args = parser.parse_args()
    print(machine())
    sparse, dense = (build_parser(1 << args.bits, sparse=flag) for flag in (True, False))
    rng = np.random.default_rng(0)
    xs = rng.integers(VOCABULARY, size=(args.sentences, args.words + 1))
    hidden = {"weights": rng.standard_normal(1 << args.bits, np.float32)}
    ys = ssvmjax.predict(sparse, hidden, xs)

    result = ssvmjax.fit(sparse, xs, ys, lam=LAM, tol=None, max_passes=2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    unmade = jax.eval_shape(ssvmjax.solvers.bcfw().init, ssvmjax.pack(dense, xs, ys), LAM)
    print(f"BCFW's state, dense: {trees.n_bytes(unmade) / 1e6:,.0f} MB")
    print(f"BCFW's state, sparse: {trees.n_bytes(result.state) / 1e6:,.0f} MB")
    print(f"the process's peak, sparse: {peak / 1e6:,.0f} MB")
    recomputed = ssvmjax.objective(dense, result.params["weights"], xs[:8], ys[:8], lam=LAM)
    found = ssvmjax.objective(sparse, result.params, xs[:8], ys[:8], lam=LAM)
    print(f"the objective of 8 sentences: {found:.4f} sparse, {recomputed:.4f} dense")


if __name__ == "__main__":
    main()
