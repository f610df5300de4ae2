"""Coreference in any of its three usual formats: CoNLL-2012, CorefUD and jsonlines."""

import bisect
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ssvmjax.io import conll2012, conllu, corefud, text
from ssvmjax.io.document import Document, Passage


def read_coreference(path: text.File, *, encoding: str = "utf-8-sig") -> list[Document]:
    """The documents of a file in CoNLL-2012, CorefUD or jsonlines, whichever its first lines show.

    A line of jsonlines is an object with the ``sentences`` as lists of words, and the ``clusters``
    as lists of spans. A span counts the words from 0 over the document, and includes its end.

    Args:
        path: the file, or a folder as `read_conll2012` takes it.
        encoding: the encoding of the text.

    Returns:
        A list of `Document`, with mentions and clusters.

    >>> import io, ssvmjax.io
    >>> line = '{"sentences": [["Ann", "ran"], ["She", "won"]], "clusters": [[[0, 0], [2, 2]]]}'
    >>> ssvmjax.io.read_coreference(io.StringIO(line))[0].mentions
    [(0, 0, 1), (1, 0, 1)]
    """
    if isinstance(path, str | os.PathLike) and Path(path).expanduser().is_dir():
        return conll2012.read_conll2012(path, encoding=encoding)
    with text.open_lines(path, encoding, strip=False) as lines:
        return [document for document, _ in read_passages(lines) if document.sentences]


def read_passages(lines: text.Lines) -> Iterator[Passage]:
    """Each document of a file as it comes."""
    lines, top = itertools.tee(lines)
    for _, line in top:
        if line.lstrip("# \t").lower().startswith("begin"):
            break
        if line.lstrip().startswith("{"):
            return (_parse_json(number, line) for number, line in lines if line.strip())
        if conllu.is_word_line(line):
            return corefud.read_passages(lines)
        if line.strip()[:1] not in ("", "#"):
            break
    return conll2012.read_passages(lines)


def _parse_json(number: int, line: str) -> Passage:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"line {number} is not one whole object in JSON") from error
    if not isinstance(record, dict) or not _is_nested(record.get("sentences"), 2, str):
        raise ValueError(f"line {number} needs 'sentences', each a list of words")
    if not _is_nested(given := record.get("clusters", []), 3, int):
        raise ValueError(f"line {number} needs 'clusters', each a list of spans [first, last]")
    if "subtoken_map" in record:
        raise ValueError(f"line {number} has a 'subtoken_map', but needs whole words, not pieces")
    starts = [0, *itertools.accumulate(map(len, record["sentences"]))]
    clusters: dict[tuple[int, int, int], int] = {}
    for cluster, spans in enumerate(given):
        for span in spans:
            is_span = len(span) == 2 and 0 <= span[0] <= span[1] < starts[-1]
            sentence = bisect.bisect_right(starts, span[0]) - 1 if is_span else 0
            if not is_span or span[1] >= starts[sentence + 1]:
                raise ValueError(
                    f"line {number} has the span {span}, but needs the first and the last word of "
                    f"a mention in one sentence, from 0 to {starts[-1] - 1}"
                )
            start, stop = span[0] - starts[sentence], span[1] + 1 - starts[sentence]
            clusters.setdefault((sentence, start, stop), cluster)
    mentions = sorted(clusters, key=conll2012.text_order)

    def rewrite(predicted: Sequence[int]) -> str:
        members: dict[int, list[list[int]]] = {}
        for (sentence, start, stop), cluster in zip(mentions, predicted, strict=True):
            offset = starts[sentence]
            members.setdefault(cluster, []).append([offset + start, offset + stop - 1])
        answered = record | {"clusters": list(members.values())}
        return json.dumps(answered, ensure_ascii=line.isascii()) + "\n"

    name, ids = str(record.get("doc_key", f"line {number}")), [clusters[m] for m in mentions]
    document = Document(name=name, sentences=record["sentences"], mentions=mentions, clusters=ids)
    return Passage(document, rewrite)


def _is_nested(value: object, depth: int, kind: type) -> bool:
    if depth == 0:
        return type(value) is kind
    return isinstance(value, list) and all(_is_nested(item, depth - 1, kind) for item in value)
