"""Measured values with their standard errors, and paired intervals for their differences."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value, and what it becomes as each group of test examples is left out (the jackknife).

    Two estimates that come from the same groups subtract to a paired one.
    """

    value: float
    left_out: np.ndarray

    @classmethod
    def of_metric(
        cls, metric: Callable[..., float], *columns: Sequence[Any], group_size: int = 1
    ) -> "Estimate":
        """``metric(*columns)``, where each column has an entry for each example."""
        left_out = [
            metric(*([*column[:start], *column[start + group_size :]] for column in columns))
            for start in range(0, len(columns[0]), group_size)
        ]
        return cls(metric(*columns), np.array(left_out))

    @classmethod
    def of_mean(cls, totals: Any, counts: Any = 1) -> "Estimate":
        """The mean over all items, from each group's total and its number of items."""
        totals, counts = np.broadcast_arrays(np.asarray(totals, float), counts)
        total, count = totals.sum(), counts.sum()
        return cls(total / count, (total - totals) / (count - counts))

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.std(self.left_out) * np.sqrt(len(self.left_out) - 1))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval, by Student's t."""
        reach = stats.t.ppf(0.975, len(self.left_out) - 1) * self.error
        return self.value - reach, self.value + reach

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.left_out - other.left_out)


def with_error(estimate: Estimate, scale: float = 100, digits: int = 1) -> str:
    """The value and its standard error, by default as percentages."""
    return f"{scale * estimate.value:.{digits}f} +- {scale * estimate.error:.{digits}f}"


def with_interval(difference: Estimate, scale: float = 100, digits: int = 1) -> str:
    """A difference and its 95% interval, in bold if that leaves out 0."""
    low, high = difference.interval
    text = "{:+.{d}f} ({:+.{d}f}, {:+.{d}f})".format(
        *(scale * number for number in (difference.value, low, high)), d=digits
    )
    return text if low <= 0 <= high else f"**{text}**"
