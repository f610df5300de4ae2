"""Tables and standard errors for the scripts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from paper_repro.intervals import Estimate


def jackknife(metric: Callable[..., float], *columns: Sequence[Any]) -> tuple[float, float]:
    """``metric(*columns)`` and its standard error, from leaving out each example in turn."""
    estimate = Estimate.of_metric(metric, *columns)
    return estimate.value, estimate.error


def mean_and_error(values: Any) -> tuple[float, float]:
    """The mean of independent values, and its standard error."""
    estimate = Estimate.of_mean(values)
    return estimate.value, estimate.error


def percent(value: float, error: float) -> str:
    return f"{100 * value:.1f} +- {100 * error:.1f}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in Markdown."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{format_table(header, rows)}\n", flush=True)
