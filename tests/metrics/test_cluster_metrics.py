import itertools
import json

import numpy as np
import pytest

from ssvmjax import datasets, metrics

METRICS = {"muc": metrics.muc, "bcub": metrics.b_cubed, "ceafe": metrics.ceaf_e}


def test_every_case_of_the_reference_scorer(real_data):
    expected = real_data("coref_scorer_cases/expected.json")
    checked = 0
    for case in json.loads(expected.read_text()):
        key, response = (
            [
                dict(zip(document.mentions, document.clusters, strict=True))
                for document in datasets.read_conll2012(expected.parent / case[side])
            ]
            for side in ("key", "response")
        )
        for name in METRICS.keys() & case["expected"].keys():
            found = METRICS[name](key, response)._asdict()
            assert found == pytest.approx(case["expected"][name], abs=1e-4), (case["id"], name)
            checked += 1
    assert checked == 28 + 16 + 10


def test_the_worked_example_of_pradhan_et_al():
    key = [dict(zip("abcdefg", "1112222", strict=True))]
    response = [dict(zip("abcdfghi", "11223333", strict=True))]
    assert metrics.muc(key, response) == pytest.approx((0.4, 0.4, 0.4))
    assert metrics.b_cubed(key, response)[:2] == pytest.approx((35 / 84, 0.5))
    assert metrics.ceaf_e(key, response) == pytest.approx((0.65, 1.3 / 3, 0.52))
    assert metrics.mitre_loss(key, response) == pytest.approx(0.6)
    assert metrics.conll_f1(key, response) == pytest.approx((0.4 + 5 / 11 + 0.52) / 3)


def test_pair_loss_counts_the_pairs_of_all_documents():
    rng = np.random.default_rng(0)
    true, predicted = ([rng.integers(-2, 2, size) for size in (1, 4, 9)] for _ in range(2))
    wrong = [
        (a[i] == a[j]) != (b[i] == b[j])
        for a, b in zip(true, predicted, strict=True)
        for i, j in itertools.combinations(range(len(a)), 2)
    ]
    assert metrics.pair_loss(true, predicted) == pytest.approx(np.mean(wrong))


def test_precision_at_k_is_the_mean_over_the_orders_of_ties():
    grades, scores = np.array([0, 2, 1, 0, 0]), np.array([3, 1, 1, 1, 0])
    for k in (1, 2, 3, 9):
        orders = (np.lexsort((ties, -scores)) for ties in itertools.permutations(range(5)))
        mean = np.mean([np.count_nonzero(grades[order[:k]]) / k for order in orders])
        assert metrics.precision_at_k([grades, [0]], [scores, [1]], k=k) == pytest.approx(mean / 2)


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ([[0]], [], "1 true documents but 0"),
        ([], [], "no documents"),
        ([[0], [0, 1]], [[0], [0]], "example 1: there are 2 true mentions but 1"),
        ([0, 1], [0, 1], "example 0: the cluster ids have shape"),
        ([{"a": 0}], [[0]], "one side is a dict"),
    ],
)
def test_mismatched_clusterings_are_named(true, predicted, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metrics.conll_f1(true, predicted)


@pytest.mark.parametrize("metric", [*METRICS.values(), metrics.conll_f1, metrics.pair_loss])
@pytest.mark.parametrize(
    "write",
    [
        lambda clusters: clusters,
        lambda clusters: [frozenset(c) for c in clusters],
        lambda clusters: [list(c) for c in clusters],
        lambda clusters: np.fromiter(clusters, object),
        lambda clusters: dict(enumerate(clusters)),
    ],
)
def test_clusters_are_not_taken_for_ids(metric, write):
    true, predicted = [((0, 1), (3, 4)), ((6, 6),)], [((0, 1),), ((3, 4), (6, 6))]
    with pytest.raises(TypeError, match=r"example 0: mention 0 .* looks like a cluster"):
        metric([write(true)], [write(predicted)])


def test_a_dict_may_map_each_mention_to_its_cluster():
    true, predicted = ("ab", "c"), ("a", "bc")
    sides = ([{m: tuple(c) for c in clusters for m in c}] for clusters in (true, predicted))
    assert metrics.b_cubed(*sides).f1 == pytest.approx(2 / 3)
