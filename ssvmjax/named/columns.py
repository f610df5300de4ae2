"""From the cells of a table to features: scaled numbers, coded categories, and tf-idf of texts.

Model files hold these columns, so what one makes of a cell must never change.
"""

import dataclasses
import functools
import math
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from ssvmjax.io import text, values
from ssvmjax.named.feature_dicts import Entries, Tokens, is_listed, to_composed
from ssvmjax.storage.schema import Record
from ssvmjax.utils import validation
from ssvmjax.utils.errors import InputError, InputTypeError, Option, at_position, prefixing

Kind: TypeAlias = Literal["number", "category", "text", "ignore"]
Cell: TypeAlias = str | float  # stripped text, which may be empty, or a number that Python gave
Features: TypeAlias = dict[str, float]

BARE_TEXT = "text"  # the column of examples that are strings

_MANY_TEXTS = 1000  # among so many, a word that only one of them has is left out
_TO_BLANKS = {code: " " for code in range(128) if not chr(code).isalnum() and chr(code) != "_"}
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A character of a script that has no spaces, and a character of any other word.
UNSPACED_CHARACTER, WORD_CHARACTER = rf"[{_UNSPACED}]\p{{M}}*", rf"[^\W{_UNSPACED}]"


@dataclasses.dataclass(frozen=True)
class Column:
    """A column that gives no features, and the base of those that do."""

    kind: ClassVar[Kind] = "ignore"

    name: str

    @classmethod
    def learn(cls, name: str, cells: Sequence[Cell]) -> Self:
        """The column that has these cells in the training data."""
        return cls(name)

    def read(self, cell: Cell) -> Features:
        """A cell's features."""
        return {}

    def describe(self) -> str:
        """What was learnt, in a few words."""
        return ""


@dataclasses.dataclass(frozen=True)
class Number(Column):
    """``(value - mean) / scale``. A missing value is the mean, and has a feature of its own.

    Attributes:
        decimal_mark: the one that the training cells showed; None if they showed neither.
        strays: cells of the training data that were no numbers, and that count as missing.
    """

    kind = "number"

    mean: float
    scale: float
    decimal_mark: str | None
    strays: Sequence[str]

    def __post_init__(self) -> None:
        validation.number("scale", self.scale)
        validation.number("mean", abs(self.mean), allow_zero=True)

    @classmethod
    def learn(cls, name: str, cells: Sequence[Cell]) -> Self:
        written = (cell for cell in set(cells) if isinstance(cell, str))
        readings = {c: values.read_number(c) for c in written if not values.is_missing(c)}
        shown = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
        strays = sorted(cell for cell, reading in readings.items() if not reading)
        unscaled = cls(name, 0.0, 1.0, shown.pop() if len(shown) == 1 else None, strays)
        parsed: dict[Cell, float | None] = {}
        for row, cell in enumerate(cells):
            if cell not in parsed:
                with prefixing(at_position(row), ": "):
                    parsed[cell] = unscaled._parse(cell)
        found = np.array([v for v in map(parsed.get, cells) if v is not None] or [0.0])
        unit = np.abs(found).max() or 1.0  # so that no square overflows
        mean, scale = unit * (found / unit).mean(), unit * (found / unit).std()
        return dataclasses.replace(unscaled, mean=float(mean), scale=float(scale or unit))

    def read(self, cell: Cell) -> Features:
        if (value := self._parse(cell)) is None:
            return {f"{self.name} is missing": 1.0}
        return {self.name: (value - self.mean) / self.scale}

    def describe(self) -> str:
        return f"mean {self.mean:.6g}, standard deviation {self.scale:.6g}"

    def _parse(self, cell: Cell) -> float | None:
        if not isinstance(cell, str):
            return float(cell)
        if self.decimal_mark != "," and cell.replace(".", "", 1).isdecimal() and len(cell) < 99:
            return float(cell)  # as most cells are
        if values.is_missing(cell) or cell in self.strays:
            return None
        reading = values.read_number(cell)
        if self.decimal_mark in reading:
            return reading[self.decimal_mark]
        if len(reading) == 1 or (reading and "," not in cell):
            return next(iter(reading.values()))
        fault = f"the column {self.name!r} has {text.quote(cell)}"
        if not reading:
            raise ValueError(f"{fault}, but holds numbers")
        raise ValueError(
            f"{fault}, which may be {reading['.']:g} or {reading[',']:g}. Write its numbers with a "
            "decimal point, and with no comma"
        )


@dataclasses.dataclass(frozen=True)
class Category(Column):
    """A feature for each of the `values`. A missing cell has the value ``""``."""

    kind = "category"

    values: Sequence[str]

    @classmethod
    def learn(cls, name: str, cells: Sequence[Cell]) -> Self:
        return cls(name, sorted(set(map(_spell, set(cells)))))

    def read(self, cell: Cell) -> Features:
        value = _spell(cell)
        value = self._spellings.get(value) or self._spellings.get(value.casefold(), value)
        return {f"{self.name}={value}" if value else f"{self.name} is missing": 1.0}

    def describe(self) -> str:
        return f"{len(self.values):,} values"

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        """Letter case counts only where it tells two of the values apart."""
        return {value.casefold(): value for value in self.values} | {v: v for v in self.values}


@dataclasses.dataclass(frozen=True)
class Text(Column):
    """``(1 + log count) idf`` for each word, scaled to length 1 (Salton and Buckley 1988).

    ``idf = 1 + log((1 + n_texts) / (1 + texts that have the word))``.

    Attributes:
        n_texts: how many texts training had.
        frequencies: how many of those had each word.
    """

    kind = "text"

    n_texts: int
    frequencies: Mapping[str, int]

    def __post_init__(self) -> None:
        if not all(0 < count <= self.n_texts for count in self.frequencies.values()):
            raise ValueError(f"the counts of the words in {self.name!r} are impossible")

    @classmethod
    def learn(cls, name: str, cells: Sequence[Cell]) -> Self:
        counts = Counter[str]()
        for cell in cells:
            counts.update(set(split_words(cell)))
        least = 2 if len(cells) >= _MANY_TEXTS else 1
        return cls(name, len(cells), {w: n for w, n in sorted(counts.items()) if n >= least})

    def read(self, cell: Cell) -> Features:
        idf, counts, prefix = self._idf, Counter(split_words(cell)), f"{self.name}:"
        words = [word for word in counts if word in idf]
        weights = [idf[w] * (1 + math.log(n)) if (n := counts[w]) > 1 else idf[w] for w in words]
        length = math.hypot(*weights)
        return {prefix + word: v / length for word, v in zip(words, weights, strict=True)}

    def describe(self) -> str:
        return f"tf-idf of {len(self.frequencies):,} words"

    @functools.cached_property
    def _idf(self) -> dict[str, float]:
        total = 1 + self.n_texts
        return {word: 1 + math.log(total / (1 + n)) for word, n in self.frequencies.items()}


KINDS: dict[str, type[Column]] = {cls.kind: cls for cls in (Number, Category, Text, Column)}


@dataclasses.dataclass(frozen=True)
class Columns:
    """All the columns of a table but the label's."""

    all: Sequence[Column]

    @classmethod
    def from_stored(cls, stored: Iterable[Record]) -> Self:
        """The columns that `to_stored` described."""
        return cls([KINDS[fields.pop("kind")](**fields) for fields in map(dict, stored)])

    def to_stored(self) -> list[Record]:
        """The columns as a model file holds them."""
        return [
            {"kind": column.kind}
            | {field.name: getattr(column, field.name) for field in dataclasses.fields(column)}
            for column in self.all
        ]

    @functools.cached_property
    def used(self) -> list[Column]:
        """The columns that give features."""
        return [column for column in self.all if column.kind != "ignore"]

    def apply(self, rows: Tokens) -> Entries:
        """The features of some rows. A row is a dict or, where one text is read, that text."""
        entries, used = Entries([], [0], {}), self.used
        assert is_listed(rows)
        for position, row in enumerate(rows):
            if isinstance(row, str) and [column.kind for column in used] == ["text"]:
                row = {used[0].name: row}
            cells = take_cells(row, [column.name for column in used], position)
            features: Features = {}
            with prefixing(at_position(position), ": "):
                for column, cell in zip(used, cells, strict=True):
                    features |= column.read(cell)
            entries.values.update(enumerate(features.values(), len(entries.names)))
            entries.names.extend(features)
            entries.starts.append(len(entries.names))
        return entries


def take_cells(row: object, names: Sequence[str], position: int) -> list[Cell]:
    """A row's cells in these columns."""
    place = at_position(position)
    if not isinstance(row, Mapping):
        raise InputTypeError(
            place, f" is a {type(row).__name__}, but must be a dict with the columns {names}"
        )
    cells: list[Cell] = []
    for name in names:
        if name not in row:
            raise InputError(place, f" has no column {name!r}. For a missing value, give None")
        cell = row[name]
        if isinstance(cell, str):
            cells.append(cell.strip())
        elif cell is None or type(cell).__name__ in ("NAType", "NaTType"):  # those of pandas
            cells.append("")
        elif isinstance(cell, bool | np.bool_):
            cells.append(str(cell))
        elif isinstance(cell, numbers.Real) and not math.isinf(cell):
            cells.append("" if math.isnan(cell) else float(cell))
        else:
            advice = Option(
                "columns", f"{{{name!r}: 'ignore'}}", before=". To train without it, pass "
            )
            fault = (
                f" has {cell!r} in the column {name!r}, but a cell is a string or a finite number"
            )
            raise InputError(place, fault, advice)
    return cells


def split_words(cell: Cell) -> list[str]:
    """A text's runs of letters and digits, in lower case. Chinese and the like go by characters.

    >>> split_words("It's 5 o'clock, Zoë!")
    ['it', 's', '5', 'o', 'clock', 'zoë']
    """
    content = _spell(cell).casefold()
    if content.isascii():
        return content.translate(_TO_BLANKS).split()
    words: list[str] = _compile_words().findall(content)
    return words


@functools.cache
def _compile_words() -> Any:
    import regex  # late, as only text beyond ASCII needs it

    # Unlike in `re`, a word's characters include the vowel signs of Hindi and the like.
    return regex.compile(rf"(?![\p{{M}}\p{{Cf}}]){WORD_CHARACTER}+|{UNSPACED_CHARACTER}|\p{{So}}")


def _spell(cell: Cell) -> str:
    """A cell as text, whether a file or Python gave it."""
    if not isinstance(cell, str):
        return str(int(cell) if cell.is_integer() else cell)
    return "" if values.is_missing(cell) else to_composed(cell)
