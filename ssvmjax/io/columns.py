"""What each column of a file of tokens holds: numbers, the word, other features or the label."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ssvmjax.utils.errors import InputError, Option

Sentence: TypeAlias = dict[int, tuple[str, ...]]  # the cells of each token, by its line's number

LABEL_NAME = re.compile(r"(.*[_ -])?(labels?|tags?|class|ner|chunks?|pos|bio|iob)", re.IGNORECASE)
_ENOUGH_SENTENCES = 7  # a file may have fewer labels that stand in runs
_WORD_NAMES = ("word", "words", "token", "tokens", "form")


class Layout(NamedTuple):
    """The places of the columns in a row that has its label.

    Attributes:
        inputs: the columns that make a token, in the order in which templates count them.
        label: the label's column.
        n_ids: how many columns at the start number the tokens or the sentences.
    """

    inputs: tuple[int, ...]
    label: int
    n_ids: int = 0

    @staticmethod
    def plain(n_inputs: int) -> "Layout":
        """The usual layout, with the word first and the label last."""
        return Layout(tuple(range(n_inputs)), n_inputs)

    @property
    def width(self) -> int:
        """How many columns there are."""
        return 1 + max(*self.inputs, self.label)

    def require_inputs(self, size: int) -> None:
        """Refuse a stored layout that does not give a token so many different columns."""
        used = {*self.inputs, self.label}
        are_places = all(type(c) is int and c >= 0 for c in (*used, self.n_ids))
        if not are_places or len(used) != size + 1 or self.n_ids > max(used):
            raise ValueError(f"its layout does not fit its {size} columns")

    def without_ids(self) -> "Layout":
        """The layout of the same rows, less their columns of ids."""
        return Layout(tuple(c - self.n_ids for c in self.inputs), self.label - self.n_ids)

    def split(self, rows: list[tuple[str, ...]]) -> tuple[list[tuple[str, ...]], list[str]]:
        """The tokens of a sentence, and their labels, which are empty if it lacks that column."""
        by_column = list(zip(*rows, strict=True))
        if len(by_column) < self.width:
            by_column.insert(self.label, ("",) * len(rows))
        tokens = zip(*(by_column[column] for column in self.inputs), strict=True)
        return list(tokens), [label.strip() for label in by_column[self.label]]


def are_names(row: Sequence[str]) -> bool:
    """Whether a row has the usual names of both a word's column and a label's."""
    return any(cell.lower() in _WORD_NAMES for cell in row) and any(map(LABEL_NAME.fullmatch, row))


def find_column(option: str, given: str | None, names: Sequence[str], width: int) -> int | None:
    """The column of the ``"word"`` or the ``"label"``: the given one, or the one of that name."""
    names = list(names)
    while len(names) > width and "" in (names[0], names[-1]):  # the table's margins
        names.pop(0 if names[-1] else -1)
    lowered = [name.lower() for name in names[:width]]
    if given is None:
        usual = _WORD_NAMES if option == "word" else ("label", "labels")
        found = [column for column, name in enumerate(lowered) if name in usual]
        return found[0] if len(found) == 1 else None
    if lowered.count(given.lower()) == 1:
        return lowered.index(given.lower())
    if given.isdecimal() and 1 <= int(given) <= width:
        return int(given) - 1
    known = f", or one of the names {', '.join(map(repr, names))}" if names else ""
    advice = "" if names or given.isdecimal() else Option("header", "True", "; a name needs ")
    raise InputError(Option(option, given), f" needs a number from 1 to {width}{known}", advice)


def count_ids(sentences: Sequence[Sentence], *, keep: int, least_steps: int = 2) -> int:
    """How many columns at the start number the tokens or the sentences, beside `keep` others.

    Fewer than `least_steps` pairs of neighbouring tokens are no evidence.
    """
    if sum(len(sentence) - 1 for sentence in sentences) < least_steps:
        return 0
    most = max(len(next(iter(sentences[0].values()))) - keep, 0)
    others = (c for c in range(most) if any(_find_starts(s, c) is None for s in sentences))
    return next(others, most)


def holds_ids(sentences: Sequence[Sentence], column: int) -> bool:
    """Whether a column of a whole file numbers the tokens or the sentences, of more than a few."""
    tokens = {number: row for sentence in sentences for number, row in sentence.items()}
    return len(_find_starts(tokens, column) or ()) >= _ENOUGH_SENTENCES


def split_at_ids(sentences: Sequence[Sentence], n_ids: int) -> list[Sentence]:
    """The sentences, parted further wherever one of the first columns says that another starts."""
    if not n_ids:
        return list(sentences)
    parted: list[Sentence] = []
    for sentence in sentences:
        starts = {0}.union(*(_find_starts(sentence, column) or () for column in range(n_ids)))
        for place, (number, row) in enumerate(sentence.items()):
            parted += [{}] * (place in starts)
            parted[-1][number] = row
    return parted


def _find_starts(tokens: Sentence, column: int) -> list[int] | None:
    """Where a column of ids starts a new sentence; None if it holds something else."""
    cells = [row[column] for row in tokens.values()]
    if not all(cell[-1:].isdigit() for cell in (*cells[:1], *filter(None, cells))):
        return None
    if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        steps = enumerate(itertools.pairwise(map(int, cells)), 1)
        breaks = [place for place, (before, here) in steps if here != before + 1]
        if 2 * len(breaks) < len(cells) and all(int(cells[place]) < 2 for place in breaks):
            return breaks  # it counts the tokens
    # A sentence's id may stand at its first token only.
    ids = [(place, cell) for place, cell in enumerate(cells) if cell]
    starts = [place for (_, before), (place, here) in itertools.pairwise(ids) if here != before]
    is_grouped = len({cell for _, cell in ids}) == len(starts) + 1
    return starts if is_grouped and 2 * len(starts) < len(cells) else None
