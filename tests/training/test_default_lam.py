"""The default `lam` follows the features and the loss, for any model."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits

import ssvmjax
from ssvmjax import models
from ssvmjax.sklearn import MulticlassSVM
from tests.support import stored
from tests.support.cases import collect, problem
from tests.support.cases.user_models import Subset, functions

IMAGES, DIGITS = load_digits(return_X_y=True)


def default(model, xs, ys, **options):
    solver = ssvmjax.solvers.subgradient() if hasattr(model, "complete") else None
    return ssvmjax.fit(model, xs, ys, tol=None, max_passes=0, solver=solver, **options).lam


def test_a_classifier_gets_half_the_squared_length_of_a_centred_row_over_n():
    signs, model = np.tile([[1.0], [-1.0]], (5, 1)), models.multiclass(3, 3, bias=False)
    xs, ys = signs * [0.1, 2, 500] + 7, np.arange(10) % 3
    assert default(model, xs, ys) == pytest.approx(3 * 2**2 / 10 / 2, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_digits_in_any_unit_are_read_well(unit):
    svm = MulticlassSVM().fit(IMAGES[::2] * unit, DIGITS[::2])
    assert svm.score(IMAGES[1::2] * unit, DIGITS[1::2]) > 0.94
    assert 0.1 < svm.lam_ / unit**2 < 3


@pytest.mark.parametrize(("unit", "n_features"), [(255, 3), (30, 40)])
def test_large_features_leave_a_chain_its_transitions(unit, n_features):
    rng = np.random.default_rng(0)
    ys = [(rng.integers(3) + np.arange(8)) % 3 for _ in range(400)]
    xs = [unit * (np.eye(n_features)[y] + rng.normal(0, 0.8, (8, n_features))) for y in ys]
    model = models.chain(3, n_features)
    predicted = ssvmjax.predict(model, ssvmjax.fit(model, xs[:200], ys[:200]).params, xs[200:])
    assert ssvmjax.metrics.token_accuracy(ys[200:], predicted) > 0.9  # 0.7 without transitions


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_large_column_leaves_a_classifier_its_bias(unit):
    rng = np.random.default_rng(0)
    ys = rng.integers(2, size=1000)
    xs = unit * rng.normal(2 + ys, 0.4)[:, None]
    svm = MulticlassSVM(calibrate=False).fit(xs[:500], ys[:500])
    assert svm.score(xs[500:], ys[500:]) > 0.87  # the best is 0.89, and 0.5 without a bias


def rescale(x, unit):
    is_float = lambda leaf: np.issubdtype(getattr(leaf, "dtype", int), np.floating)  # noqa: E731
    return jax.tree.map(lambda leaf: leaf * unit if is_float(leaf) else leaf, x)


CASES = {case.name: case for kind in ("MODELS", "LATENT_MODELS") for case in collect(kind)}


@pytest.mark.parametrize("name", ["chain", "chain-sparse", "coreference", "multiclass"])
def test_it_grows_with_the_square_of_the_features(name):
    model, (xs, ys) = CASES[name].model, CASES[name].sample(np.random.default_rng(0), 8, np.float32)
    small, large = (default(model, rescale(xs, unit), ys) for unit in (1e-5, 0.1))
    assert large / small == pytest.approx(1e8, rel=0.01)


@pytest.mark.parametrize(
    "model",
    [Subset(), models.custom(**functions(jnp)), models.custom(**functions(np), numpy=True)],
    ids=["class", "jax", "numpy"],
)
def test_a_users_model_gets_about_that_of_its_rows(model):
    rng = np.random.default_rng(0)
    xs, ys = list(rng.normal(size=(50, 4, 3))), list(rng.integers(2, size=(50, 4)))
    lam = default(model, xs, ys)
    assert 0.5 < lam / (3 / 50 / 4) < 2
    assert default(model, [x / 1000 for x in xs], ys) == pytest.approx(lam / 1e6, rel=0.01)


def test_it_falls_as_the_loss_grows():
    costs = 100 * (1 - np.eye(10))
    plain, costly = (models.multiclass(10, 64, cost_matrix=c) for c in (None, costs))
    assert default(costly, IMAGES, DIGITS) == pytest.approx(default(plain, IMAGES, DIGITS) / 100)


def test_a_loss_of_1_for_a_whole_sequence_is_put_on_the_scale_of_a_count():
    rng = np.random.default_rng(0)
    xs, ys = list(rng.normal(size=(20, 8, 30))), list(rng.integers(3, size=(20, 8)))
    count = default(models.chain(3, 30), xs, ys)
    assert default(models.chain(3, 30, normalize_loss=True), xs, ys) == pytest.approx(8 * count)
    assert 0.5 < default(models.chain(3, 30), xs, ys, surrogate="zero_one") / count < 3


def test_the_form_of_the_rows_and_one_heavy_example_change_nothing():
    model, heavy = models.multiclass(10, 64), np.r_[1e8, np.ones(len(DIGITS) - 1)]
    lam = pytest.approx(default(model, IMAGES, DIGITS), rel=1e-4)
    assert default(model, scipy.sparse.csr_array(IMAGES), DIGITS) == lam
    assert default(model, IMAGES, DIGITS, sample_weight=heavy) == lam
    assert default(model, IMAGES, DIGITS, engine="jax") == lam


def test_inputs_that_hold_no_floats_or_do_not_vary_get_one_too():
    assert 0.01 < default(models.motif(width=2), stored.MOTIFS["xs"], stored.MOTIFS["ys"]) < 1
    assert 0.01 < default(models.binary(2), np.zeros((4, 2)), [0, 1, 0, 1]) < 1


@pytest.mark.parametrize("engine", ["jax", "native"])
def test_a_checkpoint_that_was_begun_with_the_old_default_goes_on_at_it(engine, tmp_path, native):
    folder, job = stored.FOLDER / "version_0_2", stored.CHECKPOINTS["sparse_chain"] | {"lam": None}
    path, seen = shutil.copy(folder / f"default_lam_{engine}.checkpoint", tmp_path), []
    options = {"checkpoint": path, "callback": lambda record, _: seen.append(record.passes)}
    result = ssvmjax.fit(**job, **options)
    expected = json.loads((folder / "expected.json").read_text())[f"default_lam_{engine}"]
    assert (result.lam, seen) == (0.01, [4, 5, 6])
    assert result.primal == pytest.approx(expected, rel=0.02)
    assert ssvmjax.fit(**job | {"max_passes": 7}, **options).lam == 0.01  # and so does its sequel


def test_a_new_checkpoint_is_resumed_only_at_the_lam_that_it_was_begun_with(tmp_path):
    case, xs, ys = problem("binary", 12)
    job = {"model": case.model, "xs": xs, "ys": ys, "tol": None, "max_passes": 2}
    first = ssvmjax.fit(**job, checkpoint=tmp_path / "default")
    assert ssvmjax.fit(**job, checkpoint=tmp_path / "default").history == first.history
    ssvmjax.fit(**job, lam=0.5, checkpoint=tmp_path / "given")
    with pytest.raises(ValueError, match="its lam differs"):
        ssvmjax.fit(**job, checkpoint=tmp_path / "given")
