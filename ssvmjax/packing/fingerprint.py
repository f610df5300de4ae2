"""Noticing that a user's model computes something else than when it was compiled.

Compiled code is looked up by the model's equality, which cannot see a changed global or closure.
Stale code would certify an objective that the user no longer has.
"""

import hashlib
import re
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from ssvmjax.core import nonnegative
from ssvmjax.core.latent import Latent
from ssvmjax.core.model import Model, zero_params
from ssvmjax.packing.data import Data
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

_programs: dict[Hashable, bytes] = {}


def is_built_in(model: Model) -> bool:
    """Whether the library's own tests vouch for the model."""
    return bool(getattr(model, "_built_in", False))


def refresh(data: Data) -> bytes | None:
    """Drop compiled code if the model's program has changed, and return a digest of that program.

    None means that part of it runs on the host, where a change cannot be seen.
    """
    if is_built_in(data.model):
        return b""

    def program(model: Model, x: Tree, y_true: Tree) -> Any:
        scores = model.scores(nonnegative.clip(model, zero_params(model, data.dtype)), x)
        y = model.decode(scores, x)
        if y_true is None:
            return y
        h = model.complete(scores, x, y_true) if isinstance(model, Latent) else None
        return model.oracle(scores, x, y_true), model.parts(x, y), model.loss(x, y_true, y), h

    example = jax.tree.map(lambda leaf: leaf[0], (data.buckets[0].x, data.buckets[0].y))
    traced = jax.make_jaxpr(program)(data.model, *example)
    digest = program_digest(traced)
    key = jax.tree.structure((data.model, example)), tuple(traced.in_avals), data.dtype
    if _programs.setdefault(key, digest) != digest:
        jax.clear_caches()
        _programs[key] = digest
    return None if "callback" in str(traced) else digest


def program_digest(traced: Any) -> bytes:
    """A digest of a traced program and its constants, which is the same in every process."""
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", str(traced)).encode())
    for program in xla.programs(traced):
        for constant in getattr(program, "consts", ()):
            digest.update(np.asarray(trees.plain(constant)).tobytes())
    return digest.digest()
