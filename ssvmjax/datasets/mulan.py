"""Two multi-label sets from Mulan: scene (Boutell et al. 2004), yeast (Elisseeff, Weston 2001)."""

import re
from typing import Literal

import numpy as np

from ssvmjax.datasets import download
from ssvmjax.datasets.dataset import Dataset

_ORIGIN = "https://raw.githubusercontent.com/tsoumakas/mulan/43f6389/data/multi-label"
_CHECKSUMS = {
    "scene": {
        "train": "b53ba93bdf412de922e3960389bcee24744fa3e872ce610511fc1d750888b64d",
        "test": "ea38d20296b3ff7e220f477a3b802a9bcb2d768881fe6ee163efbc97ea527a42",
    },
    "yeast": {
        "train": "e759dc991ff54694a4ff9c4314f3be0d6fd2b1994a4b563f57e416394c6aebbd",
        "test": "4aaac102bff9669a765bf0b378602e5cc8c3b181048282e2f003117b496d552a",
    },
}


def load_multilabel(name: Literal["scene", "yeast"]) -> Dataset:
    """A table of features and a table of 0/1 labels, in the published split.

    Args:
        name: ``"scene"`` has 1,211 and 1,196 photographs, with 294 features and 6 labels, in
            an order that follows the labels. ``"yeast"`` has 1,500 and 917 genes, with 103
            features and 14 labels.

    Returns:
        A `Dataset`: scene of Boutell et al. (2004), or yeast of Elisseeff and Weston (2001).
    """
    if name not in tuple(_CHECKSUMS):
        raise ValueError(f"name must be one of {list(_CHECKSUMS)}, not {name!r}")
    x_train, y_train, labels = _read_arff(name, "train")
    x_test, y_test, _ = _read_arff(name, "test")
    return Dataset(
        x_train=x_train,
        y_train=y_train,
        x_test=x_test,
        y_test=y_test,
        n_features=x_train.shape[1],
        n_labels=len(labels),
        label_names=labels,
    )


def _read_arff(name: str, split: str) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The features, the labels and their names, from an ARFF file that has the labels last."""
    file = f"{name}-{split}.arff"
    urls = (f"{_ORIGIN}/{name}/{file}",)
    checksum = _CHECKSUMS[name][split]
    source = download.Source(f"multilabel/{file}.gz", checksum, urls, plain_origin=True)
    header, _, rows = download.read(source).decode("ascii").partition("@data")
    labels = tuple(re.findall(r"@attribute (\S+) \{0,1\}", header))
    x, y = np.hsplit(np.loadtxt(rows.split(), np.float32, delimiter=","), [-len(labels)])
    return x.copy(), y.astype(np.int32), labels
