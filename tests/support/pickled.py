"""What the pickles in `tests/fixtures/version_0_2` hold. They name this module, so it stays."""

import jax.numpy as jnp
import numpy as np
import scipy.sparse

import ssvmjax
from tests.support import stored

WORDS = [[str(a) for a, _ in x.tolist()] for x in stored.XS]
TABLE = np.sin(np.arange(120.0) ** 2).reshape(24, 5)
CLASSES, SIGNS = TABLE[:, :3].argmax(axis=1), 1 * (TABLE[:, 1] > TABLE[:, 2])


def feature(x, y, h=None):
    return y * x


def sparse_feature(x, y, h=None):
    return ssvmjax.Sparse(jnp.arange(5), y * x)


def scipy_feature(x, y, h=None):
    return scipy.sparse.csr_array(y * x[None])


def columns(x):
    return np.arange(5)


def loss(x, y_true, y, h=None):
    return y_true != y


def decode(w, x, y_true=0.5):
    return 1 * (w[np.arange(5)] @ x > 2 * y_true - 1)


def decode_pair(w, x, y_true=0.5):
    return decode(w, x, y_true), complete(w, x, y_true)


def complete(w, x, y_true):
    return 1 * (x[0] > 0)


# The inputs that each pickled estimator was trained on, by the name of its file.
INPUTS = {
    "auto": TABLE,
    "interior_point": TABLE,
    "polynomial": TABLE,
    "rbf": TABLE,
    "templates": WORDS,
    **{
        f"custom_{language}_{form}_{kind}": TABLE
        for language in ("jax", "numpy")
        for form in ("dense", "sparse")
        for kind in ("convex", "latent")
    },
}
