"""A pass at four values of lam on OCR words in buckets: `jax.vmap` against `jax.lax.map`.

The passes that are timed come after the first two, when each value skips its own settled examples.
"""

import functools
import statistics
import time
from typing import Any

import jax
import numpy as np

import ssvmjax
from benchmarks.timing import machine, timed

MODEL = ssvmjax.models.chain(26, 128, normalize_loss=True)
LAMS, WORDS, UNTIMED, TIMED = np.float32([0.1, 0.03, 0.01, 0.003]), 1388, 3, 5


def main() -> None:
    ocr, solver = ssvmjax.datasets.load_ocr(), ssvmjax.solvers.bcfw()
    chosen = np.random.default_rng(0).permutation(len(ocr.y_train))[:WORDS]
    # So few words would share one bucket, so the short and the long ones are packed apart.
    halves = np.array_split(sorted(chosen, key=lambda i: len(ocr.y_train[i])), 2)
    packs = [
        ssvmjax.pack(MODEL, [ocr.x_train[i] for i in half], [ocr.y_train[i] for i in half])
        for half in halves
    ]
    data = ssvmjax.Data(MODEL, tuple(packed.buckets[0] for packed in packs))
    print(machine())

    def by_vmap(states: Any, data: ssvmjax.Data, key: jax.Array) -> Any:
        return jax.vmap(lambda state: solver.run_pass(state, data, key))(states)

    def by_map(states: Any, data: ssvmjax.Data, key: jax.Array) -> Any:
        return jax.lax.map(lambda state: solver.run_pass(state, data, key), states)

    runs = {way.__name__: jax.jit(way) for way in (by_vmap, by_map)}
    states = dict.fromkeys(runs, jax.jit(jax.vmap(solver.init, (None, 0)))(data, LAMS))
    wall, cpu = ({name: [] for name in runs} for _ in range(2))
    for key in jax.random.split(jax.random.key(0), UNTIMED + TIMED):
        for name, run in runs.items():
            began = time.process_time()
            states[name], seconds = timed(functools.partial(run, states[name], data, key))
            wall[name].append(seconds)
            cpu[name].append(time.process_time() - began)
    for name, state in states.items():
        print(f"{name:8} duals {solver.dual(state)}")
    for clock, seconds in (("wall", wall), ("CPU", cpu)):
        together, apart = (statistics.median(seconds[name][UNTIMED:]) for name in runs)
        ratio = together / apart
        print(
            f"{clock} time a pass: vmap {together:.3f} s, lax.map {apart:.3f} s; {ratio:.2f} times"
        )


if __name__ == "__main__":
    main()
