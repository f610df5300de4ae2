"""CRFsuite's data files: a line is a label and then attributes, all parted by tabs."""

import math
import re

from ssvmjax.io import text

_ATTRIBUTE = re.compile(r"((?:\\[\\:]|[^:])*+)(?::(.*))?", re.DOTALL)
_ESCAPE = re.compile(r"\\([\\:])")


def parse_item(number: int, line: str) -> tuple[str, list[str] | dict[str, float]]:
    """A line's label, and its attributes as names or, if any has a value, as a dict.

    ``name:0.5`` has a value. Within a name, ``\\:`` is a colon and ``\\\\`` a backslash.
    """
    label, *cells = line.rstrip(" ").split("\t")
    label, cells = label.strip(" "), [cell for cell in cells if cell]
    if not cells and " " in label:
        raise ValueError(f"line {number} has spaces, but tabs must part a label's attributes")
    if label.startswith("@weight"):
        raise ValueError(f"line {number} declares a weight, which is not supported")
    if ":" not in line and "\\" not in line:
        return label, cells
    values: dict[str, float] = {}
    for cell in cells:
        name, value = _parse_attribute(number, cell) if ":" in cell or "\\" in cell else (cell, 1.0)
        values[name] = values.get(name, 0) + value
    return label, values


def _parse_attribute(number: int, cell: str) -> tuple[str, float]:
    name, written = _ATTRIBUTE.findall(cell)[0]
    try:
        value = float(written) if len(name) < len(cell) else 1.0
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(
            f"line {number} has {text.quote(cell)}, but a finite number must follow the colon. "
            "Write a colon in a name as \\:"
        )
    return _ESCAPE.sub(r"\1", name), value
