"""The comparison of solvers in Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013), redrawn.

Primal suboptimality against passes and against time, and test error against passes, on OCR at the
paper's three values of lam and on CoNLL-2000 at 1/n. Every loss is the Hamming loss divided by the
length. Suboptimality is measured from the best dual value known, so it is never understated. Times
leave out compilation. Every solver runs on JAX; `fit` with its own engine is drawn beside them.
"""

import functools
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from paper_repro.experiment import Experiment, fit, make_parser
from ssvmjax import solvers

# Each run is a solver, whether it is random, and the names of the curves that its state yields.
RUNS = (
    (solvers.bcfw(), True, {"BCFW, accelerated": solvers.bcfw()}),
    (
        solvers.bcfw(accelerate=False),
        True,
        {
            "BCFW, averaged": solvers.bcfw(accelerate=False),
            "BCFW, last": solvers.bcfw(accelerate=False, average=False),
        },
    ),
    (
        solvers.subgradient(),
        True,
        {
            "subgradient, averaged": solvers.subgradient(),
            "subgradient, last": solvers.subgradient(average=False),
        },
    ),
    (solvers.oeg(), True, {"exponentiated gradient": solvers.oeg()}),
    (solvers.frank_wolfe(), False, {"batch Frank-Wolfe": solvers.frank_wolfe()}),
    (solvers.cutting_plane(), False, {"cutting plane": solvers.cutting_plane()}),
)
DEFAULT = "fit, with its defaults"
STYLES = {
    DEFAULT: "C5-",
    "BCFW, accelerated": "k-",
    "BCFW, averaged": "C0-",
    "BCFW, last": "C0--",
    "subgradient, averaged": "C1-",
    "subgradient, last": "C1--",
    "exponentiated gradient": "C2-",
    "batch Frank-Wolfe": "C3-",
    "cutting plane": "C4-",
}

initial = jax.jit(lambda solver, data, lam: solver.init(data, lam))
run_pass = jax.jit(lambda solver, state, data, key: solver.run_pass(state, data, key))
params_of = jax.jit(lambda solver, state, data: solver.params(state, data))
primal = jax.jit(ssvmjax.primal)


class Plan(NamedTuple):
    """What to run on one data set. A lam of None is 1/n, and a size of None is everything."""

    name: str
    lams: tuple[float | None, ...]
    marks: tuple[int, ...]
    seeds: int
    reference_passes: int
    size: int | None = None


PLANS = {
    "ocr": Plan("OCR", (0.01, 0.001, None), (1, 2, 3, 5, 10, 20, 30), 3, 500),
    "conll2000": Plan("CoNLL-2000", (None,), (1, 2, 3, 5, 10), 2, 200),
}
QUICK = Plan("OCR, 300 words", (0.01,), (1, 3, 10), 2, 100, 300)


def trace(solver: Any, data: Any, lam: float, seed: int, passes: int) -> Iterator[Any]:
    """The state after each pass, with the seconds that the passes have taken so far."""
    state, elapsed = initial(solver, data, lam), 0.0
    keys = list(jax.random.split(jax.random.key(seed), passes))
    jax.block_until_ready(run_pass(solver, state, data, keys[0]))  # compiles
    for key in keys:
        began = time.perf_counter()
        state = jax.block_until_ready(run_pass(solver, state, data, key))
        elapsed += time.perf_counter() - began
        yield state, elapsed


class Problem:
    """A plan's data set, which is packed when a step first needs it."""

    def __init__(self, plan: Plan, dataset: ssvmjax.datasets.Dataset) -> None:
        self.plan, self.dataset = plan, dataset
        self.model = ssvmjax.models.chain(dataset.n_labels, dataset.n_features, normalize_loss=True)
        every = slice(None, None, plan.size and len(dataset.x_train) // plan.size)
        self.xs, self.ys = dataset.x_train[every], dataset.y_train[every]

    @functools.cached_property
    def data(self) -> Any:
        return ssvmjax.pack(self.model, self.xs, self.ys, bucket=True)

    def measure_error(self, params: Any) -> float:
        """The share of wrong test labels. One that training never saw counts as wrong."""
        xs, ys = self.dataset.x_test[: self.plan.size], self.dataset.y_test[: self.plan.size]
        return ssvmjax.metrics.hamming_loss(ys, ssvmjax.predict(self.model, params, xs))

    def run_solver(self, solver: Any, random: bool, readers: Any, lam: float) -> dict[str, Any]:
        """The curves that one solver's states yield."""
        points, marks = {name: [] for name in readers}, self.plan.marks
        for seed in range(self.plan.seeds if random else 1):
            for done, (state, elapsed) in enumerate(
                trace(solver, self.data, lam, seed, marks[-1]), 1
            ):
                for name, reader in readers.items() if done in marks else ():
                    params = params_of(reader, state, self.data)
                    points[name].append(self._measure(params, lam, elapsed))
        return {name: self._make_curve(rows) for name, rows in points.items()}

    def run_fit(self, lam: float) -> dict[str, Any]:
        """A whole `fit` for each mark. Its time includes checking and packing the examples."""
        train = functools.partial(fit, self.model, self.xs, self.ys, lam=lam, tol=None)
        train(max_passes=1)
        points = []
        for seed in range(self.plan.seeds):
            for mark in self.plan.marks:
                began = time.perf_counter()
                params = jax.block_until_ready(train(max_passes=mark, seed=seed).params)
                points.append(self._measure(params, lam, time.perf_counter() - began))
        return {DEFAULT: self._make_curve(points)}

    def bound_optimum(self, lam: float) -> dict[str, float]:
        passes, seed = self.plan.reference_passes, self.plan.seeds
        result = fit(self.model, self.xs, self.ys, lam=lam, tol=None, max_passes=passes, seed=seed)
        return {"lower": result.dual, "upper": result.primal}

    def _measure(self, params: Any, lam: float, elapsed: float) -> tuple[float, ...]:
        return float(primal(params, self.data, lam)), self.measure_error(params), elapsed

    def _make_curve(self, points: list[Any]) -> dict[str, Any]:
        """The ``(seeds, marks)`` objectives, test errors and times."""
        columns = np.reshape(points, (-1, len(self.plan.marks), 3)).transpose(2, 0, 1).tolist()
        return dict(zip(("primal", "error", "elapsed"), columns, strict=True))


def run_panel(experiment: Experiment, problem: Problem, lam: float | None) -> dict[str, Any]:
    """All the curves at one lam, and bounds on the optimum."""
    title, lam = f"{problem.plan.name}, lam = {lam or '1/n'}", lam or 1 / len(problem.ys)
    prefix = f"{problem.plan.name}, lam {lam:.3g}"
    curves = experiment.step(f"{prefix}, fit", problem.run_fit, lam)
    for run in RUNS:
        curves |= experiment.step(f"{prefix}, {min(run[2])}", problem.run_solver, *run, lam)
    bounds = experiment.step(f"{prefix}, optimum", problem.bound_optimum, lam)
    return {"title": title, "marks": problem.plan.marks, "curves": curves} | bounds


def report(experiment: Experiment, panels: list[dict[str, Any]]) -> None:
    def describe(panel: dict[str, Any], name: str) -> str:
        curve = panel["curves"][name]
        objective, error, elapsed = (
            np.median(curve[k], 0)[-1] for k in ("primal", "error", "elapsed")
        )
        return f"{objective - panel['lower']:.2g}; {error:.1%}; {elapsed:.1f} s"

    experiment.add_text("Suboptimality, test error and time at the last pass:")
    rows = [[name, *(describe(panel, name) for panel in panels)] for name in STYLES]
    rows += [["the optimum", *("{lower:.5f} to {upper:.5f}".format(**panel) for panel in panels)]]
    experiment.add_table(["solver", *(panel["title"] for panel in panels)], rows)


def draw(panels: list[dict[str, Any]]) -> Figure:
    """Medians over the seeds, with bands from the best seed to the worst."""
    figure = Figure(figsize=(max(3.1 * len(panels), 8), 9), layout="constrained")
    axes = figure.subplots(3, len(panels), squeeze=False)
    for (by_pass, by_time, errors), panel in zip(axes.T, panels, strict=True):
        marks = panel["marks"]
        for name, curve in panel["curves"].items():
            excess, error = np.array(curve["primal"]) - panel["lower"], np.array(curve["error"])
            seconds = np.median(curve["elapsed"], axis=0)
            plots = (
                (by_pass, marks, excess),
                (by_time, seconds, excess),
                (errors, marks, 100 * error),
            )
            for axis, x, values in plots:
                (line,) = axis.loglog(x, np.median(values, axis=0), STYLES[name], label=name)
                band = values.min(axis=0), values.max(axis=0)
                axis.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        by_pass.set_title(panel["title"])
        by_time.set_xlabel("seconds")
        for axis in (by_pass, errors):
            axis.set_xlabel("passes")
            axis.set_xticks(marks, map(str, marks))
        low, high = errors.get_ylim()
        ticks = [tick for tick in (4, 5, 7, 10, 12, 15, 20, 30, 50, 70) if low < tick < high]
        errors.set_yticks(ticks, map(str, ticks))
        for axis in (by_pass, by_time, errors):
            axis.minorticks_off()
            axis.grid(alpha=0.3)
    labels = "primal suboptimality", "primal suboptimality", "test error per label (%)"
    for axis, label in zip(axes[:, 0], labels, strict=True):
        axis.set_ylabel(label)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main() -> None:
    parser = make_parser("solvers", __doc__, quick="300 words of OCR at one lam")
    parser.add_argument(
        "--seeds", type=int, help="runs of each random solver; by default 3 on OCR and 2 on CoNLL"
    )
    parser.add_argument("--redraw", action="store_true", help="reuse the numbers of the last run")
    options = parser.parse_args()
    experiment, numbers = Experiment(options), options.output.with_suffix(".json")
    if not options.redraw:
        panels = []
        for name, plan in ({"ocr": QUICK} if options.quick else PLANS).items():
            dataset = getattr(ssvmjax.datasets, f"load_{name}")()
            problem = Problem(plan._replace(seeds=options.seeds or plan.seeds), dataset)
            panels += [run_panel(experiment, problem, lam) for lam in plan.lams]
        numbers.write_text(json.dumps(panels))
    panels = json.loads(numbers.read_text())
    report(experiment, panels)
    experiment.finish(draw(panels))


if __name__ == "__main__":
    main()
