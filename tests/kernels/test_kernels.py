"""Nystrom's features against SciPy's kernels, and kernel machines against a QP on their dual."""

import json
import zipfile

import clarabel
import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel

import ssvmjax
from ssvmjax import models
from ssvmjax.core.ragged import sparse_rows
from ssvmjax.kernels import FeatureMap, kernelize, nystrom, polynomial, rbf
from ssvmjax.models import Graph, Tokens
from tests.support import reference, stored
from tests.support.cases import model_case
from tests.support.reference import flat

N, D = 16, 4


def laplace(a, b):
    return np.exp(-cdist(a, b, "cityblock"))


# Each kernel, and its definition. The polynomial's matrix has rank 15 at most.
KERNELS = {
    "rbf": (rbf(0.3), lambda a, b: np.exp(-0.3 * cdist(a, b, "sqeuclidean"))),
    "polynomial": (polynomial(2, gamma=0.5, coef0=2), lambda a, b: (0.5 * a @ b.T + 2) ** 2),
    "own": (laplace, laplace),
}


def draw_rows(seed):
    """Rows with zeros, of which one is all zeros and two are equal."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(N, D)) * (rng.random((N, D)) < 0.7)
    rows[0], rows[1] = 0, rows[2]
    return rows.astype(np.float32)


ROWS, OTHER_ROWS = draw_rows(0), draw_rows(1)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("name", KERNELS)
def test_products_with_landmarks_are_the_kernel(name, form):
    kernel, definition = KERNELS[name]
    landmarks = ROWS * np.float32([1, 0, 1, 1])  # no landmark uses column 1, but other rows do
    phi = nystrom(form(landmarks), kernel, n_landmarks=None)
    assert phi.n_features < N
    wanted = definition(OTHER_ROWS, landmarks)
    for rows in (OTHER_ROWS, scipy.sparse.csr_array(OTHER_ROWS)):
        found = phi.transform(rows) @ phi.transform(landmarks).T
        assert_allclose(found, wanted, atol=1e-4 * wanted.max())


def solve_kernel_dual(case, xs, ys, gram, lam):
    """The optimum of a chain's kernel dual, and each token's coefficient for each label.

    There is a variable for each output of each example. Tokens meet only in `gram`.
    """
    starts, n_labels = np.cumsum([0, *map(len, ys)]), case.model.n_labels
    moves, transitions, losses, owners = [], [], [], []
    for number, (x, truth) in enumerate(zip(xs, ys, strict=True)):
        for y in case.outputs(x):
            move = np.zeros((len(gram), n_labels))
            move[starts[number] : starts[number + 1]] = (
                np.eye(n_labels)[truth] - np.eye(n_labels)[y]
            )
            moves.append(move)
            transitions.append(
                flat(case.feature(x, truth)["transitions"] - case.feature(x, y)["transitions"])
            )
            losses.append(case.loss(x, truth, y))
            owners.append(number)
    moves, transitions, n = np.array(moves), np.array(transitions), len(xs)
    products = np.einsum("isk,st,jtk->ij", moves, gram, moves, optimize=True)
    products += transitions @ transitions.T
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        scipy.sparse.csc_array(np.triu(products / lam)),
        -np.array(losses),
        scipy.sparse.csc_array(np.vstack([np.eye(n)[owners].T, -np.eye(len(owners))])),
        np.append(np.full(n, 1 / n), np.zeros(len(owners))),
        [clarabel.ZeroConeT(n), clarabel.NonnegativeConeT(len(owners))],
        settings,
    ).solve()
    assert solution.status == clarabel.SolverStatus.Solved
    return -solution.obj_val, np.tensordot(solution.x, moves, 1) / lam


@pytest.mark.parametrize("name", KERNELS)
def test_with_every_token_as_a_landmark_the_fit_solves_the_kernel_dual(name):
    (kernel, definition), case, lam = KERNELS[name], model_case("chain-sparse"), 0.1
    cuts = [1, 4, 6, 9, 11, 14]
    xs, ys = np.split(ROWS, cuts), np.split(np.random.default_rng(2).integers(3, size=N), cuts)
    gram = definition(ROWS.astype(float), ROWS.astype(float))
    assert np.linalg.matrix_rank(gram) < N
    optimum, coefficients = solve_kernel_dual(case, xs, ys, gram, lam)

    phi = nystrom(xs, kernel, n_landmarks=None)
    model = models.chain(3, phi.n_features, bias=False, boundary=False, normalize_loss=True)
    result = ssvmjax.fit(model, phi.transform(xs), ys, lam=lam, tol=1e-5, max_passes=5000)
    assert [result.dual, result.primal] == pytest.approx([optimum] * 2, rel=1e-4)
    scores = phi.transform(OTHER_ROWS) @ np.asarray(result.params["weights"]).T
    assert_allclose(scores, definition(OTHER_ROWS, ROWS) @ coefficients, atol=0.01)


def test_a_kernelized_model_trains_on_raw_inputs_and_runs_under_jit_and_vmap():
    ys = (ROWS[:, 0] * ROWS[:, 2] > 0).astype(int)
    phi = nystrom(ROWS, rbf(0.3))
    inner = models.multiclass(2, phi.n_features)
    model = kernelize(inner, phi)
    result = ssvmjax.fit(model, ROWS, ys, lam=0.01)
    mapped = ssvmjax.objective(inner, result.params, phi.transform(ROWS), ys, lam=0.01)
    assert result.converged
    assert result.primal == pytest.approx(mapped, rel=1e-5)

    @jax.jit
    def chances(model, rows):
        return jax.vmap(lambda x: model.marginals(model.scores(result.params, x), x)[1])(rows)

    wanted = ssvmjax.predict_marginals(model, result.params, OTHER_ROWS)
    assert_allclose(chances(model, OTHER_ROWS), wanted, atol=1e-5)
    assert not hasattr(model, "complete")


def test_a_model_that_wraps_another_is_kernelized_and_saved(tmp_path):
    phi = nystrom(ROWS, rbf(0.3))
    model = kernelize(models.partial_labels(models.chain(2, phi.n_features)), phi)
    ssvmjax.save(tmp_path / "model.npz", model, model.init())
    assert ssvmjax.load(tmp_path / "model.npz")[0].model == model.model
    with pytest.raises(ValueError, match=f"the model has {D} features"):
        kernelize(models.partial_labels(models.chain(2, D)), phi)


def test_the_map_is_built_and_applied_under_jit():
    @jax.jit
    def products(landmarks, rows):
        phi = FeatureMap.from_landmarks(landmarks, rbf(0.3))
        return phi(Tokens(rows)).features @ phi(landmarks).T

    rows = sparse_rows(scipy.sparse.csr_array(OTHER_ROWS), local=True)
    assert_allclose(products(ROWS, rows), KERNELS["rbf"][1](OTHER_ROWS, ROWS), atol=1e-4)


def test_tokens_and_nodes_keep_their_other_fields():
    phi, edges = nystrom(ROWS, rbf(0.3)), np.array([[0, 1]])
    sparse = scipy.sparse.csr_array(ROWS[7:])
    xs = [Tokens(ROWS[:2], fixed=[0, 1]), Graph(ROWS[2:4], edges), (ROWS[4:7], edges), sparse]
    tokens, graph, pair, rows = phi.transform(xs)
    assert (tokens.fixed, type(graph), type(pair)) == ([0, 1], Graph, tuple)
    assert graph.edges is pair[1] is edges
    joined = np.vstack([tokens.features, graph.features, pair[0], rows])
    assert_allclose(joined, phi.transform(ROWS), atol=1e-5)


def test_landmarks_are_a_seeded_sample_of_the_rows():
    first, again, other = (nystrom(ROWS[2:], laplace, n_landmarks=8, seed=s) for s in (0, 0, 1))
    assert np.array_equal(first.landmarks, again.landmarks)
    assert not np.array_equal(first.landmarks, other.landmarks)
    assert len({*map(tuple, first.landmarks.tolist())} & {*map(tuple, ROWS.tolist())}) == 8


def test_the_rbf_keeps_its_precision_far_from_zero():
    far = ROWS + np.float32(1000)
    assert_allclose(rbf(0.3)(far, far), KERNELS["rbf"][1](far, far), atol=1e-5)


@pytest.mark.parametrize(
    ("xs", "kernel", "message"),
    [
        (ROWS, "rbf", "kernel must be a function"),
        ([], laplace, "xs is empty"),
        ([ROWS, ROWS[:, :2]], laplace, r"example 1: the features have shape \(16, 2\)"),
        ([ROWS, np.full((2, D), np.nan)], laplace, "example 1: feature 0 of row 0 is NaN"),
        ([ROWS[:8], 1e19 * ROWS[1:9]], polynomial(2), "example .: the kernel is not finite"),
        (ROWS, lambda a, b: np.sum(a * b), "a value for each pair"),
        (ROWS, cdist, "not symmetric and positive semi-definite"),
        (ROWS, lambda a, b: laplace(a + 1, b), "not symmetric and positive semi-definite"),
        (0 * ROWS, polynomial(2, coef0=0), "gives no features"),
    ],
)
def test_faults_are_named(xs, kernel, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nystrom(xs, kernel)


def test_misuse_of_a_map_is_named():
    phi = nystrom(ROWS, polynomial(2))
    with pytest.raises(ValueError, match=r"example 1: the kernel is not finite"):
        phi.transform([ROWS[:8], 1e20 * ROWS[8:]])
    with pytest.raises(ValueError, match=r"Build the model with feature_map\.n_features"):
        kernelize(models.chain(2, D), phi)
    with pytest.raises(TypeError, match=r"For your own model"):
        kernelize(model_case("own-class").model, phi)


def test_what_would_not_fit_is_refused_unallocated(monkeypatch):
    with pytest.raises(MemoryError, match=r"1,000,000 landmarks .* Lower n_landmarks"):
        nystrom(np.ones((10**6, 1), np.float32), rbf(1.0), n_landmarks=None)
    phi = nystrom(ROWS, rbf(0.3))
    monkeypatch.setattr("ssvmjax.utils.memory.host_bytes", lambda: 100)
    with pytest.raises(MemoryError, match="Mapping 16 rows"):
        phi.transform(ROWS)


def save_classifier(path, rows, kernel):
    phi = nystrom(rows, kernel)
    model = kernelize(models.multiclass(3, phi.n_features), phi)
    params = reference.random_params(model, np.random.default_rng(0), np.float32)
    ssvmjax.save(path, model, params)
    return model, params


@pytest.mark.parametrize("name", KERNELS)
def test_a_saved_model_scores_raw_inputs(name, tmp_path):
    kernel, path = KERNELS[name][0], tmp_path / "model.npz"
    model, params = save_classifier(path, scipy.sparse.csr_array(ROWS), kernel)
    loaded, found = ssvmjax.load(path, like=params, kernel=kernel if name == "own" else None)
    assert (loaded.model, loaded.feature_map.kernel) == (model.model, kernel)
    assert np.array_equal(loaded.scores(found, ROWS[3]), model.scores(params, ROWS[3]))


def test_load_asks_for_a_users_kernel_and_knows_it(tmp_path):
    path = tmp_path / "model.npz"
    model, params = save_classifier(path, ROWS, laplace)
    with pytest.raises(ValueError, match=r"ssvmjax.load\(path, kernel=your_function\)"):
        ssvmjax.load(path)
    with pytest.raises(ValueError, match="gives other values"):
        ssvmjax.load(path, kernel=lambda a, b: laplace(a, b) ** 2)
    ssvmjax.save(path, model.model, params)
    assert json.loads(zipfile.Path(path, "header.json").read_text())["format"] == 1
    with pytest.raises(ValueError, match="leave out kernel="):
        ssvmjax.load(path, kernel=laplace)


@pytest.mark.parametrize("name", KERNELS)
def test_a_stored_file_of_format_4_opens(name):
    """Each has the landmarks below, and weights that give label k the score ``kernel(x, z_k)``."""
    landmarks = np.float32([[1, 0, 0, 2], [0, 0, -1, 0], [0.5, 0, 1, 1]])
    path = stored.FOLDER / "format_4" / f"{name}.npz"
    model, params = ssvmjax.load(path, kernel=laplace if name == "own" else None)
    wanted = KERNELS[name][1](OTHER_ROWS, landmarks)
    scores = model.feature_map.transform(OTHER_ROWS) @ params["weights"].T
    assert_allclose(scores, wanted, rtol=1e-4, atol=1e-4)
    if name == "rbf":  # a chain, whose transitions are zero
        assert ssvmjax.predict(model, params, [OTHER_ROWS])[0].tolist() == [*wanted.argmax(axis=1)]


def test_a_kernel_may_need_arrays_that_it_can_write_to():
    xs = np.random.default_rng(0).random((N, D))
    phi = nystrom(xs, chi2_kernel).transform(xs)
    assert_allclose(phi @ phi.T, chi2_kernel(xs), atol=1e-4)


def test_one_large_row_hides_no_other():
    xs = np.random.default_rng(0).random((N, D)) * np.r_[1000, np.ones(N - 1)][:, None]
    phi = nystrom(xs, polynomial(2)).transform(xs)[1:]
    assert_allclose(phi @ phi.T, (xs[1:] @ xs[1:].T + 1) ** 2, rtol=1e-3)
