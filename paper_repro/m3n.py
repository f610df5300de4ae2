"""Max-margin Markov networks on OCR, after Taskar, Guestrin and Koller (2003).

Each of the ten folds trains once. The next fold chooses each method's lam, and the other eight are
tested. The kernels are ``(gamma a.b + 1) ** degree``, in 2,000 Nystrom features. Errors and
intervals are over the ten runs, whose test folds overlap.
"""

import itertools

import numpy as np

import ssvmjax
from paper_repro import handwriting
from paper_repro.choosing import describe_choices
from paper_repro.experiment import Experiment, make_parser
from paper_repro.figures import draw_bars
from paper_repro.handwriting import N_FOLDS, Reader, load_words
from paper_repro.intervals import Estimate, with_error, with_interval
from ssvmjax.models import chain, multiclass

LETTERS, CRF, M3N = "letters alone", "CRF", "max-margin chain"
DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}
METHODS = {LETTERS: (multiclass, "hinge"), CRF: (chain, "crf"), M3N: (chain, "hinge")}
FIRST_LAMS = {LETTERS: (1e-3, 1e-4, 3e-4), CRF: (3e-3, 3e-4, 3e-4), M3N: (1e-2, 1e-3, 1e-3)}
LANDMARKS, TOL = 2000, 0.05


def run_fold(fold: int, degree: int, quick: bool) -> dict[str, tuple[float, float]]:
    """Each method's lam, and its share of test letters that are wrong."""
    tested = range(fold + 2, fold + (3 if quick else N_FOLDS))
    parts = [load_words([fold]), load_words([fold + 1]), load_words(tested)]
    if degree > 1:
        kernel = ssvmjax.kernels.polynomial(degree, gamma=handwriting.find_gamma(parts[0]))
        parts = handwriting.map_words(kernel, 300 if quick else LANDMARKS, *parts)
    (train, validation, test), results = parts, {}
    for name, method in METHODS.items():
        reader = Reader(*method, FIRST_LAMS[name][degree - 1])
        lam, _, params = reader.choose_lam(train, validation, 0.2 if quick else TOL, not quick)
        results[name] = lam, reader.count_errors(params, test).sum() / test.lengths.sum()
    return results


def main() -> None:
    options = make_parser("m3n", __doc__, quick="two folds, one lam, 300 features").parse_args()
    experiment, errors, lams = Experiment(options), {}, {}
    for kernel, degree in DEGREES.items():
        runs = [
            experiment.step(f"{kernel}, fold {fold}", run_fold, fold, degree, options.quick)
            for fold in range(2 if options.quick else N_FOLDS)
        ]
        for name in METHODS:
            chosen, rates = np.transpose([run[name] for run in runs])
            lams[name, kernel], errors[name, kernel] = chosen, Estimate.of_mean(rates)

    table = {name: [errors[name, kernel] for kernel in DEGREES] for name in METHODS}
    rows = [[name, *map(with_error, row)] for name, row in table.items()]
    rows += [["paper: max-margin chain", "about 20", "about 13", "about 13"]]
    experiment.add_table(["test error by letter, %", *DEGREES], rows)
    rows = [
        [f"{b} less {a}", *(with_interval(errors[b, k] - errors[a, k]) for k in DEGREES)]
        for a, b in itertools.combinations(METHODS, 2)
    ]
    rows += [
        [
            f"{name} less the kernel before",
            "",
            *(with_interval(b - a) for a, b in itertools.pairwise(row)),
        ]
        for name, row in table.items()
    ]
    experiment.add_table(["difference", *DEGREES], rows)
    rows = [[name, *(describe_choices(lams[name, k]) for k in DEGREES)] for name in METHODS]
    experiment.add_table(["lam", *DEGREES], rows)
    experiment.finish(draw_bars(table, list(DEGREES), "test error by letter (%)"))


if __name__ == "__main__":
    main()
