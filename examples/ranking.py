"""Rank OHSUMED's documents for average precision, beside the pairwise ranking SVM.

In each of LETOR 3.0's five folds, each method's lam is chosen by MAP on the validation queries.
Each query is tested once, and the standard errors are over the queries.
"""

import argparse
from collections import defaultdict
from typing import Any

import numpy as np

import ssvmjax
from paper_repro.reporting import mean_and_error, print_table
from ssvmjax.metrics import mean_average_precision, ndcg

LAMS = (10.0, 1.0, 0.1, 0.01, 0.001)


def best_weights(model: ssvmjax.Model, data: Any, lams: Any) -> np.ndarray:
    fits = [ssvmjax.fit(model, data.x_train, data.y_train, lam=lam) for lam in lams]
    return max(
        (np.asarray(result.params["weights"]) for result in fits),
        key=lambda w: mean_average_precision(data.y_validation, [x @ w for x in data.x_validation]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one fold, one lam, no ranking SVM")
    quick = parser.parse_args().quick
    results = defaultdict(list)
    for fold in range(1, 2 if quick else 6):
        # The loader shuffles each query's documents, because the files list relevant ones early.
        data = ssvmjax.datasets.load_ohsumed(fold=fold)
        model = ssvmjax.models.average_precision(data.n_features)
        weights = {"average precision": best_weights(model, data, [0.1] if quick else LAMS)}
        if not quick:
            pairwise = ssvmjax.models.pairwise_ranking(data.n_features, normalize_loss=True)
            weights["ranking SVM"] = best_weights(pairwise, data, LAMS)
        weights["no model"] = np.zeros(data.n_features)
        for name, w in weights.items():
            for x, y in zip(data.x_test, data.y_test, strict=True):
                results[name].append(
                    (mean_average_precision([y], [x @ w]), ndcg([y], [x @ w], k=10))
                )
        print(f"fold {fold} done", flush=True)

    if not quick:
        results["the first less the second"] = np.subtract(
            results["average precision"], results["ranking SVM"]
        )
    rows = [
        [name, *("{:.3f} +- {:.3f}".format(*mean_and_error(v)) for v in np.transpose(values))]
        for name, values in results.items()
    ]
    print_table(["", "MAP", "NDCG@10"], rows)


if __name__ == "__main__":
    main()
