"""A table with an example in each row: CSV, TSV, or columns parted by blanks.

Unlike `cells.Table`, which reads tokens, this keeps each row's text exactly as it came.
"""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ssvmjax.io import text, values
from ssvmjax.io.cells import SEP_LINE
from ssvmjax.utils.errors import InputError, Option

BLANKS = " "  # as a separator, any run of spaces and tabs
SEPARATORS = ("\t", ",", ";", "|", BLANKS)
LABEL_NAME = re.compile(r"labels?|class|target", re.IGNORECASE)

_SAMPLE = 50  # rows that show the separator and the header
_MOST_TITLES = 10  # rows above the table
_ENDS = "\r\n"


class Row(NamedTuple):
    """A line, or the lines that a quoted cell joins. A row that holds nothing has no `cells`."""

    number: int
    text: str
    cells: list[str]


class TableRow(dict[str, str]):
    """A row's cells by their columns' names. Its type tells it from a feature dict."""


class Sheet(NamedTuple):
    """A table whose top has been read.

    Attributes:
        separator: what parts its cells.
        names: the name of each column. One that the header does not name is ``column 3``.
        titles: the rows above the table.
        header: the row of the names, if there is one.
        rows: the rest, to be read once. Each has no cells, or one for each name.
    """

    separator: str
    names: list[str]
    titles: list[Row]
    header: Row | None
    rows: Iterator[Row]


def read_table(
    path: text.File,
    *,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8-sig",
) -> list[dict[str, str]]:
    """The rows of a CSV or TSV file, each a dict of its cells by their columns' names.

    Empty rows, a title above the table and the blanks around a cell are left out. Cells stay
    strings, and ``ssvmjax.train_classifier(rows, labels)`` finds out what each column holds.

    Args:
        path: the file.
        separator: the character between two cells, where a space stands for any blanks. By default
            it is the one of tab, comma, semicolon, bar and blanks that gives the rows one width.
        header: whether the first row names the columns. By default it does if it is unlike the
            rows below it. Without a header, the names are ``column 1``, ``column 2`` and so on.
        encoding: the encoding of the text.

    >>> import io, ssvmjax.io
    >>> ssvmjax.io.read_table(io.StringIO("size;label\\n1,5;small\\n"))
    [{'size': '1,5', 'label': 'small'}]
    """
    with text.open_whole_lines(path, encoding) as lines:
        sheet = open_sheet(lines, separator, header)
        filled = (row.cells for row in sheet.rows if row.cells)
        return [TableRow(zip(sheet.names, cells, strict=True)) for cells in filled]


def open_sheet(
    lines: text.Lines, separator: str | None, header: bool | None, known_name: str | None = None
) -> Sheet:
    """A table of which nothing is known but, perhaps, the name of one column."""
    source, samples = _Source(lines), {}
    for mark in source.list_separators(separator):
        filled = (row for row in source.look_ahead(mark) if row.cells)
        samples[mark] = list(itertools.islice(filled, _SAMPLE))
    mark = max(samples, key=lambda mark: _judge_separator(mark, samples[mark], known_name))
    if not (sample := samples[mark]):
        next((row for row in source.read(mark) if row.cells), None)  # which names a broken quote
        raise ValueError("it holds no examples")
    named = [row for row in sample[:_MOST_TITLES] if _has_name(row, known_name)]
    if named and header is not False:
        return source.open(mark, named[0], has_header=True)
    width = _find_width(sample)
    top = list(itertools.dropwhile(lambda row: _is_title(row, width), sample)) or sample
    if header is None:
        header = _is_header(top[0].cells, [row.cells for row in top[1:] if len(row.cells) == width])
    return source.open(mark, top[0], has_header=header)


def find_sheet(
    lines: text.Lines,
    separator: str | None,
    usual: str,
    is_first: Callable[[list[str]], bool],
    *,
    has_header: bool,
) -> Sheet | None:
    """The table whose first row's cells pass a test, without waiting for any later line.

    The `usual` separator is tried first.
    """
    source = _Source(lines)
    marks = sorted(source.list_separators(separator), key=lambda mark: mark != usual)
    readers = [(row for row in source.look_ahead(mark) if row.cells) for mark in marks]
    for rows in itertools.islice(itertools.zip_longest(*readers), _MOST_TITLES):
        for mark, row in zip(marks, rows, strict=True):
            if row is not None and is_first(row.cells):
                return source.open(mark, row, has_header=has_header)
    return None


def find_name(names: Sequence[str], wanted: str) -> int | None:
    """The column of this name or else, but for letter case and blanks, the only such one."""
    if wanted in names:
        return names.index(wanted)
    found = [column for column, name in enumerate(names) if _fold(name) == _fold(wanted)]
    return found[0] if len(found) == 1 else None


def name_columns(cells: Iterable[str]) -> list[str]:
    """The names in a header's cells, with one for each cell that is empty."""
    return [cell or f"column {number}" for number, cell in enumerate(cells, 1)]


def write_cell(cell: str, separator: str) -> str:
    """A cell, in quotes if it needs them."""
    if any(mark in cell for mark in (separator, '"', *_ENDS)):
        return '"' + cell.replace('"', '""') + '"'
    return cell


class _Source:
    """A file's lines, of which the first can be read again with another separator."""

    def __init__(self, lines: text.Lines) -> None:
        self._lines, self._seen = lines, list(itertools.islice(lines, 1))
        first = self._seen[0][1].strip("\ufeff\r\n") if self._seen else ""
        self._declared = SEP_LINE.fullmatch(first)

    def list_separators(self, given: str | None) -> Sequence[str]:
        given = "\t" if given in (r"\t", "tab") else given
        if given is not None and (len(given) != 1 or given in '"\r\n'):
            raise InputError(Option("separator"), f" must be one character, not {given!r}")
        if given is None and self._declared:
            return [self._declared[1]]
        return SEPARATORS if given is None else [given]

    def look_ahead(self, separator: str) -> Iterator[Row]:
        """The rows up to the first that this separator cannot read."""
        try:
            for row in _read_rows(self._replay(), separator):
                if row.number > 1 or not self._declared:
                    yield row
        except _QuoteError:
            return

    def read(self, separator: str) -> Iterator[Row]:
        return _read_rows(itertools.chain(self._seen, self._lines), separator)

    def open(self, separator: str, first: Row, *, has_header: bool) -> Sheet:
        rows = self.read(separator)
        titles = list(itertools.takewhile(lambda row: row.number != first.number, rows))
        names = name_columns(first.cells if has_header else [""] * len(first.cells))
        if (repeated := Counter(names).most_common(1)[0])[1] > 1:
            raise ValueError(f"line {first.number} names two columns {text.quote(repeated[0])}")
        rows = _require_width(rows if has_header else itertools.chain([first], rows), first)
        return Sheet(separator, names, titles, first if has_header else None, rows)

    def _replay(self) -> text.Lines:
        for place in itertools.count():
            if place == len(self._seen):
                self._seen.extend(itertools.islice(self._lines, 1))
            if place == len(self._seen):
                return
            yield self._seen[place]


class _QuoteError(ValueError):
    """A quoted cell does not end as it should."""


def _read_rows(lines: text.Lines, separator: str) -> Iterator[Row]:
    again = deque[tuple[int, str]]()  # lines that a stray quote had seemed to join
    width = 0  # of the row before

    def take() -> tuple[int, str] | None:
        return again.popleft() if again else next(lines, None)

    while first := take():
        (number, line), taken = first, [first]
        content = line.lstrip("\ufeff").rstrip(_ENDS)
        cells = text.split_fields(content) if separator == BLANKS else content.split(separator)
        if '"' in line:
            try:
                cells = _read_quoted(taken, take, separator, width)
            except csv.Error as error:
                if separator != "\t":  # between tabs, most writers leave quotes as they are
                    raise _QuoteError(
                        f"line {number} opens a quote that does not close at the end of its cell. "
                        "If the quote is part of the text, double it and put the cell in quotes"
                    ) from error
                again.extendleft(reversed(taken[1:]))
                del taken[1:]
        cells = [cell.strip() for cell in cells]
        width = len(cells) if any(cells) else width
        yield Row(number, "".join(line for _, line in taken), cells if any(cells) else [])


def _read_quoted(
    taken: list[tuple[int, str]],
    take: Callable[[], tuple[int, str] | None],
    separator: str,
    width: int,
) -> list[str]:
    """The cells of a row with quotes. `taken` has its first line, and gains any others."""
    first = taken[0][1].lstrip("\ufeff")
    n_tabs = first.count("\t")
    may_be_whole = separator == "\t" and n_tabs > 0 and width in (0, n_tabs + 1)

    def feed() -> Iterator[str]:
        yield first.strip() if separator == BLANKS else first
        while following := take():
            taken.append(following)
            if may_be_whole and following[1].count("\t") == n_tabs:
                return  # that is a row of its own
            yield following[1]

    limit = csv.field_size_limit(text.MAX_LINE)
    try:
        return next(csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True))
    finally:
        csv.field_size_limit(limit)


def _require_width(rows: Iterable[Row], first: Row) -> Iterator[Row]:
    width = len(first.cells)
    for row in rows:
        if row.cells and (len(row.cells) < width or any(row.cells[width:])):
            advice = ". Put a cell that holds the separator in quotes" * (len(row.cells) > width)
            raise ValueError(
                f"line {row.number} has {len(row.cells)} cell{'s' * (len(row.cells) > 1)}, but "
                f"line {first.number} has {width}{advice}"
            )
        del row.cells[width:]
        yield row


def _judge_separator(mark: str, sample: list[Row], known_name: str | None) -> tuple[float, ...]:
    """Higher for a separator that finds the name, and that gives more rows one width above 1."""
    if (width := _find_width(sample)) < 2:
        return (False, 0, 0) if mark != "," else (False, 0.5, 0)  # the table may be one column
    rows = list(itertools.dropwhile(lambda row: _is_title(row, width), sample)) or sample
    has_name = any(_has_name(row, known_name) for row in rows[:_MOST_TITLES])
    share = sum(len(row.cells) == width for row in rows) / len(rows)
    is_whole = len(rows) == len(sample)
    # Blanks and commas occur within cells too, so they give way to another mark that does as well.
    if mark == BLANKS:
        return has_name, share - 0.4, 0
    return has_name, share - 0.01 * (not is_whole) + 0.01 * (share > 0.5), mark != ","


def _find_width(sample: list[Row]) -> int:
    """The most common number of cells; on a tie, the greater."""
    counts = Counter(len(row.cells) for row in sample)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _has_name(row: Row, name: str | None) -> bool:
    return name is not None and len(row.cells) > 1 and find_name(row.cells, name) is not None


def _is_title(row: Row, width: int) -> bool:
    """Whether a row above a table is a comment, or one cell with nothing beside it."""
    is_alone = sum(map(bool, row.cells)) == 1 and (len(row.cells) < width or width > 2)
    is_comment = row.cells[0].startswith("#") and len(row.cells) != width
    return is_alone or is_comment


def _is_header(first: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row's cells are unlike those below them."""
    if any(map(LABEL_NAME.fullmatch, first)):
        return True
    if len(first) > 2 and [c for c in first if c] == list(map(str, range(sum(map(bool, first))))):
        return True  # as pandas names the columns of a matrix
    by_type, by_value = [], []
    for top, cells in zip(first, zip(*rows, strict=True), strict=False):
        filled = [cell for cell in cells if not values.is_missing(cell)]
        if values.is_missing(top) or not filled:
            continue
        if all(map(values.read_number, filled)):
            by_type.append(not values.read_number(top))
        elif top in filled or 2 * len(set(filled)) <= len(filled):
            by_value.append(top not in filled)
    return any(by_type) if by_type else all(by_value)


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())
