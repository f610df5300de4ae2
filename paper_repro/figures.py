"""The plain figures that several experiments draw."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from paper_repro.intervals import Estimate


def draw_bars(
    series: Mapping[str, Sequence[Estimate]], groups: Sequence[str], label: str, scale: float = 100
) -> Figure:
    """A bar for each series in each group, with its standard error."""
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(series)
    for number, (name, estimates) in enumerate(series.items()):
        places = np.arange(len(groups)) + width * (number - (len(series) - 1) / 2)
        heights, errors = scale * np.array([(e.value, e.error) for e in estimates]).T
        axes.bar(places, heights, width, yerr=errors, label=name)
    axes.set_xticks(range(len(groups)), groups)
    axes.set_ylabel(label)
    figure.legend(loc="outside lower center", ncols=min(len(series), 3))
    return figure


def draw_curves(
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], x: str, y: str, **scales: str
) -> Figure:
    """A line for each pair of x and y values. `scales` may set ``xscale`` and ``yscale``."""
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot(*points, marker=".", label=name)
    axes.set(xlabel=x, ylabel=y, **scales)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
