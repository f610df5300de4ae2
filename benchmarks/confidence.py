"""The mean confidence of taggers and classifiers beside their accuracy, on three test sets.

Each is trained in Python and by the command, with ``lam="auto"`` and with a given `lam`. The
classifiers see one token at a time. It measures no time, and takes some minutes.
"""

import argparse
import contextlib
import dataclasses
import io
import itertools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer

import ssvmjax
from ssvmjax.cli.main import main as run_command
from ssvmjax.sklearn import ChainSVM, MulticlassSVM

TARGET = 3  # points
GIVEN_LAM = {"tagger": 0.01, "classifier": 0.0001}

Sentences = list[list[tuple[dict[str, float], str]]]  # each token's features and label


class Outcome(NamedTuple):
    """A model's temperature, and its answer and its confidence for each test token."""

    temperature: float
    answers: list[str]
    confidences: list[float]


def describe(tokens: list[tuple[str, ...]]) -> list[dict[str, float]]:
    """Each word's spelling, and a window of three over each column."""
    padded, described = [("",) * len(tokens[0]), *tokens, ("",) * len(tokens[0])], []
    for t, (word, *_) in enumerate(tokens):
        names = [f"end={word[-3:]}", f"title={word.istitle()}"]
        for offset in range(3):
            names += [f"{offset},{c}={v.lower()}" for c, v in enumerate(padded[t + offset])]
        described.append(dict.fromkeys(names, 1.0))
    return described


def label_last(sentences: list[list[tuple[str, ...]]]) -> Sentences:
    return [
        list(zip(describe([row[:-1] for row in rows]), (row[-1] for row in rows), strict=True))
        for rows in sentences
    ]


def load_sets(folder: Path) -> Iterator[tuple[str, Sentences, Sentences]]:
    ocr = ssvmjax.datasets.load_ocr()
    words = (
        [
            [
                ({f"p{i}": 1.0 for i in np.flatnonzero(pixels)}, ocr.label_names[letter])
                for pixels, letter in zip(x, y, strict=True)
            ]
            for x, y in zip(*part, strict=True)
        ]
        for part in ((ocr.x_train, ocr.y_train), (ocr.x_test, ocr.y_test))
    )
    yield "OCR", *words
    paths = (folder / f"conll2000/{part}.txt.gz" for part in ("train", "test"))
    yield "CoNLL-2000", *(label_last(ssvmjax.io.read_conll(path)) for path in paths)
    paths = (folder / f"ud_english_ewt/en_ewt-ud-{part}.conllu.gz" for part in ("dev", "test"))
    trees = map(ssvmjax.io.read_conllu, paths)
    yield "EWT", *(label_last([[(w.form, w.upos) for w in s] for s in part]) for part in trees)


def split(sentences: Sentences) -> tuple[list[list[Any]], list[list[Any]]]:
    return [[x for x, _ in s] for s in sentences], [[y for _, y in s] for s in sentences]


def join(sequences: list[list[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(sequences))


def use_python(kind: str, lam: float | str, train: Sentences, test: Sentences) -> Outcome:
    (xs, ys), (test_xs, _) = split(train), split(test)
    if kind == "tagger":
        svm = ChainSVM(lam=lam, scheme="auto", tol=0.01).fit(xs, ys)
        answers, rows = join(svm.predict(test_xs)), join(svm.predict_marginals(test_xs))
        confidences = [row[answer] for row, answer in zip(rows, answers, strict=True)]
        return Outcome(svm.temperature_, answers, confidences)
    columns = DictVectorizer(dtype=np.float32)
    svm = MulticlassSVM(lam=lam).fit(columns.fit_transform(join(xs)), join(ys))
    table = columns.transform(join(test_xs))
    return Outcome(svm.temperature_, svm.predict(table), svm.predict_proba(table).max(axis=1))


@dataclasses.dataclass
class Files:
    """SVM-hmm's files, which `classify` reads too, with a number for each feature and label."""

    folder: Path
    numbers: dict[str, int] = dataclasses.field(default_factory=dict)

    def number(self, name: str) -> int:
        return self.numbers.setdefault(name, len(self.numbers) + 1)

    def write(self, name: str, sentences: Sentences) -> None:
        with (self.folder / name).open("w") as file:
            for qid, sentence in enumerate(sentences, 1):
                for features, label in sentence:
                    entries = (f"{self.number(feature)}:1" for feature in features)
                    print(self.number(label), f"qid:{qid}", *entries, file=file)

    def use_command(self, kind: str, lam: float | str) -> Outcome:
        train, test, model = (str(self.folder / name) for name in ("train", "test", "model"))
        task = "tag" if kind == "tagger" else "classify"
        run_command(["train", task, train, "-o", model, "--lam", str(lam), "--quiet"])
        with contextlib.redirect_stdout(io.TextIOWrapper(printed := io.BytesIO())):
            run_command(["predict", model, test, "--confidence"])
            found = re.findall(r"^(\d+) .* # (\S+)$", printed.getvalue().decode(), re.MULTILINE)
        names = list(self.numbers)
        answers = [names[int(number) - 1] for number, _ in found]
        temperature = ssvmjax.TrainedModel.load(model).temperature
        return Outcome(temperature, answers, [float(confidence) for _, confidence in found])


def compare(name: str, train: Sentences, test: Sentences, files: Files) -> None:
    files.write("train", train)
    files.write("test", test)
    true = np.array(join(split(test)[1]))
    for kind, given in GIVEN_LAM.items():
        for lam in ("auto", given):
            cells = []
            for outcome in (use_python(kind, lam, train, test), files.use_command(kind, lam)):
                accuracy = 100 * np.mean(true == outcome.answers)
                confidence = 100 * np.mean(outcome.confidences)
                miss = " (missed)" * bool(abs(confidence - accuracy) > TARGET)
                cells += [
                    f"{outcome.temperature:.2f}",
                    f"{accuracy:.1f}",
                    f"{confidence:.1f}{miss}",
                ]
            print("|", " | ".join([name, kind, str(lam), *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with conll2000 and ud_english_ewt")
    parser.add_argument("--sets", nargs="+", default=["OCR", "CoNLL-2000", "EWT"])
    parser.add_argument("--sentences", type=int, help="use only so many, to try the script")
    arguments = parser.parse_args()
    print(
        "| data | model | `lam` | Python: temperature | accuracy | confidence "
        "| command: temperature | accuracy | confidence |\n" + "|---" * 9 + "|"
    )
    size = arguments.sentences
    for name, train, test in load_sets(arguments.data):
        if name in arguments.sets:
            with tempfile.TemporaryDirectory() as folder:
                compare(name, train[:size], test[:size], Files(Path(folder)))


if __name__ == "__main__":
    main()
