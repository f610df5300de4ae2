"""English and French from the Canadian parliament, with the word links of Och and Ney (2000).

The files are those of the HLT-NAACL 2003 task (Mihalcea and Pedersen); the text was prepared by
Ulrich Germann.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ssvmjax.datasets import download
from ssvmjax.datasets.word_pair_features import word_pair_features

_HOST = "https://raw.githubusercontent.com"
_LINKED = {
    "validation/dev.e": "56a871f16eafc2b44f9ba5942a636e2949baf288f228561f1889d821c04398d0",
    "validation/dev.f": "fb337c8e86297a538ebe533f9d283dc6e186961ab9ca032257bc1c1769f71b6e",
    "validation/dev.wa.nonullalign": (
        "1c04fe099aa83c1ef0fd1044547e34684618f2362e20da8dca3d94cb3b096f74"
    ),
    "testing/test/test.e": "d73d6edcf34615f9f9489d0c234a44eadb3294635d10c9ceb77c22afca46bb39",
    "testing/test/test.f": "7aece2a76346cd3e36a43d6e2958bf08bd22a24469e50c7e21da90fe49e0402d",
    "testing/answers/test.wa.nonullalign": (
        "eedb9a219cb672a79130557fd4a4bc698565078c6a64abe8d9b18c3bb3ec0651"
    ),
}
_UNLINKED = {
    "e": "8f02119a6c8fefc3242fac9f8d793b1a9495a333cbdb980134976fdf85965d70",
    "f": "a2db728a3479cd96815592d9ef7b7e1fef798fe702ae95dd74bc22dc17e02da8",
}
_N_UNLINKED, _N_VALIDATION, _N_TRAIN = 25_000, 37, 100


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SentencePair:
    """A sentence and its translation. English words are rows, and French words are columns.

    Attributes:
        english: the English words.
        french: the French words.
        sure: ``(links, 2)`` the sure links, from 0. A word may have several.
        possible: ``(links, 2)`` the further links that the annotators allowed.
        matching: as many sure links as a matching can hold, as a column or -1 for each row.
        features: ``(rows, columns, features)``; the first is the Dice coefficient.
    """

    english: list[str]
    french: list[str]
    sure: NDArray[np.int32] = dataclasses.field(repr=False)
    possible: NDArray[np.int32] = dataclasses.field(repr=False)
    matching: NDArray[np.int32] = dataclasses.field(repr=False)
    features: NDArray[np.float32] = dataclasses.field(repr=False)


class Alignments(NamedTuple):
    """What `load_hansards` returns: three lists of `SentencePair`."""

    train: list[SentencePair]
    validation: list[SentencePair]
    test: list[SentencePair]


def load_hansards() -> Alignments:
    """Sentence pairs with word links: `train`, `validation` and `test` lists.

    The task's first 100 test pairs are for training and its other 347 for testing; its 37 trial
    pairs are for validation. Each pair has its `english` and `french` words; its `sure` and
    further `possible` links as ``(links, 2)`` arrays; the largest `matching` within the sure links;
    and the `features` of every link, for `ssvmjax.models.matching`.

    The features describe co-occurrence in 25,000 other pairs, which have no links, and the
    words' places and spellings. The first is the Dice coefficient.

    Returns:
        Three lists of `SentencePair`, with the links of Och and Ney (2000).
    """
    texts = [_read_linked(path, checksum) for path, checksum in _LINKED.items()]
    english, french = texts[0] + texts[3], texts[1] + texts[4]
    links: list[dict[str, list[tuple[int, int]]]] = [{"S": [], "P": []} for _ in english]
    for lines, offset in ((texts[2], 0), (texts[5], _N_VALIDATION)):
        for sentence, row, column, kind in lines:
            links[offset + int(sentence) - 1][kind].append((int(row) - 1, int(column) - 1))
    described = word_pair_features(english, french, _read_unlinked("e"), _read_unlinked("f"))
    pairs = []
    for e, f, found, x in zip(english, french, links, described, strict=True):
        sure, possible = (np.array(found[kind], np.int32).reshape(-1, 2) for kind in "SP")
        y = _largest_matching(sure, x[..., 0])
        pairs.append(
            SentencePair(english=e, french=f, sure=sure, possible=possible, matching=y, features=x)
        )
    cut = _N_VALIDATION + _N_TRAIN
    return Alignments(pairs[_N_VALIDATION:cut], pairs[:_N_VALIDATION], pairs[cut:])


def _largest_matching(links: NDArray[np.int32], dice: NDArray[np.float32]) -> NDArray[np.int32]:
    """The most links that are one-to-one and, among those, the ones with the highest Dice."""
    worth = np.zeros(dice.shape)
    worth[tuple(links.T)] = len(dice) + 1 + dice[tuple(links.T)]
    rows, columns = linear_sum_assignment(worth, maximize=True)
    y = np.full(len(dice), -1, np.int32)
    y[rows] = np.where(worth[rows, columns] > 0, columns, -1)
    return y


def _read_linked(path: str, checksum: str) -> list[list[str]]:
    url = f"{_HOST}/felicienveldema/NLP2/99005f9/Project1/{path}"
    return _read_words(download.Source(f"hansards/{path.rpartition('/')[2]}", checksum, (url,)))


def _read_unlinked(side: str) -> list[list[str]]:
    def last_lines(content: bytes) -> bytes:
        """The public copy has the linked sentences in front."""
        return b"".join(content.splitlines(keepends=True)[-_N_UNLINKED:])

    url = f"{_HOST}/pdekker12/nlp2/49ba097/data/combination25000.{side}"
    name = f"hansards/train_25000.{side}.gz"
    return _read_words(download.Source(name, _UNLINKED[side], (url,), True, last_lines))


def _read_words(source: download.Source) -> list[list[str]]:
    return [line.decode().split() for line in download.read(source).splitlines()]
