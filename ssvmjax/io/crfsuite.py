"""CRFsuite's data files: a line is a label and then attributes, all parted by tabs."""

import math
import re
from collections.abc import Callable

from ssvmjax.io import text

_FIELD = r"((?:\\[\\:]|[^:])*+)"
_ATTRIBUTE = re.compile(f"(?=.){_FIELD}(?::{_FIELD})?", re.DOTALL)
_ESCAPE = re.compile(r"\\([\\:])")
_NUMBER = re.compile(r"\s*[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf$|nan$)", re.ASCII | re.I)


def parse_weight(number: int, line: str) -> float | None:
    """The weight that a line such as ``@weight:5`` gives its sequence; None for any other line."""
    name, _, written = line.strip().partition(":")
    if name != "@weight":
        return None
    if not _NUMBER.fullmatch(written) or not 0 <= float(written) < math.inf:
        raise ValueError(f"line {number} is {text.quote(line)}, but a weight is a number from 0 up")
    return float(written)


def parse_item(
    number: int, line: str, warn: Callable[[str], object] = lambda _: None
) -> tuple[str, list[str] | dict[str, float]]:
    """A line's label, and its attributes as names or, if any has a value, as a dict.

    ``name:0.5`` has a value. Within a name, ``\\:`` is a colon and ``\\\\`` a backslash. As in
    CRFsuite, nothing after a colon is the value 1, and text there counts as the number that it
    starts with, or else as 0. `warn` is told of such text.
    """
    label, *cells = line.rstrip(" ").split("\t")
    label, cells = label.strip(" "), [cell for cell in cells if cell]
    if not cells and " " in label:
        raise ValueError(f"line {number} has spaces, but tabs must part a label's attributes")
    if ":" not in line and "\\" not in line:
        return label, cells
    values: dict[str, float] = {}
    for cell in cells:
        if ":" not in cell and "\\" not in cell:
            values[cell] = values.get(cell, 0) + 1.0
            continue
        for escaped, written in _ATTRIBUTE.findall(cell):
            name, start = _ESCAPE.sub(r"\1", escaped), _NUMBER.match(written)
            value = float(start[0]) if start else float(not written)
            if not math.isfinite(value):
                raise ValueError(f"line {number} has {text.quote(cell)}, whose value is not finite")
            if written.strip() and (not start or start[0] != written.rstrip()):
                warn(
                    f"line {number} has {text.quote(cell)}, which is read as in CRFsuite: the name "
                    f"{text.quote(name)} with the value {value:g}. Write a colon in a name as \\:"
                )
            values[name] = values.get(name, 0) + value
    return label, values
