"""The structured hinge, and the training objective that sums it."""

import jax
import jax.numpy as jnp

from ssvmjax.core.latent import explained
from ssvmjax.core.model import Model
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing.data import Bucket, Data, fold
from ssvmjax.utils import trees, xla
from ssvmjax.utils.trees import Scalar, Tree


def violation(model: Model, scores: Tree, x: Tree, y_true: Tree) -> tuple[Tree, jax.Array]:
    """``parts(y_true) - parts(y)`` and the loss of the most violated `y`, in the scores' type."""
    parts, loss = model.oracle(jax.lax.stop_gradient(scores), x, y_true)
    truth = trees.cast_like(model.parts(x, y_true), scores)
    difference = trees.sub(truth, trees.cast_like(parts, scores))
    return jax.lax.stop_gradient((difference, jnp.asarray(loss, trees.float_dtype(scores))))


@trees.full_precision
def hinge(model: Model, scores: Tree, x: Tree, y_true: Tree) -> jax.Array:
    """The structured hinge of one example: ``max_y [loss(y_true, y) + score(y)] - score(y_true)``.

    The scores may come from `model.scores` or from any network. The gradient with respect to
    them is the subgradient ``parts(y) - parts(y_true)``. Use `jax.vmap` for a batch.
    For a latent model, `y_true` scores as it does with the `h` that explains it best.

    >>> import jax.numpy as jnp, ssvmjax
    >>> model = ssvmjax.models.multiclass(n_classes=3, n_features=1)
    >>> float(ssvmjax.hinge(model, jnp.array([2.0, 1.5, 0.0]), None, 0))
    0.5
    """
    model, y_true = explained(model, scores, x, y_true)
    difference, loss = violation(model, scores, x, y_true)
    value = loss - trees.dot(scores, difference)
    # The truth is always a candidate, even if an approximate oracle misses it.
    return jnp.where(value < 0, 0, value)


@trees.full_precision
def primal(params: Tree, data: Data, lam: Scalar) -> jax.Array:
    """``lam/2 |params|^2 + (1/n) sum_i weight_i hinge_i`` on packed data: a pure `objective`."""
    model, names = data.model, layout.sparse_names(data)
    stored = layout.store(names, trees.cast(params, data.dtype))

    def one(x: Tree, y: Tree) -> jax.Array:
        return hinge(model, model.scores(layout.restore(names, stored), x), x, y)

    def add_chunk(total: jax.Array, chunk: Bucket, _: None) -> jax.Array:
        return total + jnp.sum(chunk.weight * xla.vmap(one, chunk.x, chunk.y))

    risk: jax.Array = fold(add_chunk, jnp.zeros((), data.dtype), data) / data.size
    return jnp.asarray(lam, data.dtype) / 2 * trees.dot(stored, stored) + risk
