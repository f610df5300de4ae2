"""Dependency trees. An output is the head of each node, with -1 for the root and for padding."""

import functools
import itertools

import numpy as np
import scipy.sparse

import ssvmjax
from tests.support.cases import DecoderCase, ModelCase
from tests.support.cases.classifiers import dense

D = 3


def ancestors(heads, node):
    """The nodes above this one, up to the root or round a cycle."""
    found = []
    while node > 0 and len(found) < len(heads):
        node = heads[node]
        found.append(node)
    return found


def is_projective(heads):
    """Each head is an ancestor of all the words under its arc."""
    return all(
        head in ancestors(heads, under)
        for word, head in enumerate(heads[1:], 1)
        for under in range(min(head, word) + 1, max(head, word))
    )


@functools.cache
def trees(size, projective=False, single_root=True):
    choices = ((-1, *heads) for heads in itertools.product(range(size), repeat=size - 1))
    return [
        np.array(heads)
        for heads in choices
        if all(0 in ancestors(heads, word) for word in range(1, size))
        and (heads.count(0) <= 1 or not single_root)
        and (not projective or is_projective(heads))
    ]


def arcs(y):
    (words,) = np.nonzero(y >= 0)
    return y[words], words


def grid(x):
    return x if x.ndim == 3 else dense(x).reshape(round(x.shape[0] ** 0.5), -1, D)


def model_case(name, *, sparse, **rules):
    def sample(rng, n, dtype):
        xs, ys = [], []
        for size in itertools.islice(itertools.cycle([4, 1, 5, 2, 3]), n):
            ys.append(rng.permutation(trees(size, **rules))[0])
            x = rng.normal(size=(size, size, D)).astype(dtype)
            x[*arcs(ys[-1]), 0] += 2
            if sparse:
                x = scipy.sparse.csr_array((x * (rng.random(x.shape) < 0.6)).reshape(-1, D))
            xs.append(x)
        return xs, ys

    return ModelCase(
        name,
        ssvmjax.models.dependency_tree(D, **rules),
        sample,
        lambda x: trees(len(grid(x)), **rules),
        lambda x, y: {"weights": grid(x)[arcs(y)].sum(axis=0)},
        lambda x, y_true, y: np.sum(y_true != y),
    )


def decoder_case(decoder, *, projective):
    def outputs(scores, length):
        padding = (0, len(scores) - length)
        return [np.pad(y, padding, constant_values=-1) for y in trees(int(length), projective)]

    return DecoderCase(
        decoder.__name__,
        decoder,
        lambda rng, draw: [{"scores": draw((5, 5)), "length": np.int32(n)} for n in (2, 4, 5)],
        outputs,
        lambda y, scores, length: scores[arcs(y)].sum(dtype=float),
    )


MODELS = [
    model_case("dependency-tree", sparse=False),
    model_case(
        "dependency-tree-projective-sparse", sparse=True, projective=True, single_root=False
    ),
]
DECODERS = [
    decoder_case(ssvmjax.decoders.arborescence, projective=False),
    decoder_case(ssvmjax.decoders.eisner, projective=True),
]
