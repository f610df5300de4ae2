"""Features of a link between two words, after Taskar, Lacoste-Julien and Klein (2005).

Shapes: R words in a sentence, C in its translation, V distinct words on one side.
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_Text: TypeAlias = Sequence[Sequence[str]]

_SHORT = 3  # letters


class _Side(NamedTuple):
    """The V words of one language's sentences, in lower case, and what the corpus says of them."""

    numbers: dict[str, int]
    occurs: csr_array  # (corpus pairs, V), sparse
    spellings: NDArray[np.str_]  # without accents


def word_pair_features(
    sentences: _Text, translations: _Text, corpus: _Text, corpus_translations: _Text
) -> list[NDArray[np.float32]]:
    """``(R, C, features)`` for each sentence and its translation, mostly from 0 to 1.

    The first feature is the Dice coefficient of the two words over the pairs of the corpus.
    """
    left, right = _index_words(sentences, corpus), _index_words(translations, corpus_translations)
    dice, counts = _dice(left.occurs, right.occurs), [s.occurs.sum(axis=0) for s in (left, right)]
    bigrams = [[_bigrams(word) for word in side.spellings.tolist()] for side in (left, right)]
    numbers = _number_items(bigram for side in bigrams for word in side for bigram in word)
    alike = _dice(*(_incidence(side, numbers).T for side in bigrams))

    def pair_features(sentence: Sequence[str], translation: Sequence[str]) -> NDArray[np.float32]:
        i, j = np.ix_(
            [left.numbers[word.lower()] for word in sentence],
            [right.numbers[word.lower()] for word in translation],
        )
        e, f = left.spellings[i], right.spellings[j]
        rarity = np.abs(np.log1p(counts[0][i]) - np.log1p(counts[1][j])) / np.log1p(len(corpus))
        short = [np.strings.str_len(words) <= _SHORT for words in (e, f)]
        marks = [~np.strings.isalnum(words) & its for words, its in zip((e, f), short, strict=True)]
        spelling = [e == f, np.where(short[0] | short[1], 0, alike[i, j])]
        kinds = [short[0] & short[1], short[0] != short[1]]
        kinds += [marks[0] & marks[1], marks[0] != marks[1]]
        words = [rarity, *spelling, *kinds]
        return np.stack([*_context_features(dice[i, j]), *words], axis=-1, dtype=np.float32)

    return [pair_features(*pair) for pair in zip(sentences, translations, strict=True)]


def _context_features(dice: NDArray[np.floating]) -> list[NDArray[np.floating]]:
    """``(R, C)`` each: Dice, its standing among rivals, the neighbours' Dice, and the places."""
    rows, columns = np.indices(dice.shape)
    distance = np.abs((rows + 0.5) / dice.shape[0] - (columns + 0.5) / dice.shape[1])
    in_row, in_column = (dice / np.maximum(dice.max(a, keepdims=True), 1e-9) for a in (1, 0))
    standing = in_row * in_column
    around = np.pad(standing, 1)
    before, after = around[:-2, :-2], around[2:, 2:]
    swapped = np.maximum(around[:-2, 2:], around[2:, :-2])  # French adjectives follow their noun
    own = [dice, np.sqrt(dice), dice * (1 - distance), in_row, in_column, standing]
    neighbours = [before, after, before * after, swapped]
    return [*own, *neighbours, distance, distance**2, np.sqrt(distance)]


def _index_words(sentences: _Text, corpus: _Text) -> _Side:
    numbers = _number_items(word.lower() for sentence in sentences for word in sentence)
    plain = [unicodedata.normalize("NFKD", w).encode("ascii", "ignore").decode() for w in numbers]
    occurs = _incidence([map(str.lower, sentence) for sentence in corpus], numbers)
    return _Side(numbers, occurs, np.array([p or w for p, w in zip(plain, numbers, strict=True)]))


def _number_items(items: Iterable[str]) -> dict[str, int]:
    return {item: number for number, item in enumerate(dict.fromkeys(items))}


def _bigrams(word: str) -> list[str]:
    return [f" {word} "[start : start + 2] for start in range(len(word) + 1)]


def _incidence(groups: Sequence[Iterable[str]], numbers: Mapping[str, int]) -> csr_array:
    """A sparse matrix with a 1 where a group holds a numbered item."""
    rows = [{numbers[item] for item in group if item in numbers} for group in groups]
    columns, starts = [item for row in rows for item in row], np.cumsum([0, *map(len, rows)])
    ones = np.ones(len(columns), np.float32)
    return csr_array((ones, columns, starts), shape=(len(rows), len(numbers)))


def _dice(left: csr_array, right: csr_array) -> NDArray[np.floating]:
    """For each column of one 0/1 matrix and each of another: twice their overlap over their sum."""
    sums = left.sum(axis=0)[:, None] + right.sum(axis=0)[None, :]
    dice: NDArray[np.floating] = 2 * (left.T @ right).toarray() / np.maximum(sums, 1)
    return dice
