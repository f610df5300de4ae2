"""A trained chain that answers by name, a sentence at a time. Shapes: T positions, K labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssvmjax.core import features
from ssvmjax.core.model import Params
from ssvmjax.named import decoding
from ssvmjax.named.encoder import Encoder
from ssvmjax.named.feature_dicts import list_tokens
from ssvmjax.named.labels import mark_candidates
from ssvmjax.native.best_path import bind_decoder
from ssvmjax.utils import validation

Fixed = Sequence[Any] | None


class NamedChain:
    """What `Tagger` and `ChainSVM` predict with. It never changes, so threads may share it."""

    def __init__(
        self,
        params: Params,
        labels: Sequence[Any],
        encoder: Encoder | None,
        forbidden: Mapping[str, Any],
    ) -> None:
        """`forbidden` has the fields of `Constraints`. With no `encoder`, inputs are matrices."""
        self._labels, self._encoder = tuple(labels), encoder
        self._numbers = {label: number for number, label in enumerate(labels)}
        self._weights = params["weights"].T
        zeros = np.zeros(len(labels), self._weights.dtype)
        self._bias, self._first, self._last = (
            zeros + params.get(name, 0) for name in ("bias", "first", "last")
        )
        self._transitions = np.array(params["transitions"], zeros.dtype)
        self._first[list(forbidden["first"])] = self._last[list(forbidden["last"])] = -np.inf
        previous, following = np.array(forbidden["transitions"], int).reshape(-1, 2).T
        self._transitions[previous, following] = -np.inf
        constants = np.vstack([self._bias, self._first, self._last, self._transitions])
        self._decode_natively = encoder and bind_decoder(self._weights, constants)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels that training saw, sorted if they can be."""
        return self._labels

    def tag(self, sentence: Any, *, fixed: Fixed = None) -> list[Any]:
        """The best label of each token: ``argmax_y score(sentence, y)``.

        Args:
            sentence: a feature dict for each token or, if there are templates, a tuple of its
                columns. A bare string will do for one column.
            fixed: for each token the label that it must take, a set of those that it may take,
                or None.
        """
        if fixed is None and self._encoder and self._decode_natively:
            sentence = list_tokens(sentence)
            if path := self._decode_natively(*self._encoder.look_up(sentence)):
                return self._name(path)
            # What follows names the cause.
        unary = self._score(sentence, fixed)
        return self._name(decoding.viterbi(unary, self._transitions)) if len(unary) else []

    def n_best(
        self, sentence: Any, n: int, *, fixed: Fixed = None
    ) -> list[tuple[list[Any], float]]:
        """The `n` best labellings, or as many as there are, as ``(labels, probability)``.

        The probability is ``exp(score) / Z``. The other arguments are those of `tag`.
        """
        n, unary = validation.integer("n", n), self._score(sentence, fixed)
        paths = decoding.n_best(unary, self._transitions, n) if len(unary) else [([], 1.0)]
        return [(self._name(path), probability) for path, probability in paths]

    def marginals(self, sentence: Any, *, fixed: Fixed = None) -> list[dict[Any, float]]:
        """The confidence in each label at each token: its probability under ``exp(score) / Z``.

        It is calibrated only after training with ``surrogate="crf"``. The arguments are those of
        `tag`.
        """
        unary = self._score(sentence, fixed)
        rows = decoding.marginals(unary, self._transitions).tolist() if len(unary) else []
        return [dict(zip(self._labels, row, strict=True)) for row in rows]

    def top_features(self, n: int | None = 20) -> list[tuple[str, Any, float]]:
        """The `n` highest weights as ``(feature, label, weight)``; with None, all but the zeros."""
        names = range(len(self._weights)) if self._encoder is None else self._encoder.vocabulary
        return rank_weights(self._weights, [str(name) for name in names], self._labels, n)

    def top_transitions(self, n: int | None = 20) -> list[tuple[Any, Any, float]]:
        """The same for the allowed transitions, as ``(previous label, next label, weight)``."""
        return rank_weights(self._transitions, self._labels, self._labels, n)

    def _score(self, sentence: Any, fixed: Fixed) -> NDArray[Any]:
        """The ``(T, K)`` scores, with minus infinity at what is ruled out."""
        with np.errstate(over="ignore", invalid="ignore"):
            unary: NDArray[Any] = self._apply_weights(sentence) + self._bias
        if not np.isfinite(unary).all():
            raise ValueError(f"the scores overflow {unary.dtype.name}")
        if fixed is not None:
            if isinstance(fixed, str | Mapping) or len(fixed) != len(unary):
                raise ValueError(
                    f"fixed is {fixed!r}, but needs an entry for each of the {len(unary)} tokens"
                )
            unary[~mark_candidates(fixed, self._numbers)] = -np.inf
        unary[:1] += self._first
        unary[-1:] += self._last
        return unary

    def _apply_weights(self, sentence: Any) -> Any:
        if self._encoder is not None:
            return self._encoder.score(sentence, self._weights)
        if isinstance(sentence, list | tuple) and not sentence:
            return self._weights[:0]
        rows = features.matrix(sentence, len(self._weights), item="position")
        return rows.astype(self._weights.dtype) @ self._weights

    def _name(self, path: list[int]) -> list[Any]:
        return [self._labels[number] for number in path]


def rank_weights(
    table: NDArray[Any], rows: Sequence[Any], columns: Sequence[Any], n: int | None
) -> list[tuple[Any, Any, float]]:
    """``(row, column, value)`` of the `n` highest entries of a table that are finite and not 0."""
    n = None if n is None else validation.integer("n", n, least=0)
    i, j = np.nonzero(np.isfinite(table) & (table != 0))
    order = np.argsort(-table[i, j], kind="stable")[:n]
    return [
        (rows[a], columns[b], float(table[a, b])) for a, b in zip(i[order], j[order], strict=True)
    ]
