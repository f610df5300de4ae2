"""The training objective on packed data."""

import jax.numpy as jnp

from ssvmjax.core.model import Input, Loss, Output, Params
from ssvmjax.core.surrogates import example_loss
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.packing.loops import fold, map_examples
from ssvmjax.packing.param_layout import WeightSpace
from ssvmjax.utils import trees
from ssvmjax.utils.compiling import host_jit


@trees.full_precision
def primal(params: Params, data: Data, lam: trees.Scalar) -> Loss:
    """``lam/2 |params|^2 + (1/n) sum_i weight_i hinge_i`` on packed data: a pure `objective`.

    This is the objective of Tsochantaridis, Joachims, Hofmann and Altun (2005), with the surrogate
    that `pack` was given in the hinge's place. If it was given `l1` or a `prior`, the first term is
    ``lam/2 |params - prior|^2 + l1 |params|_1``.

    Returns:
        A scalar, which `jax.jit`, `jax.grad` and `jax.vmap` can be applied to.

    >>> import ssvmjax
    >>> model = ssvmjax.models.binary(n_features=1)
    >>> float(ssvmjax.primal(model.init(), ssvmjax.pack(model, [[1.0], [2.0]], [0, 1]), 0.1))
    1.0
    """
    space = WeightSpace.of(data)
    w = space.from_params(params)

    def loss(x: Input, y: Output) -> Loss:
        return example_loss(data.model, space.scores(w, x), x, y)

    def add_chunk(total: Loss, chunk: Bucket, _: None) -> Loss:
        return total + jnp.sum(chunk.weight * map_examples(loss, chunk.x, chunk.y))

    risk: Loss = fold(add_chunk, jnp.zeros((), data.dtype), data) / data.size
    return space.regularizer.value(w, jnp.asarray(lam, data.dtype)) + risk


compiled_primal = host_jit(primal)
