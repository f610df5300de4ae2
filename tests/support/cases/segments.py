import itertools

import numpy as np
import scipy.sparse

from ssvmjax.structures.segments.decoders import semi_markov as best_segments
from ssvmjax.structures.segments.model import Segments, semi_markov
from tests.support.cases import DecoderCase, ModelCase
from tests.support.cases.classifiers import dense

K, D, F = 2, 4, 2
MAX_LENGTHS, L = (2, 3), 3


def segmentations(start, length, max_lengths):
    """Every list of rows (start, stop, label) that covers ``start:length``."""
    if start == length:
        yield []
    for label, limit in enumerate(max_lengths):
        for stop in range(start + 1, min(start + limit, length) + 1):
            for rest in segmentations(stop, length, max_lengths):
                yield [(start, stop, label), *rest]


def spell_tags(y):
    return [(label, t == start) for start, stop, label in y for t in range(start, stop)]


def semi_markov_case(name, *, sparse, normalize_loss=False):
    """`sparse` names the one field of the input that is."""
    model = semi_markov(
        K, D, max_length=MAX_LENGTHS, n_segment_features=F, normalize_loss=normalize_loss
    )

    def outputs(x):
        return [np.array(y) for y in segmentations(0, x.features.shape[0], MAX_LENGTHS)]

    def sample(rng, n, dtype):
        xs, ys = [], []
        for length in itertools.islice(itertools.cycle([1, 4, 2, 3]), n):
            candidates = outputs(Segments(np.zeros((length, D))))
            y = candidates[rng.integers(len(candidates))]
            hints = np.eye(D)[[2 * label + begins for label, begins in spell_tags(y)]]
            rows = rng.normal(size=(length, D)) + hints
            x = Segments(rows.astype(dtype), rng.normal(size=(length, L, F)).astype(dtype))
            values = getattr(x, sparse)
            values = (values * (rng.random(values.shape) < 0.5)).reshape(-1, values.shape[-1])
            xs.append(x._replace(**{sparse: scipy.sparse.csr_array(values)}))
            ys.append(y)
        return xs, ys

    def feature(x, y):
        rows, own = dense(x.features), dense(x.segment_features).reshape(-1, L, F)
        phi = {f"{kind}weights": np.zeros((K, D)) for kind in ("", "begin_", "end_")}
        phi |= {"segment_weights": np.zeros((K, F)), "sizes": np.zeros((L, K))}
        for start, stop, label in y:
            phi["weights"][label] += rows[start:stop].sum(axis=0)
            phi["begin_weights"][label] += rows[start]
            phi["end_weights"][label] += rows[stop - 1]
            phi["segment_weights"][label] += own[start, stop - start - 1]
            phi["sizes"][stop - start - 1, label] += 1
        hot = np.eye(K)[y[:, 2]]
        return phi | {"transitions": hot[:-1].T @ hot[1:], "first": hot[0], "last": hot[-1]}

    def loss(x, y_true, y):
        wrong = [a != b for a, b in zip(spell_tags(y_true), spell_tags(y), strict=True)]
        return np.mean(wrong) if normalize_loss else np.sum(wrong)

    return ModelCase(name, model, sample, outputs, feature, loss)


def semi_markov_problems(rng, draw):
    def problem(t, longest, k, **extra):
        return {"segments": draw((t, longest, k)), "transitions": draw((k, k)), **extra}

    return [problem(1, 2, 3), problem(5, 3, 2, length=np.int32(4))]


def semi_markov_outputs(segments, transitions, length=None):
    size, longest, n_labels = segments.shape
    for rows in segmentations(0, length or size, [longest] * n_labels):
        yield np.array(rows + [(0, 0, 0)] * (size - len(rows)))


def semi_markov_score(y, segments, transitions, length=None):
    starts, stops, labels = y[y.any(axis=1)].T
    used = segments[starts, stops - starts - 1, labels], transitions[labels[:-1], labels[1:]]
    return np.concatenate(used).sum(dtype=float)


MODELS = [semi_markov_case("semi-markov", sparse="features")]
DECODERS = [
    DecoderCase(
        "semi-markov", best_segments, semi_markov_problems, semi_markov_outputs, semi_markov_score
    )
]
