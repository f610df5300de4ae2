"""Training a classifier on feature dicts, on the rows of a table or on texts."""

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ssvmjax import models, saving
from ssvmjax.io.table import TableRow
from ssvmjax.named import calibration, tables
from ssvmjax.named import labels as naming
from ssvmjax.named.column_kinds import Kinds, learn_columns
from ssvmjax.named.encoder import Encoder, number_names
from ssvmjax.named.feature_dicts import list_rows
from ssvmjax.named.label_sets import Present, Threshold, run_label_sets
from ssvmjax.named.labels import ClassWeight, Label
from ssvmjax.named.trained import TrainedModel
from ssvmjax.named.training import (
    Job,
    Lam,
    Pair,
    ShortSearch,
    describe_search,
    record_options,
    train,
)
from ssvmjax.training.result import ConvergenceWarning
from ssvmjax.utils import memory
from ssvmjax.utils.errors import (
    IN_VALIDATION,
    InputTypeError,
    Place,
    at_position,
    prefixing,
    relocating,
)
from ssvmjax.utils.validation import example_weights, is_sparse

# A feature dict or a table's row; a list of names; or a text.
Row = Mapping[Any, object] | Sequence[str] | Set[str] | str


class Examples(NamedTuple):
    """The features of the training examples, and what has made them."""

    encoder: Encoder
    table: scipy.sparse.csr_array


def train_classifier(
    examples: Iterable[Row],
    labels: Iterable[Label],
    *,
    columns: Kinds | None = None,
    lam: Lam = "auto",
    validation: Pair | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    bias: bool = True,
    calibrate: bool = True,
    **options: Any,
) -> TrainedModel:
    """A multiclass SVM on texts, a table or named features, as in ``ssvmjax train classify``.

    For a matrix of features, use `ssvmjax.sklearn.MulticlassSVM`.

    Args:
        examples: texts; a pandas ``DataFrame``; the rows of `io.read_table`; with `columns`, any
            dicts of cells; or else a feature dict for each, as for a token of a `Tagger`. They are
            read once, before the labels and the weights, so a generator will do.
        labels: the class of each example, of any hashable type.
        columns: says that the examples are the rows of a table. Numbers are then scaled, categories
            coded, and texts turned into tf-idf. With ``"auto"``, its values show what each column
            holds. A dict overrules that for some, with ``"number"``, ``"category"``, ``"text"`` or
            ``"ignore"``.
        lam: the regularisation strength. ``"auto"`` chooses it with `tune`, by accuracy. None
            computes one from the data, as `fit` does.
        validation: ``(examples, labels)`` to choose `lam` and to calibrate on; by default some of
            those above.
        sample_weight: a non-negative weight for each example.
        class_weight: a factor on the weights of each class, as a dict or ``"balanced"``.
        bias: learn a score for each class.
        calibrate: fit the temperature of `TrainedModel.predict_marginals` on held-out examples.
        **options: any others of `fit`.

    >>> import ssvmjax
    >>> trained = ssvmjax.train_classifier(["A fine film.", "Dull!"], ["good", "bad"], lam=0.1)
    >>> trained.predict(["How dull"])
    ['bad']
    """
    options |= {"lam": lam, "calibrate": calibrate, "bias": bias, "class_weight": class_weight}
    return fit_classes(encode(examples, columns), labels, validation, sample_weight, **options)


def train_multilabel(
    examples: Iterable[Row],
    label_sets: Iterable[Iterable[Label]],
    *,
    columns: Kinds | None = None,
    lam: Lam = None,
    threshold: Threshold = "auto",
    validation: Pair | None = None,
    sample_weight: ArrayLike | None = None,
    bias: bool = True,
    tol: float | None = 0.01,
    calibrate: bool = True,
    **options: Any,
) -> TrainedModel:
    """A classifier that gives each example a set of labels, with a binary SVM for each label.

    An example gets the labels whose score is above the threshold. If every training example has a
    label, it also gets its best one. For a matrix of features, use `ssvmjax.sklearn.MultiLabelSVM`.

    Args:
        examples: as in `train_classifier`.
        label_sets: the labels of each example, as a set or a list, which may be empty.
        columns: as in `train_classifier`.
        lam: the regularisation strength of every label. None computes one from the size of the
            features. ``"auto"`` searches for the best micro F1, which takes longer.
        threshold: ``"auto"`` takes the one with the best micro F1 on held-out examples. That, and
            the search for `lam`, judge by the ten most frequent labels.
        validation: ``(examples, label_sets)`` to choose and to calibrate on; by default some of
            those above.
        sample_weight: a non-negative weight for each example.
        bias: learn an offset for each label.
        tol: the relative duality gap at which each label's fit stops.
        calibrate: fit the temperature of `TrainedModel.predict_marginals` on held-out examples.
        **options: others of `fit`, such as `max_passes`, `l1` and `progress`.

    >>> import ssvmjax
    >>> texts, topics = ["wheat and oil", "oil", "wheat"], [["farm", "fuel"], ["fuel"], ["farm"]]
    >>> ssvmjax.train_multilabel(texts, topics, lam=0.01).predict(["oil or wheat", "more oil"])
    [['farm', 'fuel'], ['fuel']]
    """
    options |= {"lam": lam, "threshold": threshold, "tol": tol, "calibrate": calibrate}
    encoded = encode(examples, columns)
    return fit_label_sets(encoded, label_sets, validation, sample_weight, bias=bias, **options)


def encode(examples: Iterable[Row], kinds: Kinds | None, min_freq: int = 1) -> Examples:
    """Learn how the examples become features. Texts and whole tables need no `kinds`."""
    is_frame = hasattr(examples, "columns")
    rows = iter(_check_examples(examples))
    first = list(itertools.islice(rows, 1))
    rows, columns = itertools.chain(first, rows), None
    with relocating(_name_example):
        if kinds is not None or is_frame or (first and isinstance(first[0], str | TableRow)):
            listed = list(rows)
            rows, columns = iter(listed), learn_columns(listed, "auto" if kinds is None else kinds)
        encoder, (table, _) = tables.learn_encoder(
            ([row] for row in rows), columns=columns, min_freq=min_freq
        )
    return Examples(encoder, table)


def fit_classes(
    examples: Examples,
    labels: Iterable[Label],
    validation: Pair | None,
    sample_weight: ArrayLike | None,
    *,
    class_weight: ClassWeight = None,
    bias: bool = True,
    short_search: ShortSearch | None = None,
    **options: Any,
) -> TrainedModel:
    """`train_classifier`, once the examples are encoded."""
    encoder, table = examples
    with relocating(_name_example):
        given = naming.check_labels(labels)
    names = naming.find_labels([given])
    if len(names) == 1:
        raise ValueError(f"every example has the label {names[0]}, but a classifier needs two")
    numbers = number_names(names)
    ys, weights = naming.number_labels(given, numbers), example_weights(sample_weight, len(given))
    if validation is not None:
        with prefixing(IN_VALIDATION), relocating(_name_example):
            held_out = _encode_more(encoder, validation[0])
            true = naming.number_labels(naming.check_labels(validation[1]), numbers)
            _require_one_each(held_out, true)
            validation = held_out, true
    job = Job(
        models.multiclass(len(names), table.shape[1], bias=bias),
        table.toarray() if tables.is_dense(table) else table,
        ys,
        naming.weigh_by_class(class_weight, names, ys, weights),
        validation,
        lambda true, predicted: float(np.mean(np.asarray(true) == predicted)),
        calibration.judge_classes,
        weights if validation is None else None,
        short_search=short_search,
    )
    return train(job, options, labels=names, encoder=encoder, bias=bias, class_weight=class_weight)


def fit_label_sets(
    examples: Examples,
    label_sets: Iterable[Iterable[Label]],
    validation: Pair | None,
    sample_weight: ArrayLike | None,
    **options: Any,
) -> TrainedModel:
    """`train_multilabel`, once the examples are encoded."""
    encoder, table = examples
    with relocating(_name_example):
        sets = _list_sets(label_sets)
    _require_one_each(table, sets)
    names = naming.find_labels(sets)
    if validation is not None:
        with prefixing(IN_VALIDATION), relocating(_name_example):
            held_out, true = _encode_more(encoder, validation[0]), _list_sets(validation[1])
            _require_one_each(held_out, true)
            validation = held_out, _mark_present(true, names)
    table.sum_duplicates()  # once, and not in each label's fit
    done = run_label_sets(
        table.toarray() if tables.is_dense(table) else table,
        _mark_present(sets, names),
        example_weights(sample_weight, len(sets)),
        validation,
        **options,
    )
    for words in done.warnings:
        warnings.warn(ConvergenceWarning(*words), stacklevel=3)
    return TrainedModel(
        description=saving.to_stored(done.model, done.params).description,
        params=done.params,
        labels=names,
        encoder=encoder,
        settings=record_options(options) | {name: options[name] for name in ("bias", "threshold")},
        certificate=done.certificate | describe_search(done.tuning),
        temperature=done.temperature,
        threshold=done.threshold,
        at_least_one=done.at_least_one,
    )


def _check_examples(examples: Iterable[Row]) -> Iterable[Any]:
    rows = list_rows(examples)
    if is_sparse(rows) or getattr(rows, "ndim", 1) != 1 or isinstance(rows, Mapping | str):
        raise TypeError(
            f"the examples are a {type(examples).__name__}, but must be a list of texts or of "
            "dicts. For a matrix, use ssvmjax.sklearn.MulticlassSVM"
        )
    return rows


def _encode_more(encoder: Encoder, examples: Iterable[Row]) -> scipy.sparse.csr_array:
    return tables.encode(encoder, ([row] for row in _check_examples(examples))).table


def _require_one_each(table: scipy.sparse.csr_array, outputs: Sequence[Any] | np.ndarray) -> None:
    if table.shape[0] != len(outputs):
        raise ValueError(f"there are {table.shape[0]} inputs but {len(outputs)} outputs")


def _list_sets(label_sets: Iterable[Iterable[Label]]) -> list[list[Label]]:
    sets = []
    for number, given in enumerate(label_sets):
        if not isinstance(given, list | tuple | Set):
            fault = f" has {given!r}, but needs a set or a list of labels"
            raise InputTypeError(at_position(number), fault)
        with relocating(lambda *_, number=number: at_position(number)):  # type: ignore[misc]
            sets.append(naming.check_labels(sorted(given, key=repr)))
    return sets


def _mark_present(sets: list[list[Label]], names: list[Label]) -> Present:
    """A label that training has not seen is left out."""
    what = f"A table of {len(sets):,} examples and {len(names):,} labels"
    memory.require(9 * len(sets) * len(names), memory.host_bytes(), what, "Leave out rare labels.")
    numbers, present = number_names(names), np.zeros((len(sets), len(names)), bool)
    for row, labels in zip(present, sets, strict=True):
        row[[numbers[label] for label in labels if label in numbers]] = True
    return present


def _name_example(example: int, position: int) -> Place:
    """Features are read as many sentences of one token, and labels as one long sentence."""
    return Place("example", example + position)
