"""Check the conversions from pystruct's C and CRFsuite's c2, by training both sides.

pystruct needs Python 3.6, under which this file calls itself; so the imports are in the functions.
"""

import argparse
import json
import subprocess
import sys
import tempfile

import numpy as np

N_LABELS, N_FEATURES, C, C2 = 3, 4, 0.1, 2.0
LABEL_EDGES = [(0, 1), (1, 2)]


def problem():
    rng = np.random.RandomState(0)
    ys = [(rng.randint(3) + np.arange(rng.randint(3, 9))) % N_LABELS for _ in range(40)]
    return [np.eye(N_FEATURES)[y] + rng.normal(size=(len(y), N_FEATURES)) for y in ys], ys


def pystruct_problems():
    """The data for each of pystruct's models, as pystruct takes it."""
    rng, (xs, ys) = np.random.RandomState(1), problem()
    paths = [np.column_stack([np.arange(len(y) - 1), np.arange(1, len(y))]) for y in ys]
    graphs = list(zip(xs, paths))  # noqa: B905
    rows, labels = np.concatenate(xs), np.concatenate(ys)
    grids = rng.randint(N_LABELS, size=(10, 2, 1)).repeat(3, axis=2)
    return {
        "BinaryClf": (rows, np.where(labels > 0, 1, -1)),
        "MultiClassClf": (rows, labels),
        "MultiLabelClf": (rows, (rows[:, :3] + rng.normal(size=(len(rows), 1)) > 0).astype(int)),
        "ChainCRF": (xs, ys),
        "GraphCRF(directed=True)": (graphs, ys),
        "GraphCRF": (graphs, ys),
        "EdgeFeatureGraphCRF": ([(x, e, rng.normal(size=(len(e), 2))) for x, e in graphs], ys),
        "GridCRF": (np.eye(N_FEATURES)[grids] + rng.normal(size=(10, 2, 3, N_FEATURES)), grids),
    }


def train_pystruct() -> None:
    from pystruct import learners, models

    exact = {"inference_method": "max-product"}
    built = {
        "BinaryClf": models.BinaryClf(),
        "MultiClassClf": models.MultiClassClf(),
        "MultiLabelClf": models.MultiLabelClf(edges=np.array(LABEL_EDGES), **exact),
        "ChainCRF": models.ChainCRF(),
        "GraphCRF(directed=True)": models.GraphCRF(directed=True, **exact),
        "GraphCRF": models.GraphCRF(**exact),
        "EdgeFeatureGraphCRF": models.EdgeFeatureGraphCRF(**exact),
        "GridCRF": models.GridCRF(inference_method="lp"),
    }
    objectives = {}
    for name, (xs, ys) in pystruct_problems().items():
        learner = learners.OneSlackSSVM(built[name], C=C, tol=1e-4, max_iter=2000).fit(xs, ys)
        objectives[name] = learner._objective(xs, ys)
    print(json.dumps(objectives))


def recipe(name: str, xs, ys):
    """Our model and data for one of pystruct's problems."""
    from ssvmjax import models

    sizes, undirected = (
        (N_LABELS, N_FEATURES),
        {"bias": False, "symmetric": True, "triangular": True},
    )
    if name == "GridCRF":
        xs = [(x.reshape(-1, N_FEATURES), models.grid_edges(*x.shape[:2])) for x in xs]
        return models.graph(*sizes, decoder="lp", **undirected), xs, [y.ravel() for y in ys]
    if name == "MultiLabelClf":
        return models.multilabel(*sizes, edges=LABEL_EDGES, bias=False), 2 * xs, ys
    if name == "BinaryClf":
        return models.binary(N_FEATURES, bias=False), xs, ys > 0
    model = {
        "MultiClassClf": models.multiclass(*sizes, bias=False),
        "ChainCRF": models.chain(*sizes, bias=False, boundary=False),
        "GraphCRF(directed=True)": models.graph(*sizes, bias=False),
        "GraphCRF": models.graph(*sizes, **undirected),
        "EdgeFeatureGraphCRF": models.graph(*sizes, 2, bias=False),
    }[name]
    return model, xs, ys


def compare_pystruct(python: str) -> None:
    import ssvmjax

    printed = subprocess.check_output([python, "-W", "ignore", __file__, "train-pystruct"])
    objectives = json.loads(printed.splitlines()[-1])
    print("| pystruct's model | its objective times lam | our optimum |\n|---|---|---|")
    for name, (xs, ys) in pystruct_problems().items():
        lam = 1 / (C * len(ys))
        ours = ssvmjax.fit(*recipe(name, xs, ys), lam=lam, tol=2e-5, max_passes=5000)
        print(f"| `{name}` | {lam * objectives[name]:.5f} | {ours.dual:.5f} to {ours.primal:.5f} |")


def compare_crfsuite() -> None:
    import pycrfsuite

    from ssvmjax.sklearn import ChainSVM

    xs, ys = problem()
    # CRFsuite drops a feature whose values sum to less than feature.minfreq.
    options = {
        "c2": C2,
        "feature.possible_states": 1,
        "feature.possible_transitions": 1,
        "feature.minfreq": -1e9,
    }
    xs = [[dict(zip("abcd", row.tolist(), strict=True)) for row in x] for x in xs]
    ys = [y.astype(str).tolist() for y in ys]
    trainer = pycrfsuite.Trainer("lbfgs", options, verbose=False)
    for x, y in zip(xs, ys, strict=True):
        trainer.append(x, y)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
    theirs = trainer.logparser.last_iteration["loss"] / len(xs)
    crf = ChainSVM(surrogate="crf", lam=2 * C2 / len(xs), bias=False, boundary=False, tol=1e-5)
    print(f"CRFsuite's objective over n: {theirs:.5f}; ours: {crf.fit(xs, ys).primal_:.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pystruct-python", required=True, help="a Python that has pystruct")
    compare_pystruct(parser.parse_args().pystruct_python)
    compare_crfsuite()


if __name__ == "__main__":
    train_pystruct() if sys.argv[1:] == ["train-pystruct"] else main()
