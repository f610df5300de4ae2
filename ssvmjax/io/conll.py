"""CoNLL columns: a token on each line, and a blank line after each sentence."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence, Set

from ssvmjax.io import text
from ssvmjax.utils.errors import InputError, Option

_Token = tuple[str, ...]

_KEY_AND_VALUE = re.compile(r"\s*#\s+\S+\s+=(?!\S)")
# The lines that a spreadsheet writes with quotes. Between tabs, a quote is more often a word, so
# there every cell must have them.
_QUOTED = '"(?:[^"]|"")*+"'
_QUOTED_LINE = {
    ",": re.compile(f'(?:{_QUOTED}|[^",]*+)(?:,(?:{_QUOTED}|[^",]*+))*+'),
    ";": re.compile(f'(?:{_QUOTED}|[^";]*+)(?:;(?:{_QUOTED}|[^";]*+))*+'),
    "\t": re.compile(f"{_QUOTED}(?:\t{_QUOTED})++"),
}


def read_conll(
    path: text.File,
    *,
    separator: str | None = None,
    comments: bool | None = None,
    encoding: str = "utf-8-sig",
) -> list[list[tuple[str, ...]]]:
    """The sentences of a file in columns, as in CoNLL-2000, 2002 and 2003: a tuple for each token.

    Every token must have the same number of columns. ``-DOCSTART-`` lines are left out.

    A line that starts with ``#`` may be a token or a comment. ``# key = value`` is a comment.
    Another line looks like a token if its last column is also some other token's, or its second
    column is the tag ``#``. It is a token if it looks like one and has the right number of columns,
    and a comment if neither holds. Any other such line is refused, unless `comments` settles it.
    So is one that reads like ``# sentence 1``, whatever the labels are.

    Args:
        path: the file.
        separator: what lies between columns; by default any spaces and tabs. Name the tab if
            words hold spaces. With a separator, a cell may be empty or blank, and a row of such
            cells ends a sentence. A spreadsheet's quotes are undone.
        comments: True takes the doubtful ``#`` lines for comments. False says that the file has
            no comments at all.
        encoding: the encoding of the text.

    Returns:
        A list of sentences, each a list of tokens, each a tuple of its columns.

    >>> import io, ssvmjax.io
    >>> ssvmjax.io.read_conll(io.StringIO("# # B-NP\\n200 CD I-NP\\n"))
    [[('#', '#', 'B-NP'), ('200', 'CD', 'I-NP')]]
    """
    with text.open_lines(path, encoding, strip=separator is None) as lines:
        sentences = parse_sentences(lines, separator, comments)
    return [list(sentence.values()) for sentence in sentences]


def parse_sentences(
    lines: text.Lines, separator: str | None, comments: bool | None
) -> list[dict[int, _Token]]:
    """The sentences of `read_conll`, each with its tokens by the numbers of their lines."""
    rows, plain, texts = _split_rows(lines, separator, comments)
    if not plain:
        raise ValueError("it holds no tokens")
    first, width = plain[0], len(rows[plain[0]])
    seen = [
        set(column)
        for column in zip(*(rows[n] for n in plain if len(rows[n]) == width), strict=True)
    ]
    sentences: list[dict[int, _Token]] = [{}]
    for number, row in rows.items():
        if not row:
            sentences.append({})
            continue
        if row[0][:1] == "#" and comments is not False:
            is_comment = _is_comment(row, texts[number], seen, not sentences[-1])
            if is_comment is None and comments is None:
                raise InputError(
                    f"line {number}, {text.quote(' '.join(row))}, may be a comment or a token. ",
                    Option("comments", "True", before="Pass "),
                    Option("comments", "False", before=" if it is a comment, or "),
                    " if the file has none",
                )
            if is_comment is not False:
                continue
        _require_width(number, row, first, width, separator)
        sentences[-1][number] = row
    return [sentence for sentence in sentences if sentence]


def stream_sentences(
    lines: text.Lines, widths: Collection[int], separator: str | None, comments: bool | None
) -> Iterator[tuple[dict[int, str], dict[int, _Token]]]:
    """Each sentence as soon as it ends: all the lines since the last one, and its tokens.

    Later lines cannot be waited for, so a line that starts with ``#`` is a token if it has as many
    columns as the file's tokens, or before the first of those one of `widths`. ``# key = value``
    is still a comment, and with `comments` so is each such line whose tag is not ``#``.
    """
    first = width = 0
    for block in text.split_blocks(lines, lambda line: not _split_columns(line, separator)):
        texts = dict(block)
        rows, plain, _ = _split_rows(block, separator, comments)
        if plain and not width:
            first, width = plain[0], len(rows[plain[0]])
            widths = [width]
        for number in plain:
            _require_width(number, rows[number], first, width, separator)
        tokens = {}
        for number, row in rows.items():
            may_be_token = len(row) in widths and not _reads_as_comment(
                row, texts[number], comments
            )
            if row and (may_be_token or _is_plain(row, comments)):
                tokens[number] = row
        yield texts, tokens


def _split_rows(
    lines: Iterable[tuple[int, str]], separator: str | None, comments: bool | None
) -> tuple[dict[int, _Token], list[int], dict[int, str]]:
    """The columns of each line; the lines that are surely tokens; and those that hold a ``#``."""
    rows, texts = {}, {}
    shared: dict[str, str] = {}  # one copy of each word
    for number, line in lines:
        cells = _split_columns(line, separator)
        rows[number] = tuple(map(shared.setdefault, cells, cells))
        if "#" in line:
            texts[number] = line
    plain = [number for number, row in rows.items() if row and _is_plain(row, comments)]
    if plain and separator is not None:
        rows = _drop_margins(rows, plain)
    if len(plain) > 1 and len(rows[plain[0]]) == 1:
        _check_separator([rows[number][0] for number in plain])
    return rows, plain, texts


def _is_plain(row: _Token, comments: bool | None) -> bool:
    return comments is False or row[0][:1] != "#"


def _reads_as_comment(row: _Token, line: str, comments: bool | None) -> bool:
    return bool(_KEY_AND_VALUE.match(line) or (comments and row[1:2] != ("#",)))


def _require_width(number: int, row: _Token, first: int, width: int, separator: str | None) -> None:
    if len(row) != width:
        advice = Option("separator", repr("\t"), before=". If words hold spaces, pass ")
        fault = f"line {number} has {len(row)} columns, but line {first} has {width}"
        raise InputError(fault, "" if separator else advice)


def _split_columns(line: str, separator: str | None) -> _Token:
    """The columns of a line; none if it parts two sentences."""
    if separator is None:
        cells = text.split_fields(line)
    elif '"' in line and separator in _QUOTED_LINE and _QUOTED_LINE[separator].fullmatch(line):
        cells = next(csv.reader([line], delimiter=separator))
    else:
        cells = line.split(separator)
    filled = next((cell for cell in cells if cell.strip(" \t")), None)
    if filled is None or filled.lstrip().startswith("-DOCSTART-"):
        return ()
    return tuple(cell.strip(" \t") or cell for cell in cells)


def _check_separator(cells: Sequence[str]) -> None:
    """Refuse a single column that another separator would split on every line."""
    for mark in "\t,;":
        if all(mark in cell for cell in cells):
            advice = Option("separator", repr(mark), before="; pass ")
            raise InputError(f"every line is one column that holds {mark!r}", advice)


def _drop_margins(rows: dict[int, _Token], plain: Sequence[int]) -> dict[int, _Token]:
    """Drop the blank cells that only indent or pad a row. `plain` are the lines of sure tokens."""
    size = min(len(rows[number]) for number in plain)
    rows = {number: _trim_row(row, size) for number, row in rows.items()}
    if any(len(rows[number]) != size for number in plain):
        return rows
    used = [c for c in range(size) if any(rows[number][c].strip(" \t") for number in plain)]
    start, stop = used[0], used[-1] + 1
    return {number: _trim_row(_unindent(row, start), stop - start) for number, row in rows.items()}


def _unindent(row: _Token, count: int) -> _Token:
    return row if "".join(row[:count]).strip(" \t") else row[count:]


def _trim_row(row: _Token, size: int) -> _Token:
    """Drop blank cells from the end, and then from the start, until `size` are left."""
    start, stop = 0, len(row)
    while stop - start > size and not row[stop - 1].strip(" \t"):
        stop -= 1
    while stop - start > size and not row[start].strip(" \t"):
        start += 1
    return row[start:stop]


def _is_comment(row: _Token, line: str, seen: Sequence[Set[str]], is_first: bool) -> bool | None:
    """Whether a line that starts with ``#`` is a comment; None if that cannot be told.

    `seen` holds the values of each column, and `is_first` says that no token of the sentence has
    come yet.
    """
    width, has_label = len(seen), row[-1] in seen[-1]
    if _KEY_AND_VALUE.match(line):
        return True
    if len(row) != width:
        # Between its tabs, a word with a space in it has the right number of columns too.
        looks_like_token = has_label or row[1:2] == ("#",) or line.count("\t") + 1 == width > 1
        return None if looks_like_token else True
    if row[1:2] == ("#",):
        return False
    if not has_label:
        return None
    if width > 2 and all(row[c] in seen[c] for c in range(1, width - 1)):
        return False
    # Only the last column speaks for a token, and a heading can end in a label by chance.
    is_heading = is_first and row[0] == "#" and width > 2
    return None if is_heading or row[-1].isdigit() else False
