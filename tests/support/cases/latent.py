"""Latent models. An output is ``(y, h)``, and every one of them is listed."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

import ssvmjax
from examples.own_latent_model import Bags
from tests.support.cases import DecoderCase, ModelCase
from tests.support.cases.classifiers import dense

D = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class LatentCase(ModelCase):
    explains: Callable  # y_true, output -> whether the output is the truth with some h
    checked: bool = True  # by `check_model` too, which is slow to compile


def forests(size):
    """Every forest, as the parents that root each tree at its first node, with its clusters."""
    pairs = list(itertools.combinations(range(size), 2))
    for count in range(size):
        for links in itertools.combinations(pairs, count):
            graph = np.zeros((size, size))
            graph[tuple(np.array(links, int).reshape(-1, 2).T)] = 1
            n_trees, clusters = connected_components(graph, directed=False)
            if n_trees == size - count:
                parents, todo = np.full(size, -1), list(np.unique(clusters, return_index=True)[1])
                for node in todo:
                    children = set(np.flatnonzero((graph + graph.T)[node])) - {parents[node]}
                    parents[list(children)] = node
                    todo += children
                yield clusters, parents


FORESTS = {size: list(forests(size)) for size in range(1, 6)}


def links(parents):
    return [tuple(sorted(link)) for link in enumerate(parents) if link[1] >= 0]


def together(clusters):
    return np.array([[a == b for b in clusters] for a in clusters])


def cube(x):
    size = round(np.sqrt(np.prod(x.shape) / D))
    return dense(x).reshape(size, size, D)


def documents(sparse):
    def sample(rng, n, dtype):
        xs, ys = [], []
        for i in range(n):
            size = (4, 1, 5, 2, 3)[i % 5]
            y = rng.choice([-7, 3, 10**12], size)
            x = rng.normal(size=(size, size, D)) + 2 * together(y)[..., None] * np.eye(D)[0]
            x[..., -1] = 1
            x = (np.round(x) if sparse else x).astype(dtype)
            xs.append(scipy.sparse.csr_array(x.reshape(-1, D)) if sparse else x)
            ys.append(y)
        return xs, ys

    return sample


def coreference_case(name, r, algorithm, *, sparse):
    def loss(x, y_true, output):
        right = [y_true[i] == y_true[j] for i, j in links(output[1])]
        return len(y_true) - len(set(y_true)) - right.count(True) + r * right.count(False)

    return LatentCase(
        name,
        ssvmjax.models.coreference(D, wrong_link_cost=r, algorithm=algorithm),
        documents(sparse),
        lambda x: FORESTS[len(cube(x))],
        lambda x, output: sum((cube(x)[link] for link in links(output[1])), np.zeros(D)),
        loss,
        on_host=algorithm == "kruskal",
        explains=lambda y_true, output: (together(y_true) == together(output[0])).all(),
    )


def motif_case(name, width, k, both_strands, count_kmers=False):
    def sample(rng, n, dtype):
        ys = np.arange(n) % 2
        xs = ["".join(rng.choice(list("ACGTacgtN"), width + i % 5)) for i in range(n)]
        return [x[:-2] + "GA" if y else x for x, y in zip(xs, ys, strict=True)], ys

    def outputs(x):
        sites = itertools.product(range(len(x) - width + 1), range(1 + both_strands))
        return [(0, np.array([-1, -1])), *((1, np.array(site)) for site in sites)]

    def indicator(word, length):
        names = ["".join(letters) for letters in itertools.product("ACGT", repeat=length)]
        return np.eye(4**length)[names.index(word)] if word in names else 1 / 4**length

    def feature(x, output):
        (label, (start, strand)), x = output, x.upper()
        phi = {"motif": np.zeros((width, 4)), "background": np.zeros(4**k)}
        reverse = x[::-1].translate(str.maketrans("ACGT", "TGCA"))
        if count_kmers:
            read = [x, reverse] if both_strands else [x]
            words = [text[i : i + k] for text in read for i in range(len(x) - k + 1)]
            counts = sum((indicator(word, k) for word in words if "N" not in word), np.zeros(4**k))
            phi |= {"counts": label * counts, "bias": np.array(float(label))}
        if strand == 1:
            x, start = reverse, len(x) - width - start
        for column, place in enumerate(range(start, start + width) if label else ()):
            phi["motif"][column] = indicator(x[place], 1)
            phi["background"] -= indicator(x[max(0, place - k + 1) : place + 1], k)
        return phi

    return LatentCase(
        name,
        ssvmjax.models.motif(
            width, kmer_length=k, both_strands=both_strands, count_kmers=count_kmers
        ),
        sample,
        outputs,
        feature,
        lambda x, y_true, output: float(y_true != output[0]),
        explains=lambda y_true, output: y_true == output[0],
    )


def queries(sparse):
    def sample(rng, n, dtype):
        """Among them are queries with one document and with no relevant one."""
        ys = [rng.integers(3, size=(4, 1, 3, 2)[i % 4]) * (i != 2) for i in range(n)]
        xs = [(rng.normal(size=(len(y), D)) + np.outer(y, np.eye(D)[0])).astype(dtype) for y in ys]
        return [scipy.sparse.csr_array(x * (x > -0.3)) for x in xs] if sparse else xs, ys

    return sample


def precision_case(name, k, *, sparse):
    def outputs(x):
        orders = map(np.array, itertools.permutations(range(x.shape[0])))
        return [(len(order) - 1 - np.argsort(order), order[:k]) for order in orders]

    def loss(x, y_true, output):
        return min(1, np.count_nonzero(y_true) / k) - np.count_nonzero(y_true[output[1]]) / k

    def explains(y_true, output):
        relevant = (y_true[np.argsort(-output[0])] > 0).tolist()
        return relevant == sorted(relevant, reverse=True)

    return LatentCase(
        name,
        ssvmjax.models.precision_at_k(D, k=k),
        queries(sparse),
        outputs,
        lambda x, output: dense(x)[output[1]].sum(axis=0) / k,
        loss,
        explains=explains,
    )


def bags(rng, n, dtype):
    ys = rng.integers(2, size=n)
    xs = rng.normal(size=(n, 4, D))
    xs[np.arange(n), rng.integers(4, size=n), 0] += 3 * ys
    xs[..., -1] = 1
    return xs.astype(dtype), ys


LATENT_MODELS = [
    coreference_case("coreference", 0.3, "prim", sparse=False),
    coreference_case("coreference-sparse-kruskal", 2.0, "kruskal", sparse=True),
    motif_case("motif", 3, 2, both_strands=True),
    motif_case("motif-with-counts", 3, 2, both_strands=True, count_kmers=True),
    precision_case("precision-at-2-sparse", 2, sparse=True),
    LatentCase(
        "own-latent-class",
        Bags(D),
        bags,
        lambda x: list(itertools.product(range(2), range(len(x)))),
        lambda x, output: output[0] * x[output[1]],
        lambda x, y_true, output: float(y_true != output[0]),
        explains=lambda y_true, output: y_true == output[0],
    ),
]


def forest_case(algorithm):
    def problems(rng, draw):
        return [
            {"scores": draw((1, 1))},
            {"scores": draw((5, 5)), "length": 4},
            {"scores": draw((5, 5)), "groups": rng.choice([-4, 9], 5), "length": 5},
        ]

    def outputs(scores, groups=None, length=1):
        return [
            np.append(parents, [-1] * (len(scores) - length))
            for clusters, parents in FORESTS[length]
            if groups is None or (together(groups) == together(clusters)).all()
        ]

    return DecoderCase(
        f"forest-{algorithm}",
        lambda **problem: ssvmjax.decoders.spanning_forest(**problem, algorithm=algorithm),
        problems,
        outputs,
        lambda y, scores, **_: sum(float(scores[link]) for link in links(y.astype(int))),
    )


DECODERS = [forest_case("prim"), forest_case("kruskal")]
