"""Spend 30% of OCR's labels on letters drawn at random, or on whole words. Which teaches more?

It trains on folds 2 to 9, chooses lam on fold 1, and tests on fold 0.
"""

import argparse
from typing import Any

import numpy as np

import ssvmjax
from paper_repro.reporting import jackknife, percent, print_table
from ssvmjax.metrics import token_accuracy

SHARE = 0.3
LAMS = (3e-3, 1e-3, 3e-4, 1e-4)
TOL = 0.02


def error(truth: Any, predicted: Any) -> float:
    return float(np.mean(np.concatenate(truth) != np.concatenate(predicted)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few words and one lam")
    options = parser.parse_args()
    size, lams = (200, (0.03,)) if options.quick else (None, LAMS)
    data = ssvmjax.datasets.load_ocr(train_folds=range(2, 10))
    held_out = ssvmjax.datasets.load_ocr(test_folds=[1])
    xs, ys, rng = data.x_train[:size], data.y_train[:size], np.random.default_rng(0)
    chain = ssvmjax.models.chain(data.n_labels, data.n_features)

    some_letters = [np.where(rng.random(len(y)) < SHARE, y, -1) for y in ys]
    words = rng.permutation(len(ys))[: round(SHARE * len(ys))]
    jobs = {
        "30% of the letters": (ssvmjax.models.partial_labels(chain), xs, some_letters),
        "30% of the words": (chain, [xs[i] for i in words], [ys[i] for i in words]),
        "every label": (chain, xs, ys),
    }

    rows, found = [], []
    for name, job in jobs.items():
        results, accuracy = {}, {}
        for lam in lams:
            results[lam] = ssvmjax.fit(*job, lam=lam, tol=TOL)
            predicted = ssvmjax.predict(chain, results[lam].params, held_out.x_test)
            accuracy[lam] = token_accuracy(held_out.y_test, predicted)
            print(f"{name}, lam {lam:g}: validation error {1 - accuracy[lam]:.2%}", flush=True)
            if accuracy[lam] < max(accuracy.values()):
                break
        best = results[max(accuracy, key=accuracy.get)]
        found.append(ssvmjax.predict(chain, best.params, data.x_test))
        n_labels = sum(np.count_nonzero(y >= 0) for y in job[2])
        test_error = percent(*jackknife(error, data.y_test, found[-1]))
        rows.append([name, f"{n_labels:,}", f"{best.lam:g}", test_error])
    print_table(["labelled", "labels", "lam", "test letter error, %"], rows)
    gain = jackknife(lambda y, a, b: error(y, b) - error(y, a), data.y_test, *found[:2])
    print(f"Letters beat words by {percent(*gain)} points.")


if __name__ == "__main__":
    main()
