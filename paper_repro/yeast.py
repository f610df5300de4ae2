"""The motif of yeast's origins of replication (ARSs), after Yu and Joachims (2009).

Each ARS is paired with an intergenic stretch of its length, and the pairs are split 60/20/20. At
the largest lam, the restart with the lowest objective is kept, and then restarted from its motif
moved sideways for as long as that lowers the objective. Each smaller lam continues from the one
before, and validation AUC chooses among them. Training then continues with the validation pairs
added. The annotated sites serve only the last column.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.metrics import roc_auc_score

import ssvmjax
from paper_repro.motifs import best_scores, draw_logo, reverse_complement
from paper_repro.reporting import jackknife, mean_and_error, percent, print_table

WIDTH, OVERLAP, LAMS, RESTARTS, TOL = 11, 7, (0.03, 0.01), 15, 0.01
CONSENSUS = ("AT", "T", "T", "T", "A", "CT", "AG", "T", "T", "T", "AT")


def matched(sequences: list[str], background: list[str], rng: np.random.Generator) -> list[str]:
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
    for strand in (sequence, reverse_complement(sequence)):
        windows = sliding_window_view(np.array(list(strand)), WIDTH).T
        matches.append(sum(np.isin(w, list(c)) for w, c in zip(windows, CONSENSUS, strict=True)))
    best = np.maximum(matches[0], matches[1][::-1])
    return best.max(), best.argmax()


def search(model: Any, xs: list[str], ys: np.ndarray, lam: float, restarts: int) -> ssvmjax.Result:
    def moved(result: ssvmjax.Result, columns: int) -> ssvmjax.Result:
        motif = np.array(result.params["motif"])
        motif = np.pad(motif - motif.mean(axis=1, keepdims=True), ((WIDTH, WIDTH), (0, 0)))
        start = result.params | {"motif": motif[WIDTH + columns :][:WIDTH]}
        return ssvmjax.fit(model, xs, ys, lam=lam, tol=TOL, warm_start=start)

    solver = ssvmjax.solvers.cccp(restarts=restarts, trials=1)
    best = ssvmjax.fit(model, xs, ys, lam=lam, tol=TOL, solver=solver)
    ends = {record.start: record.objective for record in best.history}
    print(f"lam {lam}: the starts end at", *(f"{value:.3f}" for value in sorted(ends.values())))
    while True:
        rival = min((moved(best, columns) for columns in (-2, -1, 1, 2)), key=lambda r: r.primal)
        if rival.primal > best.primal * (1 - TOL):
            return best
        best = rival


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="short ARSs, one lam, few restarts")
    parser.add_argument("--output", type=Path, default=Path("output/yeast.png"))
    options = parser.parse_args()
    data, rng = ssvmjax.datasets.load_yeast_ars(), np.random.default_rng(0)
    order = [
        i
        for i in rng.permutation(len(data.sequences))
        if not options.quick or len(data.sequences[i]) <= 240
    ]
    origins, sites = [data.sequences[i] for i in order], [data.sites[i] for i in order]
    negatives, n = matched(origins, data.intergenic, rng), len(order)
    training, validation, test = (
        slice(n * 3 // 5),
        slice(n * 3 // 5, n * 4 // 5),
        slice(n * 4 // 5, n),
    )
    xs = origins[training] + negatives[training]
    ys = np.repeat([1, 0], len(xs) // 2)

    def auc(pairs: Any) -> float:
        """`pairs` holds the scores of each ARS and of its negative."""
        return roc_auc_score(np.tile([1, 0], len(pairs)), np.ravel(pairs))

    model, fits = ssvmjax.models.motif(WIDTH, both_strands=True), []
    result = search(model, xs, ys, LAMS[0], 3 if options.quick else RESTARTS)
    for lam in LAMS[:1] if options.quick else LAMS:
        result = ssvmjax.fit(model, xs, ys, lam=lam, tol=TOL, warm_start=result)
        scores = best_scores(model, result.params, origins + negatives).reshape(2, n).T
        fits.append((auc(scores[validation]), result))
        print(
            f"lam {lam}: objective {result.primal:.3f}, validation AUC {fits[-1][0]:.3f}",
            flush=True,
        )
    _, result = max(fits, key=lambda fit: fit[0])
    if not options.quick:
        xs = origins[: test.start] + negatives[: test.start]
        ys = np.repeat([1, 0], test.start)
        result = ssvmjax.fit(model, xs, ys, lam=result.lam, warm_start=result)
        scores = best_scores(model, result.params, origins + negatives).reshape(2, n).T

    def row(name: str, scores: np.ndarray, starts: Any, threshold: float) -> list[str]:
        hits = [
            min(stop, found + WIDTH) - max(start, found) >= OVERLAP
            for found, annotated in zip(starts, sites, strict=True)
            for start, stop in annotated
        ]
        wrong = ((scores[test] > threshold) != [True, False]).ravel()
        area = "{:.3f} +- {:.3f}".format(*jackknife(auc, scores[test]))
        return [name, percent(*mean_and_error(wrong)), area, percent(*mean_and_error(hits))]

    found = ssvmjax.latent.complete(model, result.params, origins, np.ones(n, int))
    matches, places = np.array([[scan(x) for x in side] for side in (origins, negatives)]).T
    cut = max(range(WIDTH), key=lambda t: np.mean((matches[validation] > t) == [True, False]))
    rows = [
        row(f"latent, lam {result.lam}", scores, [start for start, _ in found], 0),
        row("scan for the known consensus", matches, places[:, 0], cut),
        ["paper: Gibbs sampler", "32.49", "", ""],
        ["paper: latent", "11.09", "", ""],
    ]
    print_table(["width 11", "test error, %", "test AUC", "annotated sites hit, %"], rows)
    consensus = draw_logo(model, result.params, origins, "Sites found in the ARSs", options.output)
    print(f"The consensus is {consensus}. Saved its logo as {options.output}")
    print(
        f"A site is hit if the motif overlaps it by {OVERLAP} bases; all splits count. "
        "The paper's sequences, with ARSs of two species that were found to work or not, are not "
        "public. These are annotated ARSs against intergenic DNA, so the errors do not compare."
    )


if __name__ == "__main__":
    main()
