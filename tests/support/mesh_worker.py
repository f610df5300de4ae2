"""One of two processes on loopback: ``python -m tests.support.mesh_worker RANK PORT``."""

import functools
import json
import sys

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


def main(rank, port):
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
    result = ssvmjax.fit(CASE.model, xs, ys, lam=LAM, tol=0.01, mesh=mesh)
    bag_xs, bag_ys = latent_share(rank)
    solver = ssvmjax.solvers.cccp(initial_latent=[0] * len(bag_ys))
    latent = ssvmjax.fit(Bags(D), bag_xs, bag_ys, lam=LAM, tol=0.1, solver=solver, mesh=mesh)
    report = {
        "errors": errors,
        "bounds": [result.dual, result.primal, result.converged],
        "params": jax.tree.map(lambda v: v.tolist(), result.params),
        "rows": [len(piece.data) for piece in result.state.blocks[0].loss.addressable_shards],
        "latent": [latent.params.tolist(), latent.primal, latent.converged],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
