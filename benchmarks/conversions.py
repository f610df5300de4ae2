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


def problem():
    rng = np.random.RandomState(0)
    ys = [(rng.randint(3) + np.arange(rng.randint(3, 9))) % N_LABELS for _ in range(40)]
    return [np.eye(N_FEATURES)[y] + rng.normal(size=(len(y), N_FEATURES)) for y in ys], ys


def train_pystruct() -> None:
    from pystruct.learners import OneSlackSSVM
    from pystruct.models import ChainCRF

    xs, ys = problem()
    learner = OneSlackSSVM(ChainCRF(), C=C, tol=1e-5).fit(xs, ys)
    predicted = [y.tolist() for y in learner.predict(xs)]
    print(json.dumps([learner.w.tolist(), learner._objective(xs, ys), predicted]))


def compare_pystruct(python: str) -> None:
    import ssvmjax
    from ssvmjax.sklearn import ChainSVM

    printed = subprocess.check_output([python, __file__, "train-pystruct"])
    w, objective, predicted = json.loads(printed.splitlines()[-1])
    xs, ys = problem()
    lam, cut = 1 / (C * len(xs)), N_LABELS * N_FEATURES
    svm = ChainSVM(lam=lam, bias=False, boundary=False, tol=1e-5).fit(xs, ys)
    params = {
        "weights": np.reshape(w[:cut], (N_LABELS, N_FEATURES)),
        "transitions": np.reshape(w[cut:], (N_LABELS, N_LABELS)),
    }
    converted = ssvmjax.objective(svm.model_, params, xs, ys, lam=lam)
    same = ssvmjax.metrics.token_accuracy(predicted, ssvmjax.predict(svm.model_, params, xs))
    distance = max(np.abs(params[name] - svm.params_[name]).max() for name in params)
    print(f"pystruct's objective times lam: {lam * objective:.5f}; ours at its w: {converted:.5f}")
    print(f"our optimum: {svm.primal_ - svm.gap_:.5f} to {svm.primal_:.5f}")
    print(f"the weights differ by at most {distance:.4f}; at its w, {same:.0%} of labels agree")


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
