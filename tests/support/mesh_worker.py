"""One of two processes on loopback: ``python -m tests.support.mesh_worker RANK PORT FOLDER``."""

import functools
import json
import shutil
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
from jaxlib import _jax

import ssvmjax
from examples.own_latent_model import Bags
from tests.support.cases import model_case
from tests.support.cases.latent import D, bags

LAM, CASE = 0.5, model_case("chain-sparse")


def share(rank):
    """Of unequal sizes, and the first has only short sequences."""
    xs, ys = CASE.sample(np.random.default_rng(rank), 12 + 5 * rank, np.float32)
    kept = [i for i, y in enumerate(ys) if rank or len(y) < 3]
    return [xs[i] for i in kept], [ys[i] for i in kept]


def latent_share(rank):
    return bags(np.random.default_rng(rank), 9 + rank, np.float32)


def summary(result):
    params = [leaf.tolist() for leaf in jax.tree.leaves(result.params)]
    return [result.primal, result.dual, result.passes, params]


def stop_after(n_reports):
    seen = []
    return lambda record, _: seen.append(record) or len(seen) == n_reports


def resume(fit, path):
    """The passes that a run reports as it goes on from `path`, and its result or its error."""
    seen = []
    try:
        result = fit(checkpoint=path, callback=lambda record, _: seen.append(record.passes))
    except (ValueError, OSError) as error:
        return f"{type(error).__name__}: {error}"
    return {"seen": seen, "result": summary(result)}


def try_checkpoints(fit, rank, folder):
    """Resume from the files that each kind of accident leaves. The processes share no folder."""
    own = "run.process-1" if rank else "run"
    for passes in (1, 2):
        fit(checkpoint=folder / str(passes) / "run", callback=stop_after(passes))
    old, new = (folder / name / own for name in "12")
    # What processes 0 and 1 have, in their file and in their pending file.
    accidents = {
        "stopped": [(new, None), (new, None)],
        "killed in the first write": [(None, old), (None, None)],
        "killed before all had written": [(old, new), (old, None)],
        "killed before any had renamed": [(old, new), (old, new)],
        "killed before all had renamed": [(new, None), (old, new)],
        "missing": [(new, None), (None, None)],
        "mixed": [(new, None), (old, None)],
        "damaged": [(new, None), (__file__, None)],
    }
    found = {}
    for name, files in accidents.items():
        (folder / name).mkdir()
        for source, target in zip(files[rank], (own, f"{own}.pending"), strict=True):
            if source:
                shutil.copy(source, folder / name / target)
        found[name] = resume(fit, folder / name / "run")
    found["left"] = [path.name for path in (folder / "killed before all had renamed").iterdir()]
    found["finished"] = resume(fit, folder / "stopped" / "run")
    found["one without"] = resume(fit, None if rank else folder / "alone")
    found["unwritable"] = resume(fit, (old if rank else folder) / "unwritable")

    def block_writes(record, _):
        if rank and record.passes == 2:
            (folder / "full" / f"{own}.pending").mkdir()
        return record.passes == 3

    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(checkpoint=folder / "full" / "run", checkpoint_seconds=0, callback=block_writes)
    found["warnings"] = [str(warning.message) for warning in caught]
    if rank:
        (folder / "full" / f"{own}.pending").rmdir()
    found["failed write"] = resume(fit, folder / "full" / "run")
    return found


def main(rank, port, folder):
    # JAX has no setting for the address that its CPU collectives listen on.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    jax.config.update("jax_disable_most_optimizations", True)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    mesh, (xs, ys) = jax.sharding.Mesh(jax.devices(), "data"), share(rank)
    errors = []
    for labels, lam in (([y + 99 * rank for y in ys], LAM), (ys, 1.0 + rank)):
        try:
            ssvmjax.fit(CASE.model, xs, labels, lam=lam, mesh=mesh)
        except ValueError as error:
            errors.append(str(error))
    fit = functools.partial(ssvmjax.fit, CASE.model, xs, ys, lam=LAM, tol=0.01, mesh=mesh)
    result, checkpoints = fit(), try_checkpoints(fit, rank, folder)
    other_data = functools.partial(fit, sample_weight=np.full(len(ys), 1.0 + rank))
    checkpoints["other data"] = resume(other_data, folder / "1" / "run")
    bag_xs, bag_ys = latent_share(rank)
    solver = ssvmjax.solvers.cccp(initial_latent=[0] * len(bag_ys))
    options = {"lam": LAM, "tol": 0.01, "solver": solver, "mesh": mesh}
    fit_latent = functools.partial(ssvmjax.fit, Bags(D), bag_xs, bag_ys, **options)
    latent = fit_latent()
    fit_latent(checkpoint=folder / "latent", callback=stop_after(2))
    checkpoints["latent"] = resume(fit_latent, folder / "latent")
    report = {
        "errors": errors,
        "checkpoints": checkpoints,
        "unbroken": summary(result),
        "unbroken latent": [[record.passes for record in latent.history], summary(latent)],
        "bounds": [result.dual, result.primal, result.converged],
        "params": jax.tree.map(lambda v: v.tolist(), result.params),
        "rows": [len(piece.data) for piece in result.state.blocks[0].loss.addressable_shards],
        "latent": [latent.params.tolist(), latent.primal, latent.converged],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
