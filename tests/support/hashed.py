"""A small problem for every form of `custom`, with its definition in NumPy.

An input is ``(items, labels, 2)`` hashed indices. The output `y` is a label, and `h` is the item
that shows it. Without `h`, all the items count.
"""

import itertools

import numpy as np

import ssvmjax
from tests.support.cases import ModelCase

D, LABELS = 24, 3


def sample(n, sizes=(2,)):
    rng = np.random.default_rng(0)
    xs = [rng.integers(D, size=(sizes[i % len(sizes)], LABELS, 2)) for i in range(n)]
    return xs, rng.integers(LABELS, size=n)


def hashed(xp, *, sparse, latent, size=D, **changes):
    def count(indices):
        if sparse:
            return ssvmjax.Sparse(indices, 1.0)
        return (indices.reshape(-1, 1) == xp.arange(size)[None]).sum(axis=0)

    def decode(w, x, y_true=None):
        table = w[x].sum(axis=2)
        if not latent:
            table = table.sum(axis=0, keepdims=True)
        if y_true is not None:
            table = table + (xp.arange(LABELS) != y_true)[None]
        h, y = divmod(table.argmax(), LABELS)
        return (y, h) if latent else y

    functions = {
        "joint_feature": lambda x, y, h=slice(None): count(xp.asarray(x)[h, y]),
        "loss": lambda x, y_true, y, h=None: y_true != y,
        "decode": decode,
        "loss_augmented_decode": decode,
        "complete": (lambda w, x, y: w[x[:, y]].sum(axis=1).argmax()) if latent else None,
        "columns": (lambda x: x) if sparse else None,
    }
    return ssvmjax.models.custom(params_shape=size, numpy=xp is np, **functions | changes)


MODEL = hashed(np, sparse=False, latent=False)  # the reference asks it only for its signs
PLAIN = ModelCase(
    "hashed",
    MODEL,
    sample,
    outputs=lambda x: range(LABELS),
    feature=lambda x, y: np.bincount(x[:, y].ravel(), minlength=D),
    loss=lambda x, y_true, y: y_true != y,
)
# The convex problem in which the truth is a pair (y, h).
COMPLETED = ModelCase(
    "hashed-completed",
    MODEL,
    sample,
    outputs=lambda x: itertools.product(range(LABELS), range(len(x))),
    feature=lambda x, output: np.bincount(x[output[1], output[0]], minlength=D),
    loss=lambda x, truth, output: truth[0] != output[0],
)


def best_truths(w, xs, ys):
    """Each true label with the item that scores highest for it."""
    return [(y, w[x[:, y]].sum(axis=1).argmax()) for x, y in zip(xs, ys, strict=True)]
