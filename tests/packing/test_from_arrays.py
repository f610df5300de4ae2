"""`Data.from_arrays`: padded arrays, dense or sparse, known or traced."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax import Data, Sparse
from ssvmjax.models import Tokens
from tests.support.reference import flat, random_params

RNG = np.random.default_rng(0)
MODEL, LENGTHS = ssvmjax.models.chain(3, 7), np.array([1, 4, 2, 3])
LABELS, WEIGHT = RNG.integers(3, size=(4, 4)), np.array([1.0, 0.5, 0.0, 2.0])
PARAMS = random_params(MODEL, RNG, np.float32)
# Indices repeat within a row, and the last of each is padding.
INDICES = np.concatenate([RNG.integers(7, size=(4, 4, 3)), np.full((4, 4, 1), -1)], axis=2)
VALUES = (RNG.normal(size=INDICES.shape) * (INDICES >= 0)).astype(np.float32)
DENSE = np.einsum("nts,ntsd->ntd", VALUES, np.eye(7, dtype=np.float32)[INDICES])


@jax.jit
def objective(features, labels=LABELS, weight=WEIGHT):
    data = Data.from_arrays(MODEL, Tokens(features, LENGTHS), labels, weight=weight)
    return ssvmjax.primal(PARAMS, data, 0.1)


def test_traced_arrays_give_the_objective_of_the_unpadded_examples():
    xs, ys = ([v[:n] for v, n in zip(a, LENGTHS, strict=True)] for a in (DENSE, LABELS))
    expected = ssvmjax.objective(MODEL, PARAMS, xs, ys, lam=0.1, sample_weight=WEIGHT)
    assert objective(DENSE) == pytest.approx(expected)
    assert objective(Sparse(INDICES, VALUES)) == pytest.approx(expected)


def test_sparse_rows_take_the_steps_of_dense_ones_on_their_own_columns():
    solver = ssvmjax.solvers.subgradient()

    @jax.jit
    def train(features):
        data = Data.from_arrays(MODEL, Tokens(features, LENGTHS), LABELS)
        state, _ = solver.step(solver.init(data, 1.0, params=PARAMS), data, jnp.arange(4))
        return solver.params(state, data), data.buckets[0].x.features

    params, rows = train(Sparse(INDICES, VALUES))
    assert_allclose(flat(params), flat(train(DENSE)[0]), atol=1e-5)
    assert set(rows.columns[1].tolist()) == {0, *INDICES[1, :, :3].ravel()}


def test_a_classifiers_faulty_label_has_its_own_number():
    with pytest.raises(ValueError, match=r"^example 1: it has label 2,"):
        Data.from_arrays(ssvmjax.models.binary(1), [[1.0], [2.0]], [0, 2])


def test_each_sparse_field_has_its_own_number_of_features():
    model = ssvmjax.models.semi_markov(2, 7, max_length=1, n_segment_features=3)
    rows, y = Sparse(INDICES, VALUES), np.zeros((4, 4, 3), int)
    x = ssvmjax.models.Segments(rows, Sparse(np.full((4, 4, 1), 5), np.ones((4, 4, 1))))
    with pytest.raises(ValueError, match=r"index 5, but .* from 0 to 2"):
        Data.from_arrays(model, x, y)


def test_a_narrow_float_type_is_widened():
    data = jax.eval_shape(Data.from_arrays, MODEL, DENSE.astype(jnp.bfloat16), LABELS)
    assert data.dtype == data.buckets[0].x.dtype == np.float32


def changed(array, value):
    array = array.copy()
    array[(1, 0, 0)[: array.ndim]] = value
    return array


def test_a_traced_fault_gives_nan():
    assert np.isnan(objective(Sparse(changed(INDICES, 7), VALUES)))
    assert np.isnan(objective(DENSE, changed(LABELS, 3), WEIGHT))
    assert np.isnan(objective(DENSE, LABELS, changed(WEIGHT, -1)))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": changed(DENSE, np.nan)}, ValueError, r"example 1: x\[0, 0\] is NaN"),
        ({"y": changed(LABELS, 3)}, ValueError, "example 1: position 0 has label 3"),
        ({"y": changed(LABELS, 1 << 32)}, ValueError, "example 1: .* past the range of int32"),
        ({"x": Tokens(DENSE, changed(LENGTHS, 5))}, ValueError, "example 1: .*length"),
        ({"x": Tokens(DENSE, 4)}, ValueError, r"first axis.*x.length has shape \(\)"),
        ({"y": LABELS[:3]}, ValueError, r"first axis.*y has shape \(3, 4\)"),
        ({"y": [[0], [0, 1]]}, ValueError, "rows of y differ in length"),
        ({"y": None}, TypeError, "y is None"),
        ({"x": DENSE[..., :5]}, ValueError, r"Chain cannot take .* shape \(4, 5\)"),
        ({"x": DENSE[:0], "y": LABELS[:0]}, ValueError, "no examples"),
        ({"x": Sparse(changed(INDICES, 7), VALUES)}, ValueError, "example 1: .* the index 7"),
        ({"x": Sparse(INDICES, VALUES[..., :2])}, ValueError, "need one shape"),
        ({"x": Sparse(VALUES, INDICES)}, TypeError, "must be integers"),
        ({"x": scipy.sparse.eye_array(4)}, TypeError, "SciPy matrix"),
        ({"weight": changed(WEIGHT, -1)}, ValueError, r"weight\[1\] is -1"),
        ({"l1": -1}, ValueError, "l1 must be finite and non-negative"),
        ({"prior": jax.tree.map(lambda w: w * np.nan, PARAMS)}, ValueError, "prior.* is NaN"),
    ],
)
def test_a_known_fault_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        Data.from_arrays(MODEL, **{"x": DENSE, "y": LABELS} | changes)
