"""Restore small shapes from noisy pixels, with a plain grid model and with hidden states.

A plain model can only make neighbours agree. Hidden states can stand for the parts of a shape, and
a latent node for a whole shape. The tasks are synthetic, and follow those of pystruct's latent
examples (Mueller and Behnke 2014). Each model chooses lam on further images.
"""

import argparse
from typing import Any, NamedTuple

import numpy as np

import ssvmjax
from paper_repro.reporting import print_table
from ssvmjax.metrics import exact_match, hamming_loss
from ssvmjax.models import Graph, LatentGraph, graph, grid_edges, hidden_states

CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
BAR, BOX = np.ones((1, 3), int), np.ones((2, 2), int)
LAMS, TOL = (0.01, 0.001), 0.1


class Task(NamedTuple):
    """One of `shapes` in a square image, with its corner on one of the `places` of each axis."""

    size: int
    shapes: list[Any]
    places: range
    n_noisy: int
    n_states: list[int]
    directed: bool = False
    latent_nodes: bool = False


TASKS = {
    "crosses": Task(8, [CROSS], range(1, 5), 5, [1, 2]),
    "bars": Task(8, [BAR, BAR.T], range(1, 5), 5, [1, 6], directed=True),
    "squares": Task(6, [BOX], range(1, 4), 5, [1, 4], directed=True),
    "boxes": Task(4, [BOX], range(0, 4, 2), 4, [1, 1], latent_nodes=True),
}


def draw(task: Task, n: int, rng: np.random.Generator) -> tuple[list[Graph], list[Any]]:
    """Images in which some pixels are redrawn at random, and the clean ones."""
    edges, xs, ys = grid_edges(task.size, task.size), [], []
    directions = np.repeat(np.eye(2), len(edges) // 2, axis=0) if task.directed else None
    for _ in range(n):
        shape, image = task.shapes[rng.integers(len(task.shapes))], np.zeros([task.size] * 2, int)
        top, left = rng.choice(task.places, 2)
        image[top : top + shape.shape[0], left : left + shape.shape[1]] = shape
        noisy = image.flatten()
        noisy[rng.integers(image.size, size=task.n_noisy)] = rng.integers(2, size=task.n_noisy)
        xs.append(Graph(np.eye(2, dtype=np.float32)[noisy], edges, directions))
        ys.append(image.ravel())
    return xs, ys


def add_latent_nodes(x: Graph, size: int) -> LatentGraph:
    """The grid, and a node with no features above each block of 2 by 2 pixels."""
    pixels, n_blocks = np.arange(size**2), size**2 // 4
    blocks = size**2 + pixels // size // 2 * (size // 2) + pixels % size // 2
    edges = np.vstack([x.edges, np.column_stack([blocks, pixels])])
    return LatentGraph(np.pad(x.features, ((0, n_blocks), (0, 0))), edges, n_blocks)


def build_models(task: Task) -> tuple[Any, Any]:
    """The plain model, whose LP is a quick minimum cut, and the latent one."""
    plain, inner = (
        graph(2, 2, 1 + task.directed, decoder=decoder, symmetric=not task.directed)
        for decoder in ("lp", "max_product")
    )
    return plain, hidden_states(inner, task.n_states, latent_node_states=2 * task.latent_nodes)


def evaluate(model: Any, train: Any, validation: Any, test: Any) -> list[str]:
    def error(params: Any, xs: Any, ys: Any) -> float:
        return hamming_loss(ys, ssvmjax.predict(model, params, xs))

    fits = [ssvmjax.fit(model, *train, lam=lam, tol=TOL) for lam in LAMS]
    best = min(fits, key=lambda result: error(result.params, *validation))
    shares = [exact_match(ys, ssvmjax.predict(model, best.params, xs)) for xs, ys in (train, test)]
    wrong = f"{100 * error(best.params, *test):.2f}"
    return [f"{best.lam:g}", *(f"{100 * share:.1f}" for share in shares), wrong]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, help="run this task alone")
    options, rows = parser.parse_args(), []
    for name in [options.task] if options.task else TASKS:
        task, rng = TASKS[name], np.random.default_rng(0)
        splits = [draw(task, n, rng) for n in (20, 50, 200)]
        plain, latent = build_models(task)
        rows.append([name, "plain", *evaluate(plain, *splits)])
        if task.latent_nodes:
            splits = [([add_latent_nodes(x, task.size) for x in xs], ys) for xs, ys in splits]
        rows.append([name, "latent", *evaluate(latent, *splits)])
    header = ["task", "model", "lam", "exact in training, %", "exact in test, %", "pixel error, %"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
