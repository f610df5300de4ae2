"""Rankings. For the ranking SVM, a competitor is any choice of which preferred pairs to swap."""

import itertools

import numpy as np

import ssvmjax
from tests.support.cases import DecoderCase, ModelCase
from tests.support.cases.classifiers import dense
from tests.support.cases.latent import D, queries


class Signs(tuple):
    """1 for each pair that is kept, and -1 for each that is swapped."""


def ranking_case(name, *, explicit, normalize_loss):
    preferred = {}  # a query's pairs come from its true output, which `outputs` is not shown

    def sample(rng, n, dtype):
        xs, ys = queries(sparse=False)(rng, n, dtype)
        for i, (x, y) in enumerate(zip(xs, ys, strict=True)):
            pairs = [(a, b) for a, b in itertools.permutations(range(len(y)), 2) if y[a] > y[b]]
            if explicit:
                ys[i] = pairs = pairs[:2] + [(0, 1), (1, 2), (2, 0)] * (len(y) == 3)
            preferred[x.tobytes()] = pairs
        return xs, ys

    def signs(x, y):
        pairs = preferred[x.tobytes()]
        if isinstance(y, Signs | list):
            return np.array(y if isinstance(y, Signs) else [1] * len(pairs), float)
        return np.array([np.sign(y[a] - y[b]) for a, b in pairs], float)

    def outputs(x):
        choices = itertools.product((1, -1), repeat=len(preferred[x.tobytes()]))
        rankings = list(map(np.array, itertools.permutations(range(len(x)))))
        return rankings + [Signs(choice) for choice in choices if choice]

    def share(x):
        return 1 / max(1, len(preferred[x.tobytes()])) if normalize_loss else 1

    def feature(x, y):
        differences = np.array([x[a] - x[b] for a, b in preferred[x.tobytes()]]).reshape(-1, D)
        return share(x) * signs(x, y) @ differences / 2

    return ModelCase(
        name,
        ssvmjax.models.pairwise_ranking(D, normalize_loss=normalize_loss),
        sample,
        outputs,
        feature,
        lambda x, y_true, y: share(x) * np.sum(signs(x, y) < 0),
    )


def pair_mean(values, relevant, grades):
    """The upper one's value less the lower one's, over the relevant-irrelevant pairs."""
    pairs = list(itertools.product(np.flatnonzero(relevant), np.flatnonzero(relevant == 0)))
    terms = (np.sign(grades[a] - grades[b]) * (values[a] - values[b]) for a, b in pairs)
    return sum(terms, np.zeros(values.shape[1:])) / max(len(pairs), 1)


def precision_loss(relevant, grades):
    """1 less the average precision."""
    ranks = np.flatnonzero(relevant[np.argsort(-grades)]) + 1
    return np.mean([1 - hits / rank for hits, rank in enumerate(ranks, 1)] or [0])


def average_precision_case():
    truth = {}  # the feature of a ranking depends on which documents are relevant

    def sample(rng, n, dtype):
        xs, ys = queries(sparse=True)(rng, n, dtype)
        truth.update({id(x): y for x, y in zip(xs, ys, strict=True)})
        return xs, ys

    return ModelCase(
        "average-precision-sparse",
        ssvmjax.models.average_precision(D),
        sample,
        lambda x: map(np.array, itertools.permutations(range(x.shape[0]))),
        lambda x, y: pair_mean(dense(x), truth[id(x)], y),
        lambda x, y_true, y: precision_loss(y_true, y),
    )


def violation(order, scores, relevant, length):
    grades, relevant = -np.argsort(order[:length]), relevant[:length]
    return pair_mean(scores.astype(float), relevant, grades) + precision_loss(relevant, grades)


MODELS = [
    ranking_case("ranking-grades", explicit=False, normalize_loss=True),
    ranking_case("ranking-pairs", explicit=True, normalize_loss=False),
    average_precision_case(),
]
DECODERS = [
    DecoderCase(
        "most-violated-ranking",
        ssvmjax.decoders.most_violated_ranking,
        lambda rng, draw: [
            {"scores": draw(6), "relevant": rng.permutation(6) % 2, "length": length}
            for length in (6, 4, 1)
        ],
        lambda scores, relevant, length: [
            np.array([*order, *range(length, len(scores))])
            for order in itertools.permutations(range(length))
        ],
        violation,
    )
]
