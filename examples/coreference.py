"""Learn coreference from a few made-up stories, and draw the latent forest of a new one."""

import argparse
import re
from pathlib import Path

from matplotlib.figure import Figure

import ssvmjax
from ssvmjax import plot
from ssvmjax.datasets import Document, mention_pair_features

# A mention is written [its words|its cluster].
STORIES = (
    "[Mrs Reed|a] met [Mr Cole|b] . [She|a] gave [him|b] [a book|c] . [He|b] read [it|c] .",
    "[Mr Hale|a] saw [a dog|b] . [The dog|b] bit [him|a] . [He|a] called [Miss Ward|c] .",
    "[A girl|a] waved at [Mr Pike|b] . [He|b] knew [her|a] . [The girl|a] smiled at [him|b] .",
    "[Miss Lee|a] got [a key|b] . [She|a] hid [it|b] . [Mr Fox|c] asked [her|a] for [the key|b] .",
    "[A boy|a] lost [a coin|b] . [Mrs Gray|c] saw [the coin|b] . [She|c] gave [it|b] to [him|a] .",
    "[Mr Dunn|a] called [Mrs Moss|b] . [She|b] ignored [him|a] . [Mr Dunn|a] said [he|a] was sad .",
    "[A man|a] sold [a cart|b] to [Miss Bell|c] . [She|c] paid [the man|a] . [He|a] left [her|c] .",
    "[Mrs Shaw|a] had [a pie|b] . [Mr Ross|c] ate [it|b] . [Mrs Shaw|a] said [she|a] saw [him|c] .",
)
NEW = (
    "[Miss Holt|a] met [Mr Kemp|b] . [She|a] showed [him|b] [a map|c] . "
    "[He|b] read [the map|c] to [her|a] ."
)


def parsed(story: str) -> Document:
    sentences, mentions, clusters = [], [], []
    for number, sentence in enumerate(story.removesuffix(" .").split(" . ")):
        words = []
        for phrase, cluster, word in re.findall(r"\[(.+?)\|(\w)\]|(\S+)", sentence):
            if phrase:
                mentions.append((number, len(words), len(words) + len(phrase.split())))
                clusters.append(cluster)
            words += (phrase or word).split()
        sentences.append(words)
    return Document(sentences=sentences, mentions=mentions, clusters=clusters)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output/coreference.png"))
    parser.add_argument(
        "--algorithm",
        choices=("prim", "kruskal"),
        default="prim",
        help="what finds the spanning forest: JAX, or SciPy through a host callback",
    )
    options = parser.parse_args()
    output = options.output
    documents, new = [parsed(story) for story in STORIES], parsed(NEW)
    xs = [mention_pair_features(document) for document in documents]
    model = ssvmjax.models.coreference(n_features=xs[0].shape[1], algorithm=options.algorithm)
    result = ssvmjax.fit(model, xs, [document.clusters for document in documents], lam=0.1)
    for record in result.history:
        print(f"objective {record.objective:.4f}; {record.changed} forests changed")
    print(result.status)

    (clusters,), (parents,) = ssvmjax.latent.predict(
        model, result.params, [mention_pair_features(new)]
    )
    names = [" ".join(new.sentences[s][a:b]) for s, a, b in new.mentions]
    for cluster in sorted(set(clusters)):
        print(" = ".join(name for name, c in zip(names, clusters, strict=True) if c == cluster))
    print(f"mean F1 on this story: {ssvmjax.metrics.conll_f1([new.clusters], [clusters]):.2f}")
    output.parent.mkdir(parents=True, exist_ok=True)
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    axes = plot.coreference_forest(parents, mention_names=names, ax=figure.subplots())
    axes.set_title(re.sub(r"\[|\|\w\]| (?=\.)", "", NEW))
    figure.savefig(output, dpi=110)
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
