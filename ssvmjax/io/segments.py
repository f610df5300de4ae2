"""Converting between chunk tags and the segments of a semi-Markov chain."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax.utils import tags
from ssvmjax.utils.errors import naming_example
from ssvmjax.utils.segments import check_segments

_OUTSIDE = "O"


def tags_to_segments(
    sequences: Iterable[Iterable[str]], label_names: Sequence[str]
) -> list[NDArray[np.int32]]:
    """Chunk tags as the outputs of `ssvmjax.models.semi_markov`.

    The tags may be in any scheme, and are read as `convert_tags` reads them. Each chunk becomes a
    segment, and so does each position with the tag ``O`` (Sarawagi and Cohen 2004).

    Args:
        sequences: the tags of each sequence.
        label_names: the name of each label: the types of chunk, and ``"O"``.

    Returns:
        For each sequence, an array with a row ``(start, stop, label)`` for each segment.

    >>> import ssvmjax
    >>> ssvmjax.io.tags_to_segments([["B-NP", "I-NP", "O"]], ["O", "NP"])[0].tolist()
    [[0, 2, 1], [2, 3, 0]]
    """
    numbers = {name: number for number, name in enumerate(label_names)}
    converted = []
    for number, sequence in enumerate(sequences):
        with naming_example(number):
            if isinstance(sequence, str | bytes):
                raise TypeError(f"{sequence!r} is one string, but must be a list of tags")
            parsed = tags.parse_tags(sequence, None)
            gaps = [(t, t + 1, _OUTSIDE) for t, tag in enumerate(parsed) if tag == tags.OUTSIDE]
            rows = []
            for start, stop, name in sorted([*tags.find_chunks(parsed), *gaps]):
                if name not in numbers:
                    raise ValueError(
                        f"position {start} has type {name!r}, but label_names lacks it"
                    )
                rows.append((start, stop, numbers[name]))
        converted.append(np.array(rows, np.int32).reshape(-1, 3))
    return converted


def segments_to_tags(
    sequences: Iterable[ArrayLike], label_names: Sequence[str], *, scheme: tags.Scheme = "IOB2"
) -> list[list[str]]:
    """The outputs of `ssvmjax.models.semi_markov` as chunk tags: `tags_to_segments` undone.

    Args:
        sequences: the rows ``(start, stop, label)`` of each sequence.
        label_names: the name of each label. Segments of the label ``"O"`` are no chunks.
        scheme: the scheme to write, as in `convert_tags`.

    Returns:
        The tags of each sequence, as `ssvmjax.metrics.chunk_f1` takes them.

    >>> import ssvmjax
    >>> ssvmjax.io.segments_to_tags([[[0, 2, 1], [2, 3, 0]]], ["O", "NP"])
    [['B-NP', 'I-NP', 'O']]
    """
    tags.check_scheme("scheme", scheme)
    converted = []
    for number, sequence in enumerate(sequences):
        with naming_example(number):
            rows = check_segments(sequence, len(label_names))
        chunks = [tags.Chunk(start, stop, label_names[k]) for start, stop, k in rows.tolist()]
        length = chunks[-1].stop if chunks else 0
        chunks = [chunk for chunk in chunks if chunk.type != _OUTSIDE]
        converted.append(tags.write_tags(chunks, length, scheme))
    return converted
