"""CorefUD: CoNLL-U with coreference brackets in its last column, as in ``Entity=(e1-person``."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from ssvmjax.io import conllu, text
from ssvmjax.io.document import Document, Passage, part_crossing

_NEW_DOCUMENT = re.compile(r"#\s*newdoc(?:\s+id\s*=\s*(.*))?\s*")
_OTHER_FIELDS = re.compile(r"#\s*global\.Entity\s*=\s*+(?!eid|GRP)")
_BRACKET = re.compile(
    r"(?P<opens>\()?(?P<id>[^-()\[]++)(?:\[(?P<part>\d+)/\d+\])?[^()]*+(?P<closes>\))?"
)
_LINKS = ("Bridge=", "SplitAnte=")  # these name entities, and would name the wrong ones

_Lines = list[tuple[int, str]]


@dataclasses.dataclass(eq=False)
class _Mention:
    entity: str
    sentence: int
    start: int
    line: int
    stop: int = 0


def read_passages(lines: text.Lines) -> Iterator[Passage]:
    """Each document, once the next has begun. Empty nodes count as words, as they are mentions."""
    sentences: list[_Lines] = []
    name, numbers, first = "", itertools.count(1), 1
    for block in conllu.read_blocks(lines):
        begun = next(filter(None, map(_NEW_DOCUMENT.fullmatch, block.lines)), None)
        if begun and sentences:
            yield _parse_document(name, sentences, numbers)
            sentences = []
        name = (begun[1] or "").strip() if begun else name
        sentences.append(list(enumerate(block.lines, first)))
        first += len(block.lines)
    yield _parse_document(name, sentences, numbers)


def _parse_document(name: str, sentences: list[_Lines], numbers: Iterator[int]) -> Passage:
    words: list[list[str]] = []
    marks: dict[int, list[_Mention]] = {}  # by line, the mention of each bracket
    for lines in sentences:
        nodes = []
        for number, line in lines:
            if _OTHER_FIELDS.match(line):
                raise ValueError(f"line {number} must declare eid as the first field of Entity")
            if re.match(r"\s*[\d.]+\s", line):
                nodes.append((number, conllu.split_cells(line)))
        marks |= _match_brackets(nodes, len(words))
        words += [[cells[1] for _, cells in nodes]] if nodes else []
    found = dict.fromkeys(itertools.chain.from_iterable(marks.values()))
    mentions = sorted(found, key=lambda mention: (mention.sentence, mention.start, -mention.stop))
    document = Document(
        name=name,
        sentences=words,
        mentions=[(mention.sentence, mention.start, mention.stop) for mention in mentions],
        clusters=[mention.entity for mention in mentions],
    )

    def rewrite(clusters: Sequence[int]) -> str:
        name_entity = functools.cache(lambda _: f"e{next(numbers)}")  # unique in the whole file
        ids = dict(zip(mentions, map(name_entity, part_crossing(document, clusters)), strict=True))
        return "".join(
            _rename(line, [ids[mention] for mention in marks.get(number, ())]) + "\n"
            for number, line in itertools.chain.from_iterable(sentences)
        )

    return Passage(document, rewrite)


def _match_brackets(nodes: list[tuple[int, list[str]]], sentence: int) -> dict[int, list[_Mention]]:
    """A mention in several parts reaches from the start of its first to the end of its last."""
    marks: dict[int, list[_Mention]] = {}
    opened: dict[tuple[str, str], list[_Mention]] = {}
    unfinished: dict[str, _Mention] = {}
    for place, (number, cells) in enumerate(nodes):
        notes = (note for note in cells[-1].strip().split("|") if note.startswith("Entity="))
        for bracket in _BRACKET.finditer(next(notes, "").removeprefix("Entity=")):
            entity, part = bracket["id"], bracket["part"]
            stack = opened.setdefault((entity, part), [])
            if bracket["opens"] and part in (None, "1"):
                stack.append(_Mention(entity, sentence, place, number))
                unfinished |= {entity: stack[-1]} if part else {}
            elif bracket["opens"] and entity in unfinished:
                stack.append(unfinished[entity])
            if not stack or not (bracket["opens"] or bracket["closes"]):
                raise ValueError(f"line {number} has {text.quote(bracket[0])}, which is not open")
            marks.setdefault(number, []).append(stack[-1])
            if bracket["closes"]:
                stack.pop().stop = place + 1
    for mention in itertools.chain.from_iterable(opened.values()):
        raise ValueError(f"line {mention.line} opens {mention.entity}, but its sentence ends first")
    return marks


def _rename(line: str, ids: list[str]) -> str:
    """A word's line with another id in each of its brackets."""
    if not ids:
        return line
    misc, rest = conllu.split_cells(line)[-1].strip(), iter(ids)

    def rename(bracket: re.Match[str]) -> str:
        return bracket[0].replace(bracket["id"], next(rest, bracket["id"]), 1)

    notes = [
        "Entity=" + _BRACKET.sub(rename, note[7:]) if note.startswith("Entity=") else note
        for note in misc.split("|")
        if not note.startswith(_LINKS)
    ]
    return line.rstrip().removesuffix(misc) + "|".join(notes)
