"""Label scenes and yeast genes: three graphs over the labels, and three decoders."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from paper_repro.reporting import mean_and_error, percent, print_table
from ssvmjax.datasets import Dataset
from ssvmjax.metrics import exact_match, hamming_loss
from ssvmjax.models import chow_liu_tree, multilabel

LAMS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
TOL = 0.01
# In a batch, the LP's cuts share one call to SciPy.
SOLVERS = {"exact": None, "max_product": None, "lp": ssvmjax.solvers.bcfw(batch_size=64)}


def best_lam(model: Any, xs: np.ndarray, ys: np.ndarray) -> float:
    """The `lam` with the least Hamming loss in three-fold cross-validation."""
    errors, folds = np.zeros(len(LAMS)), np.arange(len(xs)) % 3
    for held_out in (folds == fold for fold in range(3)):
        # Weights of zero hold examples out and keep the shapes, so nothing compiles again.
        weights, result = ~held_out / np.mean(~held_out), None
        for i, lam in enumerate(LAMS):
            options = {"lam": lam, "tol": TOL, "sample_weight": weights, "warm_start": result}
            result = ssvmjax.fit(model, xs, ys, **options)
            predicted = ssvmjax.predict(model, result.params, xs)
            errors[i] += hamming_loss(ys[held_out], predicted[held_out])
    return LAMS[errors.argmin()]


def compare(data: Dataset, *, quick: bool) -> tuple[list[list[str]], np.ndarray]:
    """A row for each graph and decoder, and the pairwise weights of the exact full graph."""
    mean, ys = data.x_train.mean(axis=0), data.y_train
    xs, x_test = data.x_train - mean, data.x_test - mean
    graphs = {"independent": "independent", "Chow-Liu tree": chow_liu_tree(ys), "full": "full"}
    runs = [*((name, "exact") for name in graphs), ("full", "max_product"), ("full", "lp")]
    rows, lams, params = [], {}, {}
    for name, decoder in (runs[0], runs[2]) if quick else runs:
        model = multilabel(data.n_labels, data.n_features, edges=graphs[name], decoder=decoder)
        if name not in lams:
            lams[name] = 0.01 if quick else best_lam(model, xs, ys)
        result = ssvmjax.fit(model, xs, ys, lam=lams[name], tol=TOL, solver=SOLVERS[decoder])
        params[name, decoder] = result.params
        predicted = ssvmjax.predict(model, result.params, x_test)
        scores = (
            [metric([a], [b]) for a, b in zip(data.y_test, predicted, strict=True)]
            for metric in (hamming_loss, exact_match)
        )
        training = [f"{result.lam:g}", f"{result.primal:.3f}", result.certificate or "none"]
        rows.append([name, decoder, *training, *(percent(*mean_and_error(s)) for s in scores)])
    return rows, params["full", "exact"]["pairwise"]


def draw(axes: Any, data: Dataset, pairwise: np.ndarray) -> None:
    """How much each two labels favour each other, with a dot on each edge of the Chow-Liu tree."""
    coupling = np.zeros((data.n_labels,) * 2)
    for (i, j), table in zip(
        itertools.combinations(range(data.n_labels), 2), pairwise, strict=True
    ):
        coupling[i, j] = coupling[j, i] = table[0, 0] + table[1, 1] - table[0, 1] - table[1, 0]
    limit = np.abs(coupling).max()
    image = axes.imshow(coupling, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.figure.colorbar(image, label="learnt coupling", shrink=0.7)
    axes.plot(*chow_liu_tree(data.y_train).T, "k.")
    axes.set_xticks(range(data.n_labels), data.label_names, rotation=90)
    axes.set_yticks(range(data.n_labels), data.label_names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="scene alone: two graphs, one lam")
    parser.add_argument("--output", type=Path, default=Path("output/multilabel.png"))
    options = parser.parse_args()
    names = ["scene"] if options.quick else ["scene", "yeast"]
    figure = Figure(figsize=(6 * len(names), 5), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        data = ssvmjax.datasets.load_multilabel(name)
        rows, pairwise = compare(data, quick=options.quick)
        header = [name, "decoder", "lam", "objective", "certificate"]
        print_table([*header, "Hamming loss, %", "exact match, %"], rows)
        draw(axes, data, np.asarray(pairwise))
        axes.set_title(f"{name}: the full graph, and the tree as dots")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.output, dpi=100)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
