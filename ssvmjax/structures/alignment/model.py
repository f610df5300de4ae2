"""Learnt scores for substitutions and gaps. Shapes: R rows, C columns, A symbols."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core.axes import Axes
from ssvmjax.core.model import Input, Params, Scores
from ssvmjax.structures.alignment.structure import Alignments
from ssvmjax.structures.base import PaddedModel, ProbabilisticModel, static_model
from ssvmjax.structures.common.checks import Length, count_real, require_memory
from ssvmjax.utils import validation


class SequencePair(NamedTuple):
    """Two padded sequences, for `Data.from_arrays`. Where nothing is padded, pass a plain pair.

    Attributes:
        first: ``(R,)`` the number of each symbol. These are the rows of an alignment.
        second: ``(C,)`` the same for the columns.
        n_rows: how many symbols of `first` are real.
        n_columns: how many of `second` are.
    """

    first: Any
    second: Any
    n_rows: Length = None
    n_columns: Length = None


def as_pair(x: Input) -> SequencePair:
    """`x` as the named tuple."""
    if isinstance(x, SequencePair):
        return x
    if isinstance(x, str | bytes) or not hasattr(x, "__len__") or len(x) != 2:
        raise TypeError(f"an input must be a pair of sequences, not {x!r:.60}")
    return SequencePair(*x)


@static_model
class Alignment(PaddedModel, ProbabilisticModel):
    """The model that `alignment` builds. Its scores and parts are those of `Alignments`."""

    alphabet: str | int
    local: bool
    missed_link_cost: float
    wrong_link_cost: float

    axes = Axes({"first": "R", "second": "C"}, y="R", real={"R": "n_rows"})

    @property
    def n_symbols(self) -> int:
        """A."""
        return len(self.alphabet) if isinstance(self.alphabet, str) else self.alphabet

    def init(self) -> Params:
        table = jnp.zeros((self.n_symbols, self.n_symbols))
        return {"substitutions": table, "match": jnp.zeros(()), "gaps": jnp.zeros(2)}

    def scores(self, params: Params, x: Input) -> Scores:
        table = jnp.asarray(params["substitutions"])
        table += params["match"] * jnp.eye(self.n_symbols, dtype=table.dtype)
        # The transpose of a product is quicker than that of a look-up, which is a scatter.
        first, second = (jax.nn.one_hot(v, len(table), dtype=table.dtype) for v in as_pair(x)[:2])
        links = jnp.einsum("ra,ab,cb->rc", first, table, second, precision="highest")
        return {"links": links, "gaps": jnp.asarray(params["gaps"])}

    def make_structure(self, x: Input) -> Alignments:
        first, second, n_rows, n_columns = as_pair(x)
        return Alignments(
            shape=(len(first), len(second)),
            local=self.local,
            length=n_rows,
            n_columns=n_columns,
            missed_link_cost=self.missed_link_cost,
            wrong_link_cost=self.wrong_link_cost,
        )

    def k_best(
        self, scores: Scores, x: Input, k: int
    ) -> tuple[Int[Array, "k R"], Bool[Array, " k"]]:
        return self.make_structure(x).k_best(scores, k)

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[SequencePair, NDArray[np.int32] | None]:
        x = as_pair(x)
        first = self._encode("first", x.first, x.n_rows)
        second = self._encode("second", x.second, x.n_columns)
        rows, columns = len(first), len(second)
        what = f"The alignment of {rows:,} symbols with {columns:,}"
        require_memory(40 * rows * (rows + columns), what, "Split the sequences.")
        if y is not None:
            y = np.asarray(y)[:rows] if np.shape(y) == (len(x.first),) else y
            y = _pad_if_empty(_check_links(y, rows, columns))
        first, second = _pad_if_empty(first), _pad_if_empty(second)
        return SequencePair(first, second, np.int32(rows), np.int32(columns)), y

    def _encode(self, name: str, sequence: Any, length: Length) -> NDArray[np.int32]:
        """The real symbols of a sequence, as their numbers."""
        if length is not None:
            sequence = sequence[: count_real(length, len(sequence))]
        if not isinstance(sequence, str):
            return validation.labels(sequence, self.n_symbols, item=f"{name}-sequence symbol")
        if not isinstance(self.alphabet, str):
            raise TypeError(f"the {name} sequence is a string, so `alphabet` must be a string too")
        numbers = np.array([self.alphabet.find(letter) for letter in sequence], np.int32)
        for place in np.flatnonzero(numbers < 0)[:1]:
            raise ValueError(
                f"symbol {place} of the {name} sequence is {sequence[place]!r}, but the alphabet "
                f"is {self.alphabet!r}"
            )
        return numbers


def _pad_if_empty(values: NDArray[np.int32]) -> NDArray[np.int32]:
    return values if len(values) else np.zeros(1, np.int32)


def _check_links(y: ArrayLike, rows: int, columns: int) -> NDArray[np.int32]:
    if np.shape(y) != (rows,):
        raise ValueError(
            f"the alignment has shape {np.shape(y)}, but needs a column or -1 for each of "
            f"{rows} rows"
        )
    chosen = validation.labels(y, columns, item="row", least=-1)
    linked = np.flatnonzero(chosen >= 0)
    for place in np.flatnonzero(np.diff(chosen[linked]) <= 0)[:1]:
        first, second = linked[place : place + 2]
        raise ValueError(
            f"rows {first} and {second} are linked to columns {chosen[first]} and "
            f"{chosen[second]}, but the columns of an alignment must rise"
        )
    return chosen


def alignment(
    alphabet: str | int,
    *,
    local: bool = False,
    missed_link_cost: float = 1.0,
    wrong_link_cost: float = 1.0,
) -> Alignment:
    """The alignment of two sequences, with learnt scores for substitutions and for gaps.

    An input is a pair of sequences, as strings or as integers. Either may be empty. An output is,
    for each symbol of the first, the place in the second that it is linked to, or -1. Those places
    must rise. The loss is that of `matching`.

    A link of symbol a to symbol b scores ``"substitutions"[a, b]``, plus the scalar ``"match"`` if
    they are equal. A gap of n symbols scores ``"gaps"[0] + (n - 1) "gaps"[1]`` (Joachims, Galor and
    Elber 2006).

    Args:
        alphabet: the letters, such as ``"ACGT"``; or how many symbols there are.
        local: let what lies before the first link, and after the last, score nothing.
        missed_link_cost: the cost of leaving out a true link.
        wrong_link_cost: the cost of making a link that is not true.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import ssvmjax
    >>> model = ssvmjax.models.alignment("ACGT")
    >>> ssvmjax.predict(model, model.init() | {"match": 1.0}, [("GACT", "GCT")])[0].tolist()
    [0, -1, 1, 2]
    """
    if not isinstance(alphabet, str):
        alphabet = validation.integer("alphabet", alphabet)
    elif not alphabet or len(set(alphabet)) < len(alphabet):
        raise ValueError(f"alphabet must hold each of its letters once, not {alphabet!r}")
    missed = validation.number("missed_link_cost", missed_link_cost, allow_zero=True)
    wrong = validation.number("wrong_link_cost", wrong_link_cost, allow_zero=True)
    return Alignment(alphabet, bool(local), missed, wrong)
