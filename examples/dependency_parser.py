"""Train a dependency parser on a CoNLL-U file, with first-order features and the file's own tags.

lam is chosen on a held-out part of the training file. The parser is then trained on all of it, and
scored once on the test file, beside attaching each word to the next.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import ssvmjax
from ssvmjax.datasets import arc_features
from ssvmjax.io import Word, read_conllu, write_conllu
from ssvmjax.metrics import attachment_scores

N_FEATURES = 2**20


def describe(sentences: list[list[Word]]) -> tuple[list[Any], list[list[int]]]:
    """The features of each sentence's arcs, and its heads, which start with -1 for the root."""
    columns = ([(word.form, word.upos, word.xpos) for word in words] for words in sentences)
    xs = [arc_features(*zip(*fields, strict=True), n_features=N_FEATURES) for fields in columns]
    return xs, [[-1, *(word.head for word in words)] for words in sentences]


def uas(true: list[Any], predicted: list[Any]) -> float:
    return attachment_scores(true, predicted).uas


def attach(words: list[Word], heads: Any) -> list[Word]:
    return [word._replace(head=heads[word.id], deprel="_", deps="_") for word in words]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a CoNLL-U file, plain or gzipped")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--output", type=Path, help="where to write the parsed test sentences")
    parser.add_argument("--quick", action="store_true", help="100 short sentences and one lam")
    options = parser.parse_args()
    train, test = read_conllu(options.train), read_conllu(options.test)
    if options.quick:
        train, test = ([s for s in part if 5 <= len(s) <= 7][:100] for part in (train, test))

    model = ssvmjax.models.dependency_tree(N_FEATURES)
    if options.quick:
        result = ssvmjax.fit(model, *describe(train), lam=0.3, tol=0.02)
    else:
        tuning = ssvmjax.tune(model, *describe(train), score=uas, tol=0.01)
        for lam, score in zip(tuning.lams, tuning.scores, strict=True):
            print(f"lam {lam}: validation UAS {score:.2%}")
        result = tuning.result
    print(f"lam {result.lam}: {result.status}")

    xs, ys = describe(test)
    predicted = ssvmjax.predict(model, result.params, xs)
    next_words = [[-1, *range(2, len(words) + 1), 0] for words in test]
    for name, heads in (("parser", predicted), ("next word", next_words)):
        print(f"{name:9} test UAS: {uas(ys, heads):.2%}")
    if options.output:
        parsed = itertools.starmap(attach, zip(test, predicted, strict=True))
        write_conllu(options.output, parsed, like=None if options.quick else options.test)


if __name__ == "__main__":
    main()
