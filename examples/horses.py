"""Segment the Weizmann horses with a graph cut, beside the same features without edges."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from examples import pixels
from paper_repro.reporting import mean_and_error, percent, print_table
from ssvmjax.metrics import hamming_loss, intersection_over_union
from ssvmjax.models import Graph

LAMS = (100.0, 10.0, 1.0)
TOL = 0.01
_PICTURED = 6


def segment(model: Any, params: Any, xs: list[Graph], like: list[np.ndarray]) -> list[np.ndarray]:
    """The predicted masks, at the size of the images."""
    labels = ssvmjax.predict(model, params, xs)
    return [pixels.as_mask(y, mask.shape) for y, mask in zip(labels, like, strict=True)]


def train(
    model: Any, xs: list[Graph], masks: list[np.ndarray], n_fitted: int, lams: tuple[float, ...]
) -> ssvmjax.Result:
    """The fit on the first `n_fitted` images whose `lam` is best on the others."""
    ys, results = [pixels.node_labels(mask) for mask in masks[:n_fitted]], [None]
    for lam in lams:
        options = {"lam": lam, "tol": TOL, "warm_start": results[-1]}
        results.append(ssvmjax.fit(model, xs[:n_fitted], ys, **options))
        print(f"lam {lam:g}: {results[-1].status}", flush=True)

    def error(result: ssvmjax.Result) -> float:
        truth = masks[n_fitted:]
        return hamming_loss(truth, segment(model, result.params, xs[n_fitted:], truth))

    return min(results[1:], key=error) if len(lams) > 1 else results[1]


def draw(columns: dict[str, list[np.ndarray]]) -> Figure:
    """The first test images, with their masks."""
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    grid = figure.subplots(len(columns), _PICTURED)
    for row, (name, pictures) in zip(grid, columns.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, picture in zip(row, pictures, strict=False):
            axes.imshow(picture, cmap="gray")
            axes.set(xticks=[], yticks=[])
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few images and one lam")
    parser.add_argument("--output", type=Path, default=Path("output/horses.png"))
    options = parser.parse_args()
    data = ssvmjax.datasets.load_weizmann_horses()
    size, lams = (16, LAMS[1:2]) if options.quick else (None, LAMS)
    masks, truth = data.y_train[:size], data.y_test[:size]
    n_fitted = len(masks) * 3 // 4
    graphs = pixels.as_graphs(data.x_train[:size] + data.x_test[:size], n_training=n_fitted)
    model = ssvmjax.models.graph_cut(graphs[0].features.shape[1], graphs[0].edge_features.shape[1])

    inputs = {"no edges": [Graph(graph.features, []) for graph in graphs], "graph cut": graphs}
    rows, found = [], {}
    for name, xs in inputs.items():
        print(f"\n{name}:")
        result = train(model, xs[: len(masks)], masks, n_fitted, lams)
        found[name] = predicted = segment(model, result.params, xs[len(masks) :], truth)
        scores = 1 - hamming_loss(truth, predicted), intersection_over_union(truth, predicted)
        rows.append([name, f"{result.lam:g}", *(f"{score:.1%}" for score in scores)])
    print_table(["model", "lam", "test pixel accuracy", "test IoU"], rows)
    gains = [
        np.mean(a != y) - np.mean(b != y) for y, a, b in zip(truth, *found.values(), strict=True)
    ]
    print(f"The edges gain {percent(*mean_and_error(gains))} points of accuracy for each image.")

    options.output.parent.mkdir(parents=True, exist_ok=True)
    draw({"image": data.x_test, "truth": truth} | found).savefig(options.output, dpi=100)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
