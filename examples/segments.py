"""Chunk CoNLL-2000 with a semi-Markov chain, and with chains on IOB2 and IOBES tags.

All three see the same features. Each trains on nine tenths of the training sentences, chooses lam
on the rest, and is scored once on the test set.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import ssvmjax
from paper_repro.reporting import jackknife, print_table
from ssvmjax.io import convert_tags, segments_to_tags, tags_to_segments
from ssvmjax.metrics import chunk_f1

LAMS = (0.003, 0.001, 0.0003)
TOL = 0.1
BLOCKS = 20  # the standard error leaves out each of this many blocks of test sentences

Tags = list[list[str]]
Setup = tuple[Any, list[Any], Callable[[Any], Tags]]  # a model, its truths, its outputs as tags


def set_up_semi_markov(tags: Tags, n_features: int) -> Setup:
    """Each label's longest segment is the longest that the training data has."""
    names = sorted({tag.rpartition("-")[2] for sentence in tags for tag in sentence})
    ys = tags_to_segments(tags, names)
    starts, stops, labels = np.concatenate(ys).T
    max_length = [(stops - starts)[labels == label].max() for label in range(len(names))]
    model = ssvmjax.models.semi_markov(len(names), n_features, max_length=max_length)
    return model, ys, functools.partial(segments_to_tags, label_names=names)


def set_up_chain(tags: Tags, n_features: int, scheme: Any) -> Setup:
    tags = convert_tags(tags, scheme=scheme)
    names = np.unique(np.concatenate(tags))
    ys = [np.searchsorted(names, sentence) for sentence in tags]
    return ssvmjax.models.chain(len(names), n_features), ys, lambda ys: [names[y] for y in ys]


def measure_gain(truth: Tags, baseline: Tags, predicted: Tags) -> tuple[float, float]:
    """How much higher the chunk F1 of `predicted` is, and the standard error of that."""

    def gain(blocks: list[Any]) -> float:
        kept = np.concatenate(blocks)
        true, old, new = ([tags[i] for i in kept] for tags in (truth, baseline, predicted))
        return chunk_f1(true, new) - chunk_f1(true, old)

    return jackknife(gain, np.array_split(np.arange(len(truth)), BLOCKS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50 sentences, and one lam")
    size, lams, tol = (50, [0.3], 0.3) if parser.parse_args().quick else (None, LAMS, TOL)
    data = ssvmjax.datasets.load_conll2000()
    xs, x_test = data.x_train[:size], data.x_test[:size]
    tags, test_tags = (
        [[data.label_names[label] for label in y] for y in ys[:size]]
        for ys in (data.y_train, data.y_test)
    )
    setups = {
        "chain, IOB2": set_up_chain(tags, data.n_features, "IOB2"),
        "chain, IOBES": set_up_chain(tags, data.n_features, "IOBES"),
        "semi-Markov": set_up_semi_markov(tags, data.n_features),
    }

    rows, found, cut = [], [], len(xs) * 9 // 10
    for name, (model, ys, to_tags) in setups.items():
        path, f1 = ssvmjax.fit_path(model, xs[:cut], ys[:cut], lams=lams, tol=tol), []
        for result in path:
            predicted = to_tags(ssvmjax.predict(model, result.params, xs[cut:]))
            f1.append(100 * chunk_f1(tags[cut:], predicted))
            print(f"{name}, lam {result.lam}: validation chunk F1 {f1[-1]:.2f}", flush=True)
        best = path[f1.index(max(f1))]
        found.append(to_tags(ssvmjax.predict(model, best.params, x_test)))
        weights = sum(leaf.size for leaf in best.params.values())
        tested = f"{100 * chunk_f1(test_tags, found[-1]):.2f}"
        gain, error = 100 * np.array(measure_gain(test_tags, found[0], found[-1]))
        rows.append([name, f"{weights:,}", best.lam, tested, f"{gain:+.2f} +- {error:.2f}"])
    print_table(["model", "weights", "lam", "test chunk F1", "gain over IOB2"], rows)


if __name__ == "__main__":
    main()
