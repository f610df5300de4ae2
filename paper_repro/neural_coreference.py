"""The latent hinge of Yu and Joachims (2009) with a neural scorer, on three splits of LitBank.

A small network scores each pair of gold mentions, from a frozen encoder's vectors and the linear
model's features. It is trained on the latent hinge and read by its spanning forest, either as it
is or by each antecedent's lead over the others. It is also trained as a classifier of all pairs,
and read by best antecedents. For each, mean F1 on the validation documents chooses the epoch and a
threshold for the scores. All else was fixed on the validation documents of split 0, which none of
the three splits tests. It needs the `encoder` extra.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import ssvmjax
from paper_repro import coreference, encoder, pair_network
from paper_repro.choosing import describe_choices
from paper_repro.experiment import Experiment, make_parser
from paper_repro.figures import draw_curves
from paper_repro.intervals import with_error, with_interval
from paper_repro.pair_network import Example
from ssvmjax.structures.clustering import forest

ENCODER, QUICK_ENCODER = "google-bert/bert-base-cased", "sentence-transformers/all-MiniLM-L6-v2"
DEPTH, SPLITS = 2 / 3, 3
AVERAGING, PATIENCE = 0.99, 3
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3, weight_decay=0.1))
THRESHOLD_STEP = 0.25


def latent_hinge(scores: jax.Array, example: Example, cost: float = 1.0) -> jax.Array:
    return ssvmjax.losses.coreference_hinge(
        scores, example.clusters, mask=example.is_real, wrong_link_cost=cost
    )


def pairwise_loss(scores: jax.Array, example: Example) -> jax.Array:
    losses = optax.sigmoid_binary_cross_entropy(scores, forest.same_group(example.clusters))
    return jnp.sum(losses, where=forest.real_pairs(len(scores), example.is_real.sum()))


def find_antecedents(scores: np.ndarray, length: int) -> list[int]:
    return coreference.link_best_antecedents(scores[:length, :length])


@jax.jit
def find_trees(scores: jax.Array, length: int) -> jax.Array:
    return forest.tree_numbers(ssvmjax.decoders.spanning_forest(scores, length=length))


class Method(NamedTuple):
    """A document's scores, their loss, and what turns them and its length into clusters."""

    score: Callable[..., jax.Array]
    loss: Callable[[jax.Array, Example], jax.Array]
    decode: Callable[[Any, int], Any]


LEADS, PAIRWISE, PLAIN = "latent hinge, by leads", "pairwise classifier", "latent hinge"
score_pairs, score_leads = jax.jit(pair_network.score_pairs), jax.jit(pair_network.score_leads)
METHODS = {
    LEADS: Method(score_leads, latent_hinge, find_trees),
    PAIRWISE: Method(score_pairs, pairwise_loss, find_antecedents),
    PLAIN: Method(score_pairs, functools.partial(latent_hinge, cost=0.3), find_trees),
}


class Outcome(NamedTuple):
    """The test documents' clusters, the chosen threshold, and validation F1 after each epoch."""

    clusters: list[Any]
    threshold: float
    history: list[float]


@functools.partial(jax.jit, static_argnums=0)
def take_step(method: Method, state: Any, example: Example, key: jax.Array) -> Any:
    """One document's step on the weights, their running average and the optimiser's state."""
    params, average, inner = state
    gradient = jax.grad(lambda p: method.loss(method.score(p, example, key), example))(params)
    updates, inner = OPTIMIZER.update(gradient, inner, params)
    params = optax.apply_updates(params, updates)
    return params, optax.incremental_update(params, average, 1 - AVERAGING), inner


class Resolver:
    """A network's scores for some documents, which can be read at any threshold."""

    def __init__(self, method: Method, params: Any, examples: list[Example]) -> None:
        self.method, self.scores = method, [np.asarray(method.score(params, e)) for e in examples]
        self.truth = [np.asarray(e.clusters)[np.asarray(e.is_real)] for e in examples]

    def resolve(self, threshold: float) -> list[np.ndarray]:
        return [
            np.asarray(self.method.decode(scores - threshold, len(truth)))[: len(truth)]
            for scores, truth in zip(self.scores, self.truth, strict=True)
        ]

    def choose_threshold(self) -> tuple[float, float]:
        """The best mean F1 and its threshold, on a grid that grows until that is well inside."""
        f1, waiting = {}, {0}
        while waiting:
            for k in sorted(waiting):
                f1[k] = ssvmjax.metrics.conll_f1(self.truth, self.resolve(k * THRESHOLD_STEP))
            best = max(f1, key=f1.__getitem__)
            waiting = set(range(best - 2, best + 3)) - f1.keys()
        return f1[best], best * THRESHOLD_STEP


def train(method: Method, parts: list[Any], n_features: int, max_epochs: int | None) -> Outcome:
    """Train until `PATIENCE` epochs bring no better validation score, and test the best."""
    (training, validation, test), rng = parts, np.random.default_rng(0)
    params = pair_network.init(jax.random.key(0), training[0].embeddings.shape[-1], n_features)
    state, history = (params, params, OPTIMIZER.init(params)), []
    for epoch in itertools.islice(itertools.count(), max_epochs):
        for number in rng.permutation(len(training)):
            key = jax.random.key(rng.integers(2**31))
            state = take_step(method, state, training[number], key)
        f1, threshold = Resolver(method, state[1], validation).choose_threshold()
        print(f"  epoch {epoch + 1}: validation mean F1 {f1:.2%} at {threshold:g}", flush=True)
        if f1 > max(history, default=-1):
            best = state[1], threshold
        history.append(f1)
        if epoch - np.argmax(history) >= PATIENCE:
            break
    params, threshold = best
    return Outcome(Resolver(method, params, test).resolve(threshold), threshold, history)


def main() -> None:
    parser = make_parser("neural_coreference", __doc__, quick="20 short documents, a small encoder")
    parser.add_argument("--encoder", help=f"a BERT's name or folder; by default {ENCODER}")
    options = parser.parse_args()
    experiment, quick = Experiment(options), options.quick
    name = options.encoder or (QUICK_ENCODER if quick else ENCODER)
    splits = [ssvmjax.datasets.load_litbank(split=n) for n in range(1 if quick else SPLITS)]
    if quick:
        splits = [[[coreference.shorten(d, 60) for d in part[:20]] for part in splits[0]]]

    @functools.cache
    def load_examples() -> tuple[dict[str, Example], int]:
        documents = list(itertools.chain(*splits[0]))  # the other splits hold the same ones
        cache = options.output.with_suffix(".embeddings")
        embeddings = encoder.embed_mentions(name, documents, DEPTH, cache)
        examples, n_features = pair_network.make_examples(documents, embeddings)
        return {d.name: example for d, example in zip(documents, examples, strict=True)}, n_features

    def run(split: Any, method: Method) -> Outcome:
        examples, n_features = load_examples()
        parts = [[examples[document.name] for document in part] for part in split]
        return train(method, parts, n_features, 12 if quick else None)

    outcomes = {
        title: [
            experiment.step(f"split {n}, {title}", run, s, method) for n, s in enumerate(splits)
        ]
        for title, method in METHODS.items()
    }
    truth = [document.clusters for _, _, test in splits for document in test]
    found = {title: [c for run in runs for c in run.clusters] for title, runs in outcomes.items()}
    estimates, rows, curves = coreference.measure(truth, found), [], {}
    for title, runs in outcomes.items():
        epochs = describe_choices(np.argmax(run.history) + 1 for run in runs)
        thresholds = describe_choices(run.threshold for run in runs)
        rows.append([title, epochs, thresholds, *map(with_error, estimates[title])])
        curves[title] = np.arange(len(runs[0].history)) + 1, 100 * np.array(runs[0].history)
    for a, b in [(LEADS, PAIRWISE), (PLAIN, PAIRWISE), (LEADS, PLAIN)]:
        pairs = zip(estimates[a], estimates[b], strict=True)
        rows.append([f"{a} less {b}", "", "", *(with_interval(x - y) for x, y in pairs)])
    experiment.add_table(["", "epochs", "threshold", *coreference.MEASURES], rows)
    experiment.add_text(f"The encoder is {name}. {len(truth)} documents are tested.")
    experiment.finish(draw_curves(curves, "epochs", "validation mean F1 in split 0 (%)"))


if __name__ == "__main__":
    main()
