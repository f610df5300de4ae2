"""Our side of `benchmarks.cpu`, with default settings. The last line printed is JSON."""

import argparse
import json
import warnings
from typing import Any

import jax
import numpy as np
import scipy.sparse

import ssvmjax
from benchmarks.timing import cold_and_warm
from ssvmjax.datasets import Dataset

TOL, WORDS_LAM, LETTERS_LAM, CHUNKS_LAM = 1e-3, 0.01, 0.001, 0.001
F1_TARGETS = (0.934, 0.935)
WORDS = ssvmjax.models.chain(26, 128, bias=False, boundary=False)
LETTERS = ssvmjax.models.multiclass(26, 128, bias=False)
DOCUMENTS, N_DOCUMENTS = ssvmjax.models.multiclass(10, 20_000, bias=False), 1400
CRF_C2 = 1.0


def letters(ocr: Dataset) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([*ocr.x_train, *ocr.x_test]), np.concatenate([*ocr.y_train, *ocr.y_test])


def documents() -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """Synthetic tf-idf rows of unit length. A fifth of a document's 150 words follow its class."""
    rng, shape = np.random.default_rng(0), (N_DOCUMENTS, DOCUMENTS.n_features)
    ys = rng.integers(DOCUMENTS.n_classes, size=N_DOCUMENTS)
    words = (shape[1] ** rng.random((N_DOCUMENTS, 150))).astype(int)
    topics = np.array([rng.permutation(shape[1]) for _ in range(DOCUMENTS.n_classes)])
    words[:, :30] = topics[ys[:, None], words[:, :30]]
    rows = np.repeat(np.arange(N_DOCUMENTS, dtype=np.int32), words.shape[1])
    counts = scipy.sparse.csr_array((np.ones(words.size), (rows, np.int32(words.ravel()))), shape)
    idf = 1 + np.log((1 + N_DOCUMENTS) / (1 + (counts > 0).sum(axis=0)))
    table = counts.multiply(idf[None, :])
    return table.multiply(1 / np.sqrt(table.power(2).sum(axis=1))[:, None]).tocsr(), ys


def chunk_f1(data: Dataset, predicted: Any) -> float:
    return ssvmjax.metrics.chunk_f1(data.y_test, predicted, label_names=data.label_names)


def certified(model: Any, xs: Any, ys: Any, lam: float) -> dict[str, Any]:
    result, cold, warm = cold_and_warm(lambda: ssvmjax.fit(model, xs, ys, lam=lam, tol=TOL))
    if not result.converged:
        raise SystemExit(result.status)
    return {"cold": cold, "warm": warm, "note": f"{result.passes} passes to {result.primal:.5f}"}


def reaching(
    objective: float, model: Any, xs: Any, ys: Any, repeats: int, **options: Any
) -> dict[str, Any]:
    """The shortest run that reaches a peer's objective, which an untimed run finds."""
    reached = lambda record, _: record.primal <= objective  # noqa: E731
    passes = ssvmjax.fit(model, xs, ys, tol=None, callback=reached, **options).passes
    options |= {"tol": None, "max_passes": passes, "check_every": passes}
    result, cold, warm = cold_and_warm(lambda: ssvmjax.fit(model, xs, ys, **options), repeats)
    if result.primal > objective:
        raise SystemExit(f"the objective {objective} was not reached: {result}")
    return {"cold": cold, "warm": warm, "note": f"{passes} passes to {result.primal:.5f}"}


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
        _, cold, warm = cold_and_warm(lambda passes=passes: fit(passes).params)
        note = f"{passes} passes to F1 {100 * score:.2f}"
        rows[f"chunks {target}"] = {"cold": cold, "warm": warm, "note": note}
    _, cold, warm = cold_and_warm(lambda: ssvmjax.predict(model, params, data.x_test), 9)
    return rows | {"tagging": {"cold": cold, "warm": warm, "note": ""}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=float, help="LIBLINEAR's objective on the tf-idf rows")
    parser.add_argument("crf", type=float, help="CRFsuite's objective on CoNLL-2000")
    objectives = parser.parse_args()
    ocr, conll = ssvmjax.datasets.load_ocr(), ssvmjax.datasets.load_conll2000()
    crf = ssvmjax.models.chain(conll.n_labels, conll.n_features, bias=False, boundary=False)
    smooth = {"surrogate": "crf", "lam": 2 * CRF_C2 / len(conll.y_train)}
    rows = {
        "words": certified(WORDS, ocr.x_train, ocr.y_train, WORDS_LAM),
        "letters": certified(LETTERS, *letters(ocr), LETTERS_LAM),
        "documents": reaching(
            objectives.documents, DOCUMENTS, *documents(), 9, lam=1 / N_DOCUMENTS
        ),
        **chunking(conll),
        "crf": reaching(objectives.crf, crf, conll.x_train, conll.y_train, 1, **smooth),
    }
    print(json.dumps({"jax": jax.__version__, "rows": rows}))


if __name__ == "__main__":
    main()
