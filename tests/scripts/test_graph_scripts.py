"""The loaders of the graph examples, and their quick modes."""

import re

import matplotlib.image
import numpy as np
import pytest

import ssvmjax


def table(text):
    """The numbers in each row of a printed table, by the row's name."""
    rows = re.findall(r"^\| ([^|]+) \|(.*)\|$", text, re.MULTILINE)
    return {name: list(map(float, re.findall(r"\d+\.\d+", cells))) for name, cells in rows}


@pytest.mark.parametrize(
    ("name", "counts", "labels_each"),
    [("scene", (1211, 1196, 294, 6), 1.074), ("yeast", (1500, 917, 103, 14), 4.237)],
)
def test_multilabel_sets_have_the_published_counts(real_data, name, counts, labels_each):
    real_data(f"multilabel/{name}-train.arff.gz")
    data = ssvmjax.datasets.load_multilabel(name)
    assert (len(data.x_train), len(data.x_test), data.n_features, data.n_labels) == counts
    ys = np.concatenate([data.y_train, data.y_test])
    assert ys.sum(axis=1).mean() == pytest.approx(labels_each, abs=1e-3)


def test_edges_help_to_segment_horses(real_data, run_script, tmp_path):
    real_data("weizmann_horses/horses_128.npz")
    data = ssvmjax.datasets.load_weizmann_horses()
    masks = data.y_train + data.y_test
    assert (len(masks), sum(mask.size for mask in masks)) == (327, 4_147_200)
    rows = table(run_script("examples.horses", "--quick", "--output", tmp_path / "horses.png"))
    assert (np.array(rows["graph cut"]) > rows["no edges"]).all()
    assert rows["graph cut"][1] > 60
    assert matplotlib.image.imread(tmp_path / "horses.png").std() > 0.1


def test_edges_help_to_label_scenes(real_data, run_script, tmp_path):
    real_data("multilabel/scene-train.arff.gz")
    rows = table(run_script("examples.multilabel", "--quick", "--output", tmp_path / "scene.png"))
    assert rows["full"][-2] > rows["independent"][-2] + 5
    assert matplotlib.image.imread(tmp_path / "scene.png").std() > 0.1
