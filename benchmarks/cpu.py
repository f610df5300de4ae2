"""Training and tagging on a CPU, beside pystruct, dlib, LIBLINEAR and CRFsuite, as one table.

dlib needs a C++ compiler and its headers (Debian's libdlib-dev and liblapack-dev).
"""

import argparse
import json
import subprocess
import sys
import tempfile

import ssvmjax
from benchmarks import jobs, peers
from benchmarks.timing import machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pystruct-python", required=True, help="a Python that has pystruct")
    parser.add_argument("--also", nargs="*", default=[], help="Pythons that have another JAX")
    arguments = parser.parse_args()
    ours = [
        json.loads(subprocess.check_output([python, "-m", "benchmarks.jobs"]).splitlines()[-1])
        for python in (sys.executable, *arguments.also)
    ]
    print(machine(), "\n")
    print("| job | peer |", *(f"jax {v['jax']}, warm | cold |" for v in ours))
    print("|---|---|" + "---|---|" * len(ours))

    def show(job: str, key: str, peer: str, seconds: float, note: str) -> None:
        cells = [f"{peer}: {seconds:.3g} s{note and ', '}{note}"]
        for row in (version["rows"][key] for version in ours):
            warm, cold = (f"{row[k]:.3g} s: {seconds / row[k]:.3g}x" for k in ("warm", "cold"))
            cells += [warm + (row["note"] and f" ({row['note']})"), cold]
        print("|", " | ".join([job, *cells]), "|", flush=True)

    ocr = ssvmjax.datasets.load_ocr()
    # An upper bound on the optimum, so any error in it favours the peers.
    best = ssvmjax.fit(jobs.WORDS, ocr.x_train, ocr.y_train, lam=jobs.WORDS_LAM, tol=2e-5).primal
    show("OCR words", "words", "pystruct", *peers.pystruct(arguments.pystruct_python, ocr, best))
    show("OCR words", "words", "dlib", *peers.dlib(ocr, best))
    show("OCR letters", "letters", "LIBLINEAR", *peers.liblinear(ocr))
    with tempfile.TemporaryDirectory() as folder:
        crfsuite = peers.CRFsuite(ssvmjax.datasets.load_conll2000(), folder)
        searches = ("ap", 8, 1, "perceptron"), ("lbfgs", 80, 10, "L-BFGS")
        for target, (algorithm, guess, step, name) in zip(jobs.F1_TARGETS, searches, strict=True):
            timing = crfsuite.train(algorithm, target, guess, step)
            show(f"chunk F1 {100 * target:.1f}", f"chunks {target}", f"CRFsuite's {name}", *timing)
        show("tagging", "tagging", "CRFsuite", *crfsuite.tag())


if __name__ == "__main__":
    main()
