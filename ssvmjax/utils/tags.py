"""Chunk tags such as ``B-NP``: reading chunks from them, and writing chunks as them.

A tag is ``O``, or a prefix with an optional ``-type``. The prefixes are B (begin), I (inside),
E (end) and S (single). BILOU spells E as L, and S as U.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from ssvmjax.utils.errors import InputError, Word, at_position

Scheme: TypeAlias = Literal["IOB1", "IOB2", "IOE1", "IOE2", "IOBES", "BILOU"]

_PREFIXES = {
    "IOB1": "BI",
    "IOB2": "BI",
    "IOE1": "IE",
    "IOE2": "IE",
    "IOBES": "BIES",
    "BILOU": "BILU",
}
_FROM_BILOU, _TO_BILOU = str.maketrans("LU", "ES"), str.maketrans("ES", "LU")


class Tag(NamedTuple):
    """A prefix out of B, I, E, S and O, and a type: ``""`` if none is written, and None for O."""

    prefix: str
    type: str | None


class Chunk(NamedTuple):
    """The positions ``start:stop`` of a sequence, and their type."""

    start: int
    stop: int
    type: str


OUTSIDE = Tag("O", None)


def check_scheme(name: str, scheme: object) -> None:
    """Refuse an argument that names no scheme."""
    if scheme not in tuple(_PREFIXES):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, _PREFIXES))}, not {scheme!r}")


def parse_tag(tag: object, scheme: Scheme | None, *start: Word) -> Tag:
    """Split a tag into its prefix and type. With a `scheme`, only its prefixes are taken.

    `start` is how a message starts.
    """
    written = tag.decode() if isinstance(tag, bytes) else str(tag)
    if written == "O":
        return OUTSIDE
    prefix, _, kind = written.partition("-")
    prefixes = list(_PREFIXES[scheme] if scheme else "BIESLU")
    if prefix not in prefixes:
        raise InputError(
            *start,
            f" {tag!r}, but {scheme or 'a chunk tag'} needs 'O', or one of "
            f"{', '.join(prefixes)} with an optional '-type'",
        )
    return Tag(prefix.translate(_FROM_BILOU), kind)


def parse_tags(
    tags: Iterable[object], scheme: Scheme | None, *, item: str | None = None
) -> list[Tag]:
    """`parse_tag` for a sequence.

    If the tags are not at positions, `item` is how a message starts, with ``{}`` for the place.
    """
    if item is None:
        return [parse_tag(tag, scheme, at_position(t), " has tag") for t, tag in enumerate(tags)]
    return [parse_tag(tag, scheme, item.format(place)) for place, tag in enumerate(tags)]


def continues(previous: Tag, tag: Tag) -> bool:
    """Whether `tag` is in the same chunk as the tag before it."""
    return previous.prefix in "BI" and tag.prefix in "IE" and previous.type == tag.type


def may_follow(previous: Tag, tag: Tag, scheme: Scheme) -> bool:
    """Whether the scheme ever writes these two in a row. Both ends of a sequence count as O."""
    same_type = previous.type == tag.type
    if scheme in ("IOB1", "IOB2"):
        return same_type or tag.prefix != ("B" if scheme == "IOB1" else "I")
    if scheme in ("IOE1", "IOE2"):
        return same_type or previous.prefix != ("E" if scheme == "IOE1" else "I")
    return continues(previous, tag) or (previous.prefix in "OES" and tag.prefix in "OBS")


def find_chunks(tags: Sequence[Tag]) -> list[Chunk]:
    """Read chunks as conlleval does: any tag but O continues a chunk, or else starts one."""
    chunks: list[Chunk] = []
    for position, tag in enumerate(tags):
        if position > 0 and continues(tags[position - 1], tag):
            chunks[-1] = chunks[-1]._replace(stop=position + 1)
        elif tag.type is not None:
            chunks.append(Chunk(position, position + 1, tag.type))
    return chunks


def find_strict_chunks(tags: Sequence[Tag], scheme: Scheme) -> list[Chunk]:
    """Read only the chunks that seqeval's strict mode takes for well formed in the scheme."""
    padded = [*tags, OUTSIDE]  # which index -1 finds too
    chunks = []
    for start, stop, kind in find_chunks(tags):
        before, first, last, after = (padded[i] for i in (start - 1, start, stop - 1, stop))
        if scheme == "IOB1":
            if not may_follow(before, first, scheme):
                start += 1  # the chunk starts after a stray B
            is_valid = start < stop and (last.prefix != "B" or may_follow(last, after, scheme))
        elif scheme == "IOE1":
            # A chunk that is only an E counts only after another E of its type.
            is_valid = may_follow(last, after, scheme) and (first.prefix != "E" or before == first)
        elif scheme == "IOB2":
            is_valid = first.prefix == "B"
        elif scheme == "IOE2":
            is_valid = last.prefix == "E"
        else:
            is_valid = first.prefix in "BS" and last.prefix in "ES"
        if is_valid:
            chunks.append(Chunk(start, stop, kind))
    return chunks


def write_tags(chunks: Sequence[Chunk], length: int, scheme: Scheme) -> list[str]:
    """The tags that the scheme gives to a sequence with these chunks."""
    starts = {(chunk.start, chunk.type) for chunk in chunks}
    stops = {(chunk.stop, chunk.type) for chunk in chunks}
    marks_both = scheme in ("IOBES", "BILOU")
    tags = ["O"] * length
    for start, stop, kind in chunks:
        prefixes = ["I"] * (stop - start)
        # IOB1 and IOE1 mark a boundary only where two chunks of one type touch.
        if marks_both or scheme == "IOB2" or (scheme == "IOB1" and (start, kind) in stops):
            prefixes[0] = "B"
        if marks_both or scheme == "IOE2" or (scheme == "IOE1" and (stop, kind) in starts):
            prefixes[-1] = "S" if prefixes[-1] == "B" else "E"
        if scheme == "BILOU":
            prefixes = [prefix.translate(_TO_BILOU) for prefix in prefixes]
        tags[start:stop] = [f"{prefix}-{kind}" if kind else prefix for prefix in prefixes]
    return tags
