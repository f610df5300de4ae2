"""The SVMlight format, as LIBSVM, SVM-multiclass, SVM-hmm, SVM-rank and LETOR use it.

scikit-learn's reader refuses unsorted indices, names no line, and guesses each file's index base.
"""

import array
import dataclasses
import math
import re
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssvmjax.io import text
from ssvmjax.utils import validation

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Columns are numbered in 32 bits on the device.
MAX_FEATURES = 2**31 - 1

_NUMBER = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
_LABEL = re.compile(_NUMBER, re.ASCII)
_PAIR = re.compile(rf"\d++:{_NUMBER}", re.ASCII)
_LINE = re.compile(rf"({_NUMBER})((?:\s++{_PAIR.pattern})*+)", re.ASCII)
_RESERVED = re.compile(r"\s(qid|sid|cost):(\S*)", re.ASCII)
# The form of each reserved token's value, and how a message describes it.
_VALUES = {
    "qid": (re.compile(r"[+-]?\d{1,100}", re.ASCII), "a whole number of at most 100 digits"),
    "sid": (re.compile(r"\+?(?!0+$)\d{1,100}", re.ASCII), "a whole number from 1"),
    "cost": (re.compile(rf"(?!-){_NUMBER}", re.ASCII), "a number that is not negative"),
}
_WHOLE = 2**53  # up to here, a float holds every integer


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """The content of an SVMlight file, with a row for each of its examples.

    Attributes:
        x: ``(rows, features)`` a SciPy CSR array.
        y: ``(rows,)`` the labels as the file gives them: integers if all are whole, else floats.
        qids: the ``qid`` of each row, or None if the file has none.
        comments: what follows ``#`` on each row, or ``""``.
        zero_based: whether column 0 is index 0 of the file, and not index 1.
        sample_weight: ``(rows,)`` the ``cost`` of each row, 1 where it has none, for the argument
            of `ssvmjax.fit`; None if the file has no cost.
        sids: the ``sid`` of each row, 0 where it has none; None if the file has no sid. In
            SVM-light, rows with one sid share a slack variable. No model here reads them.
    """

    x: "csr_array"
    y: NDArray[np.number] = dataclasses.field(repr=False)
    qids: list[int] | None = dataclasses.field(repr=False)
    comments: list[str] = dataclasses.field(repr=False)
    zero_based: bool
    sample_weight: NDArray[np.float64] | None = dataclasses.field(repr=False, default=None)
    sids: list[int] | None = dataclasses.field(repr=False, default=None)
    _name: str = dataclasses.field(repr=False)
    _lines: list[int] = dataclasses.field(repr=False)

    def by_qid(self, *, merge: bool = False) -> tuple[list["csr_array"], list[NDArray[np.number]]]:
        """``(xs, ys)``: the features and the labels of each sequence or query, in file order.

        Args:
            merge: join the rows of a ``qid`` even if others lie between them. By default that is
                refused, as it also happens when two files that each count from 1 are joined.
        """
        if self.qids is None:
            raise ValueError(f"{self._name}: no line has a qid; use x and y as they are")
        groups: dict[int, list[int]] = {}
        for row, qid in enumerate(self.qids):
            members = groups.setdefault(qid, [])
            if members and members[-1] != row - 1 and not merge:
                raise ValueError(
                    f"{self._name}: line {self._lines[row]} returns to qid {qid}, which ended on "
                    f"line {self._lines[members[-1]]}. Pass merge=True if they are one group"
                )
            members.append(row)
        return [self.x[g] for g in groups.values()], [self.y[g] for g in groups.values()]


def read_svmlight(
    path: text.File,
    *,
    like: Rows | None = None,
    n_features: int | None = None,
    zero_based: bool | None = None,
    encoding: str = "utf-8-sig",
) -> Rows:
    """The lines ``label [qid:number] index:value ... [# comment]`` of an SVMlight file.

    The tokens ``qid:``, ``cost:`` and ``sid:`` may stand anywhere after the label.
    Indices may come in any order, and there may be up to ``2**31 - 1`` features. The index base is
    never guessed, because a file that counts from 0 need not show it.

    Args:
        path: the file.
        like: the training file's rows, when this is a test file. It sets `n_features` and
            `zero_based`, so that the two have the same columns.
        n_features: how many columns to return; by default, up to the highest index. Features past
            it are left out, as a model of that width has no weight for them.
        zero_based: whether the indices count from 0, as scikit-learn writes them. By default they
            count from 1, and an index 0 is refused.
        encoding: the encoding of the text.

    Returns:
        `Rows`, with a row for each example (Joachims 1999).

    >>> import io, ssvmjax.io
    >>> rows = ssvmjax.io.read_svmlight(io.StringIO("+1 3:0.5 1:2"))
    >>> rows.x.toarray().tolist(), rows.y.tolist()
    ([[2.0, 0.0, 0.5]], [1])
    """
    if like is not None:
        if not isinstance(like, Rows) or n_features is not None or zero_based is not None:
            raise TypeError(
                "like takes what read_svmlight returned, and no n_features or zero_based"
            )
        n_features, zero_based = like.x.shape[1], like.zero_based
    if n_features is not None and validation.integer("n_features", n_features) > MAX_FEATURES:
        raise ValueError(f"n_features is {n_features:,}, past the limit of {MAX_FEATURES:,}")
    if zero_based not in (None, True, False):
        raise TypeError(f"zero_based must be True or False, not {zero_based!r}")
    base = 0 if zero_based else 1
    labels, pairs, starts = array.array("d"), array.array("d"), [0]
    qids: list[int] = []
    costs: dict[int, float] = {}
    sids: dict[int, int] = {}
    comments: list[str] = []
    numbers: list[int] = []
    with text.open_lines(path, encoding) as lines:
        for number, line in lines:
            if (row := parse_row(number, line, base)) is None:
                continue
            if numbers and (row.qid is not None) != bool(qids):
                has, lacks = (numbers[0], number) if qids else (number, numbers[0])
                raise ValueError(f"line {has} has a qid, but line {lacks} has none")
            if row.qid is not None:
                qids.append(row.qid)
            if row.cost is not None:
                costs[number] = row.cost
            if row.sid is not None:
                sids[number] = row.sid
            labels.append(row.label)
            pairs.extend(row.entries)
            starts.append(len(pairs) // 2)
            comments.append(row.comment)
            numbers.append(number)
        if not numbers:
            raise ValueError("it holds no examples")
    y = np.array(labels)
    whole = (y == np.floor(y)).all() and np.abs(y).max() <= _WHOLE
    return Rows(
        x=_build_matrix(np.asarray(pairs).reshape(-1, 2), starts, base, n_features),
        y=y.astype(np.int64) if whole else y,
        qids=qids or None,
        comments=comments,
        zero_based=bool(zero_based),
        sample_weight=np.array([costs.get(n, 1.0) for n in numbers]) if costs else None,
        sids=[sids.get(n, 0) for n in numbers] if sids else None,
        _name=text.file_name(path),
        _lines=numbers,
    )


class Row(NamedTuple):
    """One line's example. `entries` has its indices and values in turn."""

    label: float
    entries: list[float]
    qid: int | None
    cost: float | None
    sid: int | None
    comment: str


def parse_row(number: int, line: str, base: int) -> Row | None:
    """The example on a stripped line whose indices count from `base`; None if it has none."""
    body, _, comment = line.partition("#")
    if not body:
        return None
    reserved = _parse_reserved(number, body)
    label, entries = _parse_line(number, _RESERVED.sub("", body).rstrip(), base)
    qid, sid = (int(reserved[key]) if key in reserved else None for key in ("qid", "sid"))
    cost = float(reserved["cost"]) if "cost" in reserved else None
    return Row(label, entries, qid, cost, sid, comment.strip())


def _parse_reserved(number: int, body: str) -> dict[str, str]:
    """The value of each reserved token on a line, as it is written."""
    values = {}
    for key, value in _RESERVED.findall(body):
        form, wanted = _VALUES[key]
        if key in values:
            raise ValueError(f"line {number} has more than one {key}")
        if not form.fullmatch(value) or math.isinf(float(value)):
            token = text.quote(f"{key}:{value}")
            raise ValueError(f"line {number} has {token}, but a {key} is {wanted}")
        values[key] = value
    return values


def _parse_line(number: int, body: str, base: int) -> tuple[float, list[float]]:
    """A line's label, and its indices and values in turn."""
    match = _LINE.fullmatch(body)
    if not match:
        raise ValueError(f"line {number} {_describe_fault(body)}")
    label, words = float(match[1]), match[2].replace(":", " ").split()
    entries = list(map(float, words))
    indices = entries[::2]
    if (highest := max(indices, default=base)) - base >= MAX_FEATURES:
        raise ValueError(
            f"line {number} has feature index {text.quote(words[2 * indices.index(highest)])}, "
            f"past the limit of {MAX_FEATURES:,} features; renumber or hash them"
        )
    if min(indices, default=base) < base:
        raise ValueError(
            f"line {number} has feature index 0, but indices count from 1. If these count from 0, "
            "pass zero_based=True for the training file and like= for the others"
        )
    if len(set(indices)) < len(indices):
        repeated, _ = Counter(indices).most_common()[0]
        raise ValueError(f"line {number} repeats feature {repeated:.0f}")
    if not (math.isfinite(label) and all(map(math.isfinite, entries))):
        raise ValueError(f"line {number} has a number past the range of float64")
    return label, entries


def _describe_fault(body: str) -> str:
    """What is wrong with a line that is not in the format."""
    label, *rest = text.split_fields(body) or [body]
    if not _LABEL.fullmatch(label):
        return f"starts with {text.quote(label)}, but needs one number as its label"
    word = next((word for word in rest if not _PAIR.fullmatch(word)), body)
    return f"has {text.quote(word)}, but needs index:value with a finite value, such as '3:0.5'"


def _build_matrix(
    pairs: NDArray[np.float64], starts: list[int], base: int, n_features: int | None
) -> "csr_array":
    from scipy.sparse import csr_array  # late, as `ssvmjax predict` reads rows without it

    columns = (pairs[:, 0] - base).astype(np.int32)
    shape = len(starts) - 1, int(columns.max(initial=0)) + 1
    # scikit-learn's own estimators take only 32-bit indices.
    ends = np.array(starts, np.int32 if len(pairs) <= MAX_FEATURES else np.int64)
    x = csr_array((pairs[:, 1].copy(), columns, ends), shape=shape)
    x.resize((shape[0], n_features or shape[1]))
    x.sort_indices()
    x.eliminate_zeros()
    return x
