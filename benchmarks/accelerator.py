"""A GPU or TPU beside the same machine's CPU: OCR, a chain problem 100 times larger, and a sweep.

The large problem is synthetic: copies of OCR's words, with one pixel in fifty flipped. It needs
about 15 GB on each device.

First comes what needs no accelerator: how many operations a pass over OCR launches.
"""

import argparse
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import ssvmjax
from benchmarks.launches import as_accelerator, count_launches
from benchmarks.timing import cold_and_warm, machine
from examples.sweep import sweep

MODEL, LAM, TOL = ssvmjax.models.chain(26, 128, normalize_loss=True), 0.01, 0.01
LAMS, BATCH = np.geomspace(0.3, 0.01, 32), 256


def enlarged(xs: list, ys: list, copies: int) -> tuple[list, list]:
    rng, pixels = np.random.default_rng(0), np.concatenate(xs)
    cuts = np.cumsum([len(x) for x in xs])[:-1]
    noisy = (np.abs(pixels - (rng.random(pixels.shape) < 0.02)) for _ in range(copies))
    return [x for copy in noisy for x in np.split(copy.astype(np.float32), cuts)], ys * copies


def report(device: Any, job: Callable[[], str]) -> float:
    with jax.default_device(device):
        note, cold, warm = cold_and_warm(job, repeats=1)
    print(f"  {device.device_kind:24} warm {warm:7.2f} s  cold {cold:7.2f} s  {note}", flush=True)
    return warm


def compare(title: str, on_accelerator: Callable[[], str], on_cpu: Callable[[], str]) -> None:
    print(title)
    ours = report(jax.devices()[0], on_accelerator)
    print(f"  the CPU's warm time over it: {report(jax.devices('cpu')[0], on_cpu) / ours:.1f}")


def report_launches(xs: list, ys: list) -> None:
    """Run the accelerator's program on the CPU, to count its launches and its passes."""
    solver = ssvmjax.solvers.bcfw(batch_size=BATCH)
    with jax.default_device(jax.devices("cpu")[0]), as_accelerator():
        data = ssvmjax.pack(MODEL, xs, ys, bucket=True)
        launches = count_launches(solver.run_pass, solver.init(data, LAM), data, jax.random.key(0))
        print(f"OCR at batch {BATCH}: a pass makes {launches:,} launches one after another")
        result = ssvmjax.fit(MODEL, xs, ys, lam=LAM, tol=TOL, solver=solver, check_every=1)
    print(f"  {result.status}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small trial, which a CPU can run")
    quick = parser.parse_args().quick
    ocr, every = ssvmjax.datasets.load_ocr(), 20 if quick else 1
    xs, ys, lams = ocr.x_train[::every], ocr.y_train[::every], LAMS[::every]
    print(machine())
    if not quick:
        report_launches(xs, ys)
        if jax.default_backend() == "cpu":
            print("JAX finds no GPU or TPU to time. --quick tries the timings without one.")
            return

    for title, problem in (("OCR", (xs, ys)), ("enlarged", enlarged(xs, ys, 100 // every))):

        def fit(problem: Any = problem) -> str:
            result = ssvmjax.fit(MODEL, *problem, lam=LAM, tol=TOL)
            return f"{result.status} {result.seconds:.2f} s after packing."

        compare(f"{title}: {len(problem[1]):,} words to a gap of {TOL:.0%}", fit, fit)

    gaps = []

    def at_once() -> str:
        data, keys = ssvmjax.pack(MODEL, xs, ys), jax.random.key(0)[None]
        _, primals, duals = sweep(data, lams, keys, passes=30, batch_size=BATCH // every)
        gaps.append(float(np.max(1 - duals / primals)))
        return f"one vmap, 30 passes; the widest gap is {gaps[-1]:.2%}"

    def along_a_path() -> str:
        results = ssvmjax.fit_path(MODEL, xs, ys, lams=lams, tol=gaps[-1])
        return f"fit_path to that gap, {sum(result.passes for result in results)} passes in all"

    compare(f"a sweep over {len(lams)} values of lam", at_once, along_a_path)


if __name__ == "__main__":
    main()
