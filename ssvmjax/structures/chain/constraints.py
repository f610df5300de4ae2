"""Which labellings of a chain are allowed. Shapes: T positions, K labels."""

import dataclasses
import functools
from collections.abc import Sequence, Set
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.structures.common.checks import require_memory
from ssvmjax.utils import validation
from ssvmjax.utils.errors import InputError, Option, Place
from ssvmjax.utils.tags import OUTSIDE, Scheme, check_scheme, may_follow, parse_tags, split_tag

_Listed = ArrayLike | Set[int] | Set[tuple[int, int]]


@dataclasses.dataclass(frozen=True)
class Constraints:
    """The transitions, first labels and last labels that a chain forbids."""

    n_labels: int
    transitions: tuple[tuple[int, int], ...]
    first: tuple[int, ...]
    last: tuple[int, ...]

    @classmethod
    def build(cls, n_labels: int, transitions: _Listed, first: _Listed, last: _Listed) -> Self:
        """Check what the user gave, and put it in one form so that equal rules compare equal."""
        pairs = _list_entries("forbidden_transitions", transitions, n_labels, 2)
        first = tuple(_list_entries("forbidden_first", first, n_labels, 1).ravel().tolist())
        last = tuple(_list_entries("forbidden_last", last, n_labels, 1).ravel().tolist())
        return cls(n_labels, tuple(map(tuple, pairs.tolist())), first, last)

    def allowed_transitions(self) -> Bool[Array, "K K"] | None:
        """``(K, K)`` booleans, or None if every transition is allowed."""
        return jnp.asarray(~self._forbidden) if self.transitions else None

    def allowed_labels(
        self, padded: int, length: Int[Array, ""] | int, fixed: Int[Array, " T"] | None
    ) -> Bool[Array, "T K"] | None:
        """``(T, K)`` booleans, or None if every label is allowed everywhere."""
        if not self.first and not self.last and fixed is None:
            return None
        position, label = jnp.arange(padded)[:, None], np.arange(self.n_labels)[None, :]
        banned = (position == 0) & np.isin(label, self.first)
        banned |= (position == length - 1) & np.isin(label, self.last)
        if fixed is not None:
            fixed = jnp.asarray(fixed)[:, None]
            banned |= (fixed >= 0) & (fixed != label)
        return jnp.logical_not(banned)

    def check(self, y: NDArray[np.int32], fixed: NDArray[np.int32] | None) -> None:
        """Refuse true labels that the decoder could never give."""
        if self.first and y[0] in self.first:
            raise ValueError(f"the sequence starts with label {y[0]}, which is forbidden there")
        if self.last and y[-1] in self.last:
            raise ValueError(f"the sequence ends with label {y[-1]}, which is forbidden there")
        if self.transitions and (broken := self._forbidden[y[:-1], y[1:]]).any():
            t = int(np.argmax(broken))
            raise ValueError(
                f"positions {t} and {t + 1} have the forbidden transition {y[t]} -> {y[t + 1]}"
            )
        if fixed is not None and (broken := (fixed >= 0) & (fixed != y)).any():
            t = int(np.argmax(broken))
            raise InputError(Place("position", t), f" has label {y[t]}, but is fixed to {fixed[t]}")

    def check_candidates(
        self, candidates: NDArray[np.bool_], fixed: NDArray[np.int32] | None
    ) -> None:
        """Refuse ``(T, K)`` candidates through which the decoder could find no path."""
        if (empty := ~candidates.any(axis=1)).any():
            raise InputError(
                Place("position", int(np.argmax(empty))), " has an empty set of candidates"
            )
        if not (self.transitions or self.first or self.last) and fixed is None:
            return
        labels = np.arange(self.n_labels)
        possible = ~np.isin(labels, self.first)
        for t, here in enumerate(candidates):
            if fixed is not None and fixed[t] >= 0:
                possible &= labels == fixed[t]
            if t == len(candidates) - 1:
                possible &= ~np.isin(labels, self.last)
            if not (reached := possible & here).any():
                raise InputError(
                    Place("position", t),
                    f" has the candidates {labels[here].tolist()}, but the constraints "
                    f"and the labels before it allow only {labels[possible].tolist()}",
                )
            possible = ~self._forbidden[reached].all(axis=0)

    @functools.cached_property
    def _forbidden(self) -> NDArray[np.bool_]:
        forbidden = np.zeros((self.n_labels,) * 2, bool)
        forbidden[tuple(np.array(self.transitions, int).reshape(-1, 2).T)] = True
        return forbidden


def _list_entries(name: str, value: _Listed, n_labels: int, rank: int) -> NDArray[np.int32]:
    """The sorted, distinct `rank`-tuples of labels that a list or a boolean mask names."""
    array = validation.real_array(name, list(value) if isinstance(value, Set) else value)
    if array.size == 0:
        return np.zeros((0, rank), np.int32)
    if array.dtype == bool and array.shape == (n_labels,) * rank:
        array = np.argwhere(array)
    elif array.dtype == bool or array.ndim != rank or (rank == 2 and array.shape[1] != 2):
        items = "pairs of labels" if rank == 2 else "labels"
        raise ValueError(
            f"{name} has shape {array.shape} and type {array.dtype}, but must list "
            f"{items} or be booleans of shape {(n_labels,) * rank}"
        )
    flat = validation.labels(array.ravel(), n_labels, item=f"{name} entry")
    return np.unique(flat.reshape(-1, rank), axis=0)


def bio_constraints(tags: Sequence[str], *, scheme: Scheme | None = None) -> dict[str, Any]:
    """The arguments of `chain` that allow exactly the well-formed sequences of chunk tags.

    In IOB2, for example, ``I-X`` may follow only ``B-X`` or ``I-X``. Training refuses true tags
    that break the rules; `ssvmjax.io.convert_tags` repairs them.

    Args:
        tags: the name of each label: ``"O"``, or a prefix with an optional ``-type``. Any
            spelling that `ssvmjax.metrics.chunk_f1` reads will do.
        scheme: ``"IOB1"``, ``"IOB2"``, ``"IOE1"``, ``"IOE2"``, ``"IOBES"`` or ``"BILOU"``. By
            default it is BILOU if a tag has the prefix L or U, IOBES if one has S or M or there are
            both B and E, and else IOB2.

    Returns:
        The keyword arguments `forbidden_transitions` and `forbidden_first`, and `forbidden_last`
        if the scheme forbids any of these tags at the end.

    >>> import ssvmjax
    >>> ssvmjax.models.bio_constraints(["O", "B-NP", "I-NP"])
    {'forbidden_transitions': [(0, 2)], 'forbidden_first': [2]}
    >>> ssvmjax.models.bio_constraints(["O", "I-NP", "E-NP"], scheme="IOE2")
    {'forbidden_transitions': [(1, 0)], 'forbidden_first': [], 'forbidden_last': [1]}
    """
    scheme = _default_scheme(tags) if scheme is None else scheme
    check_scheme("scheme", scheme)
    what = f"The forbidden transitions between {len(tags):,} tags"
    require_memory(64 * len(tags) ** 2, what, "Use fewer types of chunk.")
    labels = list(enumerate(parse_tags(tags, scheme, item="tag {} is")))
    pairs = [(i, j) for i, a in labels for j, b in labels if not may_follow(a, b, scheme)]
    first = [i for i, tag in labels if not may_follow(OUTSIDE, tag, scheme)]
    last = [i for i, tag in labels if not may_follow(tag, OUTSIDE, scheme)]
    rules = {"forbidden_transitions": pairs, "forbidden_first": first}
    return {**rules, "forbidden_last": last} if last else rules


def _default_scheme(tags: Sequence[str]) -> Scheme:
    prefixes = {split_tag(tag)[0] for tag in tags}
    if prefixes & {"L", "U"}:
        return "BILOU"
    if prefixes & {"S", "M"} or prefixes >= {"B", "E"}:
        return "IOBES"
    if "E" in prefixes:
        place = next(i for i, tag in enumerate(tags) if split_tag(tag)[0] == "E")
        raise InputError(
            f"tag {place} is {tags[place]!r}, which fits two schemes",
            Option("scheme", "'IOE1' or 'IOE2'", before=": pass "),
        )
    return "IOB2"
