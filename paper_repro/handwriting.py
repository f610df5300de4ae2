"""What the OCR experiments share: the folds, and training with a lam that validation chooses."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

import ssvmjax
from paper_repro.choosing import Trial, choose
from paper_repro.experiment import Experiment, fit
from paper_repro.figures import draw_bars
from paper_repro.intervals import Estimate, with_error, with_interval

N_LETTERS, N_FOLDS, MARGIN = 26, 10, 0.001


class Words(NamedTuple):
    """Each word's ``(letters, features)`` array, and its letters."""

    xs: list[Any]
    ys: list[Any]

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(y) for y in self.ys])


@functools.cache
def load_fold(fold: int) -> Words:
    data = ssvmjax.datasets.load_ocr(test_folds=[fold])
    return Words(data.x_test, data.y_test)


def load_words(folds: Iterable[int], step: int = 1) -> Words:
    """Every `step`-th word of these folds. Each fold lists its words in alphabetical order."""
    parts = [load_fold(fold % N_FOLDS) for fold in folds]
    return Words(*([v for part in parts for v in part[field]][::step] for field in (0, 1)))


def find_gamma(words: Words) -> float:
    """The kernels' scale, which is not tuned: one over the mean squared norm of a letter."""
    return float(1 / np.square(np.concatenate(words.xs)).sum(axis=1).mean())


def map_words(kernel: Any, n_landmarks: int, train: Words, *others: Words) -> list[Words]:
    """The words in the features of a kernel, whose landmarks are letters of `train`."""
    phi = ssvmjax.kernels.nystrom(train.xs, kernel, n_landmarks=n_landmarks)
    return [Words(phi.transform(words.xs), words.ys) for words in (train, *others)]


class Reader(NamedTuple):
    """A way to read words: a model's constructor, its surrogate, and the first lam to try."""

    build: Callable[[int, int], Any]
    surrogate: str
    first_lam: float

    def train(self, words: Words, lam: float, tol: float, start: Any = None) -> ssvmjax.Result:
        model, examples = self._pose(words)
        return fit(model, *examples, lam=lam, tol=tol, surrogate=self.surrogate, warm_start=start)

    def count_errors(self, params: Any, words: Words) -> np.ndarray:
        """How many letters of each word are misread."""
        model, (xs, _) = self._pose(words)
        is_wrong = np.hstack(ssvmjax.predict(model, params, xs)) != np.concatenate(words.ys)
        return np.add.reduceat(is_wrong.astype(int), np.cumsum(words.lengths) - words.lengths)

    def choose_lam(self, train: Words, validation: Words, tol: float, widen: bool) -> Trial:
        """The trial with the most validation letters right. Its outcome is its parameters."""
        last = None

        def attempt(lam: float) -> tuple[float, Any]:
            nonlocal last
            last = self.train(train, lam, tol, last)
            error = self.count_errors(last.params, validation).sum() / validation.lengths.sum()
            print(f"  lam {lam:g}: validation error {error:.2%}. {last.status}", flush=True)
            return 1 - error, last.params

        return choose(attempt, [self.first_lam], margin=MARGIN, widen=widen)

    def _pose(self, words: Words) -> tuple[Any, Any]:
        """The model and its examples, which for a classifier are single letters."""
        model = self.build(N_LETTERS, words.xs[0].shape[1])
        is_classifier = self.build is ssvmjax.models.multiclass
        return model, tuple(map(np.concatenate, words)) if is_classifier else words


class Outcome(NamedTuple):
    """A reader that was trained on nine folds, and its errors on the tenth."""

    lam: float
    validation_error: float
    passes: int
    gap: float
    by_letter: Estimate
    by_word: Estimate


def load_nine_folds(step: int) -> list[Words]:
    """The training words (folds 2 to 9), the validation words (1) and the test words (0)."""
    return [load_words(range(2, N_FOLDS), step), load_words([1]), load_words([0])]


def run_nine_folds(reader: Reader, parts: list[Words], tol: float, widen: bool) -> Outcome:
    """Choose lam, train again with the validation words added, and read the test words."""
    train, validation, test = parts
    lam, accuracy, _ = reader.choose_lam(train, validation, tol, widen)
    both = Words(train.xs + validation.xs, train.ys + validation.ys)
    result = reader.train(both, lam, tol)
    errors = reader.count_errors(result.params, test)
    rates = Estimate.of_mean(errors, test.lengths), Estimate.of_mean(errors > 0)
    return Outcome(lam, 1 - accuracy, result.passes, result.gap / result.primal, *rates)


def report_nine_folds(experiment: Experiment, outcomes: dict[str, Outcome]) -> None:
    """Set each method beside the one that validates best, and finish the experiment."""
    best = min(outcomes, key=lambda name: outcomes[name].validation_error)
    header = ["", "lam", "validation error, %", "passes", "gap", "test error by letter, %"]
    rows = [
        [
            name,
            f"{outcome.lam:g}",
            f"{100 * outcome.validation_error:.1f}",
            outcome.passes,
            f"{outcome.gap:.1%}",
            with_error(outcome.by_letter),
            "" if name == best else with_interval(outcome.by_letter - outcomes[best].by_letter),
            with_error(outcome.by_word),
        ]
        for name, outcome in outcomes.items()
    ]
    experiment.add_table([*header, "less the chosen one's", "by word, %"], rows)
    experiment.add_text(f"Validation chooses: {best}.")
    bars = {name: [outcome.by_letter, outcome.by_word] for name, outcome in outcomes.items()}
    experiment.finish(draw_bars(bars, ["by letter", "by word"], "test error (%)"))
