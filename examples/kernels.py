"""Read handwritten words with a chain whose letters are seen through a kernel.

It trains on folds 2 to 9, and chooses the kernel and lam on fold 1. The best chain is saved, and
loaded again to read the raw pixels of fold 0.
"""

import argparse
from pathlib import Path

import ssvmjax
from examples.second_order import letter_error
from paper_repro.reporting import jackknife, percent
from ssvmjax.datasets import load_ocr
from ssvmjax.kernels import kernelize, nystrom, polynomial, rbf
from ssvmjax.metrics import exact_match

KERNELS = (rbf(0.04), polynomial(3, gamma=0.02))
LAMS = (1e-4, 3e-5, 1e-5)
TOL = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the words, and no choice")
    parser.add_argument("--landmarks", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("output/kernel_chain.npz"))
    options = parser.parse_args()
    kernels, lams = (KERNELS[:1], [1e-3]) if options.quick else (KERNELS, LAMS)
    kept = slice(None, None, 10 if options.quick else 1)
    data, held_out = load_ocr(train_folds=range(2, 10)), load_ocr(test_folds=[1])
    xs, ys = data.x_train[kept], data.y_train[kept]

    candidates = []
    for kernel in kernels:
        phi = nystrom(xs, kernel, n_landmarks=options.landmarks)
        chain = ssvmjax.models.chain(data.n_labels, phi.n_features)
        x_held_out = phi.transform(held_out.x_test[kept])
        for result in ssvmjax.fit_path(chain, phi.transform(xs), ys, lams=lams, tol=TOL):
            predicted = ssvmjax.predict(chain, result.params, x_held_out)
            error = letter_error(held_out.y_test[kept], predicted)
            name = f"{kernel}, lam {result.lam}"
            candidates.append((error, name, kernelize(chain, phi), result.params))
            print(f"{name}: validation error {error:.2%}", flush=True)
    _, name, model, params = min(candidates, key=lambda candidate: candidate[0])
    ssvmjax.save(options.output, model, params)
    print(f"{name} is saved in {options.output}")

    model, params = ssvmjax.load(options.output)
    truth, predicted = data.y_test[kept], ssvmjax.predict(model, params, data.x_test[kept])
    print(f"test error by letter, %: {percent(*jackknife(letter_error, truth, predicted))}")
    print(f"test error by word, %: {100 * (1 - exact_match(truth, predicted)):.1f}")


if __name__ == "__main__":
    main()
