"""Motif finding on UniPROBE protein 052, with the model of Yu and Joachims (2009).

In each of the five splits, every method trains on four fifths of the training probes. The other
fifth chooses lam, or the Gibbs sampler's threshold. The width is the paper's 11, and k is 4.
The splits overlap, so the intervals treat all tests of one probe as one observation.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

import ssvmjax
from paper_repro import motifs
from paper_repro.choosing import choose, describe_choices
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.intervals import Estimate, with_error, with_interval
from paper_repro.motifs import GIBBS, KMER, LATENT, TOL, WIDTH

COUNTS, BOTH = f"SVM on {KMER}-mer counts", f"latent, with {KMER}-mer counts"
MODELS = {
    GIBBS: ssvmjax.models.motif(WIDTH, kmer_length=KMER),
    LATENT: ssvmjax.models.motif(WIDTH, kmer_length=KMER),
    COUNTS: ssvmjax.models.binary(4**KMER),
    BOTH: ssvmjax.models.motif(WIDTH, kmer_length=KMER, count_kmers=True),
}
FIRST_LAM, MARGIN, CHAINS = 0.001, 0.001, 4
VARYING = 36  # every probe ends in the same 24 bases, which the sampler would take for the motif


class Outcome(NamedTuple):
    """A method's choice of lam, its parameters, and whether it gets each test probe wrong."""

    lam: float | None
    params: Any
    is_wrong: np.ndarray


def load(split: int, quick: bool) -> list[tuple[list[str], np.ndarray]]:
    """The training, validation and test probes, each with their labels."""
    data, step = ssvmjax.datasets.load_uniprobe(split=split), 10 if quick else 1
    x_fit, x_held, y_fit, y_held = train_test_split(
        data.x_train[::step], data.y_train[::step], test_size=0.2, random_state=0
    )
    return [(x_fit, y_fit), (x_held, y_held), (data.x_test[::step], data.y_test[::step])]


def run_gibbs(parts: list[Any], quick: bool) -> Outcome:
    model = MODELS[GIBBS]
    train, validation, test = (([x[:VARYING] for x in xs], ys) for xs, ys in parts)
    params = motifs.sample_motif(model, *train, 1 if quick else CHAINS)
    cut = motifs.choose_threshold(motifs.best_scores(model, params, validation[0]), validation[1])
    return Outcome(None, params, (motifs.best_scores(model, params, test[0]) > cut) != test[1])


def run_svm(name: str, parts: list[Any], quick: bool) -> Outcome:
    """Each further lam starts from the first fit, so that all refine the same motif."""
    model, first = MODELS[name], None
    if name == COUNTS:
        counter = CountVectorizer(analyzer="char", ngram_range=(KMER, KMER), dtype=np.float32)
        counter.fit(parts[0][0])
        parts = [(counter.transform(xs).toarray(), ys) for xs, ys in parts]
    train, validation, test = parts

    def attempt(lam: float) -> tuple[float, Any]:
        nonlocal first
        result = fit(model, *train, lam=lam, tol=TOL, warm_start=first)
        first = first or result
        accuracy = np.mean(ssvmjax.predict(model, result.params, validation[0]) == validation[1])
        print(f"  lam {lam:g}: validation error {1 - accuracy:.2%}. {result.status}", flush=True)
        return accuracy, result.params

    lam, _, params = choose(attempt, [0.01 if quick else FIRST_LAM], margin=MARGIN, widen=not quick)
    return Outcome(lam, params, ssvmjax.predict(model, params, test[0]) != test[1])


def main() -> None:
    parser = make_parser("uniprobe", __doc__, quick="a tenth of one split, and no choice of lam")
    parser.add_argument("--split", type=int, help="run only this one of the splits 1 to 5")
    options = parser.parse_args()
    experiment, quick = Experiment(options), options.quick
    splits = [options.split] if options.split is not None else range(1, 2 if quick else 6)

    outcomes, tested = {name: [] for name in MODELS}, []
    for split in splits:
        parts = load(split, quick)
        tested += parts[2][0]
        outcomes[GIBBS].append(experiment.step(f"split {split}, {GIBBS}", run_gibbs, parts, quick))
        for name in (LATENT, COUNTS, BOTH):
            outcomes[name].append(
                experiment.step(f"split {split}, {name}", run_svm, name, parts, quick)
            )

    probes, errors, rows = np.unique(tested, return_inverse=True)[1], {}, []
    for name, runs in outcomes.items():
        is_wrong = np.concatenate([run.is_wrong for run in runs])
        errors[name] = Estimate.of_mean(np.bincount(probes, is_wrong), np.bincount(probes))
        lams = "" if name == GIBBS else describe_choices(run.lam for run in runs)
        each = ", ".join(f"{100 * run.is_wrong.mean():.1f}" for run in runs)
        rows.append([name, lams, with_error(errors[name], digits=2), each])
    rows += [[f"paper, yeast: {name}", "", error, ""] for name, error in motifs.PAPER.items()]
    experiment.add_table(["", "lam", "test error, %", "in each split"], rows)
    experiment.add_table(
        ["difference", "test error, %"],
        [
            [f"{a} less {b}", with_interval(errors[a] - errors[b], digits=2)]
            for a, b in [(BOTH, COUNTS), (LATENT, COUNTS), (LATENT, GIBBS)]
        ],
    )
    experiment.add_text(
        "The paper's yeast sequences are not public. This is the task of Kumar, Packer and Koller "
        "(2010), so the error rates do not compare. The logos are from the last split."
    )

    bound = [x for x, y in zip(*parts[0], strict=True) if y]
    sequences = {GIBBS: [x[:VARYING] for x in bound], LATENT: bound, BOTH: bound}
    found = {name: (MODELS[name], outcomes[name][-1].params, xs) for name, xs in sequences.items()}
    experiment.finish(motifs.draw_logos(found))


if __name__ == "__main__":
    main()
