import itertools

import numpy as np
import scipy.sparse

import ssvmjax
from ssvmjax.models import Graph
from tests.support.cases import DecoderCase, ModelCase
from tests.support.cases.classifiers import dense

D, F = 3, 2

# Each graph is its number of nodes and its edges. They have isolated nodes and self-loops.
FORESTS = [
    (1, []),
    (4, [(2, 0), (2, 3), (1, 2)]),
    (3, [(1, 1), (2, 0)]),
    (4, [(3, 1), (0, 2), (0, 0), (0, 0)]),
]
LOOPY = [
    (1, []),
    (5, [(0, 1), (1, 2), (2, 0), (3, 2), (4, 3), (4, 1)]),
    (3, [(1, 1), (2, 0), (0, 2), (2, 0)]),
    (4, list(itertools.combinations(range(4), 2))),
]


def pairs(edges):
    return np.array(edges, np.int32).reshape(-1, 2)


def labellings(n_nodes, n_labels):
    return list(map(np.array, itertools.product(range(n_labels), repeat=n_nodes)))


def graph_sampler(graphs, n_labels, *, sparse=False, signed=False):
    def sample(rng, n, dtype):
        xs, ys = [], []
        for size, edges in itertools.islice(itertools.cycle(graphs), n):
            y, edges = rng.integers(n_labels, size=size), pairs(edges)
            x = (rng.normal(size=(size, D)) + np.eye(D)[y]).astype(dtype)
            if sparse:
                x = scipy.sparse.csr_array(x * (rng.random(x.shape) < 0.6))
            # The second feature marks disagreement, so it would like a negative cut weight.
            differ = y[edges[:, 0]] != y[edges[:, 1]]
            on_edges = rng.random((len(edges), F)) + np.stack([~differ, differ], axis=1) - signed
            xs.append(Graph(x, edges, on_edges.astype(dtype), rng.uniform(0.2, 2, size)))
            ys.append(y)
        return xs, ys

    return sample


def cut_feature(x, y):
    cut = y[x.edges[:, 0]] != y[x.edges[:, 1]]
    return {"weights": y @ dense(x.features), "bias": y.sum(), "edges": -(cut @ x.edge_features)}


def network_case(name, graphs, n_labels, *, sparse=False, **options):
    def feature(x, y):
        hot = np.eye(n_labels)[y]
        ends = hot[x.edges[:, 0]], hot[x.edges[:, 1]]
        pairwise = np.einsum("ef,ea,eb->fab", x.edge_features, *ends)
        for name, sign in (("symmetric", 1), ("antisymmetric", -1)):
            tied = options.get(name, [])
            pairwise[tied] = (pairwise[tied] + sign * pairwise[tied].mT) / 2
        return {"weights": hot.T @ dense(x.features), "bias": hot.sum(axis=0), "pairwise": pairwise}

    return ModelCase(
        name,
        ssvmjax.models.graph(n_labels, D, F, **options),
        graph_sampler(graphs, n_labels, sparse=sparse, signed=True),
        lambda x: labellings(x.features.shape[0], n_labels),
        feature,
        lambda x, a, b: (a != b) @ x.loss_weights,
        on_host=options.get("decoder") == "lp",
    )


def multilabel_case(name, n_labels, **options):
    edges = list(itertools.combinations(range(n_labels), 2))

    def sample(rng, n, dtype):
        ys = rng.integers(2, size=(n, n_labels))
        return (rng.normal(size=(n, D)) + ys[:, :D]).astype(dtype), ys

    def feature(x, y):
        pairwise = np.array([np.outer(np.eye(2)[y[i]], np.eye(2)[y[j]]) for i, j in edges])
        return {"weights": np.outer(y, dense(x)), "bias": y, "pairwise": pairwise}

    return ModelCase(
        name,
        ssvmjax.models.multilabel(n_labels, D, **options),
        sample,
        lambda x: labellings(n_labels, 2),
        feature,
        lambda x, a, b: np.abs(a - b).sum(),
        on_host=options.get("decoder") == "lp",
    )


def pairwise_score(y, unary, edges, pairwise):
    tables = np.broadcast_to(pairwise, (len(edges), *pairwise.shape[-2:]))
    on_edges = tables[np.arange(len(edges)), y[edges[:, 0]], y[edges[:, 1]]]
    return unary[np.arange(len(y)), y].sum(dtype=float) + on_edges.sum(dtype=float)


def cut_score(y, unary, edges, weights):
    cut = weights[y[edges[:, 0]] != y[edges[:, 1]]]
    return unary[np.arange(len(y)), y].sum(dtype=float) - cut.sum(dtype=float)


def cut_problems(rng, draw):
    graphs = [(2, []), (8, rng.integers(7, size=(16, 2)))]
    return [
        {"unary": 2 * draw((size, 2)), "edges": pairs(edges), "weights": np.abs(draw(len(edges)))}
        for size, edges in graphs
    ]


def tree_problems(rng, draw):
    forest = pairs([(4, 1), (1, 0), (5, 5), (1, 3), (5, 3), (0, 0)])
    return [{"unary": draw((6, 3)), "edges": forest, "pairwise": draw((6, 3, 3))}]


MODELS = [
    ModelCase(
        "graph-cut",
        ssvmjax.models.graph_cut(D, F, label_weights=[1.0, 2.5], normalize_loss=True),
        graph_sampler(LOOPY, 2),
        lambda x: labellings(len(x.features), 2),
        cut_feature,
        lambda x, a, b: np.mean((a != b) * x.loss_weights * np.where(a, 2.5, 1)),
        on_host=True,
    ),
    network_case("graph-forest-sparse", FORESTS, 3, sparse=True),
    multilabel_case("multilabel", 5),
]
DECODERS = [
    DecoderCase(
        name,
        getattr(ssvmjax.decoders, name),
        problems,
        lambda unary, **_: labellings(*unary.shape),
        score,
    )
    for name, problems, score in (
        ("graph_cut", cut_problems, cut_score),
        ("tree_max_product", tree_problems, pairwise_score),
    )
]
