"""A text with its mentions, for coreference."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple


@dataclasses.dataclass(frozen=True, kw_only=True)
class Document:
    """A text with its mentions.

    Attributes:
        sentences: the words of each sentence.
        mentions: ``(sentence, start, stop)`` in text order: ``sentences[sentence][start:stop]``.
        clusters: the cluster id of each mention, if they are known.
        entity_types: the type of each mention, such as ``"PER"``, if they are known.
        name: what to call the document.

    >>> import ssvmjax.io
    >>> ssvmjax.io.Document(sentences=[["Ann", "ran"]], mentions=[(0, 0, 1)], name="story")
    Document(name='story')
    """

    sentences: Sequence[Sequence[str]] = dataclasses.field(repr=False)
    mentions: Sequence[tuple[int, int, int]] = dataclasses.field(repr=False)
    clusters: Sequence[Hashable] | None = dataclasses.field(repr=False, default=None)
    entity_types: Sequence[str] | None = dataclasses.field(repr=False, default=None)
    name: str = ""

    def __post_init__(self) -> None:
        for number, words in enumerate(self.sentences):
            if isinstance(words, str):
                raise TypeError(f"sentence {number} is one string, but must be a list of words")
        last = (0, 0)
        for number, (sentence, start, stop) in enumerate(self.mentions):
            size = len(self.sentences[sentence]) if 0 <= sentence < len(self.sentences) else 0
            if not 0 <= start < stop <= size:
                raise ValueError(
                    f"mention {number} is words {start}:{stop} of sentence {sentence}, "
                    f"which has {size}"
                )
            if (sentence, start) < last:
                raise ValueError(f"mention {number} starts before mention {number - 1}; sort them")
            last = sentence, start
        for name, values in (("clusters", self.clusters), ("entity_types", self.entity_types)):
            if values is not None and len(values) != (size := len(self.mentions)):
                raise ValueError(f"there are {size} mentions but {len(values)} {name}")


class Passage(NamedTuple):
    """A document of a file. `rewrite` gives its text there, with other clusters."""

    document: Document
    rewrite: Callable[[Sequence[int]], str]


def part_crossing(document: Document, clusters: Sequence[int]) -> list[int]:
    """The clusters as brackets can show them: a mention that crosses one of its own is alone."""
    parted: list[int] = []
    spans: dict[tuple[int, int], list[tuple[int, int]]] = {}
    unused = max(clusters, default=0) + 1
    for (sentence, start, stop), cluster in zip(document.mentions, clusters, strict=True):
        earlier = spans.setdefault((sentence, cluster), [])
        if any(first < start < end < stop for first, end in earlier):
            parted.append(unused + len(parted))
        else:
            parted.append(cluster)
            earlier.append((start, stop))
    return parted
