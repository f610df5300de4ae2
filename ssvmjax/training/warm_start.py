"""What an earlier fit may pass on. Dual variables certify only the examples that they came from."""

import hashlib
import uuid
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from ssvmjax.core import surrogates
from ssvmjax.core.model import Model
from ssvmjax.packing import fingerprint as freshness
from ssvmjax.packing import mesh as meshes
from ssvmjax.packing import pack as batching
from ssvmjax.packing.data import Data
from ssvmjax.training.result import Result
from ssvmjax.utils.trees import Tree


class Origin(NamedTuple):
    """What a result was trained on: the model with the data's structure, and three digests."""

    structure: Any
    examples: bytes
    weights: bytes
    program: bytes | None


class WarmStart(NamedTuple):
    """What to start from.

    Attributes:
        params: a guess at the solution.
        state: a solver's state on the same examples.
        dual: a lower bound that still holds.
    """

    params: Tree | None = None
    state: Any = None
    dual: float = 0.0


class Packed(NamedTuple):
    """Checked examples and their fingerprint. `fit` takes one as `xs`, so a path packs once."""

    data: Data
    origin: Origin


def packed(
    model: Model, xs: Any, ys: Any, surrogate: surrogates.Name, weights: Any, mesh: Mesh | None
) -> Packed:
    """The arguments of `fit`, checked and padded on the host, unless they are already."""
    if isinstance(xs, Packed):
        return xs
    with meshes.failing_together(mesh):
        examples = batching.prepare(model, xs, batching.require_outputs(ys))
        # Processes could not agree on buckets without each having an example for every one.
        data = batching.padded(model, examples, weights, not meshes.spans_processes(mesh))
        data = surrogates.attach(data, surrogate)
        program = freshness.refresh(data)
    examples_digest, weights_digest = (
        meshes.shared_digest(mesh, digest(tree))
        for tree in (
            ((data.model, [(b.x, b.y, b.ids) for b in data.buckets]), np.zeros(0, data.dtype)),
            [bucket.weight for bucket in data.buckets],
        )
    )
    # A program that cannot be seen is never taken to be the same again.
    structure = jax.tree.structure(data), mesh, uuid.uuid4() if program is None else program
    return Packed(data, Origin(structure, examples_digest, weights_digest, program))


def reusable(earlier: Result | Tree | None, data: Data, origin: Origin, lam: float) -> WarmStart:
    """As much of an earlier result, or of bare parameters, as holds for this problem."""
    if earlier is None:
        return WarmStart()
    if not isinstance(earlier, Result):
        return WarmStart(batching.checked_params(data, earlier, "warm_start"))
    params = batching.checked_params(data, earlier.params, "warm_start.params")
    if earlier._origin is None or earlier._origin[:2] != origin[:2]:
        return WarmStart(params)
    same_objective = earlier._origin == origin and earlier.lam == lam
    return WarmStart(params, earlier.state, (earlier.dual or 0.0) if same_objective else 0.0)


def digest(tree: Tree) -> bytes:
    """The SHA-256 of a tree's arrays."""
    total = hashlib.sha256()
    for leaf in map(np.ascontiguousarray, jax.tree.leaves(tree)):
        total.update(f"{leaf.dtype}{leaf.shape}".encode())
        total.update(leaf.data)
    return total.digest()
