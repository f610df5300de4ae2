"""Noun phrase coreference with gold mentions, after Yu and Joachims (2009).

It runs on the ten splits of LitBank, which test every document once, or, for those who hold its
licence, on MUC6 in CoNLL-2012 form. In each split, mean F1 on the validation documents chooses each
method's lam. The latent model chooses lam at r = 0.3, and then r.
"""

import argparse
import collections
import functools
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure
from sklearn.svm import LinearSVC

import ssvmjax
from paper_repro import coreference
from paper_repro.choosing import Trial, choose, describe_choices
from paper_repro.experiment import Experiment, fit, make_parser
from paper_repro.intervals import Estimate, with_error, with_interval
from ssvmjax.datasets import Document, mention_pair_features

COSTS, FIRST_COST = (1.0, 0.3, 0.1, 0.03, 0.01), 0.3
FIRST_LAMS = {"pairwise": 0.01, "cluster": 1e-4, "latent": 0.1}
PAIRWISE, CLUSTER, LATENT = "pairwise classifier", "SVM-cluster", "latent, r chosen"
PAPER = ((CLUSTER, 41.3, 2.89), ("latent, r=1", 44.1, 2.66), ("latent, r=0.01", 35.6, 4.11))
TOL, MARGIN = 0.01, 0.0025

Resolver = Callable[[Sequence[Any]], list[Any]]


class Examples(NamedTuple):
    xs: list[Any]
    ys: list[Any]


class Outcome(NamedTuple):
    """The clusters that a trained method finds in the test documents, and its training time."""

    clusters: list[Any]
    seconds: float


def documents(options: argparse.Namespace, split: int = 0) -> list[list[Document]]:
    """The training, validation and test documents."""
    if options.muc6:
        train, test = (
            [d for d in ssvmjax.datasets.read_conll2012(path) if d.mentions]
            for path in options.muc6
        )
        if len(train) < 2 or len(test) < 2:
            sys.exit("--muc6 needs at least two training and two test documents with mentions")
        held = max(1, len(train) // 5)
        parts = [train[:-held], train[-held:], test]
    else:
        parts = list(ssvmjax.datasets.load_litbank(split=split))
    if options.quick:
        return [[coreference.shorten(document, 60) for document in part[:20]] for part in parts]
    return parts


def match_strings(document: Document) -> list[str]:
    return [" ".join(document.sentences[s][a:b]).lower() for s, a, b in document.mentions]


def train_pairwise(train: Examples, lam: float) -> Resolver:
    """A binary SVM on pairs, which links each mention to its best antecedent."""
    tables, labels = [], []
    for x, y in zip(*train, strict=True):
        is_used, same = coreference.mark_training_pairs(y)
        tables.append(x[np.flatnonzero(is_used)])
        labels.append(same[is_used])
    table = scipy.sparse.vstack(tables, format="csr")
    svm = LinearSVC(C=1 / (lam * table.shape[0]), dual=False).fit(table, np.concatenate(labels))

    def resolve(x: Any) -> list[int]:
        scores = svm.decision_function(x).reshape(int(np.sqrt(x.shape[0])), -1)
        return coreference.link_best_antecedents(scores)

    return lambda xs: [resolve(x) for x in xs]


def train_structured(model: Any, train: Examples, lam: float) -> Resolver:
    result = fit(model, *train, lam=lam, tol=TOL)
    print(f"  {result.status}", flush=True)
    return lambda xs: ssvmjax.predict(model, result.params, xs)


class Split:
    """The methods on one split. Each returns a validation score and an `Outcome`."""

    def __init__(self, parts: list[list[Document]], algorithm: str) -> None:
        self.parts, self.algorithm = parts, algorithm

    @functools.cached_property
    def examples(self) -> list[Examples]:
        return [
            Examples([mention_pair_features(d) for d in part], [d.clusters for d in part])
            for part in self.parts
        ]

    def run(self, method: str, lam: float, cost: float | None) -> tuple[float, Outcome]:
        train, validation, test = self.examples
        width, began = train.xs[0].shape[1], time.perf_counter()
        if method == "pairwise":
            resolve = train_pairwise(train, lam)
        elif method == "cluster":
            resolve = train_structured(ssvmjax.models.correlation_clustering(width), train, lam)
        else:
            model = ssvmjax.models.coreference(
                width, wrong_link_cost=cost, algorithm=self.algorithm
            )
            resolve = train_structured(model, train, lam)
        seconds = time.perf_counter() - began
        score = ssvmjax.metrics.conll_f1(validation.ys, resolve(validation.xs))
        return score, Outcome(resolve(test.xs), seconds)


def run_split(experiment: Experiment, number: int, split: Split) -> tuple[dict[str, Trial], float]:
    """The chosen trial of each row of the table, whose value is its lam; and the chosen r."""
    widen = not experiment.quick

    def run(method: str, lam: float, cost: float | None = None) -> tuple[float, Outcome]:
        name = f"split {number}, {method}, lam {lam:g}" + (f", r {cost:g}" if cost else "")
        return experiment.step(name, split.run, method, lam, cost)

    def choose_lam(method: str, cost: float | None = None) -> Trial:
        first = [FIRST_LAMS[method]]
        return choose(lambda lam: run(method, lam, cost), first, margin=MARGIN, widen=widen)

    rows = {PAIRWISE: choose_lam("pairwise"), CLUSTER: choose_lam("cluster")}
    lam = choose_lam("latent", FIRST_COST).value
    costs = COSTS[:3] if experiment.quick else COSTS
    rows |= {f"latent, r={cost:g}": Trial(lam, *run("latent", lam, cost)) for cost in costs}
    best = choose(lambda cost: run("latent", lam, cost), costs, widen=widen)
    return rows | {LATENT: best._replace(value=lam)}, best.value


def draw(estimates: dict[str, list[Estimate]]) -> Figure:
    """MITRE loss against pair loss, with standard errors."""
    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    path = [name for name in estimates if name.startswith("latent, r=")]
    for label, names in {"latent": path, CLUSTER: [CLUSTER], PAIRWISE: [PAIRWISE]}.items():
        (y, y_error), (x, x_error) = (
            100
            * np.array([(estimates[n][column].value, estimates[n][column].error) for n in names]).T
            for column in (0, 1)
        )
        axes.errorbar(x, y, y_error, x_error, "o-", elinewidth=0.6, label=label)
    for name in path:
        point = 100 * estimates[name][1].value, 100 * estimates[name][0].value
        axes.annotate(name.removeprefix("latent, "), point, (5, 5), textcoords="offset points")
    axes.set(xlabel="pair loss (%)", ylabel="MITRE loss (%)")
    axes.legend()
    return figure


def main() -> None:
    parser = make_parser("litbank", __doc__, quick="20 short documents, and no choice of lam")
    parser.add_argument(
        "--muc6", nargs=2, metavar=("TRAIN", "TEST"), help="CoNLL-2012 files, or folders of them"
    )
    parser.add_argument(
        "--algorithm",
        choices=("prim", "kruskal"),
        default="prim",
        help="what finds the spanning forest: JAX, or SciPy through a host callback",
    )
    options = parser.parse_args()
    experiment = Experiment(options)

    tested, trials, costs = [], collections.defaultdict(list), []
    for number in range(1 if options.quick or options.muc6 else 10):
        split = Split(documents(options, number), options.algorithm)
        rows, cost = run_split(experiment, number, split)
        tested += split.parts[2]
        costs.append(cost)
        for name, trial in rows.items():
            trials[name].append(trial)

    predictions = {
        "one cluster": [[0] * len(document.mentions) for document in tested],
        "string match": [match_strings(document) for document in tested],
    }
    for name, chosen in trials.items():
        predictions[name] = [clusters for trial in chosen for clusters in trial.outcome.clusters]
    truth = [document.clusters for document in tested]
    estimates = experiment.step("scores", coreference.measure, truth, predictions)

    lams = {name: describe_choices(t.value for t in chosen) for name, chosen in trials.items()}
    experiment.add_table(
        ["", "lam", *coreference.MEASURES],
        [[name, lams.get(name, ""), *map(with_error, row)] for name, row in estimates.items()]
        + [[f"paper, MUC6: {name}", "", *losses, ""] for name, *losses in PAPER],
    )
    last = [name for name in estimates if name.startswith("latent, r=")][-1]
    compared = [(LATENT, PAIRWISE), (LATENT, CLUSTER), (CLUSTER, PAIRWISE)]
    compared += [("latent, r=1", CLUSTER), (last, CLUSTER), (last, "latent, r=1")]
    experiment.add_table(
        ["difference", *coreference.MEASURES],
        [
            [
                f"{a} less {b}",
                *map(with_interval, map(Estimate.__sub__, estimates[a], estimates[b])),
            ]
            for a, b in compared
        ],
    )
    seconds = [t.outcome.seconds for name in trials if "latent, r=" in name for t in trials[name]]
    experiment.add_text(
        f"Validation chooses r = {describe_choices(costs)}. A latent fit took "
        f"{min(seconds):.0f} to {max(seconds):.0f} s, with a median of {np.median(seconds):.0f}."
    )
    experiment.add_text(
        "The features and the split are not the paper's, and the mentions are the gold ones."
        if options.muc6
        else "The paper used MUC6, which is news and needs a licence. LitBank is fiction, with "
        "longer documents and other features, so the figures do not compare. Mentions and entity "
        "types are the gold ones, and clusters of one mention are scored."
    )
    experiment.finish(draw(estimates))


if __name__ == "__main__":
    main()
