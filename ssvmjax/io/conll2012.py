"""The CoNLL-2012 format for coreference, which the reference scorer reads."""

import gzip
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from ssvmjax.io import text
from ssvmjax.io.document import Document
from ssvmjax.utils import archive, validation

_BOUNDARY = re.compile(r"#\s*(begin|end)\s+document\s*(.*)", re.IGNORECASE)
_BRACKETS = re.compile(r"[-_]|(?:(?:\(\d+\)|\(\d+(?!\d)|\d+\))\|?)+")
_BRACKET = re.compile(r"(\(?)(\d+)(\)?)")
_WORD_COLUMN = 3

_Sentence = list[tuple[int, tuple[str, ...]]]  # the number and the columns of each line


def read_conll2012(path: text.File, *, encoding: str = "utf-8-sig") -> list[Document]:
    """The documents of a CoNLL-2012 file, or of all files below a folder that end in ``conll``.

    The word is in the fourth column, or just before the last if there are fewer than five. The
    last column has the coreference brackets, or ``-`` or ``_``. A span that is marked twice keeps
    the cluster that is opened first, as in the reference scorer.

    Args:
        path: the file or the folder. In a folder, ``conll.gz`` counts too, unless the unpacked
            file lies beside it.
        encoding: the encoding of the text.

    Returns:
        A list of `Document`, with mentions and clusters (Pradhan et al. 2012).

    >>> import io, ssvmjax.io
    >>> file = io.StringIO("#begin document (a)\\nAnn (4)\\nran -\\n#end document")
    >>> ssvmjax.io.read_conll2012(file)[0].mentions
    [(0, 0, 1)]
    """
    documents = []
    for file in _list_files(path):
        with text.open_lines(file, encoding) as lines:
            documents += _parse_documents(lines)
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
        with validation.naming_example(number):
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


def _parse_documents(lines: text.Lines) -> list[Document]:
    documents, name, number = [], None, 0
    sentences: list[_Sentence] = [[]]
    for number, line in lines:
        if boundary := _BOUNDARY.fullmatch(line):
            begins = boundary[1].lower() == "begin"
            if begins != (name is None):
                raise ValueError(f"line {number}: '#begin document' and '#end document' must pair")
            if name is not None:
                documents.append(_parse_document(name, _drop_comments(sentences)))
            name, sentences = boundary[2] if begins else None, [[]]
        elif not line.strip():
            sentences.append([])
        elif name is not None:
            sentences[-1].append((number, tuple(text.split_fields(line))))
        elif not line.startswith("#"):
            raise ValueError(f"line {number} is not after a '#begin document'")
    if name is not None or not documents:
        raise ValueError(f"the file ends at line {number} with no '#end document'")
    return documents


def _drop_comments(sentences: list[_Sentence]) -> list[_Sentence]:
    """Where words come first, ``#`` may be one: its line then has the form of the others."""
    widths = {len(row) for rows in sentences for _, row in rows if row[0][0] != "#"}

    def is_word(row: tuple[str, ...]) -> bool:
        fits = len(row) in widths and len(row) <= _WORD_COLUMN + 1
        return row[0][0] != "#" or (fits and bool(_BRACKETS.fullmatch(row[-1])))

    kept = [[(n, row) for n, row in rows if is_word(row)] for rows in sentences]
    return [rows for rows in kept if rows]


def _parse_document(name: str, sentences: list[_Sentence]) -> Document:
    found = []  # the sentence, start, negated stop, order of opening and cluster of each mention
    for sentence, rows in enumerate(sentences):
        opened: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for word, (line, columns) in enumerate(rows):
            # LitBank leaves the last column empty, so widths may differ as long as words line up.
            is_shifted = _word_column(columns) != _word_column(rows[0][1])
            if is_shifted and _BRACKETS.fullmatch(columns[-1]):
                raise ValueError(
                    f"line {line} has {len(columns)} columns, but line {rows[0][0]} of the same "
                    f"sentence has {len(rows[0][1])}"
                )
            if len(columns) > 1 and columns[-1] in ("-", "_"):
                continue
            for place, (opens, digits, closes) in enumerate(_parse_brackets(line, columns)):
                starts = opened[int(digits)]
                if opens:
                    starts.append((word, place))
                if closes and not starts:
                    raise ValueError(f"line {line} closes cluster {digits}, which is not open")
                if closes:
                    start, order = starts.pop()
                    found.append((sentence, start, -word - 1, order, int(digits)))
        for cluster, starts in opened.items():
            if starts:
                line = rows[starts[0][0]][0]
                raise ValueError(
                    f"line {line} opens cluster {cluster}, but its sentence ends first"
                )
    clusters: dict[tuple[int, int, int], int] = {}
    for sentence, start, stop, _, cluster in sorted(found):
        clusters.setdefault((sentence, start, -stop), cluster)
    words = [[row[_word_column(row)] for _, row in rows] for rows in sentences]
    return Document(name=name, sentences=words, mentions=[*clusters], clusters=[*clusters.values()])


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
    for sentence, start, stop in sorted(clusters, key=lambda span: (*span[:2], -span[2])):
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
