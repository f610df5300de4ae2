"""Errors and warnings whose messages keep their places and their options as values.

Python, the estimators and the command each spell those in their own way, so none of them has to
parse a message. `example 3` is a line of a file to the command, and `max_passes` is a flag.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias, TypeVar


class Place(NamedTuple):
    """Where a fault is, such as ``example 3``. `after` is the punctuation that belongs to it."""

    item: str
    number: int
    after: str = ""

    def __str__(self) -> str:
        return f"{self.item} {self.number}{self.after}"


class Option(NamedTuple):
    """An argument that a message names, with the value that it advises, if any.

    `before` is the words that lead up to it, which go with it where there is no such option.
    """

    name: str
    value: str | None = None
    before: str = ""

    def __str__(self) -> str:
        return self.before + self.name + ("" if self.value is None else f"={self.value}")


class File(NamedTuple):
    """The file that a fault is in, with which a message starts."""

    name: str

    def __str__(self) -> str:
        return f"{self.name}: "


Word: TypeAlias = str | Place | Option | File
Words: TypeAlias = tuple[Word, ...]

# The first word of a complaint about the validation examples, whose numbers are their own.
IN_VALIDATION = "validation: "

_X = TypeVar("_X")
_Y = TypeVar("_Y")


def spell(words: Words, spelling: Callable[[Word], str] = str) -> str:
    """A message as text; by default, for a caller in Python."""
    return "".join(map(spelling, words))


class Worded(Exception):  # noqa: N818
    """An error or a warning that keeps its message as `words`."""

    def __init__(self, *words: Word) -> None:
        self.words, self.args = words, (spell(words),)


class Complaint(Worded):
    """An error in a user's input."""

    def reword(self, *words: Word) -> None:
        """Replace the message."""
        Worded.__init__(self, *words)

    @property
    def example(self) -> int | None:
        """The number of the example at fault, if the message names one."""
        return self._find_place("example")

    @property
    def position(self) -> int | None:
        """The position within that example, if the message names one."""
        return self._find_place("position")

    @property
    def advice(self) -> list[Option]:
        """The options that the message names."""
        return [word for word in self.words if isinstance(word, Option)]

    @property
    def file(self) -> str | None:
        """The name of the file at fault, if the message has one."""
        return next((word.name for word in self.words if isinstance(word, File)), None)

    def _find_place(self, item: str) -> int | None:
        places = (word for word in self.words if isinstance(word, Place) and word.item == item)
        return next((int(place.number) for place in places), None)


class InputError(Complaint, ValueError):
    """A user's input has a wrong value."""


class InputTypeError(Complaint, TypeError):
    """A user's input has a wrong type."""


class TooLargeError(InputError, MemoryError):
    """The problem as posed needs more memory than there is."""


class EncodingError(UnicodeDecodeError):
    """A `line` of a `file` is not in the encoding that it was read with."""

    file: str
    line: int


def at_position(number: int) -> Place:
    """The token that a complaint is about."""
    return Place("position", number)


def in_example(number: int) -> Place:
    """How a complaint about an example starts."""
    return Place("example", number, ": ")


@contextmanager
def prefixing(*words: Word) -> Iterator[None]:
    """Put some words in front of any complaint about the input."""
    try:
        yield
    except (InputError, InputTypeError) as error:
        error.reword(*words, *error.words)
        raise
    except EncodingError:  # which knows its place
        raise
    except (ValueError, TypeError) as error:
        kind = InputError if isinstance(error, ValueError) else InputTypeError
        raise kind(*words, str(error)) from error


def naming_example(number: int) -> AbstractContextManager[None]:
    """Put the example's number in front of a complaint about it."""
    return prefixing(in_example(number))


@contextmanager
def naming_file(name: str) -> Iterator[None]:
    """Put the file's name in front of a complaint about a value, unless it names a file."""
    try:
        with prefixing():
            yield
    except InputError as error:
        if error.file is None:
            error.reword(File(name), *error.words)
        raise


@contextmanager
def relocating(locate: Callable[[int, int], Word]) -> Iterator[None]:
    """Have a complaint name one place, such as a line, for its example and its position.

    The place is ``locate(example, position)``. Of the two, one that the complaint lacks is 0.
    """
    try:
        yield
    except Complaint as error:
        finest = "example" if error.position is None else "position"
        words: list[Word] = []
        for word in error.words:
            if not isinstance(word, Place) or word.item not in ("example", "position"):
                words.append(word)
            elif word.item == finest:
                words += [locate(error.example or 0, error.position or 0), word.after]
        error.reword(*words)
        raise


def map_examples(function: Callable[[_X], _Y], examples: Iterable[_X]) -> list[_Y]:
    """`function` of each example, with the example's number in front of a complaint."""
    results = []
    for number, example in enumerate(examples):
        with naming_example(number):
            results.append(function(example))
    return results
