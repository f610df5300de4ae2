"""Align English and French words in the Hansards with a learnt matching, beside Dice scores.

It trains on 100 sentence pairs. Every setting is chosen on 37 others, and 347 more are the test.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from paper_repro.reporting import mean_and_error, percent, print_table
from ssvmjax.models import Links

LAMS, MISSED_LINK_COSTS = (0.1, 0.01, 0.001), (1.0, 3.0)
DICE_THRESHOLDS, SVM_THRESHOLDS = np.arange(0, 0.5, 0.05), np.arange(-1, 0.5, 0.25)
GROUPS = 30  # of test pairs, whose spread gives the standard error

# A method yields each of its settings: a name, and a function from sentence pairs to their links.
Settings = Iterator[tuple[str, Callable[[list[Any]], list[np.ndarray]]]]


def matcher(model: ssvmjax.Model, params: Any) -> Callable[[list[Any]], list[np.ndarray]]:
    return lambda pairs: ssvmjax.predict(model, params, [pair.features for pair in pairs])


def error_weights(pair: Any) -> np.ndarray:
    """1 for each link, but 0 for one that the annotators allow and the true matching lacks."""
    weights, rows = np.ones(pair.features.shape[:2]), np.flatnonzero(pair.matching >= 0)
    weights[tuple(np.concatenate([pair.sure, pair.possible]).T)] = 0
    weights[rows, pair.matching[rows]] = 1
    return weights


def learnt_matching(train: list[Any], *, quick: bool) -> Settings:
    xs = [Links(pair.features, loss_weights=error_weights(pair)) for pair in train]
    for cost, lam in [(1.0, 0.01)] if quick else itertools.product(MISSED_LINK_COSTS, LAMS):
        model = ssvmjax.models.matching(train[0].features.shape[2], missed_link_cost=cost)
        result = ssvmjax.fit(model, xs, [pair.matching for pair in train], lam=lam, tol=0.01)
        yield f"lam {lam}, a missed link costs {cost:g}", matcher(model, result.params)


def dice_matching(n_features: int) -> Settings:
    """The same decoder on the first feature alone."""
    for threshold in DICE_THRESHOLDS:
        params = {"weights": np.eye(n_features)[0], "bias": -threshold}
        yield f"threshold {threshold:.2f}", matcher(ssvmjax.models.matching(n_features), params)


def each_link_alone(train: list[Any]) -> Settings:
    """A binary SVM on the same features, for which no link excludes another."""
    weights = [error_weights(pair) > 0 for pair in train]
    xs = np.concatenate([pair.features[w] for pair, w in zip(train, weights, strict=True)])
    ys = [pair.matching[:, None] == np.arange(len(pair.french)) for pair in train]
    ys = np.concatenate([y[w] for y, w in zip(ys, weights, strict=True)])
    for lam in np.array(LAMS) * len(train) / len(xs):  # the same strength for each sentence
        params = ssvmjax.fit(ssvmjax.models.binary(xs.shape[1]), xs, ys, lam=lam, tol=0.01).params
        w, b = np.asarray(params["weights"]), float(params["bias"])
        for threshold in SVM_THRESHOLDS:
            yield (
                f"lam {lam:.1g}, threshold {threshold:g}",
                lambda pairs, w=w, t=threshold - b: [
                    np.argwhere(p.features @ w > t) for p in pairs
                ],
            )


def error_rate(pairs: list[Any], links: list[np.ndarray]) -> float:
    sure, possible = [pair.sure for pair in pairs], [pair.possible for pair in pairs]
    return ssvmjax.metrics.alignment_error_rate(sure, links, possible=possible)


def draw(pair: Any, matchings: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    figure.suptitle("Dark squares are sure links, light ones possible, and dots predicted")
    truth = np.zeros(pair.features.shape[:2])
    truth[tuple(pair.possible.T)], truth[tuple(pair.sure.T)] = 0.3, 1
    for axes, (name, y) in zip(figure.subplots(1, len(matchings)), matchings.items(), strict=True):
        axes.imshow(truth, cmap="Greys", vmin=0, vmax=2)
        rows = np.flatnonzero(y >= 0)
        axes.scatter(y[rows], rows, color=np.where(truth[rows, y[rows]], "tab:blue", "tab:red"))
        axes.set_xticks(range(len(pair.french)), pair.french, rotation=90)
        axes.set_yticks(range(len(pair.english)), pair.english)
        axes.set_title(name)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one fit, tested on 37 pairs")
    parser.add_argument("--output", type=Path, default=Path("output/word_alignment.png"))
    options = parser.parse_args()
    train, validation, test = ssvmjax.datasets.load_hansards()
    methods = {
        "learnt matching": learnt_matching(train, quick=options.quick),
        "matching on Dice": dice_matching(train[0].features.shape[2]),
    }
    if options.quick:
        test = test[: len(validation)]
    else:
        methods["binary SVM on each link"] = each_link_alone(train)

    rows, predicted = [], {}
    for method, settings in methods.items():
        tried = [(error_rate(validation, f(validation)), name, f) for name, f in settings]
        error, setting, align = min(tried, key=lambda trial: trial[0])
        predicted[method] = links = align(test)
        _, spread = mean_and_error(
            [error_rate(test[i::GROUPS], links[i::GROUPS]) for i in range(GROUPS)]
        )
        rows.append(
            [method, setting, f"{100 * error:.1f}", percent(error_rate(test, links), spread)]
        )
    print_table(["", "chosen", "validation AER, %", "test AER, %"], rows)

    shown = next(i for i, pair in enumerate(test) if 14 <= len(pair.english) <= 18)
    matchings = {name: predicted[name][shown] for name in ("matching on Dice", "learnt matching")}
    options.output.parent.mkdir(parents=True, exist_ok=True)
    draw(test[shown], matchings).savefig(options.output, dpi=110, bbox_inches="tight")
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
