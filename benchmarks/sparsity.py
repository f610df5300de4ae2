"""CoNLL-2000: chunk F1 against the share of weights that are not zero, beside CRFsuite's `c1`.

Nothing is chosen here: each row is one setting, scored once on the test set. `lam` is what
`paper_repro.conll2000` chooses on validation data, and `c2` is CRFsuite's default.
"""

import argparse
import dataclasses
import tempfile

import numpy as np
import pycrfsuite

import ssvmjax
from benchmarks import jobs
from benchmarks.peers import CRFsuite

LAM, L1S, PASSES = 0.001, (0, 3e-5, 1e-4, 3e-4), 30
C1S, ITERATIONS = (0.3, 1.0, 3.0), 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 sentences")
    data = ssvmjax.datasets.load_conll2000()
    if parser.parse_args().quick:
        names = ("x_train", "y_train", "x_test", "y_test")
        data = dataclasses.replace(data, **{name: getattr(data, name)[:100] for name in names})
    model = ssvmjax.models.chain(data.n_labels, data.n_features)
    size = sum(leaf.size for leaf in model.init().values())

    def report(setting: str, training: str, kept: int, predicted: list) -> None:
        f1 = 100 * jobs.chunk_f1(data, predicted)
        print(f"| {setting} | {training} | {kept:,} | {kept / size:.2%} | {f1:.2f} |", flush=True)

    print(f"| setting | training | non-zero weights | share of {size:,} | test chunk F1 |")
    for l1 in L1S:
        result = ssvmjax.fit(
            model,
            data.x_train,
            data.y_train,
            lam=LAM,
            l1=l1,
            tol=None,
            max_passes=PASSES,
            check_every=PASSES,
        )
        training = f"{result.passes} passes, gap {1 - (result.dual or 0) / result.primal:.1%}"
        kept = sum(map(np.count_nonzero, result.params.values()))
        report(f"`l1={l1:g}`", training, kept, ssvmjax.predict(model, result.params, data.x_test))

    with tempfile.TemporaryDirectory() as folder:
        peer = CRFsuite(data, folder)
        for c1 in C1S:
            peer.trainer.set_params({"c1": c1, "max_iterations": ITERATIONS})
            peer.trainer.train(peer.path)
            last = peer.trainer.logparser.last_iteration
            with (tagger := pycrfsuite.Tagger()).open(peer.path):
                predicted = [list(map(int, tagger.tag(items))) for items in peer.test]
            training = f"{last['num']} iterations"
            report(f"CRFsuite, `c1={c1:g}`", training, last["active_features"], predicted)


if __name__ == "__main__":
    main()
