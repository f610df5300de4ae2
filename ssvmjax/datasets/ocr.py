"""Handwritten words, collected by Rob Kassel and prepared by Taskar, Guestrin and Koller (2003)."""

import io
import string
from collections.abc import Iterable

import numpy as np

from ssvmjax.datasets import download
from ssvmjax.datasets.dataset import Dataset
from ssvmjax.utils import validation

SOURCE = download.Source(
    "ocr/letter.data.gz",
    "535363d0b7bc34246b1f8731719540f526b6807b12dda5d430d011d160bc7882",
    (
        "https://ai.stanford.edu/~btaskar/ocr/letter.data.gz",
        "http://www.seas.upenn.edu/~taskar/ocr/letter.data.gz",
    ),
)
_FOLDS, _PIXELS = 10, 128


def load_ocr(
    *, test_folds: Iterable[int] = (0,), train_folds: Iterable[int] | None = None
) -> Dataset:
    """The OCR words: each input is ``(letters, 128)`` pixels (16 by 8), each output its letters.

    Args:
        test_folds: which of the folds 0 to 9 to test on.
        train_folds: which to train on; by default all the others.

    Returns:
        A `Dataset` of the words of Taskar, Guestrin and Koller (2003).
    """
    test = set(validation.labels(list(test_folds), _FOLDS, item="test_folds entry").tolist())
    train = set(range(_FOLDS)) - test
    if train_folds is not None:
        train = set(validation.labels(list(train_folds), _FOLDS, item="train_folds entry").tolist())
    if train & test:
        raise ValueError(f"fold {min(train & test)} is in both train_folds and test_folds")

    # The columns are: id, letter, next id, word id, position, fold, and then the pixels.
    table = np.loadtxt(
        io.StringIO(download.read(SOURCE).decode("ascii")),
        dtype=np.int32,
        usecols=(1, 4, 5, *range(6, 6 + _PIXELS)),
        converters={1: string.ascii_lowercase.index},
    )
    words = np.split(table, np.flatnonzero(table[:, 1] == 1)[1:])
    train_words, test_words = ([w for w in words if w[0, 2] in folds] for folds in (train, test))
    return Dataset(
        x_train=[word[:, 3:].astype(np.float32) for word in train_words],
        y_train=[word[:, 0].copy() for word in train_words],
        x_test=[word[:, 3:].astype(np.float32) for word in test_words],
        y_test=[word[:, 0].copy() for word in test_words],
        n_features=_PIXELS,
        n_labels=len(string.ascii_lowercase),
        label_names=tuple(string.ascii_lowercase),
    )
