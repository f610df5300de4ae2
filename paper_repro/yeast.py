"""The motif of yeast's origins of replication (ARSs), after Yu and Joachims (2009).

Each ARS is paired with an intergenic stretch of its length, and the pairs are dealt into five
folds. Each fold is tested once; the next one validates, and the other three train. The latent model
and the Gibbs sampler each keep their best start, by their own objective, and then try that motif
moved sideways. The validation fold chooses the latent model's lam, by AUC, and the thresholds of
the other methods. The annotated sites serve only the last column.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import roc_auc_score

import ssvmjax
from paper_repro import motifs
from paper_repro.choosing import choose, describe_choices
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.intervals import Estimate, with_error, with_interval
from paper_repro.motifs import GIBBS, KMER, LATENT, TOL, WIDTH

SCAN = "scan for the known consensus"
CONSENSUS = ("AT", "T", "T", "T", "A", "CT", "AG", "T", "T", "T", "AT")
MODEL = ssvmjax.models.motif(WIDTH, kmer_length=KMER, both_strands=True)
FOLDS, OVERLAP, FIRST_LAM, MARGIN, STARTS = 5, 7, 0.03, 0.0025, 16


class Pairs(NamedTuple):
    """ARSs, each with its negative."""

    origins: list[str]
    negatives: list[str]

    @property
    def xs(self) -> list[str]:
        return self.origins + self.negatives

    @property
    def ys(self) -> np.ndarray:
        return np.repeat([1, 0], len(self.origins))


class Outcome(NamedTuple):
    """A method on one test fold.

    Attributes:
        margins: ``(pairs, 2)`` each ARS's score and its negative's, less the threshold.
        starts: where it finds the motif in each ARS.
    """

    margins: np.ndarray
    starts: list[int]
    params: Any = None
    lam: float | None = None


def crop_like(sequences: list[str], background: list[str], rng: np.random.Generator) -> list[str]:
    """For each sequence, a random stretch of the background that is as long."""
    lengths, crops = np.array([len(stretch) for stretch in background]), []
    for sequence in sequences:
        stretch = background[rng.choice(np.flatnonzero(lengths >= len(sequence)))]
        start = rng.integers(len(stretch) - len(sequence) + 1)
        crops.append(stretch[start : start + len(sequence)])
    return crops


def scan(sequence: str) -> tuple[int, int]:
    """The most bases of the known consensus that a place on either strand matches, and where."""
    matches = []
    for strand in (sequence, sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))):
        windows = sliding_window_view(np.array(list(strand)), WIDTH).T
        matches.append(sum(np.isin(w, list(c)) for w, c in zip(windows, CONSENSUS, strict=True)))
    best = np.maximum(matches[0], matches[1][::-1])
    return best.max(), best.argmax()


def run_scan(train: Pairs, validation: Pairs, test: Pairs, quick: bool) -> Outcome:
    cut = motifs.choose_threshold(np.array([scan(x)[0] for x in validation.xs]), validation.ys)
    matches, starts = np.array([scan(x) for x in test.xs]).T
    return Outcome((matches - cut).reshape(2, -1).T, list(starts[: len(test.origins)]))


def apply_motif(params: Any, cut: float, test: Pairs, lam: float | None = None) -> Outcome:
    margins = motifs.best_scores(MODEL, params, test.xs).reshape(2, -1).T - cut
    sites = ssvmjax.latent.complete(MODEL, params, test.origins, [1] * len(test.origins))
    return Outcome(margins, [start for start, _ in sites], params, lam)


def run_gibbs(train: Pairs, validation: Pairs, test: Pairs, quick: bool) -> Outcome:
    params = motifs.sample_motif(MODEL, train.xs, train.ys, 2 if quick else STARTS)
    cut = motifs.choose_threshold(motifs.best_scores(MODEL, params, validation.xs), validation.ys)
    return apply_motif(params, cut, test)


def run_latent(train: Pairs, validation: Pairs, test: Pairs, quick: bool) -> Outcome:
    """The search runs at the first lam, and every other lam continues from its result."""

    def train_from(start: Any, lam: float = FIRST_LAM, solver: Any = None) -> ssvmjax.Result:
        return fit(MODEL, train.xs, train.ys, lam=lam, tol=TOL, warm_start=start, solver=solver)

    def attempt(lam: float) -> tuple[float, Any]:
        params = train_from(best, lam).params
        score = roc_auc_score(validation.ys, motifs.best_scores(MODEL, params, validation.xs))
        print(f"  lam {lam:g}: validation AUC {score:.3f}", flush=True)
        return score, params

    solver = ssvmjax.solvers.cccp(restarts=3 if quick else STARTS - 1, trials=1)
    best = motifs.slide(train_from(None, solver=solver), train_from, lambda result: result.primal)
    lam, _, params = choose(attempt, [FIRST_LAM], margin=MARGIN, widen=not quick)
    return apply_motif(params, 0, test, lam)


def measure(margins: np.ndarray, starts: list[int], sites: list[Any]) -> list[Estimate]:
    """The error, the AUC, and the share of the annotated sites that are hit."""

    def auc(pairs: Any) -> float:
        return roc_auc_score(np.tile([1, 0], len(pairs)), np.ravel(pairs))

    hits = [
        [min(stop, found + WIDTH) - max(start, found) >= OVERLAP for start, stop in annotated]
        for found, annotated in zip(starts, sites, strict=True)
        if annotated
    ]
    return [
        Estimate.of_mean(np.sum((margins > 0) != [True, False], axis=1), 2),
        Estimate.of_metric(auc, margins),
        Estimate.of_mean(list(map(sum, hits)), list(map(len, hits))),
    ]


def main() -> None:
    options = make_parser("yeast", __doc__, quick="short ARSs, one fold, few starts").parse_args()
    experiment, quick = Experiment(options), options.quick
    data, rng = ssvmjax.datasets.load_yeast_ars(), np.random.default_rng(0)
    negatives = crop_like(data.sequences, data.intergenic, rng)
    order = [i for i in rng.permutation(len(negatives)) if not quick or len(negatives[i]) <= 240]
    folds = [order[fold::FOLDS] for fold in range(FOLDS)]

    def gather(*numbers: int) -> Pairs:
        chosen = [i for number in numbers for i in folds[number % FOLDS]]
        return Pairs([data.sequences[i] for i in chosen], [negatives[i] for i in chosen])

    methods = {LATENT: run_latent, GIBBS: run_gibbs, SCAN: run_scan}
    outcomes, sites = {name: [] for name in methods}, []
    for fold in range(1 if quick else FOLDS):
        parts = gather(fold + 2, fold + 3, fold + 4), gather(fold + 1), gather(fold)
        sites += [data.sites[i] for i in folds[fold]]
        for name, method in methods.items():
            outcomes[name].append(experiment.step(f"fold {fold}, {name}", method, *parts, quick))

    estimates = {
        name: measure(
            np.vstack([r.margins for r in runs]), np.hstack([r.starts for r in runs]), sites
        )
        for name, runs in outcomes.items()
    }
    columns = ["test error, %", "test AUC, %", "annotated sites hit, %"]
    rows = [[name, *map(with_error, row)] for name, row in estimates.items()]
    rows += [[f"paper: {name}", error, "", ""] for name, error in motifs.PAPER.items()]
    experiment.add_table(["width 11", *columns], rows)
    rows = []
    for other in (GIBBS, SCAN):
        pairs = zip(estimates[LATENT], estimates[other], strict=True)
        rows.append([f"{LATENT} less {other}", *(with_interval(a - b) for a, b in pairs)])
    experiment.add_table(["difference", *columns], rows)
    experiment.add_text(
        f"Validation chooses lam = {describe_choices(run.lam for run in outcomes[LATENT])}. "
        f"A site is hit if the motif overlaps it by {OVERLAP} bases. The logos are from fold 0. "
        "The paper's sequences, with ARSs of two species that were found to work or not, are not "
        "public. These are annotated ARSs against intergenic DNA, so the errors do not compare."
    )
    found = {name: (MODEL, outcomes[name][0].params, data.sequences) for name in (GIBBS, LATENT)}
    experiment.finish(motifs.draw_logos(found))


if __name__ == "__main__":
    main()
