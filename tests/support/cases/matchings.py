"""Bipartite matchings. An output is a column, or -1, for each row."""

import itertools

import numpy as np

import ssvmjax
from ssvmjax.models import Links
from tests.support.cases import DecoderCase, ModelCase

D, MISSED, WRONG = 3, 2.0, 0.5
SHAPES = ((3, 2), (1, 1), (2, 3), (0, 2), (3, 3), (2, 0))


def matchings(rows, columns):
    choices = itertools.product(range(-1, columns), repeat=rows)
    return [np.array(y, int) for y in choices if len(links(y)) == len(set(y) - {-1})]


def links(y):
    return {(row, int(column)) for row, column in enumerate(y) if column >= 0}


def sample(rng, n, dtype):
    xs, ys = [], []
    for shape in itertools.islice(itertools.cycle(SHAPES), n):
        choices, x = matchings(*shape), rng.normal(size=(*shape, D)).astype(dtype)
        ys.append(choices[rng.integers(len(choices))])
        for link in links(ys[-1]):
            x[link][0] += 2
        xs.append(Links(x, loss_weights=rng.integers(4, size=shape) / 2))
    return xs, ys


def feature(x, y):
    weights = sum((x.features[link] for link in links(y)), np.zeros(D))
    return {"weights": weights, "bias": len(links(y))}


def loss(x, y_true, y):
    missed, wrong = links(y_true) - links(y), links(y) - links(y_true)
    return sum(MISSED * x.loss_weights[link] for link in missed) + sum(
        WRONG * x.loss_weights[link] for link in wrong
    )


MODELS = [
    ModelCase(
        "matching",
        ssvmjax.models.matching(D, missed_link_cost=MISSED, wrong_link_cost=WRONG),
        sample,
        lambda x: matchings(*x.features.shape[:2]),
        feature,
        loss,
    )
]
DECODERS = [
    DecoderCase(
        "matching",
        ssvmjax.decoders.matching,
        lambda rng, draw: [{"scores": abs(draw((4, 3)))}, {"scores": draw((4, 5))}],
        lambda scores: matchings(*scores.shape),
        lambda y, scores: sum(float(scores[link]) for link in links(y)),
    )
]
