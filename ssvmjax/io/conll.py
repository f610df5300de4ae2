"""CoNLL columns: a token on each line, and a blank line after each sentence."""

from collections.abc import Set

from ssvmjax.io import text

_Token = tuple[str, ...]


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

    Args:
        path: the file.
        separator: what lies between columns; by default any spaces and tabs. Name the tab if
            words hold spaces.
        comments: True takes the doubtful ``#`` lines for comments. False says that the file has
            no comments at all.
        encoding: the encoding of the text.

    Returns:
        A list of sentences, each a list of tokens, each a tuple of its columns.

    >>> import io, ssvmjax.io
    >>> ssvmjax.io.read_conll(io.StringIO("# # B-NP\\n200 CD I-NP\\n"))
    [[('#', '#', 'B-NP'), ('200', 'CD', 'I-NP')]]
    """
    with text.open_lines(path, encoding) as lines:
        texts = dict(lines)
        rows = [(number, _split_columns(line, separator)) for number, line in texts.items()]
        plain = [(n, row) for n, row in rows if row and (comments is False or row[0][:1] != "#")]
        if not plain:
            raise ValueError("it holds no tokens")
        first, width = plain[0][0], len(plain[0][1])
        labels = {row[-1] for _, row in plain}
        sentences: list[list[_Token]] = [[]]
        for number, row in rows:
            if not row:
                sentences.append([])
                continue
            if row[0][:1] == "#" and comments is not False:
                is_comment = _is_comment(row, texts[number], width, labels)
                if is_comment is None and comments is None:
                    raise ValueError(
                        f"line {number}, {text.quote(' '.join(row))}, may be a comment or a token. "
                        "Pass comments=True if it is a comment, or False if the file has none"
                    )
                if is_comment is not False:
                    continue
            if len(row) != width:
                advice = "" if separator else ". If words hold spaces, pass separator='\\t'"
                raise ValueError(
                    f"line {number} has {len(row)} columns, but line {first} has {width}{advice}"
                )
            sentences[-1].append(row)
    return [sentence for sentence in sentences if sentence]


def _split_columns(line: str, separator: str | None) -> _Token:
    """The columns of a line; none if it parts two sentences."""
    if not line or line.startswith("-DOCSTART-"):
        return ()
    if separator is None:
        return tuple(text.split_fields(line))
    return tuple(column.strip(" \t") for column in line.split(separator))


def _is_comment(row: _Token, line: str, width: int, labels: Set[str]) -> bool | None:
    """Whether a line that starts with ``#`` is a comment; None if that cannot be told."""
    if row[0] == "#" and row[2:3] == ("=",):
        return True
    if row[-1] in labels or row[1:2] == ("#",):
        return False if len(row) == width else None
    # Between its tabs, a word with a space in it has the right number of columns too.
    return None if len(row) == width or line.count("\t") + 1 == width > 1 else True
