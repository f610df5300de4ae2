"""Metrics for outputs that are arrays of labels of any shape: label sets, graphs and images."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ssvmjax.metrics.label_values import checked_label, list_examples, require_comparable
from ssvmjax.utils import validation
from ssvmjax.utils.errors import naming_example

_Outputs = Collection[ArrayLike]


def hamming_loss(y_true: _Outputs, y_pred: _Outputs) -> float:
    """The share of all entries, from 0 to 1, that have the wrong label.

    For images, it is one less the pixel accuracy.

    Args:
        y_true: an array of labels for each example: a list of them, or the rows of a table.
            Labels are numbers or strings.
        y_pred: the predicted labels, in the same shapes.

    Returns:
        ``wrong entries / entries``, with the entries of all examples pooled.

    >>> import ssvmjax
    >>> ssvmjax.metrics.hamming_loss([[1, 0], [0, 1]], [[1, 0], [1, 1]])
    0.25
    """
    return float(np.concatenate([a != b for a, b in _flatten_pairs(y_true, y_pred)]).mean())


def exact_match(y_true: _Outputs, y_pred: _Outputs) -> float:
    """The share of examples, from 0 to 1, whose labels are all right.

    The arguments are those of `hamming_loss`.

    Returns:
        ``examples with no wrong label / examples``, also known as subset accuracy.

    >>> import ssvmjax
    >>> ssvmjax.metrics.exact_match([[1, 0], [0, 1]], [[1, 0], [1, 1]])
    0.5
    """
    return float(np.mean([np.array_equal(a, b) for a, b in _flatten_pairs(y_true, y_pred)]))


def intersection_over_union(y_true: _Outputs, y_pred: _Outputs, *, label: int | str = 1) -> float:
    """Of the entries that have `label` in the truth or the prediction, the share with it in both.

    The counts are pooled over the examples. If neither side has the label, the result is 1.

    Args:
        y_true: an array of labels for each example: a list of them, or the rows of a table.
        y_pred: the predicted labels, in the same shapes.
        label: the label of the foreground.

    Returns:
        ``|T & P| / |T | P|``, the index of Jaccard (1912), for the true entries ``T`` and the
        predicted ones ``P``.

    >>> import ssvmjax
    >>> ssvmjax.metrics.intersection_over_union([[1, 1, 0, 0]], [[0, 1, 0, 0]])
    0.5
    """
    if not isinstance(label, str):
        label = validation.integer("label", label, least=0)
    pairs = _flatten_pairs(y_true, y_pred)
    require_comparable([label], _sample_labels(a for a, _ in pairs), f"label={label!r} and y_true")
    true = np.concatenate([a == label for a, _ in pairs])
    predicted = np.concatenate([b == label for _, b in pairs])
    union = np.count_nonzero(true | predicted)
    return float(np.count_nonzero(true & predicted) / union) if union else 1.0


def _flatten_pairs(y_true: _Outputs, y_pred: _Outputs) -> list[tuple[np.ndarray, np.ndarray]]:
    y_true, y_pred = list_examples(y_true), list_examples(y_pred)
    if len(y_true) != len(y_pred):
        raise ValueError(f"there are {len(y_true)} true outputs but {len(y_pred)} predicted")
    pairs = []
    for number, (a, b) in enumerate(zip(y_true, y_pred, strict=True)):
        with naming_example(number):
            true, predicted = _label_array("y_true", a), _label_array("y_pred", b)
            if true.shape != predicted.shape:
                raise ValueError(f"y_true has shape {true.shape}, but y_pred {predicted.shape}")
        pairs.append((true.ravel(), predicted.ravel()))
    if not any(true.size for true, _ in pairs):
        raise ValueError("there are no labels to score")
    true_labels, predicted_labels = map(_sample_labels, zip(*pairs, strict=True))
    require_comparable(true_labels, predicted_labels, "y_true and y_pred")
    return pairs


def _label_array(name: str, labels: ArrayLike) -> np.ndarray:
    """One example's labels: an array of numbers as it is, and anything else as Python values."""
    is_numeric = hasattr(labels, "dtype") and np.asarray(labels).dtype.kind not in "OSUT"
    if is_numeric or scipy.sparse.issparse(labels):
        return validation.real_array(name, labels)
    array = np.asarray(labels, object)
    return np.fromiter(map(checked_label, array.flat), object).reshape(array.shape)


def _sample_labels(arrays: Iterable[np.ndarray]) -> Iterator[object]:
    """Enough labels to show each type. The first stands for an array of numbers."""
    for array in arrays:
        yield from (array if array.dtype == object else array[:1].astype(float)).tolist()
