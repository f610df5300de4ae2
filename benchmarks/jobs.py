"""Our side of `benchmarks.cpu`, with default settings. The last line printed is JSON."""

import json
import warnings
from typing import Any

import jax
import numpy as np

import ssvmjax
from benchmarks.timing import cold_and_warm
from ssvmjax.datasets import Dataset

TOL, WORDS_LAM, LETTERS_LAM, CHUNKS_LAM = 1e-3, 0.01, 0.001, 0.001
F1_TARGETS = (0.934, 0.935)
WORDS = ssvmjax.models.chain(26, 128, bias=False, boundary=False)
LETTERS = ssvmjax.models.multiclass(26, 128, bias=False)


def letters(ocr: Dataset) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([*ocr.x_train, *ocr.x_test]), np.concatenate([*ocr.y_train, *ocr.y_test])


def chunk_f1(data: Dataset, predicted: Any) -> float:
    return ssvmjax.metrics.chunk_f1(data.y_test, predicted, label_names=data.label_names)


def certified(model: Any, xs: Any, ys: Any, lam: float) -> dict[str, Any]:
    result, cold, warm = cold_and_warm(lambda: ssvmjax.fit(model, xs, ys, lam=lam, tol=TOL))
    if not result.converged:
        raise SystemExit(result.status)
    return {"cold": cold, "warm": warm, "note": f"{result.passes} passes to {result.primal:.5f}"}


def chunking(data: Dataset) -> dict[str, dict[str, Any]]:
    """For each target, the shortest run that reaches it, which an untimed search finds."""
    model, rows = ssvmjax.models.chain(data.n_labels, data.n_features), {}

    def fit(passes: int) -> ssvmjax.Result:
        with warnings.catch_warnings(action="ignore", category=ssvmjax.ConvergenceWarning):
            return ssvmjax.fit(model, data.x_train, data.y_train, lam=CHUNKS_LAM, max_passes=passes)

    passes, score = 0, 0.0
    for target in F1_TARGETS:
        while score < target:
            if (passes := passes + 1) > 30:
                raise SystemExit(f"a chunk F1 of {target} was not reached")
            params = fit(passes).params
            score = chunk_f1(data, ssvmjax.predict(model, params, data.x_test))
        _, cold, warm = cold_and_warm(lambda passes=passes: fit(passes).params, cold_repeats=1)
        note = f"{passes} passes to F1 {100 * score:.2f}"
        rows[f"chunks {target}"] = {"cold": cold, "warm": warm, "note": note}
    _, cold, warm = cold_and_warm(lambda: ssvmjax.predict(model, params, data.x_test), 9, 1)
    return rows | {"tagging": {"cold": cold, "warm": warm, "note": ""}}


def main() -> None:
    ocr = ssvmjax.datasets.load_ocr()
    rows = {
        "words": certified(WORDS, ocr.x_train, ocr.y_train, WORDS_LAM),
        "letters": certified(LETTERS, *letters(ocr), LETTERS_LAM),
        **chunking(ssvmjax.datasets.load_conll2000()),
    }
    print(json.dumps({"jax": jax.__version__, "rows": rows}))


if __name__ == "__main__":
    main()
