"""Partial labels, hidden states and latent nodes. Each case is made from a plain model's."""

import numpy as np

import ssvmjax
from tests.support.cases.chains import K, chain_case, tokens
from tests.support.cases.latent import LatentCase


def partial_case(name, **options):
    plain = chain_case(name, **options)

    def sample(rng, n, dtype):
        xs, ys = plain.sample(rng, n, dtype)
        return xs, [np.eye(K, dtype=bool)[y] | (rng.random((len(y), K)) < 0.3) for y in ys]

    def loss(x, candidates, output):
        wrong = ~candidates[np.arange(len(candidates)), output[1]]
        least = np.where(candidates, options["label_weights"], np.inf).min(axis=1)
        return (wrong * least) @ tokens(x).loss_weights

    return LatentCase(
        name,
        ssvmjax.models.partial_labels(plain.model),
        sample,
        lambda x: [(y, y) for y in plain.outputs(x)],
        lambda x, output: plain.feature(x, output[1]),
        loss,
        explains=lambda candidates, output: candidates[np.arange(len(candidates)), output[1]].all(),
        checked=False,
    )


LATENT_MODELS = [
    partial_case(
        "partial-labels",
        sparse=True,
        extras=True,
        label_weights=[0.5, 1.0, 3.0],
        forbidden_transitions=[(0, 2), (1, 1)],
        forbidden_first=[2],
    ),
]
