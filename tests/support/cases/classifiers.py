import numpy as np
import scipy.sparse

import ssvmjax
from tests.support.cases import DecoderCase, ModelCase

K, D = 3, 4
COSTS = np.array([[0.0, 1.0, 4.0], [0.5, 0.0, 1.0], [2.0, 0.0, 0.0]])


def dense(x):
    return np.asarray(x.toarray() if scipy.sparse.issparse(x) else x, float)


def table_sampler(n_classes, sparse):
    def sample(rng, n, dtype):
        ys = rng.integers(n_classes, size=n)
        xs = (rng.normal(size=(n, D)) + np.eye(D)[ys]).astype(dtype)
        if sparse:
            xs *= rng.random(xs.shape) < 0.6
            xs[0] = 0
            return [scipy.sparse.csr_array(row[None]) for row in xs], ys
        return xs, ys

    return sample


def multiclass_case(name, *, sparse=False, bias=True, cost_matrix=None):
    costs = 1 - np.eye(K) if cost_matrix is None else cost_matrix

    def feature(x, y):
        phi = {"weights": np.outer(np.eye(K)[y], dense(x))}
        return phi | ({"bias": np.eye(K)[y]} if bias else {})

    model = ssvmjax.models.multiclass(K, D, bias=bias, cost_matrix=cost_matrix)
    sample = table_sampler(K, sparse)
    return ModelCase(name, model, sample, lambda x: range(K), feature, lambda x, a, b: costs[a, b])


def binary_case(name, *, sparse):
    return ModelCase(
        name,
        ssvmjax.models.binary(D),
        table_sampler(2, sparse),
        lambda x: range(2),
        lambda x, y: {"weights": y * dense(x).ravel(), "bias": np.array(float(y))},
        lambda x, a, b: float(a != b),
    )


MODELS = [
    binary_case("binary", sparse=False),
    binary_case("binary-sparse", sparse=True),
    multiclass_case("multiclass", bias=False),
    multiclass_case("multiclass-sparse-costs", sparse=True, cost_matrix=COSTS),
]
DECODERS = [
    DecoderCase(
        "argmax",
        ssvmjax.decoders.argmax,
        lambda rng, draw: [{"scores": draw((k,))} for k in (1, 5)],
        lambda scores: range(len(scores)),
        lambda y, scores: scores[y],
    )
]
