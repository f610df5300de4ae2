"""CoNLL-2000 chunking with a sparse chain of 1.7 million weights.

lam is chosen on the last tenth of the training sentences. The model is then trained on all of
them to a certified gap, and scored once on the test set.
"""

from typing import Any

import ssvmjax
from paper_repro.choosing import choose
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.figures import draw_curves

FIRST_LAMS = (0.01, 0.003, 0.001)


def main() -> None:
    options = make_parser(
        "conll2000", __doc__, quick="200 sentences, two values of lam"
    ).parse_args()
    experiment, quick = Experiment(options), options.quick
    data = ssvmjax.datasets.load_conll2000()
    model = ssvmjax.models.chain(data.n_labels, data.n_features)
    size, tested = (200, 50) if quick else (len(data.x_train), None)
    xs, ys, cut = data.x_train[:size], data.y_train[:size], size * 9 // 10

    def run(lam: float, tol: float, n_trained: int, x_held: Any, y_held: Any) -> tuple[float, str]:
        """Chunk F1 on held-out sentences, and how training ended."""
        result = fit(model, xs[:n_trained], ys[:n_trained], lam=lam, tol=0.2 if quick else tol)
        predicted = ssvmjax.predict(model, result.params, x_held)
        f1 = ssvmjax.metrics.chunk_f1(y_held, predicted, label_names=data.label_names)
        return 100 * f1, result.status

    validated = {}

    def attempt(lam: float) -> tuple[float, None]:
        validated[lam], _ = experiment.step(f"lam {lam:g}", run, lam, 0.05, cut, xs[cut:], ys[cut:])
        return validated[lam], None

    lam = choose(attempt, FIRST_LAMS[: 2 if quick else None], widen=not quick).value
    test = data.x_test[:tested], data.y_test[:tested]
    f1, status = experiment.step("test", run, lam, 0.01, size, *test)

    lams = sorted(validated)
    rows = [[f"{value:g}", f"{validated[value]:.2f}"] for value in lams]
    experiment.add_table(["lam", "validation chunk F1"], rows)
    weights = sum(leaf.size for leaf in model.init().values())
    experiment.add_text(f"lam {lam:g}, {weights:,} weights: test chunk F1 {f1:.2f}. {status}")
    curves = {"validation": (lams, [validated[value] for value in lams])}
    experiment.finish(draw_curves(curves, "lam", "chunk F1", xscale="log"))


if __name__ == "__main__":
    main()
