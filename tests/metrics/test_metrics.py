import gzip
import itertools
from collections import Counter, defaultdict

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from ssvmjax.metrics import (
    alignment_error_rate,
    chunk_f1,
    exact_match,
    hamming_loss,
    intersection_over_union,
    mean_average_precision,
    ndcg,
    token_accuracy,
)


@pytest.mark.parametrize(
    ("true", "predicted", "f1"),
    [
        ("B-NP I-NP O", "I-NP I-NP O", 1.0),  # IOB1 starts a chunk with I
        ("B-NP I-NP B-NP", "B-NP I-NP I-NP", 0.0),
        ("B-NP I-VP", "B-NP B-VP", 1.0),
        ("B-NP B-NP O B-PP", "B-NP O O O", 0.5),
        ("B I O", "B I B", 2 / 3),
        ("O O", "O O", 0.0),
    ],
)
def test_chunk_f1_by_hand(true, predicted, f1):
    assert chunk_f1([true.split()], [predicted.split()]) == pytest.approx(f1)


def test_chunk_f1_gives_the_shared_tasks_published_baseline(real_data):
    """Each part of speech gets its most frequent chunk tag, for an F1 of 77.07."""

    def sentences(name):
        text = gzip.decompress(real_data(f"conll2000/{name}.txt.gz").read_bytes()).decode()
        return [[line.split() for line in s.splitlines()] for s in text.strip().split("\n\n")]

    counts, test = defaultdict(Counter), sentences("test")
    for _, pos, tag in (token for sentence in sentences("train") for token in sentence):
        counts[pos][tag] += 1
    predicted = [[counts[pos].most_common(1)[0][0] for _, pos, _ in sentence] for sentence in test]
    true = [[tag for *_, tag in sentence] for sentence in test]
    assert 100 * chunk_f1(true, predicted) == pytest.approx(77.07, abs=0.005)


@pytest.mark.parametrize(
    ("metric", "true", "predicted", "message"),
    [
        (token_accuracy, [[0], [0, 1]], [[0], [0]], "example 1 has true labels of shape"),
        (token_accuracy, [[0]], [], "1 true sequences but 0"),
        (token_accuracy, [], [], "no labels"),
        (token_accuracy, [["O"]], [[0]], "numbers on one side and names on the other"),
        (chunk_f1, [["O"], ["NP"]], [["O"], ["O"]], "example 1: position 0 has tag 'NP'"),
        (token_accuracy, ["NN", "DT"], ["NN", "VB"], "example 0: 'NN' is no sequence"),
        (token_accuracy, [np.eye(2)], [np.eye(2)], "example 0: a label must be"),
        (token_accuracy, [["O"]], [[b"O"]], "names on one side and bytes"),
        (hamming_loss, [["1"]], [[1]], "numbers on one side and names"),
        (hamming_loss, [{1, 2}], [{1}], "example 0: a label must be"),
        (exact_match, [np.array(["1"])], [np.ones(1)], "numbers on one side and names"),
        (intersection_over_union, [["sky"]], [["sky"]], "label=1 and y_true have numbers"),
        (chunk_f1, [[0]], [[0]], "pass label_names"),
        (ndcg, [[1], [1, 0]], [[1], [np.nan, 0]], "example 1: .* document 0 is NaN"),
        (mean_average_precision, [[1, 0]], [[1]], "example 0: the query has 2 documents"),
        (alignment_error_rate, [[0]], [], "1 true examples and 0 predicted"),
        (alignment_error_rate, [[0, 1]], [[0]], "example 0: the true matching has 2 rows"),
        (alignment_error_rate, [[0]], [[(0, -1)]], "example 0: link 0 has label -1"),
        (alignment_error_rate, [[0]], [np.eye(3)], r"shape \(3, 3\)"),
    ],
)
def test_bad_input_is_named(metric, true, predicted, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metric(true, predicted)


def test_map_is_the_mean_over_the_orders_of_ties():
    grades, scores = np.array([1, 0, 2, 0, 1, 1, 0]), np.array([5, 3, 3, 3, 3, 1, 1])
    orders = itertools.product(itertools.permutations(range(4)), [(0, 1), (1, 0)])
    values = [average_precision_score(grades > 0, scores + np.r_[0, a, b] / 9) for a, b in orders]
    found = mean_average_precision([grades, [0, 0]], [scores, [1, 2]])
    assert found == pytest.approx(np.mean(values) / 2)


@pytest.mark.parametrize("k", [None, 1, 4, 50])
def test_ndcg_matches_scikit_learn(k):
    grades, scores = np.random.default_rng(0).integers(4, size=(2, 5, 12))
    grades[0] = 0
    assert ndcg(grades, scores, k=k) == pytest.approx(ndcg_score(2**grades - 1, scores, k=k))


def test_ndcg_takes_negative_and_huge_grades():
    assert ndcg([[-1, -1, 5000]], [[3, 2, 1]]) == 0.5


def test_alignment_error_rate_by_hand():
    sure, possible = [{(0, 0), (0, 1), (1, 2)}, []], [[(2, 3), (0, 0)], []]
    predicted = [[0, -1, 3, 1], [0]]  # of 4 links, 1 is sure and 1 more is possible
    assert alignment_error_rate(sure, predicted, possible=possible) == pytest.approx(1 - 3 / 7)
    assert alignment_error_rate(sure, predicted) == pytest.approx(1 - 2 / 7)
    assert alignment_error_rate([[-1]], [[-1]]) == 0


@pytest.mark.parametrize(
    "write",
    [
        lambda row: [f"tag{label}" for label in row],
        lambda row: [b"%d" % label for label in row],
        lambda row: [label or "O" for label in row],
        lambda row: [jnp.int32(label) for label in row],
        lambda row: np.array(row, object),
        lambda row: np.array(row).astype(str),
        lambda row: np.array(row).astype(str).astype(object),
        lambda row: np.array(row).astype(np.dtypes.StringDType()),
        lambda row: np.fromiter((("B", label) for label in row), object),
        jnp.array,
    ],
)
def test_labels_of_any_type_score_as_their_numbers_do(write):
    true, predicted = [[0, 1, 2], [], [1, 1]], [[0, 1, 1], [], [1, 1]]
    for metric, wanted in ((token_accuracy, 4 / 5), (hamming_loss, 1 / 5), (exact_match, 2 / 3)):
        assert metric(map(write, true), map(write, predicted)) == pytest.approx(wanted)


def test_a_tuple_is_one_label_of_a_sequence():
    true, predicted = [[("B", "NP"), ("I", "NP"), ("O",)]], [[("B", "NP"), ("B", "NP"), ("O",)]]
    assert token_accuracy(true, predicted) == 2 / 3
    assert token_accuracy([true[0][:2]], [predicted[0][:2]]) == 1 / 2


def test_names_may_be_single_labels_or_a_foreground():
    assert hamming_loss(["cat", "dog"], np.array(["cat", "cow"])) == 0.5
    true, predicted = [["sky", "sky", "sea"]], [["sky", "sea", "sea"]]
    assert intersection_over_union(true, predicted, label="sky") == 0.5
