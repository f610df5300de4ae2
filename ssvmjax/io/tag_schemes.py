"""Converting a corpus from one scheme of chunk tags to another."""

from collections.abc import Iterable

from ssvmjax.utils import tags
from ssvmjax.utils.errors import naming_example


def convert_tags(sequences: Iterable[Iterable[str]], *, scheme: tags.Scheme) -> list[list[str]]:
    """Rewrite chunk tags in a scheme, and repair those that are ill formed.

    The given tags may be in any scheme. Their chunks are read as conlleval and
    `ssvmjax.metrics.chunk_f1` read them, so a tag that cannot continue a chunk starts one. The
    result obeys ``ssvmjax.models.bio_constraints(names, scheme=scheme)``. Tjong Kim Sang and
    Veenstra (1999) and Ratinov and Roth (2009) describe the schemes.

    Args:
        sequences: the tags of each sequence.
        scheme: the scheme to write: ``"IOB1"``, ``"IOB2"``, ``"IOE1"``, ``"IOE2"``, ``"IOBES"``
            or ``"BILOU"``.

    Returns:
        The new tags of each sequence, which mark the same chunks.

    >>> import ssvmjax.io
    >>> ssvmjax.io.convert_tags([["O", "I-PER", "I-PER", "B-LOC"]], scheme="IOBES")
    [['O', 'B-PER', 'E-PER', 'S-LOC']]
    """
    tags.check_scheme("scheme", scheme)
    converted = []
    for number, sequence in enumerate(sequences):
        with naming_example(number):
            if isinstance(sequence, str | bytes):
                raise TypeError(f"{sequence!r} is one string, but must be a list of tags")
            parsed = tags.parse_tags(sequence, None)
        converted.append(tags.write_tags(tags.find_chunks(parsed), len(parsed), scheme))
    return converted
