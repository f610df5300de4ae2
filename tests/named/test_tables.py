"""From a table's cells to features."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

import ssvmjax
from ssvmjax.named import classifiers
from ssvmjax.named.column_kinds import guess_kind
from ssvmjax.named.columns import split_words

TEXTS = ["The cat sat; the CAT slept.", "A dog, a cat", "", "Zoë's dog_house 42"]


def encode(rows, kinds="auto"):
    encoder, table = classifiers.encode(rows, kinds)
    return dict(zip(encoder.vocabulary, table.toarray().T, strict=True))


def test_texts_get_scikit_learns_tf_idf():
    peer = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    expected, found = peer.fit_transform(TEXTS).toarray().T, encode(TEXTS, None)
    assert sorted(found) == [f"text:{word}" for word in peer.get_feature_names_out()]
    assert np.array([found[name] for name in sorted(found)]) == pytest.approx(expected)


def test_numbers_get_scikit_learns_scale():
    numbers, cells = [1500.0, np.nan, -2.5, 30.0], ["$1,500.00", "n/a", " -2.5 ", "3e1"]
    expected = np.nan_to_num(StandardScaler().fit_transform(np.c_[numbers])[:, 0])
    for given in (numbers, cells, ["1.500", "", "-2,5", "30 %"]):
        found = encode([{"x": cell} for cell in given])
        assert found["x"] == pytest.approx(expected)
        assert found["x is missing"].tolist() == [0, 1, 0, 0]


def test_words_of_any_script():
    assert split_words("हिन्दी cafe\u0301 猫が") == ["हिन्दी", "café", "猫", "が"]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("size", ["1", "2.5", "", "?"], "number"),
        ("age", ["31", "17", "58", "40", "22", "64"], "number"),
        ("n", ["3", "1", "2", "5", "4"], "ignore"),
        ("n", [str(7 * i) for i in range(60)], "ignore"),
        ("PassengerId", ["892", "17"], "ignore"),
        ("paid", ["892", "17"], "number"),
        ("code", [f"A-{i}x" for i in range(9)], "ignore"),
        ("city", ["New York", "Oslo"] * 3, "category"),
        ("rooms", ["1", "2", "3+"] * 3, "category"),
        ("title", ["late again", "wrong size", "very good", "late again"], "text"),
        ("title", ["很好", "太慢了", "不错"], "text"),
        ("spare", ["", "NA"], "ignore"),
    ],
)
def test_a_columns_values_show_its_kind(name, cells, kind):
    assert guess_kind(name, cells) == kind


def test_a_stray_word_among_numbers_is_missing():
    with pytest.warns(UserWarning, match="its other cells count as missing: 'unknown'"):
        found = encode([{"x": cell} for cell in [*(f"{i}.5" for i in range(30)), "unknown"]])
    assert found["x is missing"].nonzero()[0].tolist() == [30]


def test_a_table_in_python(tmp_path):
    rows = ssvmjax.io.read_table(io.StringIO("size\tcolour\tlabel\n1\tred\ta\n9\tblue\tb\n"))
    labels = [row.pop("label") for row in rows]
    ssvmjax.train_classifier(rows, labels, columns="auto", lam=0.1).save(tmp_path / "model")
    trained = ssvmjax.TrainedModel.load(tmp_path / "model")
    new = [{"size": 8, "colour": None, "more": 1}, {"size": np.nan, "colour": "Red"}]
    assert trained.predict(new) == ["b", "a"]
    with pytest.raises(ValueError, match="example 1 has no column 'colour'"):
        trained.predict([new[0], {"size": 1}])
    with pytest.raises(ValueError, match="example 0 has inf in the column 'size'"):
        trained.predict([{"size": np.inf, "colour": "red"}])
    with pytest.raises(ValueError, match="columns names 'color', but the rows have only"):
        ssvmjax.train_classifier(rows, labels, columns={"color": "text"})


def test_a_data_frame():
    frame = pd.DataFrame({"size": [1.5, None, 9, 8], "coat": ["red", "red", None, "tan"]})
    frame["rooms"] = pd.array([1, None, 3, 3], dtype="Int64")
    trained = ssvmjax.train_classifier(frame, pd.Series(list("aabb")), lam=0.1)
    assert trained.predict(frame[["rooms", "coat", "size"]]) == list("aabb")
    texts = pd.Series(["fine", "dull"], index=[7, 3])
    assert ssvmjax.train_classifier(texts, "ab", lam=0.1).predict(texts) == ["a", "b"]


def test_the_rows_of_read_table_need_no_columns():
    rows = ssvmjax.io.read_table(io.StringIO("size,kind\n1.5,a\n2,a\n8,b\n9.5,b\n"))
    kinds = [row.pop("kind") for row in rows]
    trained = ssvmjax.train_classifier(rows, kinds, lam=0.1)
    assert trained.predict([{"size": "0.5"}, {"size": "11"}]) == ["a", "b"]
