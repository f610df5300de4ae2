"""Online exponentiated gradient (Collins, Globerson, Koo, Carreras and Bartlett 2008).

An example's dual variables are the distribution ``alpha(y) ~ exp(<theta, parts(y)>)``. Multiplying
them by the exponential of the dual's gradient is then adding ``eta (scores + costs)`` to `theta`.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from ssvmjax.core import nonnegative
from ssvmjax.core.model import AdditiveLoss, Marginals, zero_params
from ssvmjax.core.surrogates import SoftmaxMargin, Surrogate
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing.data import Data, per_example
from ssvmjax.solvers.base import Solver, StepInfo, checked_lam
from ssvmjax.solvers.common import minibatch as batches
from ssvmjax.solvers.common.dual import DualPoint, rebuild
from ssvmjax.solvers.common.weights import combine
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Scalar, Tree

_FIRST_PEAK = 12.0  # at first, each part that has a cost lowers an output's log-probability by this
_FIRST_RATE, _GROWTH, _RATE_RANGE = 64.0, 1.2, (1e-10, 1e3)
_MOST_TRIALS = 12
_ROUNDING = 4  # in epsilons: a fall of the dual this small counts as none


class Beliefs(NamedTuple):
    """The distributions of a bucket's examples.

    Attributes:
        theta: their part scores.
        rate: the step size that each will try first.
        difference: the parts of the truth less the mean parts.
        loss: the mean loss, plus the entropy if the surrogate is smooth.
    """

    theta: Tree
    rate: jax.Array
    difference: Tree
    loss: jax.Array


class OEGState(NamedTuple):
    """The state of `oeg`.

    Attributes:
        lam: the regularisation strength.
        w: the current weights, in the stored layout.
        beliefs: the dual variables of each bucket.
        bound: the dual point behind `dual`.
    """

    lam: jax.Array
    w: Tree
    beliefs: tuple[Beliefs, ...]
    bound: DualPoint


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class OEG(Solver[OEGState]):
    """The solver that `oeg` builds."""

    batch_size = 1

    @trees.full_precision
    def init(self, data: Data, lam: Scalar, *, params: Tree | None = None) -> OEGState:
        model = _checked(data.model)
        zeros = zero_params(model, data.dtype)

        def near_truth(x: Tree, y: Tree) -> Beliefs:
            costs = trees.cast_like(model.costs(x, y)[0], model.scores(zeros, x))
            theta = jax.tree.map(lambda cost: -_FIRST_PEAK * jnp.sign(cost), costs)
            rate = jnp.asarray(1 if isinstance(model, SoftmaxMargin) else _FIRST_RATE, data.dtype)
            return _beliefs(model, theta, rate, x, y)

        return _start(tuple(per_example(near_truth, data)), data, lam)

    @trees.full_precision
    def step(
        self, state: OEGState, data: Data, indices: jax.Array, *, bucket: int | None = None
    ) -> tuple[OEGState, StepInfo]:
        number = batches.which_bucket(data, bucket)
        batch = batches.select(data, number, indices)
        if len(batch.indices) > 1:
            state, info = jax.lax.scan(
                lambda state, index: self.step(state, data, index, bucket=number),
                state,
                jnp.where(batch.used, batch.indices, -1),
            )
            return state, StepInfo(info.hinge[:, 0])

        beliefs = state.beliefs[number]
        old, local = batches.read_before_write(
            batch,
            lambda: (batches.take(beliefs, batch.indices), batches.local_params(state.w, batch)),
        )
        answer, transpose = batches.ask_oracle(data, state.w, local, batch)
        scale = data.size * state.lam

        def gain(new: Beliefs) -> tuple[jax.Array, Tree]:
            move = batches.times(batch.weight, trees.sub(new.difference, old.difference))
            direction = transpose(move)
            linear = (batch.weight * (new.loss - old.loss))[0] - trees.dot(answer.scores, move)
            return linear - trees.dot(direction, direction) / (2 * scale), direction

        new, direction = _search(data.model, old, answer, batch, gain)
        update = combine(batch, jnp.ones_like(batch.weight) / scale, direction)
        state = state._replace(
            w=update.added_to(state.w),
            beliefs=batches.replaced(state.beliefs, number, batch, new),
        )
        return state, StepInfo(jnp.where(batch.used, answer.hinge, 0))

    def end_pass(self, state: OEGState, data: Data) -> OEGState:
        return _start(state.beliefs, data, state.lam)

    def params(self, state: OEGState, data: Data) -> Tree:
        return layout.restore(layout.sparse_names(data), state.w)

    def dual(self, state: OEGState) -> jax.Array:
        return state.bound.value(state.lam, None)

    def _unsplittable(self) -> str:
        return "oeg"

    def _resume(self, state: Any, data: Data, lam: Scalar, params: Tree) -> OEGState:
        if not isinstance(state, OEGState):
            return self.init(data, lam)
        return _start(state.beliefs, data, lam)


def _start(beliefs: tuple[Beliefs, ...], data: Data, lam: Scalar) -> OEGState:
    lam = checked_lam(lam, data)
    point = rebuild(beliefs, data, lam)
    return OEGState(lam, point.w, beliefs, point)


def _beliefs(model: Any, theta: Tree, rate: jax.Array, x: Tree, y: Tree) -> Beliefs:
    """One example's distribution at `theta`."""
    log_partition, mean = model.marginals(theta, x)
    costs, constant = model.costs(x, y)
    mean, costs, truth = (trees.cast_like(v, theta) for v in (mean, costs, model.parts(x, y)))
    loss = trees.dot(costs, mean) + constant
    if isinstance(model, SoftmaxMargin):
        loss += log_partition - trees.dot(theta, mean)
    return Beliefs(theta, rate, trees.sub(truth, mean), loss.astype(rate.dtype))


def _search(
    model: Any, old: Beliefs, answer: batches.Answer, batch: batches.Batch, gain: Any
) -> tuple[Beliefs, Tree]:
    """Halve the step of a batch of one until the dual does not fall.

    Returns:
        The new beliefs, and their direction in the weights.
    """
    smooth, scores = isinstance(model, SoftmaxMargin), answer.scores
    costs = batches.each(lambda x, y: model.costs(x, y)[0], batch.x, batch.y)
    ascent = trees.add(scores, trees.cast_like(costs, scores))
    # The entropy in a smooth surrogate's dual pulls theta towards zero.
    ascent = trees.sub(ascent, old.theta) if smooth else ascent
    # At a vertex nothing changes but rounding error, and theta must still be free to move on.
    noise = _ROUNDING * jnp.finfo(old.loss.dtype).eps
    slack = noise * (batch.weight * (1 + old.loss))[0]
    # An example with no gap is left alone: outputs pushed further down take long to come back.
    gap = answer.hinge - old.loss + batches.each(trees.dot, scores, old.difference)
    unsolved = batch.used & (gap > noise * optax.tree.norm(costs, ord="inf"))

    def trial(carry: Any) -> Any:
        rate, trials = carry[0].rate / 2, carry[3] + 1
        theta = trees.add(old.theta, batches.times(rate, ascent))
        new = batches.each(lambda *one: _beliefs(model, *one), theta, rate, batch.x, batch.y)
        value, direction = gain(new)
        return new, direction, value >= -slack, trials

    still = trees.zeros_like(gain(old)[1])
    start = (old._replace(rate=2 * old.rate), still, False, jnp.zeros((), jnp.uint32))
    new, direction, good, _ = jax.lax.while_loop(
        lambda carry: unsolved[0] & ~carry[2] & (carry[3] < _MOST_TRIALS), trial, start
    )
    rate = jnp.clip(_GROWTH * new.rate, _RATE_RANGE[0], 1 if smooth else _RATE_RANGE[1])
    new, direction = trees.where(good, (new, direction), (old, still))
    return new._replace(rate=jnp.where(unsolved, rate, old.rate)), direction


def _checked(model: Any) -> Any:
    nonnegative.refuse(model, "oeg")
    if isinstance(model, Marginals) and isinstance(model, AdditiveLoss):
        return model
    reason = f"{type(model).__name__} does not offer both `marginals` and `costs`"
    if isinstance(model, Surrogate):
        reason = f"the loss of the surrogate {type(model).__name__} is no sum over parts"
    raise TypeError(
        f"oeg needs marginals and a loss that adds up over the parts, but {reason}. "
        "Use ssvmjax.solvers.bcfw(), which needs only the oracle"
    )


def oeg() -> OEG:
    """Online exponentiated gradient on the dual, with a line search and a certificate.

    It needs a model with `marginals` and `costs`, and the surrogate ``"hinge"``, ``"crf"`` or
    ``"softmax_margin"``. Its state is twice that of `bcfw`. It has no use for a guess at the
    parameters, and a step treats the examples of a batch one after another.
    """
    return OEG()
