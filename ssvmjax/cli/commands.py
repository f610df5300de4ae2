"""What each command does, for any task."""

import ctypes
import dataclasses
import importlib
import io
import os
import platform
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from ssvmjax.cli import reports
from ssvmjax.cli.options import Answers, Source, Training
from ssvmjax.io import text
from ssvmjax.named.model_file import NamedModel

_M_MMAP_THRESHOLD = -3  # as in malloc.h

# The task that applies each class of model.
_TASKS = {
    "Chain": "tag",
    "Multiclass": "classify",
    "PairwiseRanking": "rank",
    "DependencyTree": "parse",
    "Coreference": "coref",
}


def train(
    task: str, source: Source, training: Training, output: str, options: dict[str, Any]
) -> None:
    """Train, and only then replace the model file."""
    _require_writable(output)
    _return_freed_memory()
    dev = None if training.dev is None else dataclasses.replace(source, file=training.dev)
    named = _import_task(task).train(source, dev, training, **options)
    named.save(output)
    training.report(f"lam {named.certificate['lam']:.3g}. {named.certificate['status']}")
    training.report(f"Wrote {output}.")


def predict(path: str, source: Source, answers: Answers) -> None:
    """Write each answer as soon as its example has been read."""
    named, task = _open_model(path, source, answers)
    extra = {"answers": answers} if task == "tag" else {}
    with text.open_lines(source.readable, source.encoding, strip=False) as lines:
        pieces = _import_task(task).predict(path, named, lines, source, **extra)
        _write(pieces, source.output_encoding)


def evaluate(path: str, source: Source, as_json: bool) -> None:
    """Print the task's usual scores."""
    named, task = _open_model(path, source, Answers())
    _print(_import_task(task).evaluate(path, named, source), as_json)


def inspect(path: str, top: int, as_json: bool) -> None:
    """Print what any model file holds."""
    named = NamedModel.load(path)
    _print({"task": _find_task(named)} | reports.describe_model(named, top), as_json)


def _import_task(task: str) -> Any:
    return importlib.import_module(f"ssvmjax.cli.{task}")


def _find_task(named: NamedModel) -> str | None:
    """None for a `StructuredSVM`, whose inputs no format describes."""
    is_structured = named.origin.get("estimator") == "StructuredSVM"
    return None if is_structured else _TASKS.get(named.structure or "")


def _open_model(path: str, source: Source, answers: Answers) -> tuple[NamedModel, str]:
    named = NamedModel.load(path)
    if (task := _find_task(named)) is None:
        raise ValueError(f"{path} holds a model whose inputs only Python can give it")
    if task != "tag" and (source.format or source.has_layout or answers != Answers()):
        raise click.UsageError(f"{path} is no tagger, so of the options it takes only --encoding.")
    return named, task


def _require_writable(output: str) -> None:
    """Fail before the training, and not after it."""
    folder = next(parent for parent in Path(output).resolve().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, output) from error


def _return_freed_memory() -> None:
    """Left alone, glibc keeps freed arrays of up to 32 MB, which adds a third to the peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 20)


def _print(report: dict[str, Any], as_json: bool) -> None:
    _write([reports.format_json(report) if as_json else reports.format_text(report)], "utf-8")


def _write(pieces: Iterable[str], encoding: str) -> None:
    """Write to standard output as the pieces come, until its reader has had enough."""
    out = io.TextIOWrapper(sys.stdout.buffer, encoding, errors="backslashreplace")
    try:
        for piece in pieces:
            out.write(piece)
            out.flush()
    except BrokenPipeError:
        # What is still buffered must go somewhere when Python ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        out.detach()
