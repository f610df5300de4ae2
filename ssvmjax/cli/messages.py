"""The library's errors and warnings as one line, in the words of the command line."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import click

# The library's advice names Python's arguments.
_FLAGS = {
    r"pass separator=": "pass --separator ",
    r"Pass comments=True if it is a comment, or False": "Pass --comments if it is a comment, "
    "or --no-comments",
    r"lower min_freq": "lower --min-freq",
    r"\bclass_weight\b": "--label-weight",
    r"\bbut y has\b": "but the file has",
    r"\bsurrogate=": "--surrogate ",
    r",? or continue with warm_start=result": "",
    r"\bmax_passes\b": "--max-passes",
    r"\btol=": "--tol ",
    r"use projective=False": "drop --projective",
}
_PLACE = re.compile(r"example (\d+):? (?:position (\d+) )?")


def say(message: str) -> None:
    """Write one line to standard error."""
    click.echo(f"ssvmjax: {' '.join(map(str.strip, message.splitlines()))}", err=True)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Stands in for `warnings.showwarning`."""
    say(f"warning: {_name_flags(str(message))}")


def explain(error: Exception) -> str:
    """An error with its file, its line and its cause, as far as it knows them."""
    if isinstance(error, UnicodeDecodeError) and (
        found := re.search(r"on (line \d+) in (.*); name its", error.reason)
    ):
        return (
            f"{found[2]}: {found[1]} is not {error.encoding}; name the file's encoding, such as "
            "--encoding cp1252 or --encoding utf-16"
        )
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return _name_flags(str(error)) or "out of memory"


@contextlib.contextmanager
def naming_lines(lines: Sequence[Sequence[int]], file: str | None = None) -> Iterator[None]:
    """Turn the example and the position that an error names into ``lines[example][position]``."""

    def name_line(place: re.Match[str]) -> str:
        number = lines[int(place[1])][int(place[2] or 0)]
        return f"line {number} " if place[2] else f"line {number}: "

    try:
        yield
    except UnicodeDecodeError:
        raise
    except ValueError as error:
        message = _PLACE.sub(name_line, str(error), count=1)
        raise ValueError(message if file is None else f"{file}: {message}") from error


def _name_flags(message: str) -> str:
    for pattern, flag in _FLAGS.items():
        message = re.sub(pattern, flag, message)
    return message
