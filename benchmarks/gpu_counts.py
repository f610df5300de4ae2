"""Compile training for an H100 on a machine with no GPU, and count what it would launch.

XLA's real GPU compiler runs, but no program does, so these are counts and not times. It needs JAX's
CUDA plugin, and CUDA 13's ptxas and libdevice, which `make gpu-counts` installs. The exit status
is 1 if a count is over its limit.
"""

import argparse
import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import optax
import scipy.sparse
from jax.experimental import topologies

import ssvmjax
from ssvmjax import solvers
from ssvmjax.training import cccp_state
from ssvmjax.training.engine_choice import pack_problem, pose_problem
from ssvmjax.training.fit import make_settings
from ssvmjax.utils import compiling, xla
from tests.support.cases import collect

TARGET = Path(__file__).with_name("h100.txtpb")
CONTROL = {"While", "Conditional", "CommandBuffer", "Sequential"}  # these launch nothing themselves
SOLVERS = {
    "bcfw with a cache": solvers.bcfw(cache_size=2, gap_sampling=True),
    "plain bcfw": solvers.bcfw(accelerate=False),
    "subgradient": solvers.subgradient(),
    "adam": solvers.subgradient(optax.adam(0.1)),
    "perceptron": solvers.perceptron(),
    "oeg": solvers.oeg(),
    "cutting_plane": solvers.cutting_plane(),
    "frank_wolfe": solvers.frank_wolfe(),
    "lbfgs": solvers.lbfgs(),
}


class Job(NamedTuple):
    name: str
    model: Any
    xs: Any
    ys: Any
    options: dict[str, Any]
    most_kernels: int | None = None


class Counts(NamedTuple):
    """Of the program that takes the steps: a step's kernels, and what the host does for a call."""

    kernels: int
    inner_loops: int
    command_buffers: int
    waits: int


def chain_jobs() -> list[Job]:
    """Synthetic words of the sizes of OCR's, with its dense features and with sparse ones."""
    rng, n_words = np.random.default_rng(0), 6251
    ys = [rng.integers(26, size=length) for length in rng.integers(3, 15, n_words)]
    dense = [rng.random((len(y), 128), np.float32).round() for y in ys]
    wide = (scipy.sparse.random_array((len(y), 20_000), density=1e-3, rng=rng) for y in ys[:4096])
    sparse = [x.tocsr().astype(np.float32).sign() for x in wide]
    return [
        Job("dense chain", ssvmjax.models.chain(26, 128), dense, ys, {}, 75),
        Job("sparse chain", ssvmjax.models.chain(26, 20_000), sparse, ys[:4096], {}, 100),
    ]


def other_jobs() -> Iterator[Job]:
    """The cases of the contract suite that need no host, and every other solver on a chain."""
    rng = np.random.default_rng(0)
    cases = {case.name: case for case in collect("MODELS") + collect("LATENT_MODELS")}
    for name, case in cases.items():
        if not case.on_host:
            yield Job(name, case.model, *case.sample(rng, 64, np.float32), {})
    for name, solver in SOLVERS.items():
        options = {"solver": solver, "surrogate": "crf" if name == "lbfgs" else "hinge"}
        yield Job(name, cases["chain"].model, *cases["chain"].sample(rng, 64, np.float32), options)


@contextlib.contextmanager
def as_accelerator() -> Iterator[None]:
    """Within this, the library traces the code that it would give a GPU."""
    with mock.patch.object(xla, "platform", return_value="gpu"):
        yield


def find_program(job: Job) -> tuple[Any, tuple[Any, ...]]:
    """The program in which `fit` would take its first steps, and its arguments."""
    settings = make_settings(job.model, engine="jax", **job.options)
    engine = pack_problem(pose_problem(job.model, job.xs, job.ys, None, settings), settings).engine
    if hasattr(job.model, "complete"):
        latent = cccp_state.find_first_latent(engine.data, jax.random.key(0))
        engine = cccp_state.fix_latent(engine, latent)
    state, _ = engine.start(0.01, None, None)
    with mock.patch.object(compiling.host_jit, "lower", lambda self, *args: (self, args)):
        return next(iter(engine.list_programs(state, engine.make_key(0))))


def list_thunks(program: Any, arguments: tuple[Any, ...]) -> str:
    """XLA's list of what the program launches on an H100."""
    config = TARGET.read_text()
    topology = topologies.get_topology_desc("h100", "cuda", target_config=config, topology="1x1x1")
    there = jax.sharding.SingleDeviceSharding(topology.devices[0])
    shapes = jax.tree.map(
        lambda v: jax.ShapeDtypeStruct(v.shape, v.dtype, sharding=there), arguments
    )
    with tempfile.TemporaryDirectory() as folder:
        program.lower(*shapes).compile({"xla_dump_to": folder})
        paths = Path(folder).glob("*thunk_sequence*.txt")
        return max(paths, key=lambda path: len(path.name)).read_text()


def count(thunks: str) -> Counts:
    """A step is the body of the outermost loop that launches most. An inner loop counts once.

    A solver that steps on all the examples at once may have no loop. Its step is the whole program.
    """
    whole = {"indent": -1, "kind": "Sequential", "kernels": 0, "loops": 0}
    loops, waits, open_ones = [], 0, [whole]
    for indent, kind in re.findall(r"^( *)\d+: k(\w+)", thunks, re.MULTILINE):
        open_ones = [entry for entry in open_ones if entry["indent"] < len(indent)]
        is_buffered = any(entry["kind"] == "CommandBuffer" for entry in open_ones)
        waits += kind in ("While", "Conditional") and not is_buffered
        for entry in open_ones:
            entry["kernels"] += kind not in CONTROL
            entry["loops"] += kind == "While"
        open_ones.append({"indent": len(indent), "kind": kind, "kernels": 0, "loops": 0})
        loops += open_ones[-1:] * (kind == "While")
    step = max(loops, key=lambda entry: entry["kernels"], default=whole)
    return Counts(step["kernels"], step["loops"], thunks.count(": kCommandBuffer"), waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the jobs to compile; by default all")
    names, is_over = parser.parse_args().names, False
    print("| job | kernels in a step | loops within it | command buffers | waits for the host |")
    print("|---|---|---|---|---|")
    with as_accelerator():
        for job in (*chain_jobs(), *other_jobs()):
            if names and job.name not in names:
                continue
            counts = count(list_thunks(*find_program(job)))
            print("|", " | ".join(map(str, (job.name, *counts))), "|", flush=True)
            is_over |= counts.waits > 0 or counts.command_buffers > 1
            is_over |= counts.kernels > (job.most_kernels or counts.kernels)
    sys.exit(int(is_over))


if __name__ == "__main__":
    main()
