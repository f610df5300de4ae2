"""Feature templates in CRF++'s notation, such as ``U05:%x[-1,0]/%x[0,0]``.

Model files hold templates as text, so what a function such as ``%shape`` gives must never change.
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ssvmjax.named.feature_dicts import Entries, Tokens, is_listed, to_composed
from ssvmjax.utils.errors import InputError, InputTypeError, at_position, prefixing

_MACRO = re.compile(r"%(\w+)\[ *([+-]?\d{1,2}) *, *(\d{1,4}) *\]", re.ASCII)
_LIKE_MACRO = re.compile(r"%\w*\[[^\]]*\]?")
_REMEMBERED = 1 << 15  # tokens whose views are kept


@functools.lru_cache(maxsize=1 << 12)
def _find_kind(c: str) -> str:
    return "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c


@functools.lru_cache(maxsize=1 << 14)
def _shape(word: str) -> str:
    """The kinds of a word's characters, each run once: ``Aa-0`` for ``Covid-19``."""
    return "".join([kind for kind, _ in itertools.groupby(map(_find_kind, word))])


def _cut(piece: slice, word: str) -> str:
    return word.lower()[piece]


_FUNCTIONS: dict[str, Callable[[str], str]] = {
    "x": str,
    "lower": str.lower,
    "shape": _shape,
    **{f"prefix{n}": functools.partial(_cut, slice(n)) for n in range(1, 10)},
    **{f"suffix{n}": functools.partial(_cut, slice(-n, None)) for n in range(1, 10)},
}


class _Macro(NamedTuple):
    function: str
    offset: int
    column: int


class _Template(NamedTuple):
    form: str  # with %s for each macro
    macros: tuple[_Macro, ...]
    literals: list[str]  # what stands before each macro, and after the last


class Templates:
    """Templates that are ready to be applied.

    Attributes:
        lines: the templates as text.
        n_columns: how many columns a token needs.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        """Parse the lines of a template file, less comments and the ``B`` of the transitions."""
        stripped = enumerate((line.strip(" \t\r\n\ufeff") for line in lines), 1)
        kept = {number: line for number, line in stripped if _makes_features(number, line)}
        self.lines = list(kept.values())
        self._templates = [_parse_template(number, line) for number, line in kept.items()]
        macros = [macro for template in self._templates for macro in template.macros]
        if not macros:
            raise ValueError("no template reads a column, as 'U00:%x[0,0]' does")
        self._columns = {macro.column for macro in macros}
        self.n_columns = 1 + max(self._columns)
        self._views = sorted({(macro.function, macro.column) for macro in macros})
        self._reach = max(abs(macro.offset) for macro in macros)
        self._before = [f"_B-{distance}" for distance in range(self._reach, 0, -1)]
        self._after = [f"_B+{distance}" for distance in range(1, self._reach + 1)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.lines,)

    def apply(self, sentence: Tokens, compose: bool = False) -> Entries:
        """The features of a sentence, whose tokens are tuples of columns, or else bare words."""
        tokens = _list_columns(sentence, self.n_columns)
        views, columns = {}, {c: [token[c] for token in tokens] for c in self._columns}
        for words in columns.values():
            if compose and not "".join(words).isascii():
                words[:] = map(to_composed, words)
        for function, column in self._views:
            cells = map(_FUNCTIONS[function], columns[column])
            views[function, column] = [*self._before, *cells, *self._after]
        first, size = self._reach, len(tokens)
        by_template = []
        for form, macros, _ in self._templates:
            seen = [views[f, c][first + offset : first + offset + size] for f, offset, c in macros]
            rows = zip(*seen, strict=True) if seen else [()] * size
            by_template.append([form % row for row in rows])
        names = list(itertools.chain.from_iterable(zip(*by_template, strict=True)))
        return Entries(names, list(range(0, len(names) + 1, len(by_template))), {})

    @property
    def plan(self) -> list[tuple[str, int, int]]:
        """The templates in pieces, as `native.best_path.bind_templates` takes them."""
        pieces = []
        for _, macros, literals in self._templates:
            for literal, (function, offset, column) in zip(literals, macros, strict=False):
                pieces.append((literal, self._views.index((function, column)), offset))
            pieces.append((literals[-1], -1, 0))
        return pieces

    def bind_writer(self, compose: bool) -> Callable[[Tokens], list[bytes]]:
        """What gives the views of each token, with those past both ends, for the same use.

        It gives none for a sentence that only `apply` can read, or can refuse.
        """

        views = [(_FUNCTIONS[name], column) for name, column in self._views]

        def join(texts: Iterable[str]) -> bytes:
            return "\0".join([*texts, ""]).encode(errors="surrogatepass")

        @functools.lru_cache(_REMEMBERED)
        def write_token(token: Any) -> bytes:
            cells = token if isinstance(token, tuple) else (token,)
            if not "".join(cells := cells[: self.n_columns]).isascii() and compose:
                cells = tuple(map(to_composed, cells))
            return join([function(cells[column]) for function, column in views])

        before, after = (
            [join([v] * len(self._views)) for v in vs] for vs in (self._before, self._after)
        )

        def write(sentence: Tokens) -> list[bytes]:
            if not is_listed(sentence):
                return []
            if list in map(type, sentence):  # which cannot be remembered
                sentence = [tuple(token) if type(token) is list else token for token in sentence]
            try:
                return [*before, *map(write_token, sentence), *after]
            except (TypeError, IndexError):
                return []

        return write

    def name_word(self, word: str) -> list[str]:
        """The features that say no more than that a token is this word."""
        alone = [(t.form, t.macros[0]) for t in self._templates if len(t.macros) == 1]
        wanted = ("x", 0, 0), ("lower", 0, 0)
        return [form % _FUNCTIONS[macro.function](word) for form, macro in alone if macro in wanted]


def built_in_templates(n_columns: int) -> Templates:
    """The words of column 0 with their spelling, and a window of five over each other column."""

    def window(name: str, function: str, column: int, start: int, width: int) -> str:
        offsets = range(start, start + width)
        macros = "/".join(f"%{function}[{offset},{column}]" for offset in offsets)
        return f"U{name}[{','.join(map(str, offsets))}]={macros}"

    spelling = ("prefix1", "prefix2", "prefix3", "suffix1", "suffix2", "suffix3", "suffix4")
    lines = [window("word", "lower", 0, start, 1) for start in range(-2, 3)]
    lines += [window("word", "lower", 0, start, 2) for start in (-1, 0)]
    lines += [window("shape", "shape", 0, start, 1) for start in (-1, 0, 1)]
    lines += [window(function, function, 0, 0, 1) for function in spelling]
    for column, width in itertools.product(range(1, n_columns), (1, 2, 3)):
        starts = range(-2, 4 - width)
        lines += [window(f"col{column}", "x", column, start, width) for start in starts]
    return Templates(lines)


def choose_templates(given: str, token: object) -> Templates:
    """The templates that a user's text gives. With ``"auto"``, the built-in ones for this token."""
    if not isinstance(given, str):
        raise TypeError(f"templates must be the text of a template file or 'auto', not {given!r}")
    if given == "auto":
        return built_in_templates(len(_list_columns([token], 1)[0]))
    with prefixing("templates: "):
        return Templates(given.split("\n"))


def _makes_features(number: int, line: str) -> bool:
    if not line or line[0] == "#":
        return False
    if line[0] not in "UuBb" or (line[0] in "Bb" and not re.fullmatch(r"[Bb]\d*:?", line)):
        raise ValueError(
            f"line {number} is {line[:40]!r}, but must be a template that starts with U, such as "
            "'U00:%x[0,0]', or a bare B: transitions cannot depend on the tokens"
        )
    return line[0] in "Uu"


def _parse_template(number: int, line: str) -> _Template:
    macros = []
    for written in _LIKE_MACRO.findall(line):
        match = _MACRO.fullmatch(written)
        if not match or match[1] not in _FUNCTIONS:
            raise ValueError(
                f"line {number} has {written[:40]!r}, but needs %x[offset,column] with an offset "
                "from -99 to 99. In place of x may stand lower, shape, prefix1 to prefix9 or "
                "suffix1 to suffix9"
            )
        macros.append(_Macro(match[1], int(match[2]), int(match[3])))
    pieces = [piece.replace("%", "%%") for piece in _LIKE_MACRO.split(line)]
    return _Template("%s".join(pieces), tuple(macros), _LIKE_MACRO.split(line))


def _list_columns(sentence: Tokens, n_columns: int) -> list[Sequence[str]]:
    if not is_listed(sentence):
        raise TypeError(
            f"the sequence is a {type(sentence).__name__}, but must be a list with the columns of "
            "each token, or a list of words such as ['a', 'dog']"
        )
    tokens = [(token,) if isinstance(token, str) else token for token in sentence]
    for position, token in enumerate(tokens):
        cells = token[:n_columns] if isinstance(token, tuple | list) else [None]
        if not all(isinstance(cell, str) for cell in cells):
            raise InputTypeError(
                at_position(position), f" is {token!r}, but templates need a tuple of strings"
            )
        if len(token) < n_columns:
            raise InputError(
                at_position(position),
                f" has {len(token)} columns, but the templates read {n_columns}",
            )
    return tokens
