"""Read noisy handwritten counting with a chain SVM, beside an SVM that reads each digit alone."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from examples.counting import LENGTH, N_LABELS, PIXELS, Rows, make_rows
from ssvmjax import plot

LAMS = (1.0, 0.1, 0.01)


def train(model: ssvmjax.Model, splits: list[tuple[Any, Any]]) -> tuple[ssvmjax.Result, np.ndarray]:
    """The fit whose `lam` is best on the validation split, and its reading of the test rows."""
    training, validation, test = splits

    def error(result: ssvmjax.Result) -> float:
        return np.mean(ssvmjax.predict(model, result.params, validation[0]) != validation[1])

    results = [ssvmjax.fit(model, *training, lam=lam, progress=True, check_every=1) for lam in LAMS]
    best = min(results, key=error)
    print(f"lam {best.lam} is best on the validation rows. {best.status}\n")
    return best, np.reshape(ssvmjax.predict(model, best.params, test[0]), (-1, LENGTH))


def draw(test: Rows, readings: dict[str, np.ndarray], result: ssvmjax.Result) -> Figure:
    """The first test rows that the two models read differently, and what the chain learnt."""
    figure = Figure(figsize=(11, 6), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(3, 2))
    left.suptitle("Where the readings differ (real digits; synthetic rows and noise)")
    differing = np.flatnonzero(np.not_equal(*readings.values()).any(axis=1))
    for axes, i in zip(left.subplots(6), differing, strict=False):
        axes.imshow(np.hstack(test.images[i].reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=1)
        axes.set_axis_off()
        rows = {"truth": test.digits} | readings
        for row, (name, digits) in enumerate(rows.items()):
            text = "".join(map(str, digits[i]))
            right_reading = (digits[i] == test.digits[i]).all()
            colour = "black" if right_reading else "tab:red"
            axes.text(66, 1.5 + 2.8 * row, f"{name:11}{text}", color=colour, family="monospace")
    top, bottom = right.subplots(2)
    plot.convergence(result, ax=top).set_title("The chain's duality gap")
    plot.transitions(result.params, ax=bottom).set_title("It has learnt to count")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output/demo.png"))
    output = parser.parse_args().output
    print("The digits are real. Their arrangement into rows is synthetic, as is the noise.")
    splits = make_rows()

    print("In a row, each digit is usually one more than the last.\n\nA chain over each row:")
    chain = ssvmjax.models.chain(N_LABELS, PIXELS, normalize_loss=True)
    result, together = train(chain, [(s.images, s.digits) for s in splits])
    print("A multiclass SVM on each digit alone:")
    single = ssvmjax.models.multiclass(N_LABELS, PIXELS)
    _, alone = train(single, [(s.images.reshape(-1, PIXELS), s.digits.ravel()) for s in splits])

    readings = {"chain": together, "multiclass": alone}
    for name, digits in readings.items():
        wrong = digits != splits[2].digits
        by_digit, by_row = wrong.mean(), wrong.any(axis=1).mean()
        print(f"{name:10} test error: {by_digit:.1%} of digits, {by_row:.1%} of rows")
    output.parent.mkdir(parents=True, exist_ok=True)
    draw(splits[2], readings, result).savefig(output, dpi=110)
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
