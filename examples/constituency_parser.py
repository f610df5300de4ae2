"""A span parser on the Penn Treebank's sample, with true tags, on sentences of up to 16 words."""

import zlib

import numpy as np
import scipy.sparse

import ssvmjax
from ssvmjax import io

MOST_WORDS, N_FEATURES = 16, 1 << 15


def describe_spans(tree: io.Tree) -> scipy.sparse.csr_array:
    """Hashed features of the tags and the words at each span's ends, and beside them."""
    size, rows, columns = len(tree.words), [], []
    tags, words = [*tree.tags, "edge"], [*map(str.lower, tree.words), "edge"]
    for i, j in zip(*np.triu_indices(size), strict=True):
        before, first, last, after = tags[i - 1], tags[i], tags[j], tags[j + 1]
        second, width = tags[min(i + 1, j)], min(j - i, 5)
        features = [(width,), (first, width), (last, width), (before,), (after,), (before, after)]
        features += [(first, last), (before, first), (last, after)]
        features += [(before, first, last), (first, last, after), (first, second, last)]
        features += [(words[i], width > 0), (words[j], width > 0), (words[i - 1],), (words[j + 1],)]
        rows += [i * size + j] * len(features)
        columns += [zlib.crc32(repr(v).encode()) % N_FEATURES for v in enumerate(features)]
    values = np.ones(len(rows), np.float32)
    return scipy.sparse.csr_array((values, (rows, columns)), shape=(size**2, N_FEATURES))


def main() -> None:
    train, dev, test = (
        [v for v in ssvmjax.datasets.load_treebank_sample(split) if len(v.words) <= MOST_WORDS]
        for split in ("train", "dev", "test")
    )
    test += dev  # nothing is chosen on it
    tables, names = io.binarize(train)
    n_phrases = [len(name.split()) for name in names]
    model = ssvmjax.models.constituency(len(names), N_FEATURES, label_weights=n_phrases)
    result = ssvmjax.fit(model, list(map(describe_spans, train)), tables, tol=0.05)
    print(result.status)
    predicted = ssvmjax.predict(model, result.params, list(map(describe_spans, test)))
    trees = [io.unbinarize(y, names, v.words, v.tags) for y, v in zip(predicted, test, strict=True)]
    scores = ssvmjax.metrics.bracket_scores(test, trees)
    print(f"{len(train)} training and {len(test)} test sentences")
    print(f"test bracket F1 {100 * scores.f1:.1f}, whole tree right {scores.exact_match:.1%}")
    print(trees[0])


if __name__ == "__main__":
    main()
