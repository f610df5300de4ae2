"""Which format a tagger's file is in, and which of its columns hold the word and the label.

Each is chosen only where the file or the user rules out the others.
"""

import itertools
import math
import re
from collections.abc import Iterable, Sequence

from ssvmjax.cli import reports
from ssvmjax.cli.options import Source
from ssvmjax.io import columns, conllu, text
from ssvmjax.io.cells import Table
from ssvmjax.io.columns import Layout, Sentence
from ssvmjax.named.trained import TrainedModel
from ssvmjax.storage.schema import Record

_ENOUGH_TO_TELL = 2000  # lines
_SURELY_COUNTING = 5  # steps from one token's number to the next
_VALUE = re.compile(r".[=:].")  # as in an attribute of CRFsuite's


def choose_format(source: Source, lines: text.Lines) -> tuple[str, text.Lines]:
    """The name of a training file's format, and all its lines again."""
    if source.format or source.has_layout:
        return source.format or "conll", lines
    first = list(itertools.islice(lines, _ENOUGH_TO_TELL))
    filled = [line for _, line in first if line.strip()[:1] not in ("", "#", "<")]
    return _detect_format(filled) if filled else "conll", itertools.chain(first, lines)


def refuse_formats(lines: text.Lines, *, and_conllu: bool) -> text.Lines:
    """The same lines, unless the first token is in SVM-hmm's format or, if asked, in CoNLL-U."""
    for number, line in lines:
        if _is_svmhmm(line) or (and_conllu and conllu.is_word_line(line)):
            name = "SVM-hmm" if _is_svmhmm(line) else "CoNLL-U"
            raise ValueError(f"line {number} is {name}, so the file is not in the model's format")
        yield number, line
        if line.strip()[:1] not in ("", "#"):
            break
    yield from lines


def _is_svmhmm(line: str) -> bool:
    """Whether a line is a number or nothing, and then features of which one is a qid."""
    return bool(re.match(r"\s*(?:(?:[a-z]+:)?[-+.:\deE]+\s+)*?qid:[-+]?\d+(?!\S)", line))


def _detect_format(lines: list[str]) -> str:
    if _is_svmhmm(lines[0]):
        return "svmhmm"
    if conllu.is_word_line(lines[0]):
        return "conllu"
    if any(line.startswith("@weight:") for line in lines):
        return "crfsuite"
    rows = [line.rstrip().split("\t") for line in lines]
    cells = [cell for row in rows for cell in row[1:] if cell]
    first, *others = (len(set(column)) for column in itertools.zip_longest(*rows))
    last, richest = len({row[-1] for row in rows}), max(others, default=0)
    has_values = 2 * sum(bool(_VALUE.search(cell)) for cell in cells) > len(cells)
    # Columns never differ in number. A few lines that do are more likely a mistake.
    widths = [len(row) for row in rows if len(row) > 1]
    is_ragged = 5 * max(map(widths.count, set(widths)), default=0) < 4 * len(widths)
    if not has_values:
        is_label_first = _are_words(len(set(cells)), 2 * first, len(rows))
        return "crfsuite" if is_ragged and is_label_first else "conll"
    if not is_ragged and _count_up([row[0] for row in rows]):
        return "conll"
    is_last_plain = 1 < last < first and not any(_VALUE.search(row[-1]) for row in rows)
    if not _are_words(first, richest, len(rows)) and not (is_last_plain and first >= richest):
        return "crfsuite"
    if first > 2 * last and first >= richest:
        return "conll"  # whatever the other cells look like, the first are no labels
    raise ValueError(
        f"its first column has {first:,} different values, so it may hold words or labels. Pass "
        "--format conll if the label is last, or --format crfsuite if it is first"
    )


def _count_up(cells: list[str]) -> bool:
    """Whether the cells number the tokens of their sentences."""
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = itertools.pairwise(map(int, cells))
    is_regular = all(here in (int(cells[0]), before + 1) for before, here in steps)
    return is_regular and len(set(cells)) > 3


def _are_words(n_values: int, n_others: int, n_tokens: int) -> bool:
    """Whether a column has too many values for labels: nearly as many as another, and many."""
    return n_values > max(7, 1.5 * math.sqrt(n_tokens), 0.75 * n_others)


def _are_numbers(cells: list[str]) -> bool:
    """Whether nearly all the cells end in a digit, as offsets and ids such as ``3-1`` do."""
    return sum(cell[-1:].isdigit() for cell in cells) > 0.95 * len(cells)


def choose_layout(
    sentences: Sequence[Sentence], table: Table, source: Source, has_templates: bool
) -> Layout:
    """The layout of a training file, unless it seems to take other columns for words or labels."""
    rows = [row for sentence in sentences for row in sentence.values()]
    if len(rows[0]) == 1:
        return Layout.plain(1)  # which it does not fit
    layout = _find_layout(sentences, table, source, has_templates, None)
    sizes = [len(set(column)) for column in zip(*rows, strict=True)]
    richest = max((c for c in layout.inputs if c >= layout.n_ids), key=sizes.__getitem__, default=0)
    least = min(range(layout.n_ids, len(sizes)), key=sizes.__getitem__)
    word, label = layout.inputs[0], layout.label
    if source.format or source.label or source.word:
        return layout
    ways = [f"--label {least + 1} if column {least + 1} holds the labels"] * (least != label)
    if table.has_tabs and not source.has_layout and not has_templates:
        ways.append("--format crfsuite if a line is a label and then attributes")
    wordy = [c for c in layout.inputs if _are_words(sizes[c], 0, len(rows))]
    wordy = [c for c in wordy if not _are_numbers([row[c] for row in rows])]
    if columns.holds_ids(sentences, label):
        raise ValueError(
            f"column {label + 1} numbers the sentences or the tokens, so it holds no labels. Make "
            "it the first column, or pass --format conll to read it as it is"
        )
    if _are_words(sizes[label], sizes[richest], len(rows)):
        fault = f"column {label + 1} has {sizes[label]:,} different values, too many for labels"
    elif has_templates or word in wordy:
        return layout
    elif wordy and _are_numbers([row[word] for row in rows]):
        fault = f"column {word + 1} holds numbers, and column {wordy[0] + 1} looks like the words"
        ways.insert(0, f"--word {wordy[0] + 1} if it holds them")
    elif _are_words(sizes[richest], 3 * sizes[word], len(rows)):
        fault = f"column {richest + 1} looks more like the words than column {word + 1} does"
        ways.insert(0, f"--word {richest + 1} if it holds them")
    else:
        return layout
    ways.append("--format conll to read it as it is")
    raise ValueError(f"{fault}. Pass {'; or '.join(ways)}")


def _find_layout(
    sentences: Sequence[Sentence],
    table: Table,
    source: Source,
    has_templates: bool,
    n_inputs: int | None,
) -> Layout:
    """The layout that the options and the header give. With `n_inputs`, labels may be missing."""
    width = len(next(iter(sentences[0].values())))
    word = None if has_templates else columns.find_column("word", source.word, table.names, width)
    label = columns.find_column("label", source.label, table.names, width)
    if word is not None and word == label:
        raise ValueError(f"column {word + 1} cannot hold both the word and the label")
    keep, least_steps = n_inputs or 2, 2 if word is None else 0
    n_ids = columns.count_ids(sentences, keep=keep, least_steps=least_steps)
    n_ids = min(column for column in (n_ids, word, label) if column is not None)
    others = [c for c in range(0 if has_templates else n_ids, width) if c not in (word, label)]
    if label is None:
        is_missing = not others or len(others) + (word is not None) == n_inputs
        label = width if is_missing else others.pop()
    inputs = (*others,) if word is None else (word, *others)
    if not inputs:
        raise ValueError("it has no column beside the label's")
    return Layout(inputs, label, n_ids)


class Expectation:
    """What a trained tagger reads, against which a file's columns are checked."""

    def __init__(self, trained: TrainedModel, settings: Record, source: Source) -> None:
        assert trained.encoder is not None
        self._encoder, self._source = trained.encoder, source
        self._has_templates = settings.get("templates") != "auto"
        self._is_plain = "layout" not in settings
        self.layout = (
            Layout(**settings["layout"])
            if "layout" in settings
            else Layout.plain(settings["columns"])
        )
        self._labels = set(map(reports.write_label, trained.labels or ()))
        self._cleared: set[int] = set()  # the columns that have held something else than labels
        self._names = ""

    def fit(self, sentences: Sequence[Sentence], table: Table, *, labelled: bool) -> Layout:
        """The training file's layout, unless the options, a header or ids give another."""
        layout, size = self.layout, len(self.layout.inputs)
        # Earlier releases read neither numbers nor names, and their models still must not.
        is_open = self._is_plain and self._encoder.compose and not self._has_templates
        has_ids = is_open and columns.count_ids(sentences, keep=size + labelled)
        rows = list(sentences[0].values())
        if len(rows[0]) == layout.width and {row[-1] for row in rows} <= self._labels:
            has_ids = False  # a sentence's words may be 1 2 3
        has_names = is_open and columns.are_names(table.names)
        if has_ids or has_names or self._source.word or self._source.label:
            layout = _find_layout(sentences, table, self._source, self._has_templates, size)
            if len(layout.inputs) != size:
                raise ValueError(
                    f"line {min(sentences[0])} has {len(layout.inputs)} columns for the token, but "
                    f"the model reads {size}"
                )
        elif is_open and columns.count_ids(sentences, keep=1, least_steps=_SURELY_COUNTING):
            raise ValueError(
                f"a column is missing: column 1 holds ids, and the model reads {size} more beside "
                "the label. If column 1 holds the words, pass --word 1"
            )
        elif not (self._has_templates or len(rows[0]) >= layout.width or rows[0][0][-1:].isdigit()):
            layout = layout.without_ids()
        self.require_width(sentences[0], layout, labelled=labelled)
        return layout

    @staticmethod
    def require_width(tokens: Sentence, layout: Layout, *, labelled: bool) -> None:
        """Refuse a sentence with another number of columns."""
        (number, row), needed = next(iter(tokens.items())), layout.width - 1
        if len(row) != layout.width and (labelled or len(row) != needed):
            label = "one for its label" if labelled else "may have one more for its label"
            is_prose = not labelled and needed == 1
            raise ValueError(
                f"line {number} has {len(row)} column{'s' * (len(row) > 1)}, but needs "
                f"{needed} for the token and {label}{'. For running text, pass --text' * is_prose}"
            )

    def refuse_labels(self, tokens: Sentence, layout: Layout) -> None:
        """Refuse a file that has had only labels so far in a column where training had none."""
        templates = self._encoder.templates
        for place, column in enumerate(layout.inputs[: templates.n_columns if templates else 0]):
            if place in self._cleared:
                continue
            number, row = next(iter(tokens.items()))
            is_short = len(row) < layout.width
            column -= is_short and column > layout.label
            cells = {row[column] for row in tokens.values()}
            if not cells <= self._labels or (place == 0 and self._source.word):
                self._cleared.add(place)
            elif (place or len(tokens) > 1) and not self._are_features(cells):
                fault = f"line {number} has a label, {row[column]!r}, in column {column + 1}, "
                if is_short and len(row) == len(layout.inputs):
                    raise ValueError(
                        f"a column is missing: {fault}but the model reads {len(layout.inputs)} "
                        "columns beside the label"
                    )
                advice = f". If only the order of the columns differs, pass --label {column + 1}"
                advice = "" if self._source.label or any(map(_VALUE.search, row)) else advice
                raise ValueError(f"{fault}so the file is not in the model's format{advice}")

    def _are_features(self, cells: Iterable[str]) -> bool:
        """Whether each cell is part of some feature's name."""
        self._names = self._names or "\n".join(self._encoder.vocabulary).lower()
        return all(cell.lower() in self._names for cell in cells)
