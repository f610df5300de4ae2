"""The time of a pass of the dependency parser, and the memory of one fit, on a CoNLL-U file."""

import argparse
import itertools
import resource
import statistics
import time
from pathlib import Path

import ssvmjax
from benchmarks.timing import machine
from examples.dependency_parser import N_FEATURES, describe
from ssvmjax.io import read_conllu


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a CoNLL-U file, plain or gzipped")
    parser.add_argument("--sentences", type=int, help="use only so many")
    options = parser.parse_args()
    xs, ys = describe(read_conllu(options.train)[: options.sentences])
    before, clocks = peak_gigabytes(), [(time.perf_counter(), time.process_time())]
    ssvmjax.fit(
        ssvmjax.models.dependency_tree(N_FEATURES),
        xs,
        ys,
        lam=0.1,
        tol=None,
        max_passes=8,
        check_every=8,
        callback=lambda *_: clocks.append((time.perf_counter(), time.process_time())),
    )
    print(machine())
    print(f"{len(xs):,} sentences, {sum(x.nnz for x in xs):,} feature values")
    for name, clock in zip(("wall", "CPU"), zip(*clocks, strict=True), strict=True):
        each = statistics.median(b - a for a, b in itertools.pairwise(clock[1:]))
        print(
            f"{name}: {clock[1] - clock[0]:.1f} s to the first pass's end, then {each:.2f} s a pass"
        )
    print(f"peak memory: {peak_gigabytes():.2f} GB, of which {before:.2f} GB before the fit")


if __name__ == "__main__":
    main()
