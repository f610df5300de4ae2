"""From named features to numbered columns. Shapes: T tokens, K labels, D features."""

import array
import dataclasses
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ssvmjax.named.feature_dicts import Entries, list_tokens, read_dicts
from ssvmjax.named.templates import Templates, choose_templates
from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example

# `Entries` with columns for names. An unknown name has the column -1.
Found: TypeAlias = tuple[list[int], list[int], dict[int, float]]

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

    def look_up(self, sentence: Any) -> Found:
        """A sentence's features by column."""
        names, starts, values = self.read(sentence)
        return list(map(self.vocabulary.get, names, itertools.repeat(_UNKNOWN))), starts, values

    def score(self, sentence: Any, weights: NDArray[Any]) -> NDArray[Any]:
        """The ``(T, K)`` products of a sentence's features with ``(D, K)`` weights."""
        return sum_rows(weights, *self.look_up(sentence))

    def encode(self, sentences: Iterable[Any]) -> Encoded:
        """The sentences as one sparse matrix."""
        numbers = _number_from(self.vocabulary)
        columns, values, starts, lengths = _collect_entries(self, sentences, numbers)
        is_kept = np.arange(len(numbers)) < len(self.vocabulary)
        return Encoded(_build_table(columns, values, starts, is_kept), lengths)


@dataclasses.dataclass(frozen=True)
class ServingEncoder(Encoder):
    """An encoder that reads flat dicts in half the time, as it joins and hashes few names."""

    _by_key: dict[str, dict[str, int]] = dataclasses.field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for name, column in self.vocabulary.items():
            key, colon, value = name.rpartition(":")
            if colon:
                self._by_key.setdefault(key, {})[value] = column

    def look_up(self, sentence: Any) -> Found:
        if type(sentence) is not list or set(map(type, sentence)) != {dict}:
            return super().look_up(sentence)
        by_key, find = self._by_key, self.vocabulary.get
        columns: list[int] = []
        starts, values = [0], {}
        for token in sentence:
            for key, value in token.items():
                if value is False:
                    continue
                if type(value) is str and key in by_key and (column := by_key[key].get(value)):
                    columns.append(column)
                elif type(key) is not str:
                    return super().look_up(sentence)
                elif value is True:
                    columns.append(find(key, _UNKNOWN))
                elif type(value) is str:
                    columns.append(find(f"{key}:{value}", _UNKNOWN))
                elif type(value) in (float, int) and math.isfinite(value):
                    values[len(columns)] = value
                    columns.append(find(key, _UNKNOWN))
                else:
                    return super().look_up(sentence)
            starts.append(len(columns))
        return columns, starts, values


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
    is_kept = _count_entries(columns, len(numbers)) >= min_freq
    is_kept[: len(known)] = True
    if not is_kept.any():
        raise ValueError(f"no feature occurs {min_freq} times; lower min_freq")
    # The names that are kept lie among the rare ones, whose memory they would hold on to.
    names = json.dumps(list(itertools.compress(numbers, is_kept.tolist())))
    del numbers
    encoder = Encoder(number_names(json.loads(names)), reader.templates)
    return encoder, Encoded(_build_table(columns, values, starts, is_kept), lengths)


def number_names(names: Iterable[str]) -> dict[str, int]:
    """The vocabulary that has these names in this order."""
    return dict(zip(names, itertools.count()))


def sum_rows(
    weights: NDArray[Any], columns: list[int], starts: list[int], values: dict[int, float]
) -> NDArray[Any]:
    """For each token, the sum of its entries' rows of weights. The rest is a `Found`."""
    # A spare entry at the end gives `reduceat` a place to start from after the last token.
    found, bounds = np.array([*columns, _UNKNOWN]), np.array(starts)
    rows = weights[found]
    rows[found == _UNKNOWN] = 0
    if values:
        factors = np.fromiter(values.values(), weights.dtype, len(values))
        rows[list(values)] *= factors[:, None]
    sums: NDArray[Any] = np.add.reduceat(rows, bounds)[:-1]
    sums[bounds[1:] == bounds[:-1]] = 0
    return sums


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
        with naming_example(number):
            entries = reader.read(sentence)
        before = len(columns)
        columns.fromlist(list(map(numbers.__getitem__, entries.names)))
        starts.extend(before + start for start in entries.starts[1:])
        places.extend(before + place for place in entries.values)
        given.extend(entries.values.values())
        lengths.append(len(entries.starts) - 1)
    # Indicators take a byte each, if that can hold a token's count of a feature that is repeated.
    are_bytes = not places and np.diff(starts).max(initial=0) <= np.iinfo(np.uint8).max
    values = np.ones(len(columns), np.uint8 if are_bytes else jax.dtypes.canonicalize_dtype(float))
    with np.errstate(over="ignore"):  # the model refuses what becomes infinite
        values[np.asarray(places)] = given
    return np.asarray(columns), values, np.asarray(starts), lengths


def _count_entries(columns: NDArray[np.int32], n_columns: int) -> NDArray[np.int64]:
    """`numpy.bincount`, without its copy of the columns in 64 bits."""
    counts = np.zeros(n_columns, np.int64)
    np.add.at(counts, columns, 1)
    return counts


def _build_table(
    columns: NDArray[np.int32],
    values: NDArray[Any],
    starts: NDArray[np.int64],
    is_kept: NDArray[np.bool_],
) -> scipy.sparse.csr_array:
    starts = starts.astype(scipy.sparse.get_index_dtype(maxval=len(columns)))
    table = scipy.sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, len(is_kept)))
    return table if is_kept.all() else table[:, np.flatnonzero(is_kept)]
