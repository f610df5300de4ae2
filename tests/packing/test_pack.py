"""The quick way of packing must give what the plain one does."""

import jax
import numpy as np
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax.structures.chain import sequences


def test_a_subclass_of_the_chain_keeps_its_own_prepare():
    base = ssvmjax.models.chain(2, 1)
    prepare = {"prepare": lambda self, x, y: base.prepare(x / 4, y)}
    subclass = jax.tree_util.register_static(type("Subclass", (type(base),), prepare))(**vars(base))
    assert ssvmjax.pack(subclass, [np.ones((2, 1))], [[0, 1]]).buckets[0].x.features.max() == 0.25


@pytest.mark.parametrize("sparse", [False, True])
def test_packing_all_at_once_equals_packing_one_by_one(sparse):
    rng, model = np.random.default_rng(0), ssvmjax.models.chain(3, 40)
    lengths = [*rng.integers(1, 5, size=300), 400]
    xs = [rng.normal(size=(n, 40)) * (rng.random((n, 40)) < 0.1) for n in lengths]
    xs[0][:], ys = 0, [rng.integers(3, size=n) for n in lengths]
    xs = [scipy.sparse.csr_array(x) for x in xs] if sparse else xs
    assert sequences.are_plain(xs, ys, 40)
    together = ssvmjax.pack(model, xs, ys, bucket=True)
    apart = ssvmjax.pack(model, [ssvmjax.models.Tokens(x) for x in xs], ys, bucket=True)
    assert len(together.buckets) == 2
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), together, apart)
