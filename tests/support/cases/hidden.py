"""Partial labels, hidden states and latent nodes. Each case is made from a plain model's."""

import itertools

import numpy as np

import ssvmjax
from ssvmjax.models import Graph
from ssvmjax.structures.hidden.model import LatentGraph, hidden_states
from tests.support.cases.chains import K, chain_case, tokens
from tests.support.cases.classifiers import dense
from tests.support.cases.graphs import FORESTS, network_case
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


def hidden_chain_case(name, n_states, **options):
    plain, labels = chain_case(name, **options), np.repeat(range(K), n_states)

    def outputs(x):
        choices = [(y, [np.flatnonzero(labels == label) for label in y]) for y in plain.outputs(x)]
        return [(y, np.array(h)) for y, states in choices for h in itertools.product(*states)]

    def feature(x, output):
        hot = np.eye(len(labels))[output[1]]
        phi = {"weights": hot.T @ dense(tokens(x).features), "transitions": hot[:-1].T @ hot[1:]}
        return phi | {"bias": hot.sum(axis=0), "first": hot[0], "last": hot[-1]}

    return LatentCase(
        name,
        hidden_states(plain.model, n_states),
        plain.sample,
        outputs,
        feature,
        lambda x, y_true, output: plain.loss(x, y_true, output[0]),
        explains=lambda y_true, output: np.array_equal(y_true, output[0]),
        checked=False,
    )


def hidden_graph_case(name, graphs, **options):
    """Label 0 has state 0, label 1 has states 1 and 2, and the latent nodes have 3 and 4."""
    plain, over_states = (network_case(name, graphs, k, **options) for k in (2, 5))

    def sample(rng, n, dtype):
        xs, ys = plain.sample(rng, n, dtype)
        counts = [min(i % 3, len(y) - 1) for i, y in enumerate(ys)]
        return (
            [LatentGraph(*x[:2], count, *x[2:]) for x, count in zip(xs, counts, strict=True)],
            [y[: len(y) - count] for y, count in zip(ys, counts, strict=True)],
        )

    def outputs(x):
        size = x.features.shape[0] - x.n_latent
        every = map(np.array, itertools.product(*[range(3)] * size, *[(3, 4)] * x.n_latent))
        return [(np.minimum(h[:size], 1), h) for h in every]

    return LatentCase(
        name,
        hidden_states(plain.model, [1, 2], latent_node_states=2),
        sample,
        outputs,
        lambda x, output: over_states.feature(Graph(*x[:2], x.edge_features), output[1]),
        lambda x, y_true, output: (y_true != output[0]) @ x.loss_weights[: len(y_true)],
        explains=lambda y_true, output: np.array_equal(y_true, output[0]),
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
    hidden_chain_case(
        "hidden-chain",
        [1, 2, 1],
        extras=True,
        label_weights=[0.5, 1.0, 3.0],
        forbidden_transitions=[(0, 2), (1, 1)],
        forbidden_last=[1],
    ),
    hidden_graph_case("hidden-graph", FORESTS, sparse=True, symmetric=[0], antisymmetric=[1]),
]
