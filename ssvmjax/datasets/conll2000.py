"""The CoNLL-2000 chunking task of Tjong Kim Sang and Buchholz (2000)."""

import io
import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.datasets import download
from ssvmjax.datasets.dataset import Dataset
from ssvmjax.io import read_conll
from ssvmjax.utils import validation

_ORIGIN = "https://www.clips.uantwerpen.be/conll2000/chunking"
TRAIN = download.Source(
    "conll2000/train.txt.gz",
    "82033cd7a72b209923a98007793e8f9de3abc1c8b79d646c50648eb949b87cea",
    (f"{_ORIGIN}/train.txt.gz",),
)
TEST = download.Source(
    "conll2000/test.txt.gz",
    "73b7b1e565fa75a1e22fe52ecdf41b6624d6f59dacb591d44252bf4d692b1628",
    (f"{_ORIGIN}/test.txt.gz",),
)

# A template is a column (0: word, 1: part of speech), a first offset, and a number of tokens.
_TEMPLATES = (
    *((0, start, 1) for start in range(-2, 3)),
    (0, -1, 2),
    (0, 0, 2),
    *((1, start, width) for width in (1, 2, 3) for start in range(-2, 4 - width)),
    (0, 0, 0),
)
_REACH = 2  # the furthest offset


def load_conll2000(*, min_count: int = 3) -> Dataset:
    """Sentences as sparse ``(tokens, features)`` indicator matrices, with IOB2 chunk tags.

    A token's features are the words at offsets -2 to 2 and the two word bigrams that hold it; the
    parts of speech at -2 to 2 with their bigrams and trigrams; and a constant. The test data
    has one tag, ``I-LST``, that the training data lacks.

    Args:
        min_count: keep the features that the training data shows at least this often.

    Returns:
        A `Dataset` in the split of Tjong Kim Sang and Buchholz (2000).
    """
    min_count = validation.integer("min_count", min_count)
    train, test = (read_conll(io.BytesIO(download.read(source))) for source in (TRAIN, TEST))
    tokens = list(itertools.chain.from_iterable(train + test))
    words, parts_of_speech, tags = ([token[column] for token in tokens] for column in range(3))
    lengths = [len(sentence) for sentence in train + test]
    n_train = sum(lengths[: len(train)])
    views = _apply_templates([words, parts_of_speech], lengths)
    columns, n_features = _number_features(views, n_train, min_count)
    train_tags = set(tags[:n_train])
    names = (*sorted(train_tags), *sorted(set(tags) - train_tags))
    labels = np.array([names.index(tag) for tag in tags], np.int32)
    cuts = np.cumsum(lengths[:-1])
    xs = [_build_matrix(rows, n_features) for rows in np.split(columns, cuts)]
    ys = [y.copy() for y in np.split(labels, cuts)]
    return Dataset(
        x_train=xs[: len(train)],
        y_train=ys[: len(train)],
        x_test=xs[len(train) :],
        y_test=ys[len(train) :],
        n_features=n_features,
        n_labels=len(train_tags),
        label_names=names,
    )


def _apply_templates(texts: Sequence[list[str]], lengths: list[int]) -> list[NDArray[np.int64]]:
    """For each template, a number for what it sees at each token."""
    sentences = np.repeat(np.arange(len(lengths)), lengths)
    places = np.arange(len(sentences)) + _REACH * (sentences + 1)
    # The sentences lie in one row, with 0 for "past the end" between them.
    padded = np.zeros((len(texts), places[-1] + _REACH + 1), np.int64)
    for row, text in zip(padded, texts, strict=True):
        codes = {word: code for code, word in enumerate(dict.fromkeys(text), 1)}
        row[places] = [codes[word] for word in text]
    radix, views = padded.max() + 1, []
    for column, start, width in _TEMPLATES:
        view = np.zeros_like(places)
        for offset in range(start, start + width):
            view = view * radix + padded[column, places + offset]
        views.append(view)
    return views


def _number_features(
    views: list[NDArray[np.int64]], n_train: int, min_count: int
) -> tuple[NDArray[np.int32], int]:
    """The sorted ``(tokens, templates)`` columns, -1 for a rare feature, and how many there are.

    Features are numbered in the order in which the training tokens first show them.
    """
    shape = len(views[0]), len(views)
    firsts, kept = np.empty(shape, np.int64), np.empty(shape, bool)
    for template, view in enumerate(views):
        _, first, feature = np.unique(view, return_index=True, return_inverse=True)
        counts = np.bincount(feature[:n_train], minlength=len(first))
        firsts[:, template] = first[feature] * len(views) + template
        kept[:, template] = counts[feature] >= min_count
    is_first = kept.ravel() & (firsts.ravel() == np.arange(firsts.size))
    numbers = np.cumsum(is_first, dtype=np.int32) - 1
    return np.sort(np.where(kept, numbers[firsts], -1), axis=1), int(is_first.sum())


def _build_matrix(rows: NDArray[np.int32], n_features: int) -> scipy.sparse.csr_array:
    kept = rows >= 0
    starts = np.append(0, kept.sum(axis=1)).cumsum(dtype=np.int32)
    values = np.ones(starts[-1], np.float32)
    return scipy.sparse.csr_array((values, rows[kept], starts), shape=(len(rows), n_features))
