"""Six objectives on the OCR words, by their test error.

Each chooses its lam on fold 1, training on folds 2 to 9. It is then trained on folds 1 to 9 to a
certified gap, and scored once on fold 0. The multiclass models see one letter at a time.
"""

from paper_repro.experiment import Experiment, make_parser
from paper_repro.handwriting import Reader, load_nine_folds, report_nine_folds, run_nine_folds
from ssvmjax.models import chain, multiclass

READERS = {
    "n-slack multiclass": Reader(multiclass, "hinge", 1e-4),
    "nk-slack multiclass": Reader(multiclass, "nk_slack", 3e-4),
    "hidden Markov SVM": Reader(chain, "zero_one", 1e-3),
    "Hamming-loss chain": Reader(chain, "hinge", 1e-3),
    "CRF": Reader(chain, "crf", 1e-4),
    "softmax-margin": Reader(chain, "softmax_margin", 1e-4),
}


def main() -> None:
    options = make_parser("objectives", __doc__, quick="150 training words, one lam").parse_args()
    experiment, outcomes = Experiment(options), {}
    parts, tol = (load_nine_folds(36), 0.1) if options.quick else (load_nine_folds(1), 0.02)
    for name, reader in READERS.items():
        reader = reader._replace(first_lam=0.01) if options.quick else reader
        outcomes[name] = experiment.step(
            name, run_nine_folds, reader, parts, tol, not options.quick
        )
    report_nine_folds(experiment, outcomes)


if __name__ == "__main__":
    main()
