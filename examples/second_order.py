"""Read handwritten words with chains of the first and the second order.

Each trains on folds 2 to 9, chooses lam on fold 1, and is scored once on fold 0.
"""

import argparse
from typing import Any

import ssvmjax
from paper_repro.reporting import jackknife, percent, print_table
from ssvmjax.datasets import load_ocr
from ssvmjax.metrics import exact_match
from ssvmjax.models import chain, second_order_chain

LAMS = (0.01, 0.003, 0.001)
TOL = 0.1


def letter_error(truth: Any, predicted: Any) -> float:
    wrong = sum((y != guess).sum() for y, guess in zip(truth, predicted, strict=True))
    return float(wrong / sum(map(len, truth)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the words, and one lam")
    quick = parser.parse_args().quick
    kept, lams, tol = (slice(None, None, 10), [0.1], 0.3) if quick else (slice(None), LAMS, TOL)
    data, held_out = load_ocr(train_folds=range(2, 10)), load_ocr(test_folds=[1])
    x_test, y_test = data.x_test[kept], data.y_test[kept]

    rows = []
    for order, build in enumerate((chain, second_order_chain), 1):
        model = build(data.n_labels, data.n_features)
        path = ssvmjax.fit_path(model, data.x_train[kept], data.y_train[kept], lams=lams, tol=tol)
        errors = []
        for result in path:
            predicted = ssvmjax.predict(model, result.params, held_out.x_test[kept])
            errors.append(letter_error(held_out.y_test[kept], predicted))
            print(f"order {order}, lam {result.lam}: validation error {errors[-1]:.2%}", flush=True)
        best = path[errors.index(min(errors))]
        predicted = ssvmjax.predict(model, best.params, x_test)
        weights = sum(leaf.size for leaf in best.params.values())
        by_letter = percent(*jackknife(letter_error, y_test, predicted))
        by_word = f"{100 * (1 - exact_match(y_test, predicted)):.1f}"
        rows.append([order, f"{weights:,}", best.lam, by_letter, by_word])
    print_table(["order", "weights", "lam", "test error by letter, %", "by word, %"], rows)


if __name__ == "__main__":
    main()
