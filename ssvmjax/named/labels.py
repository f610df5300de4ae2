"""Labels of any hashable type: their numbers, their weights, and their scheme of chunk tags.

In place of a label may stand a `set` of the labels that are possible, which is empty if any is.
"""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from ssvmjax.utils import tags, validation
from ssvmjax.utils.errors import InputError, Option, at_position, map_examples, naming_example

Label: TypeAlias = Hashable
ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"] | None
SchemeChoice: TypeAlias = tags.Scheme | Literal["auto"] | None
Weights: TypeAlias = NDArray[np.float64]

# Tags may obey several schemes. The one that forbids the most comes first.
_SCHEMES: tuple[tags.Scheme, ...] = ("IOBES", "BILOU", "IOB2", "IOE2", "IOB1", "IOE1")


def list_labels(ys: object, *, partial: bool = False) -> list[list[Any]]:
    """The checked labels of each sequence. With `partial`, there may be sets."""
    if not isinstance(ys, Iterable):
        raise TypeError(f"y is {ys!r}, but must hold the labels of each sequence")
    return map_examples(lambda y: check_labels(y, partial=partial), ys)


def check_labels(y: object, *, partial: bool = False) -> list[Any]:
    """The labels of one sequence, as a list."""
    if not isinstance(y, Iterable):
        raise TypeError(f"y has the one label {y!r}, but needs one for each position")
    labels = y.tolist() if hasattr(y, "tolist") else list(y)
    for position, label in enumerate(labels):
        is_allowed = isinstance(label, Hashable) or (partial and type(label) is set)
        if not is_allowed or label != label:
            raise InputError(at_position(position), f" has {label!r}, which is not a label")
    return labels


def number_labels(y: Iterable[Label], numbers: Mapping[Label, int]) -> NDArray[np.int32]:
    """The number of each label, and -1 for one that has none."""
    return np.array([numbers.get(label, -1) for label in y], np.int32)


def find_labels(ys: Iterable[Iterable[Any]]) -> list[Any]:
    """The distinct labels, sorted if they can be."""
    found: dict[Any, None] = {}
    for label in itertools.chain.from_iterable(ys):
        if type(label) is set:
            found |= dict.fromkeys(sorted(label, key=repr))
        else:
            found[label] = None
    if not found:
        raise ValueError("there are no labels: y is empty")
    with contextlib.suppress(TypeError):
        return sorted(found)
    return list(found)


def has_sets(y: Iterable[Any]) -> bool:
    """Whether a sequence is labelled only in part."""
    return set in map(type, y)


def mark_candidates(y: Sequence[Any], numbers: Mapping[Any, int]) -> NDArray[np.bool_]:
    """``(positions, labels)`` what each position may be. Unless it is a label, None is any."""
    candidates = np.zeros((len(y), len(numbers)), bool)
    for position, given in enumerate(y):
        members = given if type(given) in (set, list) else [given]
        if not members or (given is None and None not in numbers):
            candidates[position] = True
            continue
        for label in members:
            if label not in numbers:
                raise InputError(at_position(position), f" has {label!r}, which is no known label")
            candidates[position, numbers[label]] = True
    return candidates


def choose_scheme(
    scheme: SchemeChoice, labels: Sequence[Any], ys: Sequence[Sequence[Any]]
) -> tags.Scheme | None:
    """The scheme that is asked for, if the tags obey it. ``"auto"`` finds any that they do."""
    if scheme is None:
        return None
    if scheme not in ("auto", *get_args(tags.Scheme)):
        raise ValueError(f"scheme must be 'auto', None or one of {_SCHEMES}, not {scheme!r}")
    steps = _list_steps(ys)
    if scheme != "auto":
        _require_scheme(scheme, labels, steps)
        return scheme
    for candidate in _SCHEMES if are_chunk_tags(labels) else ():
        with contextlib.suppress(ValueError):
            _require_scheme(candidate, labels, steps)
            return candidate
    return None


def are_chunk_tags(labels: Sequence[Any]) -> bool:
    """Whether the labels mark chunks, as ``B-NP`` and ``O`` do."""
    if not all(isinstance(label, str | bytes) for label in labels):
        return False
    try:
        parsed = tags.parse_tags(labels, None, item="")
    except ValueError:
        return False
    return any(tag.type is not None for tag in parsed)


def _list_steps(ys: Sequence[Sequence[Any]]) -> dict[tuple[Any, Any], tuple[int, int]]:
    """The example and the position where each pair of labels first occurs. None is an end."""
    steps: dict[tuple[Any, Any], tuple[int, int]] = {}
    for number, y in enumerate(ys):
        for position, step in enumerate(itertools.pairwise([None, *y, None])):
            if not has_sets(step) and step not in steps:
                steps[step] = number, min(position, len(y) - 1)
    return steps


def _require_scheme(
    scheme: tags.Scheme, labels: Sequence[Any], steps: Mapping[tuple[Any, Any], tuple[int, int]]
) -> None:
    for step, (number, position) in steps.items():
        with naming_example(number):
            start = at_position(position), " has"
            previous, tag = (tags.parse_tag("O" if v is None else v, scheme, *start) for v in step)
            if not tags.may_follow(previous, tag, scheme):
                before = "at the start" if step[0] is None else f"after {step[0]!r}"
                what = f"{step[0]!r} at the end" if step[1] is None else f"{step[1]!r} {before}"
                raise InputError(*start, f" {what}, which {scheme} forbids")
    tags.parse_tags(labels, scheme, item="label {} is")


def weigh_by_class(
    class_weight: ClassWeight, labels: Sequence[Label], ys: NDArray[np.integer], weights: Weights
) -> Weights:
    """The examples' weights, each multiplied by the weight of its class."""
    if class_weight is None:
        return weights
    totals = np.bincount(ys, weights, len(labels)).astype(np.float64)
    return weights * weigh_classes(class_weight, labels, totals).take(ys)


def weigh_classes(class_weight: ClassWeight, labels: Sequence[Any], totals: Weights) -> Weights:
    """The weight of each class, given the total sample weight that each has in the data."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        is_present = totals > 0
        share = totals.sum() / is_present.sum()
        return np.where(is_present, share / np.where(is_present, totals, 1), 1.0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a rare class, so a spare key is a mistake only beside a class without one.
    if unknown and any(label not in class_weight for label in labels):
        fault = f" has the label {unknown[0]!r}, but "
        raise InputError(Option("class_weight"), fault, Option("y"), f" has only {labels}")
    weights = np.ones(len(labels))
    for k, label in enumerate(labels):
        name = f"class_weight[{label!r}]"
        weights[k] = validation.number(name, class_weight.get(label, 1), allow_zero=True)
    if not weights @ totals:
        raise InputError(
            Option("class_weight"), " is zero for every label that ", Option("y"), " has"
        )
    return weights
