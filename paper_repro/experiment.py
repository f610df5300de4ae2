"""What every experiment shares: its options, its finished steps and the files that it writes."""

import argparse
import hashlib
import pickle
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from matplotlib.figure import Figure

import ssvmjax
from paper_repro.reporting import format_table

T = TypeVar("T")


def make_parser(name: str, description: str | None, *, quick: str) -> argparse.ArgumentParser:
    """A parser with the options of all experiments. `quick` says what the quick mode runs."""
    parser = argparse.ArgumentParser(f"python -m paper_repro.{name}", description=description)
    parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--fresh", action="store_true", help="discard the steps of earlier runs")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(f"output/{name}.png"),
        help="the figure; the tables (.md) and the finished steps (.steps) go beside it",
    )
    return parser


class Experiment:
    """One run of a script. It keeps each finished step, so that a later run goes on from there."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.quick: bool = options.quick
        self.figure_path: Path = options.output
        self.paragraphs = ["This is a quick run, on a sample of the data."] if self.quick else []

        settings = {k: v for k, v in vars(options).items() if k not in ("fresh", "output")}
        digest = hashlib.sha256(repr((ssvmjax.__version__, settings)).encode()).hexdigest()
        self.steps = self.figure_path.with_suffix(".steps") / digest[:12]
        if options.fresh and self.steps.exists():
            shutil.rmtree(self.steps)
        self.steps.mkdir(parents=True, exist_ok=True)
        if done := len(list(self.steps.glob("*.pickle"))):
            print(f"Going on from {done} finished steps in {self.steps}; --fresh discards them.")

    def step(self, name: str, function: Callable[..., T], *arguments: Any) -> T:
        """``function(*arguments)``, or what it gave when a step of this name finished before."""
        path = self.steps / f"{name}.pickle"
        if not path.exists():
            print(name, flush=True)
            unfinished = path.with_suffix(".unfinished")
            unfinished.write_bytes(pickle.dumps(function(*arguments)))
            unfinished.replace(path)
        return pickle.loads(path.read_bytes())

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.paragraphs.append(format_table(header, rows))

    def add_text(self, text: str) -> None:
        self.paragraphs.append(text)

    def finish(self, figure: Figure) -> None:
        """Print the tables and the text, and write them and the figure to their files."""
        report, report_path = "\n\n".join(self.paragraphs), self.figure_path.with_suffix(".md")
        report_path.write_text(report + "\n")
        figure.savefig(self.figure_path, dpi=90)
        print(f"\n{report}\n\nSaved {report_path} and {self.figure_path}", flush=True)


def fit(*arguments: Any, **options: Any) -> ssvmjax.Result:
    """`ssvmjax.fit`, but Ctrl-C ends the script, so that half a fit is never kept as a step."""
    result = ssvmjax.fit(*arguments, **options)
    if result.interrupted:
        raise KeyboardInterrupt
    return result
