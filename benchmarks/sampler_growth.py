"""How the time of a draw, an entropy and an oracle grows, from a base size to ten times that."""

import functools
import itertools
import statistics

import jax
import numpy as np

import ssvmjax
from benchmarks import decoder_growth
from benchmarks.decoder_growth import LABELS, REPEATS, Case, normal
from benchmarks.timing import machine, timed
from ssvmjax import models


def name_scores(arguments, *names: str):
    """The arguments of a decoder as a model's scores, with no input."""
    return lambda size: (dict(zip(names, arguments(size), strict=True)), None)


def square(size: int) -> tuple:
    return normal(size, size), None


def segments(size: int) -> tuple:
    return name_scores(decoder_growth.segments, "segments", "transitions")(size)[0], normal(size, 1)


def tree(size: int) -> tuple:
    unary, edges, _ = decoder_growth.tree(size)
    return {"unary": unary, "pairwise": normal(1, LABELS, LABELS)}, models.Graph(unary, edges)


def pair(size: int) -> tuple:
    return {"links": normal(size, size), "gaps": normal(2)}, (normal(size), normal(size))


def sentence(size: int) -> tuple:
    x = np.zeros(size, np.int32)
    return GRAMMAR.scores(GRAMMAR.init(), x), x


def sample_of_rows(size: int) -> tuple:
    scores, is_positive = decoder_growth.query(size)
    return scores, normal(size, 1), is_positive.astype(np.int32)


GRAMMAR = models.grammar(
    3, rules=list(itertools.product(range(3), repeat=3)), lexicon=[(0, 0), (1, 0)], roots=[0]
)
second_order = name_scores(decoder_growth.second_order_chain, "unary", "transitions", "triples")
CASES = {
    "second-order chain": (
        models.second_order_chain(LABELS, 1),
        Case(1_000, "positions", second_order),
    ),
    "segments": (models.semi_markov(LABELS, 1, max_length=10), Case(1_000, "positions", segments)),
    "forest": (models.graph(LABELS, LABELS), Case(1_000, "nodes", tree)),
    "projective tree": (
        models.dependency_tree(1, projective=True),
        Case(20, "nodes", square, "1,000"),
    ),
    "any tree": (models.dependency_tree(1), Case(10, "nodes", square, "10,000; 1,000")),
    "constituency": (
        models.constituency(LABELS, 1),
        Case(20, "words", lambda size: (normal(size, size, LABELS), None), "1,000"),
    ),
    "grammar": (GRAMMAR, Case(10, "words", sentence, "1,000")),
    "alignment": (models.alignment(1), Case(100, "rows", pair, "100")),
}
ROWS = 10_000
TASKS = functools.partial(ssvmjax.sample, jax.random.key(0)), ssvmjax.entropy


def measure(task, model: ssvmjax.Model, arguments: tuple) -> float:
    """The median milliseconds of a compiled call."""
    call = functools.partial(jax.jit(task), model, *jax.device_put(arguments))
    timed(call)
    return 1e3 * statistics.median(timed(call)[1] for _ in range(REPEATS))


def main() -> None:
    print(
        machine(),
        "\n\n| structure | base size | draw, ms | ratio | entropy, ms | ratio | expected |",
    )
    print("|---|---|---|---|---|---|---|")
    for name, (model, case) in CASES.items():
        cells = [name, f"{case.size:,} {case.unit}"]
        for task in TASKS:
            base, large = (measure(task, model, case.arguments(n * case.size)) for n in (1, 10))
            cells += [f"{base:,.2f}", f"{large / base:,.1f}"]
        print(f"| {' | '.join(cells)} | {case.growth} |", flush=True)
    print("\n| oracle | base size | ms | ratio | expected |\n|---|---|---|---|---|")
    for build in (models.f1, models.break_even, models.roc_area):
        model = build(1)
        base, large = (
            measure(type(model).oracle, model, sample_of_rows(n * ROWS)) for n in (1, 10)
        )
        print(f"| `{build.__name__}` | {ROWS:,} rows | {base:.2f} | {large / base:.1f} | 12 |")


if __name__ == "__main__":
    main()
