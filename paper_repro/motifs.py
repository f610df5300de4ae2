"""What the two motif experiments share: the search for a motif, its scores, and its logo."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from matplotlib.figure import Figure

import ssvmjax
from paper_repro import gibbs
from ssvmjax import plot

T = TypeVar("T")
WIDTH, KMER, TOL = 11, 4, 0.01
GIBBS, LATENT = "Gibbs sampler", "latent"
PAPER = {GIBBS: 32.49, LATENT: 11.09}
SWEEPS = 100


def best_scores(model: Any, params: Any, sequences: Sequence[str]) -> np.ndarray:
    """The score of each sequence's best place for the motif."""
    (bucket,) = ssvmjax.pack(model, sequences, np.ones(len(sequences), int)).buckets
    return np.asarray(_score_best_places(model, params, bucket.x, bucket.y))


@jax.jit
def _score_best_places(model: Any, params: Any, xs: Any, ys: jax.Array) -> jax.Array:
    def score(x: Any, y: jax.Array) -> jax.Array:
        scores = model.scores(params, x)
        return (scores * model.parts(x, (y, model.complete(scores, x, y)))).sum()

    return jax.vmap(score)(xs, ys)


def choose_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """The cut between two neighbouring scores that misclassifies the fewest of these examples."""
    values, places = np.unique(scores, return_inverse=True)
    errors = np.cumsum(np.bincount(places, np.where(labels, 1, -1)))  # less a constant
    best = errors[:-1].argmin()
    return float(values[best : best + 2].mean())


def slide(best: T, train: Callable[[Any], T], cost: Callable[[T], float]) -> T:
    """Train again from the motif moved sideways, for as long as that lowers the cost by `TOL`.

    A motif that is a base or two off is a local optimum for both CCCP and the sampler.
    """

    def move(params: Any, columns: int) -> Any:
        motif = np.asarray(params["motif"])
        padded = np.pad(motif, ((WIDTH, WIDTH), (0, 0)), constant_values=motif.mean())
        return params | {"motif": padded[WIDTH + columns :][:WIDTH]}

    while True:
        rival = min((train(move(best.params, columns)) for columns in (-2, -1, 1, 2)), key=cost)
        if cost(rival) > cost(best) - TOL * abs(cost(best)):
            return best
        best = rival


def sample_motif(model: Any, xs: Sequence[str], ys: np.ndarray, n_chains: int) -> Any:
    """The Gibbs sampler's likeliest parameters. The negatives give its background."""
    positives, negatives = (
        [x for x, y in zip(xs, ys, strict=True) if y == side] for side in (1, 0)
    )
    sampler = gibbs.Sampler(model, positives, negatives)
    best = max((sampler.run(seed, SWEEPS) for seed in range(n_chains)), key=lambda s: s.likelihood)
    return slide(
        best, lambda params: sampler.run(0, SWEEPS, params), lambda s: -s.likelihood
    ).params


def draw_logos(found: Mapping[str, tuple[Any, Any, Sequence[str]]]) -> Figure:
    """For each method, the logo of the sites that its model finds in its sequences."""
    figure = Figure(figsize=(1 + 0.55 * WIDTH, 2.1 * len(found)), layout="constrained")
    for axes, (name, job) in zip(figure.subplots(len(found)), found.items(), strict=True):
        plot.motif_logo(*job, ax=axes)
        axes.set_title(f"{name}: {axes.get_title()}")
    return figure
