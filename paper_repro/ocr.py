"""The OCR problem of Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013), with certified optima.

A chain with 4,082 weights and Hamming loss divided by the length. It trains on folds 1 to 9 and
tests on fold 0. The values of lam are the paper's, so nothing is tuned.
"""

from typing import Any

import ssvmjax
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.figures import draw_curves


def main() -> None:
    parser = make_parser("ocr", __doc__, quick="only lam 0.01, to a gap of 5%%")
    parser.add_argument("--plain", action="store_true", help="BCFW as published, unaccelerated")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    experiment, data = Experiment(options), ssvmjax.datasets.load_ocr()
    model = ssvmjax.models.chain(data.n_labels, data.n_features, normalize_loss=True)
    solver = ssvmjax.solvers.bcfw(accelerate=not options.plain)

    def run(lam: float, tol: float) -> tuple[list[Any], Any]:
        """A row of the table, and the relative gap after each pass."""
        examples = data.x_train, data.y_train
        result = fit(model, *examples, lam=lam, tol=tol, solver=solver, seed=options.seed)
        predicted = ssvmjax.predict(model, result.params, data.x_test)
        error = 1 - ssvmjax.metrics.token_accuracy(data.y_test, predicted)
        row = [f"{lam:.3g}", f"{tol:.1%}", result.passes, f"{result.dual:.5f}"]
        row += [f"{result.primal:.5f}", "yes" if result.converged else "no", f"{error:.1%}"]
        return row, ([r.passes for r in result.history], [r.gap / r.primal for r in result.history])

    runs = [(0.01, 1e-3), (0.001, 1e-3), (1 / len(data.x_train), 1e-2)]
    rows, curves = [], {}
    for lam, tol in [(0.01, 0.05)] if options.quick else runs:
        name = f"lam {lam:.3g}"
        row, curves[name] = experiment.step(name, run, lam, tol)
        rows.append(row)
    header = ["lam", "tol", "passes", "dual", "primal", "certified", "test letter error"]
    experiment.add_table(header, rows)
    experiment.finish(draw_curves(curves, "passes", "gap over the objective", yscale="log"))


if __name__ == "__main__":
    main()
