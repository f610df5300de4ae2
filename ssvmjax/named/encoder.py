"""From named features to numbered columns. Shapes: T tokens, K labels, D features."""

import array
import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.named.feature_dicts import Entries, list_tokens, read_dicts
from ssvmjax.named.templates import Templates, choose_templates
from ssvmjax.utils import validation

_UNKNOWN = -1


class Encoded(NamedTuple):
    """The ``(tokens, D)`` features of some sentences, and how many tokens each has."""

    table: scipy.sparse.csr_array
    lengths: list[int]

    def split(self) -> list[scipy.sparse.csr_array]:
        """A matrix for each sentence."""
        table, matrices = self.table, []
        for first, end in itertools.pairwise([0, *itertools.accumulate(self.lengths)]):
            starts = table.indptr[first : end + 1]
            span = slice(starts[0], starts[-1])
            entries = table.data[span], table.indices[span], starts - starts[0]
            matrices.append(scipy.sparse.csr_array(entries, shape=(end - first, table.shape[1])))
        return matrices


@dataclasses.dataclass(frozen=True)
class Encoder:
    """How a sentence becomes numbers. A name that the vocabulary lacks counts for nothing.

    Attributes:
        vocabulary: the column of each name, in the order of the columns.
        templates: what makes features of a token's columns; None if tokens are feature dicts.
        decode_keys: as in `read_dicts`.
    """

    vocabulary: dict[str, int]
    templates: Templates | None = None
    decode_keys: bool = True

    def read(self, sentence: Any) -> Entries:
        """A sentence's features by name."""
        if self.templates is not None:
            return self.templates.apply(list_tokens(sentence))
        return read_dicts(list_tokens(sentence), decode_keys=self.decode_keys)

    def score(self, sentence: Any, weights: NDArray[Any]) -> NDArray[Any]:
        """The ``(T, K)`` products of a sentence's features with ``(D, K)`` weights."""
        names, starts, given = self.read(sentence)
        # A spare entry at the end gives `reduceat` a place to start from after the last token.
        found = map(self.vocabulary.get, [*names, None], itertools.repeat(_UNKNOWN))  # type: ignore[arg-type]
        columns = np.fromiter(found, np.intp, len(names) + 1)
        rows = weights[columns]
        rows[columns == _UNKNOWN] = 0
        if given:
            values = np.fromiter(given.values(), weights.dtype, len(given))
            rows[np.fromiter(given, np.intp, len(given))] *= values[:, None]
        bounds = np.array(starts)
        scores: NDArray[Any] = np.add.reduceat(rows, bounds)[:-1]
        scores[bounds[1:] == bounds[:-1]] = 0
        return scores

    def encode(self, sentences: Iterable[Any]) -> Encoded:
        """The sentences as one sparse matrix."""
        numbers = _number_from(self.vocabulary)
        columns, values, starts, lengths = _collect_entries(self, sentences, numbers)
        is_kept = np.arange(len(numbers)) < len(self.vocabulary)
        return Encoded(_build_table(columns, values, starts, is_kept), lengths)


def learn_encoder(
    sentences: Iterable[Any],
    *,
    templates: str | None = None,
    min_freq: int = 1,
    known: Mapping[str, int] | None = None,
) -> tuple[Encoder, Encoded]:
    """The encoder that has the names which occur `min_freq` times, and the encoded sentences.

    The sentences are read once, so they need not all be in memory. The `known` names keep their
    columns, however rare they are. `templates` is as in `choose_templates`.
    """
    min_freq, known = validation.integer("min_freq", min_freq), known or {}
    reader = Encoder({})
    if templates is not None:
        sentences, token = _find_token(sentences)
        reader = Encoder({}, choose_templates(templates, token))
    numbers = _number_from(known)
    columns, values, starts, lengths = _collect_entries(reader, sentences, numbers)
    if not numbers:
        raise ValueError("no token has any feature")
    is_kept = np.bincount(columns, minlength=len(numbers)) >= min_freq
    is_kept[: len(known)] = True
    if not is_kept.any():
        raise ValueError(f"no feature occurs {min_freq} times; lower min_freq")
    names = itertools.compress(numbers, is_kept.tolist())
    encoder = Encoder(number_names(names), reader.templates)
    return encoder, Encoded(_build_table(columns, values, starts, is_kept), lengths)


def number_names(names: Iterable[str]) -> dict[str, int]:
    """The vocabulary that has these names in this order."""
    return dict(zip(names, itertools.count()))


def _find_token(sentences: Iterable[Any]) -> tuple[Iterable[Any], Any]:
    """The same sentences, and their first token."""
    rest, seen = map(list_tokens, sentences), []
    for sentence in rest:
        seen.append(sentence)
        if isinstance(sentence, list | tuple) and sentence:
            return itertools.chain(seen, rest), sentence[0]
    return seen, ""


def _number_from(vocabulary: Mapping[str, int]) -> dict[str, int]:
    """A copy of the vocabulary that gives the next column to each new name that is looked up."""
    return defaultdict(itertools.count(len(vocabulary)).__next__, vocabulary)


def _collect_entries(
    reader: Encoder, sentences: Iterable[Any], numbers: dict[str, int]
) -> tuple[NDArray[np.int32], NDArray[Any], NDArray[np.int64], list[int]]:
    """The column and the value of each entry, the start of each token, and each length."""
    columns, starts, lengths = array.array("i"), array.array("q", [0]), []
    places, given = array.array("q"), array.array("d")
    for number, sentence in enumerate(sentences):
        with validation.naming_example(number):
            entries = reader.read(sentence)
        before = len(columns)
        columns.extend(map(numbers.__getitem__, entries.names))
        starts.extend(before + start for start in entries.starts[1:])
        places.extend(before + place for place in entries.values)
        given.extend(entries.values.values())
        lengths.append(len(entries.starts) - 1)
    values = np.ones(len(columns), jax.dtypes.canonicalize_dtype(float))
    with np.errstate(over="ignore"):  # the model refuses what becomes infinite
        values[np.asarray(places)] = given
    return np.asarray(columns), values, np.asarray(starts), lengths


def _build_table(
    columns: NDArray[np.int32],
    values: NDArray[Any],
    starts: NDArray[np.int64],
    is_kept: NDArray[np.bool_],
) -> scipy.sparse.csr_array:
    starts = starts.astype(scipy.sparse.get_index_dtype(maxval=len(columns)))
    table = scipy.sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, len(is_kept)))
    return table if is_kept.all() else table[:, np.flatnonzero(is_kept)]
