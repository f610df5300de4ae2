"""What the contract suite is too small to show: large problems, odd inputs, and the real data."""

import itertools

import jax
import matplotlib.image
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import ssvmjax
from ssvmjax.models import Links
from tests.support.cases.rankings import violation
from tests.support.helpers import number


@pytest.mark.parametrize("shape", [(60, 45), (30, 70)])
def test_matching_scores_as_much_as_scipy(shape):
    rng, decode = np.random.default_rng(0), jax.jit(ssvmjax.decoders.matching)
    draws = [
        lambda: rng.normal(size=shape),
        lambda: rng.integers(-1, 4, shape),
        # Every row likes the same columns best, which makes the chains of moves long.
        lambda: np.outer(rng.random(shape[0]), rng.random(shape[1])),
        lambda: np.where(rng.random(shape) < 0.9, -np.inf, rng.random(shape)),
    ]
    for draw, scale in itertools.product(draws, (1e-20, 1e-6, 1, 1e6, 1e20)):
        scores = (scale * draw()).astype(np.float32)
        y, gains = np.asarray(decode(scores)), scores.clip(min=0).astype(float)
        made = np.flatnonzero(y >= 0), y[y >= 0]
        assert len(set(made[1])) == len(made[1])
        assert (scores[made] > 0).all()
        best = gains[linear_sum_assignment(gains, maximize=True)].sum()
        assert_allclose(gains[made].sum(), best, rtol=1e-6)


def test_the_most_violated_ranking_beats_every_interleaving():
    """At scores this small, neither the loss nor the score alone decides."""
    rng, decode = np.random.default_rng(1), jax.jit(ssvmjax.decoders.most_violated_ranking)
    for count, scale in itertools.product((0, 2, 4, 9, 10), (0.03, 0.3)):
        scores, relevant = scale * rng.normal(size=10), rng.permutation(10) < count
        by_score, best = np.argsort(-scores), -np.inf
        for places in itertools.combinations(range(10), count):
            order, mask = np.zeros(10, int), np.isin(range(10), places)
            order[mask], order[~mask] = by_score[relevant[by_score]], by_score[~relevant[by_score]]
            best = max(best, violation(order, scores, relevant, 10))
        found = np.asarray(decode(scores, relevant))
        assert violation(found, scores, relevant, 10) == pytest.approx(best, abs=1e-6)


def test_decoders_take_empty_problems_and_refuse_wrong_shapes():
    decoders = ssvmjax.decoders
    assert decoders.matching(np.zeros((2, 0))).tolist() == [-1, -1]
    assert decoders.matching(np.zeros((0, 2))).tolist() == []
    assert decoders.most_violated_ranking(np.zeros(0), np.zeros(0)).tolist() == []
    with pytest.raises(ValueError, match=r"needs shape \(rows, columns\)"):
        decoders.matching(np.zeros(3))
    with pytest.raises(ValueError, match=r"relevant has shape \(2,\)"):
        decoders.most_violated_ranking(np.zeros(3), np.zeros(2))


def test_both_hinges_take_a_networks_scores_inside_shard_map():
    def hinges(links, y, documents, grades):
        return (
            ssvmjax.hinge(ssvmjax.models.matching(1), links[0], links[0], y[0])[None],
            ssvmjax.hinge(ssvmjax.models.average_precision(1), documents[0], None, grades[0])[None],
        )

    mesh, split = jax.sharding.Mesh(jax.devices()[:1], "examples"), jax.P("examples")
    sharded = jax.jit(jax.shard_map(hinges, mesh=mesh, in_specs=split, out_specs=split))
    examples = [[[1.0, 2.0], [2.0, -5.0]]], [[0, -1]], [[0.0, 0.25]], [[2, 0]]
    # Two wrong links and a missed one, which score 3 more; and half the precision, and 0.5 more.
    assert_allclose(np.ravel(sharded(*map(np.array, examples))), [6, 1])


def test_sparse_and_padded_links_train_as_dense_ones_do():
    rng, model = np.random.default_rng(2), ssvmjax.models.matching(4, bias=False)
    xs = [rng.normal(size=(*shape, 4)).clip(min=0) for shape in ((3, 2), (1, 4), (0, 1), (2, 2))]
    ys = [[1, -1, 0], [3], [], [-1, -1]]
    sparse = [Links(scipy.sparse.csr_array(x.reshape(-1, 4)), *x.shape[:2]) for x in xs]
    padded = [
        Links(np.pad(x, [(0, 1), (0, 2), (0, 0)], constant_values=9), *x.shape[:2]) for x in xs
    ]
    result = ssvmjax.fit(model, sparse, ys, lam=0.1)
    assert result.converged
    for inputs in (xs, padded):
        value = ssvmjax.objective(model, result.params, inputs, ys, lam=0.1)
        assert value == pytest.approx(result.primal, rel=1e-5)


CUBE = np.ones((2, 3, 1))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((2, 3)), [0, 1], r"needs shape \(rows, columns, 1\)"),
        (CUBE, [0], r"shape \(1,\), but needs a column or -1 for each of 2 rows"),
        (CUBE, [(0, 0), (1, 1)], r"shape \(2, 2\), but needs a column"),
        (CUBE, [0, 3], "row 1 has label 3"),
        (CUBE, [0, -2], "row 1 has label -2"),
        (CUBE, [2, 2], "rows 0 and 1 are both linked to column 2"),
        (CUBE * [[[1], [1], [np.nan]]], [0, 1], r"feature 0 of the link \(0, 2\) is NaN"),
        (Links(CUBE, n_rows=3), [0, 1], "n_rows is 3"),
        (Links(CUBE, n_columns=1), [0, 1], "row 1 has label 1"),
        (Links(CUBE, loss_weights=-CUBE[..., 0]), [0, 1], "must not be negative"),
        (scipy.sparse.csr_array((6, 1)), [0, 1], r"needs Links\(features, n_rows, n_columns\)"),
    ],
)
def test_bad_links_are_named(x, y, message):
    with pytest.raises(ValueError, match=f"example 1: .*{message}"):
        ssvmjax.fit(ssvmjax.models.matching(1), [CUBE, x], [[0, 1], y])


@pytest.fixture(scope="module")
def hansards(real_data):
    real_data("hansards")
    return ssvmjax.datasets.load_hansards()


def test_hansards_has_the_published_counts(hansards):
    assert list(map(len, hansards)) == [100, 37, 347]
    published = hansards.validation, hansards.train + hansards.test
    assert [sum(len(pair.sure) for pair in pairs) for pairs in published] == [338, 4038]
    assert [sum(len(pair.possible) for pair in pairs) for pairs in published] == [1446, 13_400]
    for pair in itertools.chain(*hansards):
        sure = scipy.sparse.csr_array(
            (np.ones(len(pair.sure)), pair.sure.T), pair.features.shape[:2]
        )
        largest = np.sum(scipy.sparse.csgraph.maximum_bipartite_matching(sure) >= 0)
        made = {(row, column) for row, column in enumerate(pair.matching) if column >= 0}
        assert len(made & set(map(tuple, pair.sure))) == len(made) == largest


def test_the_first_feature_is_the_dice_coefficient():
    english, french = [["The", "cat"], ["the", "the"], ["a", "cat"]], [["le"], ["le"], ["Chat"]]
    describe = ssvmjax.datasets.word_pair_features.word_pair_features
    (x,) = describe([["the", "cat", "new"]], [["le", "chat"]], english, french)
    assert_allclose(x[..., 0], [[1, 0], [1 / 2, 2 / 3], [0, 0]], rtol=1e-6)


def test_the_learnt_alignment_beats_dice(run_script, hansards, tmp_path, monkeypatch):
    monkeypatch.setattr("ssvmjax.datasets.load_hansards", lambda: hansards)
    text = run_script("examples.word_alignment", "--quick", "--output", tmp_path / "links.png")
    learnt, dice = (number(rf"{name} .* ([\d.]+) \+-", text) for name in ("learnt", "Dice"))
    assert learnt < dice - 5
    assert matplotlib.image.imread(tmp_path / "links.png").std() > 0.05


def test_the_ranking_example_beats_chance(run_script, real_data):
    real_data("ohsumed")
    text = run_script("examples.ranking", "--quick")
    assert number(r"precision \| ([\d.]+)", text) > number(r"no model \| ([\d.]+)", text) + 0.05


def test_decoders_refuse_scores_that_are_known_to_be_unusable():
    with pytest.raises(ValueError, match=r"scores\[0, 1\] is infinite"):
        ssvmjax.decoders.matching(np.array([[-np.inf, np.inf]]))
    with pytest.raises(ValueError, match=r"scores\[1\] is NaN"):
        ssvmjax.decoders.most_violated_ranking(np.array([0, np.nan]), np.array([0, 1]))


def test_the_loss_of_a_tied_ranking_is_that_of_the_predicted_order():
    model = ssvmjax.models.pairwise_ranking(1, normalize_loss=False)
    for grades in ([0, 1, 2], [2, 1, 0]):
        x, y = model.prepare(np.ones((3, 1)), grades)
        decoded = model.decode(np.zeros(3, np.float32), x)
        wrong = np.subtract.outer(grades, grades) * np.subtract.outer(*[decoded.grades] * 2) < 0
        assert model.loss(x, y, decoded) == wrong.sum() / 2
