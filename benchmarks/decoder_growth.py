"""How each decoder's time grows, from a base size to ten times that size."""

import functools
import statistics
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.timing import machine, timed
from ssvmjax import decoders

LABELS, REPEATS = 5, 5


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def chain(size: int) -> tuple:
    return normal(size, LABELS), normal(LABELS, LABELS)


def second_order_chain(size: int) -> tuple:
    return *chain(size), normal(LABELS, LABELS, LABELS)


def segments(size: int) -> tuple:
    """No segment has more than ten positions."""
    return normal(size, 10, LABELS), normal(LABELS, LABELS)


def tree(size: int) -> tuple:
    """Each node hangs from a random earlier one."""
    nodes = np.arange(1, size)
    edges = np.stack([np.random.default_rng(0).integers(nodes), nodes], axis=1)
    return normal(size, LABELS), edges, normal(size - 1, LABELS, LABELS)


def strip_edges(size: int) -> np.ndarray:
    """Each node is joined to the next and to the tenth next, which makes a graph with loops."""
    return np.array([(i, i + step) for step in (1, 10) for i in range(size - step)])


def loopy_graph(size: int) -> tuple:
    return normal(size, LABELS), strip_edges(size), 0.5 * np.eye(LABELS, dtype=np.float32)


def binary_graph(size: int) -> tuple:
    edges = strip_edges(size)
    return normal(size, 2), edges, np.abs(normal(len(edges)))


def square(size: int) -> tuple:
    return (normal(size, size),)


def spans(size: int) -> tuple:
    return (normal(size, size, LABELS),)


def query(size: int) -> tuple:
    """A tenth of the documents are relevant."""
    return normal(size), np.arange(size) % 10 == 0


class Case(NamedTuple):
    """A decoder's base size, what that counts, its arguments at a size, and the expected growth."""

    size: int
    unit: str
    arguments: Callable[[int], tuple]
    growth: str = "10"


CASES = {
    "argmax": Case(100_000, "labels", lambda size: (normal(size),)),
    "viterbi": Case(10_000, "positions", chain),
    "forward_backward": Case(10_000, "positions", chain),
    "chain_entropy": Case(10_000, "positions", chain),
    "sample_chain": Case(10_000, "positions", lambda size: (jax.random.key(0), *chain(size))),
    "k_best_viterbi": Case(3_000, "positions", chain),
    "second_order_viterbi": Case(3_000, "positions", second_order_chain),
    "second_order_marginals": Case(3_000, "positions", second_order_chain),
    "semi_markov": Case(3_000, "positions", segments),
    "semi_markov_marginals": Case(3_000, "positions", segments),
    "tree_max_product": Case(3_000, "nodes", tree),
    "max_product": Case(3_000, "nodes", loopy_graph),
    "lp_relaxation": Case(300, "nodes", loopy_graph, "10 or more"),
    "graph_cut": Case(3_000, "nodes", binary_graph, "10 or more"),
    "spanning_forest": Case(200, "nodes", square, "100"),
    "matching": Case(50, "rows", square, "100 to 1,000"),
    "arborescence": Case(100, "nodes", square, "100"),
    "eisner": Case(30, "nodes", square, "1,000"),
    "matrix_tree": Case(30, "nodes", square, "1,000"),
    "inside_outside": Case(30, "nodes", square, "1,000"),
    "most_violated_ranking": Case(2_000, "documents", query, "100"),
    "cky": Case(30, "words", spans, "1,000"),
    "cky_marginals": Case(30, "words", spans, "1,000"),
    "alignment": Case(100, "rows", square, "100"),
    "alignment_marginals": Case(100, "rows", square, "100"),
}


def measure(name: str, size: int) -> float:
    """The median milliseconds of a compiled call."""
    options = {"k": 5} if name == "k_best_viterbi" else {}
    decode = jax.jit(functools.partial(getattr(decoders, name), **options))
    call = functools.partial(decode, *jax.device_put(CASES[name].arguments(size)))
    timed(call)
    return 1e3 * statistics.median(timed(call)[1] for _ in range(REPEATS))


def main() -> None:
    print(machine(), "\n\n| decoder | base size | ms | ms at ten times | ratio | expected |")
    print("|---|---|---|---|---|---|")
    for name, case in CASES.items():
        base, large = measure(name, case.size), measure(name, 10 * case.size)
        figures = f"{base:,.2f} | {large:,.2f} | {large / base:,.1f}"
        print(f"| `{name}` | {case.size:,} {case.unit} | {figures} | {case.growth} |", flush=True)


if __name__ == "__main__":
    main()
