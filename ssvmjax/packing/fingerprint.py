"""Telling whether two problems are the same. Dual variables certify only the one they came from."""

import hashlib
import re
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from ssvmjax.core import nonnegative
from ssvmjax.core.latent import is_latent
from ssvmjax.core.model import Input, Model, Output, Params, Scores, is_built_in, zero_params
from ssvmjax.core.ragged import RaggedExamples
from ssvmjax.packing.data import Data
from ssvmjax.packing.mesh import shared_digest
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

Task = Callable[[Any, Scores, Input, Output], Tree]  # (model, scores, x, y_true) -> anything


class Code(NamedTuple):
    """A model's code. ``Code()`` is that of a built-in model, which never changes.

    Attributes:
        digest: the digest of the traced program.
        calls_host: whether part of it runs on the host, where a change cannot be seen.
    """

    digest: bytes = b""
    calls_host: bool = False


class Fingerprint(NamedTuple):
    """What a result was trained on, as digests.

    Attributes:
        model: the model's class, settings, arrays and code, with the float type and the devices.
        examples: the inputs and the true outputs.
        weights: their weights.
    """

    model: bytes
    examples: bytes
    weights: bytes

    @classmethod
    def of(
        cls,
        model: Model,
        code: Code,
        examples: list[RaggedExamples],
        weights: NDArray[Any],
        mesh: Mesh | None,
    ) -> "Fingerprint":
        """The fingerprint of a problem."""
        # Code that cannot be read is never taken to be the same again.
        program = uuid.uuid4().bytes if code.calls_host else code.digest
        devices = None if mesh is None else mesh.device_ids
        settings = f"{jax.tree.structure(model)} {weights.dtype} {devices}".encode()
        return cls(
            hashlib.sha256(settings + program + digest(model)).digest(),
            shared_digest(mesh, digest([group.arrays() for group in examples])),
            shared_digest(mesh, digest(weights)),
        )

    def same_examples(self, other: "Fingerprint") -> bool:
        """Whether the two differ in their example weights at most."""
        return self.model == other.model and self.examples == other.examples


def digest(tree: Tree) -> bytes:
    """The SHA-256 of a tree's arrays."""
    total = hashlib.sha256()
    for leaf in map(np.ascontiguousarray, jax.tree.leaves(tree)):
        total.update(f"{leaf.dtype}{leaf.shape}".encode())
        total.update(leaf.data)
    return total.digest()


def read_code(data: Data, task: Task | None = None) -> Code:
    """What a user's model computes today, in a task or else in training."""
    if is_built_in(data.model):
        return Code()

    def program(model: Model, x: Input, y_true: Output) -> Tree:
        scores = model.scores(nonnegative.clip(model, zero_params(model, data.dtype)), x)
        return (task or _train)(model, scores, x, y_true)

    example = jax.tree.map(lambda leaf: leaf[0], (data.buckets[0].x, data.buckets[0].y))
    traced = jax.make_jaxpr(program)(data.model, *example)
    return Code(program_digest(traced), xla.calls_host(traced))


def program_digest(traced: Any) -> bytes:
    """A digest of a traced program and its constants, which is the same in every process."""
    total = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", str(traced)).encode())
    for program in xla.programs(traced):
        for constant in getattr(program, "consts", ()):
            total.update(np.asarray(trees.plain(constant)).tobytes())
    return total.digest()


def probe_params(model: Model, like: Params) -> Params:
    """Fixed, irregular parameters. The objective there shows a change in code that is unread."""

    def fill(number: int, leaf: Any) -> NDArray[Any]:
        places = np.arange(leaf.size, dtype=np.int64) + 1009 * number + 1
        values: NDArray[Any] = places**2 % 1013 / 506.5 - 1
        return values.reshape(leaf.shape).astype(leaf.dtype)

    leaves, structure = jax.tree.flatten(like)
    filled = [fill(number, leaf) for number, leaf in enumerate(leaves)]
    return nonnegative.reflect(model, jax.tree.unflatten(structure, filled))


def _train(model: Model, scores: Scores, x: Input, y_true: Output) -> Tree:
    y = model.decode(scores, x)
    h = model.complete(scores, x, y_true) if is_latent(model) else None
    return model.oracle(scores, x, y_true), model.parts(x, y), model.loss(x, y_true, y), h
