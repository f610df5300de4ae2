"""Time pystruct's BCFW on a graph to a target objective, under pystruct's own Python 3.6.

Usage: python pystruct_graph.py PROBLEM.npz. The last line printed is JSON.
"""

import sys

import numpy as np
from pystruct.models import GraphCRF, MultiLabelClf
from pystruct_chain import race


def main() -> None:
    problem = np.load(sys.argv[1])
    method, x, y = str(problem["method"]), problem["x"].astype(float), problem["y"].astype(int)
    edges = problem["edges"].astype(int)
    if "sizes" in problem:
        by_node, by_edge = np.cumsum(problem["sizes"], axis=0)[:-1].T
        x, y = list(zip(np.split(x, by_node), np.split(edges, by_edge))), np.split(y, by_node)  # noqa: B905
        model = GraphCRF(inference_method=method, directed=True)
    else:
        # Its labels count as -1 and 1, so half the features give the same problem.
        x, model = x / 2, MultiLabelClf(edges=edges, inference_method=method)
    race(model, x, y, float(problem["lam"]), float(problem["target"]))


if __name__ == "__main__":
    main()
