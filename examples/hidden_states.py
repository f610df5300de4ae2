"""Give each letter of OCR three hidden states, so that it can be written in three ways.

It trains on folds 2 to 5, chooses lam on fold 1, and tests on fold 0.
"""

import ssvmjax
from examples.partial_labels import error
from paper_repro.reporting import jackknife, percent, print_table

LAMS, TOL = (3e-3, 1e-3), 0.05


def main() -> None:
    data = ssvmjax.datasets.load_ocr(train_folds=range(2, 6))
    held_out = ssvmjax.datasets.load_ocr(test_folds=[1])
    chain = ssvmjax.models.chain(data.n_labels, data.n_features)
    rows = []
    for n_states, model in ((1, chain), (3, ssvmjax.models.hidden_states(chain, 3))):
        fits = [ssvmjax.fit(model, data.x_train, data.y_train, lam=lam, tol=TOL) for lam in LAMS]
        errors = [
            error(held_out.y_test, ssvmjax.predict(model, result.params, held_out.x_test))
            for result in fits
        ]
        best = fits[errors.index(min(errors))]
        predicted = ssvmjax.predict(model, best.params, data.x_test)
        rows.append([n_states, f"{best.lam:g}", percent(*jackknife(error, data.y_test, predicted))])
    print_table(["states for each letter", "lam", "test letter error, %"], rows)


if __name__ == "__main__":
    main()
