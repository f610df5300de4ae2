"""CoNLL-U, the format of the Universal Dependencies treebanks."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from ssvmjax.io import text

_ID = re.compile(r"(\d{1,9})(?:-(\d{1,9})|(\.\d+))?", re.ASCII)
_HEAD = re.compile(r"_|\d{1,9}", re.ASCII)


class Word(NamedTuple):
    """A word of a CoNLL-U file. A text field that the file leaves open is ``"_"``.

    Attributes:
        id: its place in the sentence, from 1.
        form: the word itself.
        lemma: its lemma.
        upos: its universal part of speech.
        xpos: its part of speech in the treebank's own tags.
        feats: its morphological features, as written.
        head: the `id` of its head, 0 for the root, or None if that is left open.
        deprel: its relation to the head.
        deps: its enhanced dependencies, as written.
        misc: any other annotation, as written.
    """

    id: int
    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    head: int | None
    deprel: str
    deps: str
    misc: str


def read_conllu(path: text.File, *, encoding: str = "utf-8-sig") -> list[list[Word]]:
    """The sentences of a CoNLL-U file, each a list of `Word`.

    Comments, multiword tokens (ids such as ``3-4``) and empty nodes (``5.1``) are left out, so that
    the words are the ones that a tagger labels.

    Args:
        path: the file.
        encoding: the encoding of the text.

    Returns:
        A list of sentences, each a list of `Word` (Nivre et al. 2020).

    >>> import io, ssvmjax.io
    >>> (sentence,) = ssvmjax.io.read_conllu(io.StringIO("1 Go go VERB VB _ 0 root _ _"))
    >>> sentence[0].form, sentence[0].upos
    ('Go', 'VERB')
    """
    with text.open_lines(path, encoding) as lines:
        kept = (entry for entry in lines if not entry[1].startswith("#"))
        blocks = itertools.groupby(kept, lambda entry: bool(entry[1]))
        sentences = [_parse_sentence(block) for filled, block in blocks if filled]
        if not sentences:
            raise ValueError("it holds no sentences")
    return sentences


def _parse_sentence(lines: Iterable[tuple[int, str]]) -> list[Word]:
    words: list[Word] = []
    furthest = (0, 0)  # the highest id that any line refers to, and that line
    for number, line in lines:
        columns = _split_columns(number, line)
        if not (match := _ID.fullmatch(columns[0])):
            raise ValueError(
                f"line {number} has id {text.quote(columns[0])}, not one such as 3, 3-4 or 3.1"
            )
        if match[2] or match[3]:
            furthest = max(furthest, (int(match[2] or match[1]) or 1, number))
            continue
        if int(match[1]) != len(words) + 1:
            raise ValueError(
                f"line {number} has id {match[1]}, but word {len(words) + 1} comes next; "
                "a line is missing, or the blank line between two sentences"
            )
        _, form, lemma, upos, xpos, feats, parent, deprel, deps, misc = columns
        if not _HEAD.fullmatch(parent):
            raise ValueError(f"line {number} has head {text.quote(parent)}, but needs an id or '_'")
        head = None if parent == "_" else int(parent)
        furthest = max(furthest, (head or 0, number))
        words.append(Word(len(words) + 1, form, lemma, upos, xpos, feats, head, deprel, deps, misc))
    if furthest[0] > len(words):
        raise ValueError(
            f"line {furthest[1]} refers to word {furthest[0]}, but its sentence ends after "
            f"{len(words)}; the file is cut short, or a blank line splits the sentence"
        )
    return words


def _split_columns(number: int, line: str) -> list[str]:
    """A word may hold spaces, so they part the columns only on a line without tabs."""
    cells = line.split("\t") if "\t" in line else text.split_fields(line)
    columns = [cell.strip(" ") for cell in cells]
    columns[1:3] = [cell.strip(" ") or cell for cell in cells[1:3]]  # a word may be a blank
    if len(columns) != len(Word._fields):
        raise ValueError(
            f"line {number} has {len(columns)} columns, but CoNLL-U has {len(Word._fields)}"
        )
    if "" in columns:
        field = Word._fields[columns.index("")]
        raise ValueError(f"line {number} has an empty {field} column, which must be '_'")
    return columns
