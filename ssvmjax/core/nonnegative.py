"""Weights that must not be negative, as those of a graph cut's edges.

A model with such weights defines ``nonnegative()``: a pytree like its parameters, whose leaves are
booleans or boolean arrays. Dual solvers keep their weights unclipped, and decode and report the
clipped ones: the Lagrangian's minimum over the allowed weights lies there.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ssvmjax.utils.trees import Tree


def mask(model: Any) -> Tree | None:
    """Which of the model's weights must not be negative; None if it has no such rule."""
    return model.nonnegative() if callable(getattr(model, "nonnegative", None)) else None


def clip(model: Any, w: Tree) -> Tree:
    """The nearest allowed weights. They may be stored or local, if their mask is one boolean."""
    if (wanted := mask(model)) is None:
        return w
    if jax.tree.structure(wanted) != jax.tree.structure(w):  # type: ignore[operator]
        raise ValueError(
            f"nonnegative() returns {jax.tree.structure(wanted)}, but the parameters are "
            f"{jax.tree.structure(w)}"
        )

    def one(kept: Any, leaf: jax.Array) -> jax.Array:
        if np.shape(kept) not in ((), leaf.shape):
            raise ValueError(
                f"nonnegative() has a mask of shape {np.shape(kept)} for weights of shape "
                f"{leaf.shape}. It needs their shape, or one boolean"
            )
        return jnp.where(jnp.asarray(kept, bool) & (leaf < 0), 0, leaf)

    return jax.tree.map(one, wanted, w)


def reflect(model: Any, w: Tree) -> Tree:
    """Allowed weights of the same sizes, for turning random weights into usable ones."""
    if mask(model) is None:
        return w
    return jax.tree.map(lambda clipped, leaf: 2 * clipped - leaf, clip(model, w), w)


def check(model: Any, params: Tree, name: str) -> None:
    """Refuse, on the host, parameters that have a negative weight where none may be."""
    if mask(model) is None:
        return
    clipped = jax.tree.leaves(clip(model, params))
    for (path, leaf), allowed in zip(jax.tree.leaves_with_path(params), clipped, strict=True):
        if (wrong := np.asarray(allowed) != leaf).any():
            index = np.argwhere(wrong)[0].tolist()
            raise ValueError(
                f"{name}{jax.tree_util.keystr(path)}{index or ''} is {leaf[tuple(index)]:g}, "
                "but the model needs it not to be negative"
            )


def refuse(model: Any, solver: str) -> None:
    """For a solver that cannot keep the rule."""
    if mask(model) is not None:
        raise TypeError(
            f"{solver} cannot keep the model's weights non-negative. Use ssvmjax.solvers.bcfw()"
        )
