"""`predict` and `objective`: trained parameters applied to a user's examples."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ssvmjax.core import surrogates
from ssvmjax.core.latent import Latent
from ssvmjax.core.model import Model, Ragged, Tabular
from ssvmjax.packing import pack as batching
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing.data import Data, per_example
from ssvmjax.training.loop import compiled_primal
from ssvmjax.utils import trees, validation, xla
from ssvmjax.utils.callbacks import guarded
from ssvmjax.utils.trees import Tree


def predict(model: Model, params: Tree, xs: Any) -> Any:
    """The best output for each input.

    Args:
        model: the model that `params` belongs to.
        params: its parameters, such as ``result.params``.
        xs: the inputs, as `fit` takes them.

    Returns:
        A list with one unpadded NumPy output for each example, or one array if each output is
        a label or a row of labels. A latent model's `h` is left out; `ssvmjax.latent.predict`
        gives it.
    """
    outputs = infer(model, params, xs)
    return gathered([y for y, _ in outputs]) if isinstance(model, Latent) else outputs


def infer(
    model: Model, params: Tree, xs: Any, ys: Any = None, task: Callable[..., Tree] | None = None
) -> Any:
    """Each example's unpadded output from ``task(model, scores, x, y)``, or else from `decode`."""
    examples = batching.prepare(model, xs, ys)
    data, stacks, order = decoded(model, params, examples, task)
    if isinstance(model, Tabular) and not isinstance(model, Latent):
        table = np.concatenate(stacks)[order]
        if len(failed := np.argwhere(table < 0)):  # a decoder's sign that its own sums overflowed
            raise ValueError(f"example {failed[0, 0]}: the scores overflow {data.dtype.name}")
        return table
    outputs: list[Any] = [None] * data.size
    unpad = model.unpad if isinstance(model, Ragged) else None
    for bucket, ys in zip(data.buckets, stacks, strict=True):
        leaves, structure = jax.tree.flatten(ys)
        for row, number in enumerate(bucket.ids.tolist()):
            y = jax.tree.unflatten(structure, [leaf[row].copy() for leaf in leaves])
            with validation.naming_example(number):
                outputs[number] = unpad(examples[number][0], y) if unpad else y
    return gathered(outputs)


def decoded(
    model: Model, params: Tree, examples: batching.Examples, task: Callable[..., Tree] | None
) -> tuple[Data, list[Tree], Any]:
    """The packed examples, each bucket's outputs, and the order that undoes the bucketing."""
    data = batching.on_host(model, examples)
    stacks = jax.device_get(guarded(_decode, batching.checked_params(data, params), data, task))
    order = np.argsort(np.concatenate([bucket.ids for bucket in data.buckets]))
    finite = np.concatenate([finite for _, finite in stacks])[order]
    if not finite.all():
        raise ValueError(f"example {np.argmin(finite)}: the scores overflow {data.dtype.name}")
    return data, [outputs for outputs, _ in stacks], order


def gathered(outputs: list[Any]) -> Any:
    """The outputs as one array if each is a single number, and else as they are."""
    return np.array(outputs) if all(np.isscalar(y) for y in outputs) else outputs


def objective(
    model: Model,
    params: Tree,
    xs: Any,
    ys: Any,
    *,
    lam: float,
    surrogate: surrogates.Name = "hinge",
    sample_weight: ArrayLike | None = None,
) -> float:
    """``lam/2 |params|^2 + (1/n) sum_i sample_weight_i hinge_i``: what `fit` minimises.

    The arguments are those of `fit`. For a version that works under `jax.jit`, see `primal`.
    """
    data = batching.pack(
        model, xs, ys, surrogate=surrogate, sample_weight=sample_weight, bucket=True
    )
    strength = data.dtype.type(validation.regularization(lam, data.dtype))
    value = float(guarded(compiled_primal, batching.checked_params(data, params), data, strength))
    if not math.isfinite(value):
        raise ValueError(f"the objective overflows {data.dtype.name}; scale the features down")
    return value


@trees.full_precision
def _decode_all(params: Tree, data: Data, task: Any) -> list[tuple[Tree, jax.Array]]:
    """Each example's best output, and whether its scores were finite."""
    names = layout.sparse_names(data)
    stored = layout.store(names, params)

    def one(x: Tree, y: Tree) -> tuple[Tree, jax.Array]:
        scores = data.model.scores(layout.restore(names, stored), x)
        finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(scores)])
        output = task(data.model, scores, x, y) if task else data.model.decode(scores, x)
        return output, finite.all()

    return per_example(one, data)


_decode = xla.jit(_decode_all, static_argnums=2)
