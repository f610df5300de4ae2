"""Precision@k on OHSUMED, after Yu and Joachims (2009), in LETOR 3.0's five folds.

In each fold, and for each k, the validation queries choose every method's lam. The latent model
starts from the classifier that was chosen so, as in the paper, or from the ranking SVM; the
validation queries choose between those two as well. Each query is tested once with each seed,
which orders the documents and the training steps, and its precision is averaged over the seeds.
"""

import collections
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import ssvmjax
from paper_repro.choosing import Trial, choose, describe_choices
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.figures import draw_bars
from paper_repro.intervals import Estimate, with_error, with_interval
from ssvmjax.metrics import precision_at_k

KS, SEEDS, FIRST_LAMS, TOL = (1, 3, 5, 10), 3, (0.01, 0.03, 0.003), 0.01
RANKER, CLASSIFIER, LATENT = "ranking SVM", "initial weights", "latent, start chosen"
STARTS = {CLASSIFIER: "latent, from the initial weights", RANKER: "latent, from the ranking SVM"}
PAPER = {
    RANKER: (0.597, 0.543, 0.532, 0.486),
    CLASSIFIER: (0.626, 0.557, 0.524, 0.464),
    "latent": (0.680, 0.573, 0.567, 0.494),
}


def run_fold(fold: int, seed: int, ks: tuple[int, ...], quick: bool) -> dict[Any, Any]:
    """For each method and k: the chosen lam, and the precision on each test query."""
    data = ssvmjax.datasets.load_ohsumed(fold=fold, seed=seed)

    def train(model: Any, lam: float, start: Any = None) -> np.ndarray:
        options = {"lam": lam, "tol": TOL, "seed": seed, "warm_start": start}
        return np.asarray(fit(model, data.x_train, data.y_train, **options).params["weights"])

    def choose_lam(train_at: Callable[[float], np.ndarray], k: int) -> Trial:
        def attempt(lam: float) -> tuple[float, np.ndarray]:
            weights = train_at(lam)
            scores = [x @ weights for x in data.x_validation]
            return precision_at_k(data.y_validation, scores, k=k), weights

        return choose(attempt, FIRST_LAMS[: 1 if quick else None], widen=not quick)

    convex = {
        RANKER: ssvmjax.models.pairwise_ranking(data.n_features, normalize_loss=True),
        CLASSIFIER: ssvmjax.models.precision_at_k(data.n_features, k=1).initial_model(),
    }
    train_once, results = functools.cache(train), {}
    for k in ks:
        model = ssvmjax.models.precision_at_k(data.n_features, k=k)
        trials = {n: choose_lam(functools.partial(train_once, m), k) for n, m in convex.items()}
        for start, name in STARTS.items():
            params = {"weights": trials[start].outcome}
            trials[name] = choose_lam(functools.partial(train, model, start=params), k)
        trials[LATENT] = max((trials[name] for name in STARTS.values()), key=lambda t: t.score)
        for name, (lam, _, weights) in {
            "no model": (0, 0, np.zeros(data.n_features)),
            **trials,
        }.items():
            queries = zip(data.x_test, data.y_test, strict=True)
            results[name, k] = lam, [precision_at_k([y], [x @ weights], k=k) for x, y in queries]
    return results


def main() -> None:
    options = make_parser(
        "ohsumed", __doc__, quick="one fold and seed, k = 5, one lam"
    ).parse_args()
    experiment = Experiment(options)
    ks, n_folds, n_seeds = ((5,), 1, 1) if options.quick else (KS, 5, SEEDS)
    # Too large a lam gives w = 0, which validation then rejects.
    warnings.filterwarnings("ignore", "The weights collapsed", ssvmjax.ConvergenceWarning)

    precisions, lams = collections.defaultdict(list), collections.defaultdict(list)
    for fold in range(1, n_folds + 1):
        runs = [
            experiment.step(f"fold {fold}, seed {seed}", run_fold, fold, seed, ks, options.quick)
            for seed in range(n_seeds)
        ]
        for name, k in runs[0]:
            precisions[name, k].extend(np.mean([run[name, k][1] for run in runs], axis=0))
            lams[name] += [run[name, k][0] for run in runs]

    estimates = {name: [Estimate.of_mean(precisions[name, k]) for k in ks] for name in lams}
    columns = [f"P@{k}" for k in ks]
    rows = [
        [name, describe_choices(lams[name]) * any(lams[name]), *(with_error(e, 1, 3) for e in row)]
        for name, row in estimates.items()
    ]
    rows += [
        [f"paper: {name}", "", *(f"{figures[KS.index(k)]:.3f}" for k in ks)]
        for name, figures in PAPER.items()
    ]
    experiment.add_table(["", "lam", *columns], rows)

    compared = [(LATENT, RANKER), (STARTS[RANKER], RANKER), (STARTS[CLASSIFIER], RANKER)]
    compared += [(STARTS[CLASSIFIER], CLASSIFIER), (STARTS[RANKER], STARTS[CLASSIFIER])]
    rows = []
    for a, b in compared:
        pairs = zip(estimates[a], estimates[b], strict=True)
        rows.append([f"{a} less {b}", *(with_interval(x - y, 1, 3) for x, y in pairs)])
    experiment.add_table(["difference", *columns], rows)
    experiment.add_text(
        "The data and the folds are the paper's; grades 1 and 2 are relevant. Unlike the published "
        "files, whose order leaks relevance, each query's documents are shuffled here, and tied "
        "documents share their places."
    )
    experiment.finish(draw_bars(estimates, columns, "precision", scale=1))


if __name__ == "__main__":
    main()
