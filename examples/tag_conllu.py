"""Tag a CoNLL-U file with parts of speech, from feature dicts as sklearn-crfsuite takes them.

lam is chosen on every fifth training sentence. The tagger is then trained on all of them, and
scored once on the test file, beside giving each word its most frequent tag.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from ssvmjax.io import Word, read_conllu
from ssvmjax.metrics import token_accuracy
from ssvmjax.sklearn import ChainSVM

LAMS = (0.03, 0.01, 0.003, 0.001)


def features(sentence: list[Word]) -> list[dict[str, Any]]:
    lower = ["<start>", *(word.form.lower() for word in sentence), "<end>"]
    return [
        {
            "word": lower[i],
            "previous": lower[i - 1],
            "next": lower[i + 1],
            "prefix": [lower[i][:size] for size in (1, 2, 3)],
            "suffix": [lower[i][-size:] for size in (1, 2, 3, 4)],
            "title": word.form.istitle(),
            "upper": word.form.isupper(),
            "digit": any(map(str.isdigit, word.form)),
        }
        for i, word in enumerate(sentence, 1)
    ]


def tags(sentences: list[list[Word]]) -> list[list[str]]:
    return [[word.upos for word in sentence] for sentence in sentences]


def most_frequent_tags(train: list[list[Word]], test: list[list[Word]]) -> list[list[str]]:
    counts = defaultdict(Counter)
    for word in (word for sentence in train for word in sentence):
        counts[word.form][word.upos] += 1
    overall = Counter(tag for sentence in tags(train) for tag in sentence)
    return [[counts.get(w.form, overall).most_common(1)[0][0] for w in words] for words in test]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a CoNLL-U file, plain or gzipped")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--quick", action="store_true", help="250 short sentences and one lam")
    options = parser.parse_args()
    train, test = read_conllu(options.train), read_conllu(options.test)
    if options.quick:
        train, test = ([s for s in part if 8 <= len(s) <= 16][:250] for part in (train, test))
    xs, tagger = [features(sentence) for sentence in train], ChainSVM(tol=0.02)

    if not options.quick:
        split = PredefinedSplit(np.where(np.arange(len(xs)) % 5, -1, 0))
        search = GridSearchCV(tagger, {"lam": LAMS}, cv=split, refit=False).fit(xs, tags(train))
        for lam, accuracy in zip(LAMS, search.cv_results_["mean_test_score"], strict=True):
            print(f"lam {lam}: validation accuracy {accuracy:.2%}", flush=True)
        tagger.set_params(**search.best_params_)
    tagger.fit(xs, tags(train))
    print(
        f"lam {tagger.lam}, {len(tagger.vocabulary_):,} features: after {tagger.n_iter_} passes "
        f"the gap is {tagger.gap_ / tagger.primal_:.1%} of the objective"
    )

    predicted = tagger.predict([features(sentence) for sentence in test])
    print(*(f"{word.form}/{tag}" for word, tag in zip(test[0], predicted[0], strict=True)))
    for name, guess in (("chain", predicted), ("most frequent", most_frequent_tags(train, test))):
        print(f"{name:13} test accuracy: {token_accuracy(tags(test), guess):.2%}")


if __name__ == "__main__":
    main()
