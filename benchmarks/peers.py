"""The peers' side of `benchmarks.cpu`."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pycrfsuite
from sklearn.svm import LinearSVC

import ssvmjax
from benchmarks import jobs
from benchmarks.timing import timed
from ssvmjax.datasets import Dataset


def pystruct(python: str, data: Dataset, optimum: float) -> tuple[float, str]:
    """Until its objective is within the tolerance; measuring that is not counted."""
    with tempfile.TemporaryDirectory() as folder:
        problem, target = Path(folder) / "problem.npz", optimum * (1 + jobs.TOL)
        x, y = np.concatenate(data.x_train), np.concatenate(data.y_train)
        lengths = list(map(len, data.y_train))
        np.savez(problem, x=x, y=y, lengths=lengths, lam=jobs.WORDS_LAM, target=target)
        command = [python, "-W", "ignore", Path(__file__).with_name("pystruct_chain.py"), problem]
        report = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if not report["reached"]:
        raise SystemExit(f"pystruct did not reach {target:.5f}: {report}")
    return report["seconds"], f"{report['passes']} passes to {report['primal']:.5f}"


def dlib(data: Dataset, optimum: float) -> tuple[float, str]:
    """Until its own gap is within the tolerance, on its default of two threads."""
    with tempfile.TemporaryDirectory() as folder:
        program, problem = Path(folder) / "dlib_chain", Path(folder) / "problem"
        source, libraries = Path(__file__).with_name("dlib_chain.cpp"), "-ldlib -lblas -llapack"
        options = ["-std=c++17", "-O3", "-march=native", "-pthread", "-o", program]
        subprocess.run(["c++", *options, source, *libraries.split()], check=True)
        words = zip(data.x_train, data.y_train, strict=True)
        np.concatenate([v for x, y in words for v in (len(y), y, x)], None, dtype=float).tofile(
            problem
        )
        command = [program, problem, str(1 / jobs.WORDS_LAM), str(jobs.TOL * optimum)]
        seconds, *w = map(float, subprocess.check_output(command).split())
    weights, transitions = (v.reshape(26, -1) for v in np.split(np.array(w), [26 * 128]))
    params = {"weights": weights, "transitions": transitions}
    reached = ssvmjax.objective(jobs.WORDS, params, data.x_train, data.y_train, lam=jobs.WORDS_LAM)
    return seconds, f"to {reached:.5f}"


def liblinear(model: Any, xs: Any, ys: np.ndarray, lam: float) -> tuple[float, float]:
    """Its seconds and its objective, at its own default tolerance for this problem."""
    svm = LinearSVC(
        C=1 / (lam * len(ys)),
        tol=0.1,
        multi_class="crammer_singer",
        fit_intercept=False,
        random_state=0,
    )
    doubles = xs.astype(float)
    seconds = statistics.median(timed(lambda: svm.fit(doubles, ys))[1] for _ in range(5))
    return seconds, ssvmjax.objective(model, {"weights": svm.coef_}, xs, ys, lam=lam)


class CRFsuite:
    """CRFsuite on our features. Handing them over is not counted."""

    def __init__(self, data: Dataset, folder: str) -> None:
        self.data, self.path = data, str(Path(folder) / "model")
        self.test = [self._items(x) for x in data.x_test]
        self.trainer = pycrfsuite.Trainer(verbose=False)
        for x, y in zip(data.x_train, data.y_train, strict=True):
            self.trainer.append(self._items(x), y.astype(str).tolist())

    def train(self, algorithm: str, target: float, guess: int, step: int) -> tuple[float, str]:
        """The shortest run that reaches the target, sought in steps from a guess at its length."""
        self.trainer.select(algorithm)
        self.trainer.set_params({"c1": 0.0, "c2": 1.0} if algorithm == "lbfgs" else {})

        def attempt(iterations: int) -> tuple[float, str] | None:
            if iterations > 5 * guess:
                raise SystemExit(f"CRFsuite's {algorithm} did not reach a chunk F1 of {target}")
            self.trainer.set("max_iterations", iterations)
            seconds = timed(lambda: self.trainer.train(self.path))[1]
            score = jobs.chunk_f1(self.data, [list(map(int, y)) for y in self._tagged()[0]])
            note = f"{iterations} iterations to F1 {100 * score:.2f}"
            return (seconds, note) if score >= target else None

        iterations, best = guess, attempt(guess)
        while best and iterations > step and (shorter := attempt(iterations - step)):
            iterations, best = iterations - step, shorter
        while not best:
            best = attempt(iterations := iterations + step)
        return best

    def train_full_crf(self, iterations: int) -> tuple[float, float]:
        """The seconds and the objective of L-BFGS with a weight for every feature and label."""
        self.trainer.select("lbfgs")
        self.trainer.set_params({"c1": 0.0, "c2": jobs.CRF_C2, "max_iterations": iterations})
        self.trainer.set_params({"feature.possible_states": 1, "feature.possible_transitions": 1})
        seconds = timed(lambda: self.trainer.train(self.path + ".full"))[1]
        return seconds, self.trainer.logparser.last_iteration["loss"] / len(self.data.y_train)

    def tag(self) -> tuple[float, str]:
        """With the model that was trained last."""
        return statistics.median(self._tagged()[1] for _ in range(9)), ""

    def _tagged(self) -> tuple[Any, float]:
        with (tagger := pycrfsuite.Tagger()).open(self.path):
            tags = []
            return tags, timed(lambda: tags.extend(map(tagger.tag, self.test)))[1]

    @staticmethod
    def _items(x: Any) -> Any:
        rows = np.split(x.indices, x.indptr[1:-1])
        return pycrfsuite.ItemSequence([row.astype(str).tolist() for row in rows])
