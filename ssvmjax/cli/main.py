"""The commands and their options."""

import dataclasses
import math
import os
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import click

import ssvmjax
from ssvmjax.cli import messages
from ssvmjax.cli.options import CLASSIFIER_FORMATS, TAGGER_FORMATS, Answers, Source, Training

_SCHEMES = ("auto", "none", "IOB1", "IOB2", "IOE1", "IOE2", "IOBES", "BILOU")
_FILE = click.Path(exists=True, allow_dash=True)
_MODEL = click.Path(exists=True, dir_okay=False)

_Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
_Record = TypeVar("_Record", Answers, Source, Training)


class _Strength(click.ParamType):  # type: ignore[type-arg]
    """A finite number that is positive, or else one of some other values."""

    name = "number"

    def __init__(self, *also: float | str) -> None:
        self.also = also

    def convert(
        self, value: float | str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float | str:
        number = value if value in self.also else click.FLOAT(value, param, ctx)
        if number not in self.also and not 0 < float(number) < math.inf:
            self.fail(f"{value} is not a positive number.", param, ctx)
        return number


def _parse_label_weights(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> object:
    if given in ((), ("balanced",)):
        return given[0] if given else None
    pairs = [entry.rpartition("=") for entry in given]
    if not all(label for label, _, _ in pairs):
        raise click.BadParameter("each must be LABEL=WEIGHT, or else the only one 'balanced'.")
    return {label: _Strength(0).convert(weight, option, context) for label, _, weight in pairs}


def _stack(*decorators: _Decorator) -> _Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


_option = click.option
_encoding = _option("--encoding", default="utf-8", help="The encoding of the text files.")
_columns = _stack(
    _option("--separator", help=r"What parts the columns, such as , or \t."),
    _option("--header/--no-header", default=None, help="Whether a row names the columns."),
    _option(
        "--label", metavar="COLUMN", help="The label's column: its name, or its number from 1."
    ),
)
_tokens = _stack(
    _option("--word", metavar="COLUMN", help="A tagger's column of words. By default the first."),
    _option(
        "--comments/--no-comments",
        default=None,
        help="Whether doubtful lines that start with # are comments in CoNLL columns.",
    ),
)
_label_weight = _option(
    "--label-weight",
    "class_weight",
    multiple=True,
    callback=_parse_label_weights,
    metavar="LABEL=WEIGHT",
    help="The cost of an error at this true label; may be repeated. Or 'balanced'.",
)
_bias = _option(
    "--bias/--no-bias", default=None, help="Learn a score for each label, as is done without -c."
)
_calibrate = _option(
    "--calibrate/--no-calibrate", default=True, help="Fit the confidences to held-out data."
)
_json = _option("--json", "as_json", is_flag=True, help="Print JSON.")


def _format(*names: str) -> _Decorator:
    about = "The format of the files. By default their first lines or the model tell."
    return _option("--format", type=click.Choice(names), help=about)


def _kind(name: str, about: str) -> _Decorator:
    return _option(f"--{name}", multiple=True, metavar="COLUMN", help=f"{about}; may be repeated.")


_any_layout = _stack(_format(*TAGGER_FORMATS, *CLASSIFIER_FORMATS), _columns, _tokens)


def _surrogate(*more: str) -> _Decorator:
    choices = click.Choice(["hinge", "crf", "softmax_margin", *more])
    return _option("--surrogate", type=choices, default="hinge", help="The objective.")


def _training(c_means: str, tol: float | None) -> _Decorator:
    """What every task takes."""
    return _stack(
        click.argument("file", metavar="TRAIN", type=_FILE),
        _option(
            "-o", "--output", required=True, type=click.Path(dir_okay=False), help="The model file."
        ),
        _option("--dev", type=_FILE, help="Held-out data. By default a part of TRAIN."),
        _option("--lam", type=_Strength("auto"), help="The L2 strength.  [default: auto]"),
        _option("-c", type=_Strength(), help=f"In place of --lam: {c_means}."),
        _option("--l1", type=_Strength(0), help="The L1 strength, which sets weights to zero."),
        _option("--tol", type=_Strength(), default=tol, help="The relative duality gap to reach."),
        _option("--max-passes", type=click.IntRange(1), default=1000, help="The most passes."),
        _option("--seed", type=click.IntRange(0), default=0, help="Seeds the order of examples."),
        _option("-q", "--quiet", is_flag=True, help="Show no progress on a terminal."),
        _encoding,
    )


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(ssvmjax.__version__, prog_name="ssvmjax")
def command() -> None:
    """Train structured SVMs on your files, and apply them.

    \b
    ssvmjax train tag train.txt -o chunker.model
    ssvmjax evaluate chunker.model test.txt
    ssvmjax predict chunker.model < new.txt

    Files may be gzipped, and - is standard input.
    """


class _Tasks(click.Group):
    """A group that lists its tasks for someone who has left the task out."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"{args[0]!r} is no task. Name one first: {', '.join(self.commands)}.")
        return super().resolve_command(ctx, args)


@command.group(cls=_Tasks, options_metavar="", subcommand_metavar="TASK TRAIN -o MODEL [OPTIONS]")
def train() -> None:
    """Train a model for a task, and write it to a file."""


@train.command()
@_training("1 / (C n) as in crf_learn, or 1 / C for SVM-hmm's files", tol=0.01)
@_option("--c2", type=_Strength(), help="In place of --lam: 2 c2 / n, as in CRFsuite.")
@_option("--c1", type=_Strength(0), help="In place of --l1: c1 / n, as in CRFsuite.")
@_option("--templates", type=_MODEL, help="A CRF++ template file, for the built-in features.")
@_option(
    "--min-freq",
    type=click.IntRange(1),
    help="Keep features that occur this often.  [default: 2 for the built-in ones, else 1]",
)
@_option(
    "--scheme",
    type=click.Choice(_SCHEMES),
    default="auto",
    help="Allow only well-formed chunk tags. auto takes a scheme that the training tags obey.",
)
@_option("--partial", is_flag=True, help="The label _ is unknown, and A|B is one of A and B.")
@_option("--field", type=click.Choice(["upos", "xpos", "feats"]), help="What to tag in CoNLL-U.")
@_stack(_label_weight, _bias, _calibrate, _surrogate("zero_one", "slack_rescaled"))
@_stack(_format(*TAGGER_FORMATS), _columns, _tokens)
def tag(**options: object) -> None:
    """Label each token: CoNLL columns, CoNLL-U, CRFsuite or SVM-hmm."""
    _train("tag", options)


@train.command()
@_training("100 / C, as in svm_multiclass_learn, or 1 / (C n) for label sets", tol=None)
@_stack(_format(*CLASSIFIER_FORMATS), _columns)
@_option("--label-separator", help="The label's cell lists a set of labels, which this parts.")
@_kind("number", "A column to read as numbers")
@_kind("category", "A column to read as categories")
@_kind("text", "A column to read as texts")
@_kind("ignore", "A column to leave out")
@_option(
    "--threshold", type=float, help="The score above which a set has a label.  [default: auto]"
)
@_stack(_label_weight, _bias, _calibrate, _surrogate())
def classify(**options: object) -> None:
    """Give each row a class or a set of labels: CSV, TSV, fastText or SVMlight.

    By default --tol is 0.001. For label sets it is 0.01, and --lam follows from the features.
    """
    _train("classify", options)


@train.command()
@_training("1 / C, as in svm_rank_learn", tol=0.001)
@_option("--normalize-loss", is_flag=True, help="Count each query the same, and not each pair.")
def rank(**options: object) -> None:
    """Order the lines of each query: SVMlight, LETOR or LightGBM."""
    _train("rank", options)


@train.command()
@_training("1 / (C n), for n sentences", tol=0.1)
@_option("--projective", is_flag=True, help="Allow no crossing arcs.")
@_option("--xpos", is_flag=True, help="Read the XPOS column as well as UPOS.")
@_option(
    "--morphology/--no-morphology", default=True, help="Read LEMMA and FEATS, if TRAIN has them."
)
def parse(**options: object) -> None:
    """Give each word its head and its relation: CoNLL-U or CoNLL-X."""
    _train("parse", options)


@train.command()
@_training("1 / (C n), for n documents", tol=0.01)
@_option(
    "--wrong-link-cost",
    type=_Strength(0),
    default=0.5,
    help="The cost of a wrong link, where a missing one costs 1.",
)
def coref(**options: object) -> None:
    """Cluster the given mentions: CoNLL-2012 (a file or a folder), CorefUD or jsonlines."""
    _train("coref", options)


@command.command()
@click.argument("model", type=_MODEL)
@click.argument("file", type=click.Path(exists=True, allow_dash=True, dir_okay=False), default="-")
@_option("--confidence", is_flag=True, help="Add the probability of each label or class.")
@_option("--n-best", type=click.IntRange(1), help="A tagger gives this many labellings.")
@_option("--fixed", is_flag=True, help="A tagger keeps the labels given. _ is free, A|B either.")
@_option(
    "--text", is_flag=True, help="A tagger reads running text, and writes spans as JSON lines."
)
@_option("--token-pattern", metavar="REGEX", help=r"What a token is in --text, such as \S+.")
@_stack(_encoding, _any_layout)
def predict(model: str, **options: object) -> None:
    """Write FILE, or standard input, with the model's answers."""
    source, answers = _take(Source, options), _take(Answers, options)
    if answers.token_pattern is not None and not answers.text:
        raise click.UsageError("--token-pattern is for --text.")
    if answers.text and (answers.n_best or answers.fixed or source.format or source.has_layout):
        raise click.UsageError("--text takes no --n-best, no --fixed and no options for columns.")
    _commands().predict(model, source, answers)


@command.command()
@click.argument("model", type=_MODEL)
@click.argument("file", type=_FILE)
@_stack(_json, _encoding, _any_layout)
def evaluate(model: str, as_json: bool, **options: object) -> None:
    """Score the model's answers against those in FILE."""
    _commands().evaluate(model, _take(Source, options), as_json)


@command.command()
@click.argument("model", type=_MODEL)
@_option("--top", type=click.IntRange(0), default=20, help="How many weights to list.")
@_json
def inspect(model: str, top: int, as_json: bool) -> None:
    """Show a model's settings, certificate, labels and top features."""
    _commands().inspect(model, top, as_json)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A user's mistake is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = messages.show_warning
            command.main(arguments, prog_name="ssvmjax", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        messages.say(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        messages.say("interrupted")
        sys.exit(130)
    except (ValueError, OSError, MemoryError) as error:
        messages.say(messages.explain(error))
        sys.exit(1)


def _train(task: str, options: dict[str, Any]) -> None:
    for rivals in (("--lam", "-c", "--c2"), ("--l1", "--c1")):
        given = [flag for flag in rivals if options.get(flag.lstrip("-")) is not None]
        if len(given) > 1:
            raise click.UsageError(f"{' and '.join(given)} set the same thing; give only one.")
    output = options.pop("output")
    inputs = filter(None, map(options.get, ("file", "dev", "templates")))
    if os.path.realpath(output) in map(os.path.realpath, inputs):
        raise click.UsageError(f"-o {output} would overwrite an input file.")
    has_lam = options["lam"] not in (None, "auto") or options["c"] or options.get("c2")
    if has_lam and not options.get("calibrate") and task != "classify":
        options["dev"] = None  # there is nothing to choose
    source, training = _take(Source, options), _take(Training, options)
    _commands().train(task, source, training, output, options)


def _take(record: type[_Record], options: dict[str, Any]) -> _Record:
    """Move the options that are fields of a dataclass into one."""
    names = [field.name for field in dataclasses.fields(record) if field.name in options]
    return record(**{name: options.pop(name) for name in names})


def _commands() -> types.ModuleType:
    """Imported late, so that ``--help`` does not wait for NumPy."""
    from ssvmjax.cli import commands

    return commands
