"""``crfsuite learn`` as a process of its own, for `benchmarks.tagger`. It imports no JAX."""

import itertools
import sys
from pathlib import Path

import pycrfsuite


def main() -> None:
    attributes, model, algorithm, iterations = sys.argv[1:]
    trainer = pycrfsuite.Trainer(algorithm, {"max_iterations": int(iterations)}, verbose=False)
    with Path(attributes).open(encoding="utf-8") as file:
        rows = (line.split() for line in file)
        for is_sentence, group in itertools.groupby(rows, bool):
            if is_sentence:
                tokens = list(group)
                trainer.append([token[1:] for token in tokens], [token[0] for token in tokens])
    trainer.train(model)


if __name__ == "__main__":
    main()
