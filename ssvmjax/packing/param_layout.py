"""How solvers hold parameters, so that a sparse step costs only its non-zeros.

A parameter that `Local.localize` names is *stored* with its last axis first, which makes each of
its columns one contiguous row. Every other parameter is stored as it is.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from ssvmjax.core import nonnegative
from ssvmjax.core.features import Sparse
from ssvmjax.core.model import Local, Model
from ssvmjax.packing.data import Data
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Tree

Rows: TypeAlias = Mapping[str, jax.Array]


def localize(model: Model, x: Tree) -> tuple[Rows, Tree]:
    """The stored rows that `x` touches, and `x` re-indexed; no rows means all of them."""
    return model.localize(x) if isinstance(model, Local) else ({}, x)


def sparse_names(data: Data) -> frozenset[str]:
    """The names of the parameters that are stored with their last axis first."""

    def named(model: Model, x: Tree) -> Rows:
        # Inputs that are only decoded list no columns, but gain as much by the layout.
        x = jax.tree.map(with_columns, x, is_leaf=lambda leaf: isinstance(leaf, Sparse))
        return dict(localize(model, x)[0])

    def with_columns(leaf: Any) -> Any:
        bare = isinstance(leaf, Sparse) and leaf.columns is None
        return leaf._replace(columns=jnp.zeros(1, jnp.int32)) if bare else leaf

    rows = jax.vmap(named, (None, 0))
    names = frozenset().union(*(jax.eval_shape(rows, data.model, b.x) for b in data.buckets))
    if names and (mask := nonnegative.mask(data.model)) is not None:
        for name in sorted(name for name in names if jnp.ndim(mask[name])):
            raise ValueError(f"{name!r} is sparse, so nonnegative() must give it one boolean")
    return names


def store(names: frozenset[str], params: Tree) -> Tree:
    """Parameters in the stored layout."""
    return params | {n: jnp.moveaxis(params[n], -1, 0) for n in names} if names else params


def restore(names: frozenset[str], stored: Tree) -> Tree:
    """Stored parameters in the model's own layout. Inside `jit`, the transposes cancel."""
    return stored | {n: jnp.moveaxis(stored[n], 0, -1) for n in names} if names else stored


def released(data: Data, stored: Tree) -> Tree:
    """A solver's weights as parameters of the model."""
    return restore(sparse_names(data), nonnegative.clip(data.model, stored))


def gather(stored: Tree, rows: Rows) -> Tree:
    """The named rows of the stored parameters."""
    return stored | {n: stored[n][index] for n, index in rows.items()} if rows else stored


def scatter_add(stored: Tree, rows: Rows, update: Tree, factor: Any = 1) -> Tree:
    """Add a multiple of an update, shaped like ``gather(stored, rows)``, to stored parameters."""
    if not rows:
        return trees.add_scale(stored, factor, update)
    return {
        n: xla.add_at(leaf, rows[n], update[n], factor)
        if n in rows
        else trees.add_scale(leaf, factor, update[n])
        for n, leaf in stored.items()
    }
