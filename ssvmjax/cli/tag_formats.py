"""The four formats of a tagger's files: how each is read, and how it takes an answer."""

import abc
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ssvmjax.cli import rows
from ssvmjax.cli.options import Source
from ssvmjax.io import conll, conllu, crfsuite, text

UNKNOWN = "_"  # the label of a token that has none

_CONLLU_FIELDS = ("form", "lemma", "upos", "xpos", "feats")  # the columns that templates read
_HEADING = re.compile(r"(.*[_ -])?(labels?|tags?|class|ner|chunks?|pos|bio|iob)", re.IGNORECASE)
_ENOUGH_TO_TELL = 200  # lines


class Sentence(NamedTuple):
    """A sentence of a file. One with no tokens stands for the lines between two others.

    Attributes:
        tokens: as `Tagger.tag` takes them.
        labels: as the file has them.
        numbers: the line of each token.
        texts: by their numbers, all the lines since the last sentence, if they are to be written.
    """

    tokens: list[Any]
    labels: list[Any]
    numbers: list[int]
    texts: dict[int, str]


class Format(abc.ABC):
    """A way to write sentences down."""

    def read(self, lines: text.Lines) -> Iterator[Sentence]:
        """The sentences of a labelled file."""
        return (sentence for sentence in self.stream(lines) if sentence.tokens)

    @abc.abstractmethod
    def stream(self, lines: text.Lines) -> Iterator[Sentence]:
        """Each sentence as soon as it ends, whether it has labels or not."""

    @abc.abstractmethod
    def answer(self, line: str, label: str, confidence: str | None) -> str:
        """A token's line with its answer."""

    def echo(self, number: int, line: str, with_confidence: bool) -> str:
        """What becomes of a line that is no token."""
        return line


@dataclasses.dataclass
class Columns(Format):
    """CoNLL columns, with the label last. `n_columns` counts the others, once that is known."""

    source: Source
    n_columns: int | None = None

    def read(self, lines: text.Lines) -> Iterator[Sentence]:
        lines = itertools.islice(lines, self.source.header, None)
        sentences = conll.parse_sentences(lines, self._separator, self.source.comments)
        number, first = next(iter(sentences[0].items()))
        self.n_columns = self.n_columns or max(len(first) - 1, 1)
        self._require_width(number, first, [self.n_columns + 1])
        labels = (row[-1] for tokens in sentences for row in tokens.values())
        if _HEADING.fullmatch(first[-1]) and first[-1] not in itertools.islice(labels, 1, None):
            raise ValueError(f"line {number} seems to name the columns; if so, pass --header")
        return (self._build_sentence(tokens, {}) for tokens in sentences)

    def stream(self, lines: text.Lines) -> Iterator[Sentence]:
        assert self.n_columns is not None
        widths = [self.n_columns, self.n_columns + 1]
        if self.source.header:
            yield Sentence([], [], [], dict(itertools.islice(lines, 1)))
        options = self._separator, self.source.comments
        for texts, tokens in conll.stream_sentences(lines, widths, *options):
            for number, row in tokens.items():
                self._require_width(number, row, widths)
            yield self._build_sentence(tokens, texts)

    def answer(self, line: str, label: str, confidence: str | None) -> str:
        separator = self._separator or (" " if " " in line.strip() and "\t" not in line else "\t")
        if separator in ",;" and (separator in label or '"' in label):
            label = '"{}"'.format(label.replace('"', '""'))
        cells = [line if self._separator else line.rstrip(" \t"), label, confidence]
        return separator.join(cell for cell in cells if cell is not None)

    def echo(self, number: int, line: str, with_confidence: bool) -> str:
        if self.source.header and number == 1:
            return self.answer(line, "predicted", "confidence" if with_confidence else None)
        # conlleval wants as many columns here as on any other line.
        if line.startswith("-DOCSTART-") and len(line.split()) > 1:
            return self.answer(line, line.split()[-1], "1.0000" if with_confidence else None)
        return line

    @property
    def _separator(self) -> str | None:
        return "\t" if self.source.separator in (r"\t", "tab") else self.source.separator

    def _require_width(self, number: int, row: Sequence[str], widths: list[int]) -> None:
        if len(row) not in widths:
            label = "then a label" if len(widths) == 1 else "may have a label after them"
            raise ValueError(
                f"line {number} has {len(row)} column{'s' * (len(row) > 1)}, but needs "
                f"{self.n_columns} for the token and {label}"
            )

    def _build_sentence(
        self, tokens: dict[int, tuple[str, ...]], texts: dict[int, str]
    ) -> Sentence:
        size = self.n_columns or 0
        labels = [row[size].strip() if row[size:] else "" for row in tokens.values()]
        columns = [row[:size] for row in tokens.values()]
        return Sentence(columns, [label or UNKNOWN for label in labels], list(tokens), texts)


@dataclasses.dataclass
class Conllu(Format):
    """CoNLL-U. The labels are one `field`, which the `n_columns` of a token never show."""

    field: str
    n_columns: int

    def stream(self, lines: text.Lines) -> Iterator[Sentence]:
        fields = _CONLLU_FIELDS[: self.n_columns]
        for texts, numbers, block in number_blocks(lines):
            tokens = [
                tuple(UNKNOWN if field == self.field else getattr(word, field) for field in fields)
                for word in block.words
            ]
            labels = [getattr(word, self.field) for word in block.words]
            yield Sentence(tokens, labels, numbers, texts)

    def answer(self, line: str, label: str, confidence: str | None) -> str:
        cells = line.strip().split("\t") if "\t" in line.strip() else text.split_fields(line)
        cells[conllu.Word._fields.index(self.field)] = label
        if confidence is not None:
            notes = [
                n for n in cells[-1].split("|") if n != "_" and not n.startswith("Confidence=")
            ]
            cells[-1] = "|".join([*notes, f"Confidence={confidence}"])
        return "\t".join(cells)


class Attributes(Format):
    """CRFsuite's files, with the label first."""

    def stream(self, lines: text.Lines) -> Iterator[Sentence]:
        for block in text.split_blocks(lines, lambda line: not line.strip(" \t")):
            items = {n: crfsuite.parse_item(n, line) for n, line in block if line.strip(" \t")}
            labels = [label or UNKNOWN for label, _ in items.values()]
            yield Sentence([token for _, token in items.values()], labels, list(items), dict(block))

    def answer(self, line: str, label: str, confidence: str | None) -> str:
        _, tab, attributes = line.partition("\t")
        return (label if confidence is None else f"{label}:{confidence}") + tab + attributes


class SvmHmm(Format):
    """SVM-hmm's files: SVMlight lines, with a qid for each sentence."""

    def read(self, lines: text.Lines) -> Iterator[Sentence]:
        return (sentence for sentence in self._group(lines, labelled=True) if sentence.tokens)

    def stream(self, lines: text.Lines) -> Iterator[Sentence]:
        return self._group(lines, labelled=False)

    def answer(self, line: str, label: str, confidence: str | None) -> str:
        return rows.write_answer(line, label, confidence)

    def _group(self, lines: text.Lines, labelled: bool) -> Iterator[Sentence]:
        for group in rows.group_by_qid(rows.parse_lines(lines, labelled=labelled)):
            tokens = [line for line in group if line.row]
            yield Sentence(
                [line.features for line in tokens],
                [line.whole_label for line in tokens],
                [line.number for line in tokens],
                {line.number: line.text for line in group},
            )


def number_blocks(lines: text.Lines) -> Iterator[tuple[dict[int, str], list[int], conllu.Block]]:
    """Each sentence of a CoNLL-U file, after its lines by number and the numbers of its words'."""
    first = 1
    for block in conllu.read_blocks(lines):
        yield dict(enumerate(block.lines, first)), [first + place for place in block.places], block
        first += len(block.lines)


def detect_format(lines: text.Lines) -> tuple[str, text.Lines]:
    """The name of the format that a file's first lines are in, and all its lines again."""
    first = list(itertools.islice(lines, _ENOUGH_TO_TELL))
    filled = [line for _, line in first if line.strip() and not line.lstrip().startswith("#")]
    words = text.split_fields(filled[0]) if filled else []
    cells = [cell for line in filled for cell in line.split("\t")[1:] if cell]
    name = "conll"
    if any(word.startswith("qid:") for word in words[1:]):
        name = "svmhmm"
    elif len(words) >= len(conllu.Word._fields) and re.fullmatch(r"1|1-\d+|0\.1", words[0]):
        name = "crfsuite" if "=" in words[1][1:] else "conllu"
    elif 2 * sum(bool(re.search(r".[=:].", cell)) for cell in cells) > len(cells):
        name = "crfsuite"
    return name, itertools.chain(first, lines)
