"""The CoNLL-2012 format for coreference, which the reference scorer reads."""

import dataclasses
import functools
import gzip
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from ssvmjax.io import text
from ssvmjax.io.document import Document, Passage, part_crossing
from ssvmjax.storage import archive
from ssvmjax.utils.errors import naming_example

_BOUNDARY = re.compile(r"#\s*(begin|end)\s+document\s*(.*)", re.IGNORECASE)
_BRACKETS = re.compile(r"[-_]|(?:(?:\(\d+\)|\(\d+(?!\d)|\d+\))\|?)+")
_BRACKET = re.compile(r"(\(?)(\d+)(\)?)")
_WORD_COLUMN = 3

_Sentence = list[tuple[int, tuple[str, ...]]]  # the number and the columns of each line


def read_conll2012(
    path: text.File,
    *,
    encoding: str = "utf-8-sig",
    on_error: Callable[[ValueError], object] | None = None,
) -> list[Document]:
    """The documents of a CoNLL-2012 file, or of all files below a folder that end in ``conll``.

    The word is in the fourth column. Where the first column numbers the words, as in SemEval-2010,
    it is in the second. With fewer than five columns, it is in the first that holds neither numbers
    nor the document's name. The last column has the coreference brackets, or ``-`` or ``_``.

    Brackets are read as the reference scorer reads a response. On one word, all open before any
    closes. A span that is marked twice keeps the cluster that the document shows first.

    Args:
        path: the file or the folder. In a folder, ``conll.gz`` counts too, unless the unpacked
            file lies beside it.
        encoding: the encoding of the text.
        on_error: skip each malformed file whole, and call this with its error, which names the
            file and the cause. ``on_error=skipped.append`` lists them. By default it is raised.

    Returns:
        A list of `Document`, with mentions and clusters (Pradhan et al. 2012).

    >>> import io, ssvmjax.io
    >>> file = io.StringIO("#begin document (a)\\nAnn (4)\\nran -\\n#end document")
    >>> ssvmjax.io.read_conll2012(file)[0].mentions
    [(0, 0, 1)]
    """
    documents = []
    for file in _list_files(path):
        try:
            with text.open_lines(file, encoding) as lines:
                documents += [document for document, _ in _parse_documents(lines)]
        except ValueError as error:
            if on_error is not None:
                on_error(error)
                continue
            if file is not path:
                error.add_note("To skip and list malformed files, pass on_error=skipped.append")
            raise
    return documents


def write_conll2012(path: str | os.PathLike[str], documents: Iterable[Document]) -> None:
    """Write documents with their clusters, as a key or a response for the reference scorer.

    The scorer pairs documents by name, so names must differ; one without a name is called by its
    number. Clusters are renumbered from 0. What the format cannot hold is refused before anything
    is written: a word with a blank in it, a span given twice, or crossing mentions of one cluster.

    Args:
        path: the file, which is UTF-8, and gzipped if its name ends in ``.gz``.
        documents: the documents. For a response, use
            ``dataclasses.replace(document, clusters=predicted)``.

    >>> import tempfile, ssvmjax.io
    >>> document = ssvmjax.io.Document(sentences=[["Ann"]], mentions=[(0, 0, 1)], clusters=["a"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ssvmjax.io.write_conll2012(f"{folder}/key", [document])
    ...     ssvmjax.io.read_conll2012(f"{folder}/key")[0].clusters
    [0]
    """
    lines: list[str] = []
    names = set()
    for number, document in enumerate(documents):
        with naming_example(number):
            name = document.name.strip() or f"({number}); part 000"
            if name in names or len(name.splitlines()) > 1:
                raise ValueError(f"the name {name!r} must be one line that no other document has")
            names.add(name)
            lines.append(f"#begin document {name}")
            lines += [*_format_document(document, number), "#end document"]
    if not lines:
        raise ValueError("there are no documents to write")
    target, content = Path(path).expanduser(), "\n".join([*lines, ""]).encode()
    with archive.replacing(target) as file:
        file.write(gzip.compress(content) if target.suffix == ".gz" else content)


def _list_files(path: text.File) -> list[text.File]:
    if not isinstance(path, str | os.PathLike) or not (root := Path(path).expanduser()).is_dir():
        return [path]
    packed = (p for p in root.rglob("*conll.gz") if not p.with_suffix("").is_file())
    paths = sorted(p for p in (*root.rglob("*conll"), *packed) if p.is_file())
    if not paths:
        raise ValueError(f"{root} holds no file whose name ends in 'conll'")
    return [*paths]


def read_passages(lines: text.Lines) -> Iterator[Passage]:
    """Each document as soon as it ends, and then any lines after the last."""
    texts: dict[int, str] = {}

    def keep_texts() -> text.Lines:
        for number, line in lines:
            texts[number] = line.strip(" \t")
            yield number, texts[number]

    for document, sentences in _parse_documents(keep_texts()):
        yield Passage(document, functools.partial(_rewrite, dict(texts), document, sentences))
        texts.clear()
    nothing = Document(sentences=[], mentions=[])
    yield Passage(nothing, functools.partial(_rewrite, texts, nothing, []))


def _rewrite(
    texts: dict[int, str], document: Document, sentences: list[_Sentence], clusters: Sequence[int]
) -> str:
    parted = part_crossing(document, clusters)
    marks = _format_brackets(dataclasses.replace(document, clusters=parted))
    for sentence, rows in enumerate(sentences):
        for place, (number, columns) in enumerate(rows):
            if brackets := "|".join(marks[sentence, place]):
                texts[number] = texts[number].removesuffix(columns[-1]) + brackets
    return "".join(f"{line}\n" for line in texts.values())


def _parse_documents(lines: text.Lines) -> Iterator[tuple[Document, list[_Sentence]]]:
    """Each document, with the lines of its words."""
    name, number, is_empty = None, 0, True
    sentences: list[_Sentence] = [[]]
    for number, line in lines:
        if boundary := _BOUNDARY.fullmatch(line):
            begins = boundary[1].lower() == "begin"
            if begins != (name is None):
                raise ValueError(f"line {number}: '#begin document' and '#end document' must pair")
            if name is not None:
                sentences, is_empty = _drop_comments(sentences), False
                yield _parse_document(name, sentences), sentences
            name, sentences = boundary[2] if begins else None, [[]]
        elif not line.strip():
            sentences.append([])
        elif name is not None:
            sentences[-1].append((number, _split_columns(line)))
        elif not line.startswith("#"):
            raise ValueError(f"line {number} is not after a '#begin document'")
    if name is not None or is_empty:
        raise ValueError(f"the file ends at line {number} with no '#end document'")


def _split_columns(line: str) -> tuple[str, ...]:
    """Where tabs part all the columns of a full line, its word may be or hold a blank."""
    cells = [cell.strip(" ") or cell for cell in line.split("\t") if cell]
    is_full = len(cells) > _WORD_COLUMN + 1
    if is_full and not any(" " in cell for cell in (cells[0], cells[-1])):
        return tuple(cells)
    return tuple(text.split_fields(line))


def _drop_comments(sentences: list[_Sentence]) -> list[_Sentence]:
    """Where words come first, ``#`` may be one: its line then has the form of the others."""
    widths = {len(row) for rows in sentences for _, row in rows if row[0][0] != "#"}

    def is_word(row: tuple[str, ...]) -> bool:
        fits = len(row) in widths and len(row) <= _WORD_COLUMN + 1
        return row[0][0] != "#" or (fits and bool(_BRACKETS.fullmatch(row[-1])))

    kept = [[(n, row) for n, row in rows if is_word(row)] for rows in sentences]
    return [rows for rows in kept if rows]


def _parse_document(name: str, sentences: list[_Sentence]) -> Document:
    ranks: dict[int, int] = {}  # the clusters, numbered in the order in which they appear
    clusters: dict[tuple[int, int, int], int] = {}
    for sentence, rows in enumerate(sentences):
        for start, stop, cluster in _parse_mentions(rows, ranks):
            other = clusters.get((sentence, start, stop), cluster)
            clusters[sentence, start, stop] = min(cluster, other, key=ranks.__getitem__)
    mentions = sorted(clusters, key=text_order)
    if _has_semeval_layout(sentences):
        words = [[row[1] for _, row in rows] for rows in sentences]
    else:
        words = [_parse_words(rows) for rows in sentences]
        if (column := _find_earlier_words(sentences)) is not None:
            words = [[row[column] for _, row in rows] for rows in sentences]
    ids = [clusters[mention] for mention in mentions]
    return Document(name=name, sentences=words, mentions=mentions, clusters=ids)


def text_order(mention: tuple[int, int, int]) -> tuple[int, int, int]:
    """Sort mentions by where they start, and the longer one first."""
    sentence, start, stop = mention
    return sentence, start, -stop


def _parse_mentions(rows: _Sentence, ranks: dict[int, int]) -> Iterator[tuple[int, int, int]]:
    """The start, stop and cluster of each mention of a sentence. New clusters join `ranks`."""
    opened: dict[int, list[int]] = defaultdict(list)
    for word, (line, columns) in enumerate(rows):
        # The scorer takes the mentions of one word, then those that open, then those that close.
        brackets = sorted(_parse_brackets(line, columns), key=lambda b: (not b[0], not b[2]))
        for opens, digits, closes in brackets:
            cluster = int(digits)
            ranks.setdefault(cluster, len(ranks))
            if opens:
                opened[cluster].append(word)
            if closes and not opened[cluster]:
                raise ValueError(f"line {line} closes cluster {digits}, which is not open")
            if closes:
                yield opened[cluster].pop(), word + 1, cluster
    for cluster, starts in opened.items():
        if starts:
            line = rows[starts[0]][0]
            raise ValueError(f"line {line} opens cluster {cluster}, but its sentence ends first")


def _has_semeval_layout(sentences: list[_Sentence]) -> bool:
    """Whether the first column numbers the words, and the next two are not CoNLL-2012's numbers."""
    lines = [row for rows in sentences for _, row in rows]
    if not all(len(row) > 2 and row[0].isdecimal() for row in lines):
        return False
    steps = {int(b[0]) - int(a[0]) for rows in sentences for (_, a), (_, b) in pairwise(rows)}
    return steps <= {1} and not all(row[1].isdecimal() and row[2].isdecimal() for row in lines)


def _find_earlier_words(sentences: list[_Sentence]) -> int | None:
    """In short lines, the column of words that tags follow, as in ``word tag brackets``."""
    lines = [row for rows in sentences for _, row in rows]
    if any(len(row) > _WORD_COLUMN + 1 for row in lines):
        return None
    for column, cells in enumerate(zip(*(row[:-2] for row in lines), strict=False)):
        if len(set(cells)) > 1 and not all(cell[-1].isdigit() for cell in cells):
            return column
    return None


def _parse_words(rows: _Sentence) -> list[str]:
    first_line, first = rows[0]
    for line, row in rows:
        # LitBank leaves the last column empty, so widths may differ as long as words line up.
        if _word_column(row) != _word_column(first):
            raise ValueError(
                f"line {line} has {len(row)} columns, but line {first_line} of the same "
                f"sentence has {len(first)}"
            )
        if _word_column(row) == _WORD_COLUMN and not (row[2].isdecimal() or row[2] in ("-", "_")):
            raise ValueError(
                f"line {line} has {text.quote(row[2])} in its third column, where CoNLL-2012 "
                "numbers the words, and the first column does not number them as in SemEval-2010"
            )
    return [row[_word_column(row)] for _, row in rows]


def _word_column(columns: tuple[str, ...]) -> int:
    return min(_WORD_COLUMN, len(columns) - 2)


def _parse_brackets(line: int, columns: tuple[str, ...]) -> list[tuple[str, str, str]]:
    if len(columns) < 2 or not _BRACKETS.fullmatch(columns[-1]):
        raise ValueError(
            f"line {line} ends in {columns[-1]!r}, but needs a word and then a coreference "
            "column such as '-', '(3', '3)' or '(3)|(12'"
        )
    return _BRACKET.findall(columns[-1])


def _format_document(document: Document, number: int) -> Iterator[str]:
    """The lines between a document's boundaries."""
    marks = _format_brackets(document)
    for sentence, words in enumerate(document.sentences):
        for place, word in enumerate(words):
            if text.split_fields(word) != [word]:
                raise ValueError(
                    f"word {place} of sentence {sentence} is {word!r}, but a column can be neither "
                    "empty nor hold a blank"
                )
            yield f"{number}\t0\t{place}\t{word}\t{'|'.join(marks[sentence, place]) or '-'}"
        yield ""


def _format_brackets(document: Document) -> dict[tuple[int, int], list[str]]:
    """The brackets at each ``(sentence, word)``."""
    if document.clusters is None:
        raise ValueError("the document has no clusters to write")
    ids: dict[Hashable, int] = {}
    clusters: dict[tuple[int, int, int], int] = {}
    for (sentence, start, stop), label in zip(document.mentions, document.clusters, strict=True):
        if (sentence, start, stop) in clusters:
            raise ValueError(f"words {start}:{stop} of sentence {sentence} are two mentions")
        clusters[sentence, start, stop] = ids.setdefault(label, len(ids))
    marks: dict[tuple[int, int], list[str]] = defaultdict(list)
    stops: dict[tuple[int, int], list[int]] = defaultdict(list)
    for sentence, start, stop in sorted(clusters, key=text_order):
        cluster = clusters[sentence, start, stop]
        if any(start < earlier < stop for earlier in stops[sentence, cluster]):
            raise ValueError(
                f"words {start}:{stop} of sentence {sentence} cross another mention of their "
                "cluster, which brackets cannot show"
            )
        stops[sentence, cluster].append(stop)
        if stop == start + 1:
            marks[sentence, start].append(f"({cluster})")
        else:
            marks[sentence, start].append(f"({cluster}")
            marks[sentence, stop - 1].insert(0, f"{cluster})")
    return marks
