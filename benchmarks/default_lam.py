"""The default `lam` on real data, beside the best of a grid and beside a default `LinearSVC`."""

import argparse
import csv
import functools
import gzip
import os
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets, feature_extraction, model_selection, svm

import ssvmjax
from ssvmjax import metrics, models

GRID = 10 ** np.linspace(1, -2, 7)  # times the default


def accuracy(ys_true: Any, ys_predicted: Any) -> float:
    """The share of right labels, whether an example has one or several."""
    return float(np.mean(np.hstack(list(ys_true)) == np.hstack(list(ys_predicted))))


class Task(NamedTuple):
    model: Any
    x_train: Any
    x_test: Any
    y_train: Any
    y_test: Any
    score: Callable[[Any, Any], float] = accuracy
    surrogate: str = "hinge"


def find(name: str) -> Path:
    return Path(os.environ["SSVMJAX_DATA"]) / name


def classify(x_train: Any, x_test: Any, y_train: Any, y_test: Any) -> Task:
    classes, ys = np.unique(np.concatenate([y_train, y_test]), return_inverse=True)
    model = models.multiclass(len(classes), x_train.shape[1])
    return Task(model, x_train, x_test, ys[: len(y_train)], ys[len(y_train) :])


def load_table(name: str, unit: float = 1) -> Task:
    xs, ys = getattr(datasets, f"load_{name}")(return_X_y=True)
    halves = {"test_size": 0.5, "stratify": ys, "random_state": 0}
    return classify(*model_selection.train_test_split(xs * unit, ys, **halves))


def load_libsvm(*names: str) -> Task:
    paths = [find(f"libsvm_multiclass/{name}.gz") for name in names]
    x_train, y_train, x_test, y_test = datasets.load_svmlight_files(paths)
    return classify(x_train.toarray(), x_test.toarray(), y_train, y_test)


def load_reuters(vectorizer: Any) -> Task:
    """The stories that have one topic."""
    parts = []
    for name in ("train", "test"):
        with gzip.open(find(f"reuters/{name}.csv.gz"), "rt", encoding="utf-8", newline="") as file:
            rows = [row for row in csv.DictReader(file) if " " not in row["topics"]]
        parts.append(([row["text"] for row in rows], [row["topics"] for row in rows]))
    (train, y_train), (test, y_test) = parts
    return classify(vectorizer.fit_transform(train), vectorizer.transform(test), y_train, y_test)


def from_dataset(model: Any, data: Any, *rest: Any, size: int | None = None) -> Task:
    return Task(model, data.x_train[:size], data.x_test, data.y_train[:size], data.y_test, *rest)


def load_ocr(surrogate: str = "hinge", **options: Any) -> Task:
    data = ssvmjax.datasets.load_ocr(test_folds=range(1, 10))
    model = models.chain(data.n_labels, data.n_features, **options)
    return from_dataset(model, data, accuracy, surrogate)


def load_chunks() -> Task:
    data = ssvmjax.datasets.load_conll2000()
    f1 = functools.partial(metrics.chunk_f1, label_names=data.label_names)
    return from_dataset(models.chain(data.n_labels, data.n_features), data, f1, size=2000)


def load_label_sets(name: Any) -> Task:
    data = ssvmjax.datasets.load_multilabel(name)
    return from_dataset(models.multilabel(data.n_labels, data.n_features), data)


def load_queries() -> Task:
    data = ssvmjax.datasets.load_ohsumed()
    ndcg = functools.partial(metrics.ndcg, k=10)
    return from_dataset(models.pairwise_ranking(data.n_features), data, ndcg)


TEXT = feature_extraction.text
TASKS: dict[str, Callable[[], Task]] = {
    "Reuters, tf-idf": lambda: load_reuters(TEXT.TfidfVectorizer(sublinear_tf=True, min_df=2)),
    "Reuters, word counts": lambda: load_reuters(TEXT.CountVectorizer(min_df=2)),
    "digits": lambda: load_table("digits"),
    "digits / 10,000": lambda: load_table("digits", 1e-4),
    "iris": lambda: load_table("iris"),
    "wine": lambda: load_table("wine"),
    "breast cancer": lambda: load_table("breast_cancer"),
    "dna": lambda: load_libsvm("dna.scale", "dna.scale.t"),
    "letter": lambda: load_libsvm("letter.train", "letter.test"),
    "OCR words": load_ocr,
    "OCR words, `normalize_loss`": lambda: load_ocr(normalize_loss=True),
    "OCR words, `crf`": lambda: load_ocr("crf"),
    "OCR words, `zero_one`": lambda: load_ocr("zero_one"),
    "CoNLL-2000 chunks": load_chunks,
    "scene label sets": lambda: load_label_sets("scene"),
    "yeast label sets": lambda: load_label_sets("yeast"),
    "OHSUMED ranking": load_queries,
}


def hold_out(task: Task) -> Task:
    """The task with a third of its training examples in the test set's place."""
    split = model_selection.train_test_split(
        task.x_train, task.y_train, test_size=1 / 3, random_state=0
    )
    return Task(task.model, *split, task.score, task.surrogate)


def measure(task: Task) -> tuple[ssvmjax.Result, float, list[float], float | None]:
    """The default fit, and in percent its score, those of the grid and that of `LinearSVC`."""

    def score(result: ssvmjax.Result) -> float:
        predicted = ssvmjax.predict(task.model, result.params, task.x_test)
        return 100 * task.score(task.y_test, predicted)

    problem, peer = (task.model, task.x_train, task.y_train), None
    default = ssvmjax.fit(*problem, surrogate=task.surrogate)
    with warnings.catch_warnings(action="ignore"):  # these fits need not converge
        loosely = {"tol": 0.01, "max_passes": 200, "surrogate": task.surrogate}
        if np.ndim(task.y_train[0]) and task.surrogate != "crf":
            loosely["solver"] = ssvmjax.solvers.bcfw()  # the finisher would take minutes on a chain
        path = ssvmjax.fit_path(*problem, lams=default.lam * GRID, **loosely)
        if np.ndim(task.y_train[0]) == 0:
            linear = svm.LinearSVC(random_state=0).fit(task.x_train, task.y_train)
            peer = 100 * linear.score(task.x_test, task.y_test)
    return default, score(default), [score(result) for result in path], peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=TASKS, default=TASKS, metavar="NAME")
    parser.add_argument(
        "--validation", action="store_true", help="use no test set, and show the whole grid"
    )
    arguments, behind_grid, behind_peer = parser.parse_args(), [], []
    print("| data | examples | default `lam` | its score | the grid's best | `LinearSVC` |")
    print("|---|---|---|---|---|---|")
    for name in arguments.sets:
        task = hold_out(TASKS[name]()) if arguments.validation else TASKS[name]()
        result, score, grid, peer = measure(task)
        behind_grid.append(max(*grid, score) - score)
        behind_peer += [] if peer is None else [peer - score]
        shown = grid if arguments.validation else [max(*grid, score)]
        cells = [name, f"{len(task.y_train):,}", f"{result.lam:.2g}", f"{score:.1f}"]
        cells += [" ".join(f"{v:.1f}" for v in shown), "" if peer is None else f"{peer:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nBehind the grid's best: {statistics.mean(behind_grid):.2f} points on average.")
    if behind_peer:
        print(f"Behind LinearSVC: {statistics.mean(behind_peer):.2f} points on average.")


if __name__ == "__main__":
    main()
