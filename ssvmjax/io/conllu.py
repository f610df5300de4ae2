"""CoNLL-U, the format of the Universal Dependencies treebanks."""

import gzip
import numbers
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ssvmjax.io import text
from ssvmjax.storage import archive
from ssvmjax.utils.errors import naming_example

_ID = re.compile(r"(\d{1,9})(?:-(\d{1,9})|(\.\d+))?", re.ASCII)
_HEAD = re.compile(r"_|\d{1,9}", re.ASCII)
_BREAK = re.compile(r"[\t\r\n]")
_BLANKS = "\ufeff \t\f\v"
WIDTHS = (8, 10)  # CoNLL-X may lack its last two columns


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
    the words are the ones that a tagger labels. CoNLL-X is read too, with ten columns or eight.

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
    return [block.words for block in _read_file(path, encoding) if block.words]


def write_conllu(
    path: str | os.PathLike[str],
    sentences: Iterable[Sequence[Word]],
    *,
    like: text.File | None = None,
    encoding: str = "utf-8-sig",
) -> None:
    """Write sentences as CoNLL-U, in UTF-8 and with the line ends that the format prescribes.

    What `read_conllu` could not read back is refused before anything is written.

    Args:
        path: the file, which is gzipped if its name ends in ``.gz``. It may be `like` itself.
        sentences: each a list of `Word`. For a prediction, use ``word._replace(head=predicted)``.
        like: the file that the sentences were read from. Its comments, multiword tokens, empty
            nodes and blank lines are kept as they are, and so is every word that has not changed.
        encoding: the encoding of `like`.

    >>> import io, pathlib, tempfile, ssvmjax.io
    >>> source = "# text = Go\\n1 Go go VERB VB _ _ _ _ _\\n"
    >>> ((word,),) = ssvmjax.io.read_conllu(io.StringIO(source))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "parsed.conllu")
    ...     ssvmjax.io.write_conllu(path, [[word._replace(head=0)]], like=io.StringIO(source))
    ...     path.read_text().split()
    ['#', 'text', '=', 'Go', '1', 'Go', 'go', 'VERB', 'VB', '_', '0', '_', '_', '_']
    """
    sentences, pieces = list(sentences), []
    if not sentences:
        raise ValueError("there are no sentences to write")
    blocks = [] if like is None else _read_file(like, encoding)
    if like is not None and (count := sum(bool(b.words) for b in blocks)) != len(sentences):
        raise ValueError(
            f"there are {len(sentences)} sentences, but {text.file_name(like)} has {count}"
        )
    for number, words in enumerate(sentences):
        with naming_example(number):
            pieces.append(
                blocks[number].format(words) if blocks else "\n".join([*_format(words), "", ""])
            )
    pieces += [block.format([]) for block in blocks[len(sentences) :]]
    target, content = Path(path).expanduser(), "".join(pieces).encode()
    with archive.replacing(target) as file:
        file.write(gzip.compress(content) if target.suffix == ".gz" else content)


class Block(NamedTuple):
    """A sentence as its file has it.

    Attributes:
        lines: all the lines since the last sentence, up to the blank one that ends this one.
        words: its words, each of which is on one of those lines.
        places: where in `lines` each word is.
    """

    lines: list[str]
    words: list[Word]
    places: list[int]

    def format(self, words: Sequence[Word]) -> str:
        """The block's text, with these words in place of its own."""
        if len(words) != len(self.words):
            raise ValueError(f"it has {len(words)} words, but {len(self.words)} in the file")
        lines = list(self.lines)
        if words:
            for place, old, new, line in zip(
                self.places, self.words, words, _format(words), strict=True
            ):
                if len(split_cells(lines[place])) == WIDTHS[0]:
                    line = line.removesuffix("\t_\t_")
                lines[place] = lines[place] if new == old else line
        return "".join(f"{line}\n" for line in lines)


def read_blocks(lines: text.Lines) -> Iterator[Block]:
    """Each sentence, as soon as it ends. Any lines after the last come as a block of no words."""
    kept: list[str] = []
    tokens: list[tuple[int, int, str]] = []
    for number, line in lines:
        kept.append(line)
        if (content := line.strip(_BLANKS)) and not content.startswith("#"):
            tokens.append((len(kept) - 1, number, content))
        elif tokens and not content:
            yield Block(kept, *_parse_sentence(tokens))
            kept, tokens = [], []
    if kept:
        yield Block(kept, *_parse_sentence(tokens))


def split_cells(line: str) -> list[str]:
    """A word may hold spaces, so they part the columns only on a line without tabs."""
    line = line.strip(_BLANKS)
    return line.split("\t") if "\t" in line else text.split_fields(line)


def is_word_line(line: str) -> bool:
    """Whether a line has the form of CoNLL-U: the right number of columns, an id and a head."""
    cells = [cell.strip() for cell in split_cells(line)]
    return len(cells) in WIDTHS and bool(_ID.fullmatch(cells[0]) and _HEAD.fullmatch(cells[6]))


def _read_file(path: text.File, encoding: str) -> list[Block]:
    with text.open_lines(path, encoding, strip=False) as lines:
        blocks = list(read_blocks(lines))
        if not any(block.words for block in blocks):
            raise ValueError("it holds no sentences")
    return blocks


def _format(words: Sequence[Word]) -> list[str]:
    """The line of each word of a sentence."""
    if len(words) == 0:
        raise ValueError("the sentence has no words")
    lines = []
    for number, word in enumerate(words, 1):
        if not isinstance(word, Word):
            raise TypeError(f"a sentence must be a list of Word, but holds {word!r}")
        if word.id != number:
            raise ValueError(f"word {number} has id {word.id!r}")
        is_id = isinstance(word.head, numbers.Integral) and 0 <= word.head <= len(words)
        if word.head is not None and not is_id:
            raise ValueError(
                f"word {number} has head {word.head!r}, but needs None or an integer from 0 to "
                f"{len(words)}"
            )
        head = "_" if word.head is None else str(int(word.head))
        cells = word._asdict() | {"id": str(number), "head": head}
        for field, cell in cells.items():
            if not isinstance(cell, str) or not cell or _BREAK.search(cell):
                raise ValueError(
                    f"word {number} has the {field} {cell!r}, but needs '_' or a text with no tab "
                    "and no line break"
                )
        lines.append("\t".join(cells.values()))
    return lines


def _parse_sentence(tokens: Iterable[tuple[int, int, str]]) -> tuple[list[Word], list[int]]:
    """The words and their places, from the place, the number and the text of each line."""
    words: list[Word] = []
    places = []
    furthest = (0, 0)  # the highest id that any line refers to, and that line
    widths: Sequence[int] = WIDTHS
    for place, number, line in tokens:
        columns = _split_columns(number, line, widths)
        widths, columns = (len(columns),), [*columns, "_", "_"][: len(Word._fields)]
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
        places.append(place)
    if furthest[0] > len(words):
        raise ValueError(
            f"line {furthest[1]} refers to word {furthest[0]}, but its sentence ends after "
            f"{len(words)}; the file is cut short, or a blank line splits the sentence"
        )
    return words, places


def _split_columns(number: int, line: str, widths: Sequence[int]) -> list[str]:
    cells = split_cells(line)
    columns = [cell.strip(" ") for cell in cells]
    columns[1:3] = [cell.strip(" ") or cell for cell in cells[1:3]]  # a word may be a blank
    if len(columns) not in widths:
        needed = f"its sentence has {widths[0]}"
        needed = "CoNLL-U has 10, and CoNLL-X 10 or 8" if len(widths) > 1 else needed
        raise ValueError(f"line {number} has {len(columns)} columns, but {needed}")
    if "" in columns:
        field = Word._fields[columns.index("")]
        raise ValueError(f"line {number} has an empty {field} column, which must be '_'")
    return columns
