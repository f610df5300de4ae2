"""FASTA: named sequences of bases or amino acids."""

import re

from ssvmjax.io import text

_STRAY = re.compile(r"[^A-Za-z*.\- \t]")


def read_fasta(path: text.File, *, encoding: str = "utf-8-sig") -> list[tuple[str, str]]:
    """The ``(header, sequence)`` of each record. The header is its whole line, less the ``>``.

    A sequence holds letters, whose case is kept, and the marks ``*``, ``-`` and ``.``. Blanks
    within it are dropped, and so are lines that start with ``;`` or ``#``. A header with no
    lines after it has the empty sequence.

    Args:
        path: the file.
        encoding: the encoding of the text.

    Returns:
        A list of ``(header, sequence)`` pairs (Pearson and Lipman 1988), in the order of the file.

    >>> import io, ssvmjax.io
    >>> ssvmjax.io.read_fasta(io.StringIO(">one first\\nACGT\\nTT\\n"))
    [('one first', 'ACGTTT')]
    """
    records: list[tuple[str, list[str]]] = []
    with text.open_lines(path, encoding) as lines:
        for number, line in lines:
            if line.startswith(">"):
                records.append((line[1:].strip(), []))
            elif not line or line.startswith((";", "#")):
                continue
            elif not records:
                raise ValueError(f"line {number} comes before any header, which starts with '>'")
            elif stray := _STRAY.search(line):
                raise ValueError(f"line {number} has {stray[0]!r}, which no sequence holds")
            else:
                records[-1][1].extend(text.split_fields(line))
        if not records:
            raise ValueError("it holds no sequences")
    return [(header, "".join(pieces)) for header, pieces in records]
