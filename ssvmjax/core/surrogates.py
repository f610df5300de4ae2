"""The objectives other than the hinge. Each is the model itself with another oracle.

A surrogate is convex in the scores, and its oracle returns the plane that touches it there:
``value = loss + <scores, parts - parts(y_true)>``. That is all that a solver asks for, so the
solvers and their certificates carry over unchanged.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp

from ssvmjax.core.hinge import hinge
from ssvmjax.core.model import AdditiveLoss, Enumerable, KBest, LossLevels, Marginals, Model
from ssvmjax.core.wrapper import Wrapper
from ssvmjax.packing import fingerprint as freshness
from ssvmjax.packing import param_layout as layout
from ssvmjax.packing.data import Data
from ssvmjax.utils import trees
from ssvmjax.utils.trees import Tree

Name: TypeAlias = Literal[
    "hinge", "nk_slack", "zero_one", "slack_rescaled", "crf", "softmax_margin"
]

_Plane: TypeAlias = tuple[Tree, jax.Array]


class Surrogate(Wrapper):
    """A model as solvers see it, once its examples are packed. Subclasses change the oracle."""

    @property
    def _built_in(self) -> bool:
        return freshness.is_built_in(self.model)

    def loss(self, x: Tree, y_true: Tree, y: Tree) -> jax.Array:
        loss: jax.Array = self.model.loss(x, y_true, y)
        return loss

    def localize(self, x: Tree) -> tuple[layout.Rows, Tree]:
        return layout.localize(self.model, x)

    def _compare(
        self, scores: Tree, x: Tree, y_true: Tree, rivals: Tree
    ) -> tuple[jax.Array, jax.Array, Callable[[jax.Array], Tree]]:
        """Each rival's score less the truth's, and its loss.

        The third value maps weights to ``truth + sum_j weights_j (parts(rival_j) - truth)``.
        """
        truth = trees.cast_like(self.parts(x, y_true), scores)
        moves = jax.vmap(lambda y: trees.sub(trees.cast_like(self.parts(x, y), truth), truth))(
            rivals
        )
        leads = jax.vmap(trees.dot, (None, 0))(scores, moves)
        losses = jax.vmap(lambda y: self.loss(x, y_true, y))(rivals).astype(leads.dtype)

        def moved(weights: jax.Array) -> Tree:
            total = jax.vmap(trees.scale)(weights, moves)
            return jax.tree.map(lambda start, move: start + move.sum(axis=0), truth, total)

        return leads, losses, moved


class NkSlack(Surrogate):
    """``sum_y [loss(y) + score(y) - score(y_true)]+`` (Weston and Watkins 1999)."""

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> _Plane:
        leads, losses, moved = self._compare(scores, x, y_true, self.model.outputs(x))
        violated = (losses + leads > 0).astype(leads.dtype)
        return moved(violated), jnp.sum(violated * losses)


class ZeroOne(Surrogate):
    """``[1 + max_(y != y_true) score(y) - score(y_true)]+`` (Altun et al. 2003)."""

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> _Plane:
        rivals, exists = self.model.k_best(scores, x, 2)
        leads, _, moved = self._compare(scores, x, y_true, rivals)
        differs = jax.vmap(_differs, (0, None))(rivals, y_true)
        chosen = _best(jnp.where(exists & differs, 1 + leads, 0))
        return moved(chosen), chosen.sum()


class SlackRescaled(Surrogate):
    """``max_y loss(y) [1 + score(y) - score(y_true)]`` (Tsochantaridis et al. 2005)."""

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> _Plane:
        rivals, exists = self.model.best_by_loss(scores, x, y_true)
        leads, losses, moved = self._compare(scores, x, y_true, rivals)
        weights = losses * _best(jnp.where(exists, losses * (1 + leads), 0))
        return moved(weights), weights.sum()


class SoftmaxMargin(Surrogate):
    """``log sum_y exp(loss(y) + score(y)) - score(y_true)`` (Gimpel and Smith 2010)."""

    def costs(self, x: Tree, y_true: Tree) -> _Plane:
        costs: _Plane = self.model.costs(x, y_true)
        return costs

    def marginals(self, scores: Tree, x: Tree) -> tuple[jax.Array, Tree]:
        log_partition, parts = self.model.marginals(scores, x)
        return log_partition, trees.cast_like(parts, scores)

    def soft_maximum(self, scores: Tree, x: Tree, y_true: Tree) -> tuple[jax.Array, Tree]:
        """``log sum_y exp(loss(y) + score(y))``, and its gradient."""
        costs, constant = self.costs(x, y_true)
        log_partition, parts = self.marginals(trees.add(scores, trees.cast_like(costs, scores)), x)
        return log_partition + jnp.asarray(constant, log_partition.dtype), parts

    def oracle(self, scores: Tree, x: Tree, y_true: Tree) -> _Plane:
        value, parts = self.soft_maximum(scores, x, y_true)
        # The plane's height at zero is the expected loss plus the entropy.
        return parts, value - trees.dot(scores, parts)


class CRF(SoftmaxMargin):
    """``log sum_y exp(score(y)) - score(y_true)`` (Lafferty et al. 2001)."""

    def costs(self, x: Tree, y_true: Tree) -> _Plane:
        return trees.zeros_like(self.parts(x, y_true)), jnp.zeros((), trees.float_dtype(x))


def _differs(y: Tree, y_true: Tree) -> jax.Array:
    return jnp.array(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), y, y_true))).any()


def _best(values: jax.Array) -> jax.Array:
    """1 at the highest value if that is positive, and 0 elsewhere."""
    place = jnp.where(values.max() > 0, jnp.argmax(values), -1)
    return jax.nn.one_hot(place, len(values), dtype=values.dtype)


_SURROGATES: dict[str, tuple[type[Surrogate], tuple[type, ...], str]] = {
    "nk_slack": (NkSlack, (Enumerable,), "sums over a list of all the outputs (`outputs`)"),
    "zero_one": (ZeroOne, (KBest,), "needs the two best outputs (`k_best`)"),
    "slack_rescaled": (
        SlackRescaled,
        (LossLevels,),
        "needs the best output at each value of the loss (`best_by_loss`)",
    ),
    "crf": (CRF, (Marginals,), "needs a sum over all the outputs (`marginals`)"),
    "softmax_margin": (
        SoftmaxMargin,
        (Marginals, AdditiveLoss),
        "needs a sum over all the outputs (`marginals`) and a loss that adds up (`costs`)",
    ),
}


def wrap(model: Model, name: Name) -> Model:
    """The model whose hinge is the named surrogate of `model`."""
    if not isinstance(name, str) or name not in ("hinge", *_SURROGATES):
        raise ValueError(f"surrogate must be one of {['hinge', *_SURROGATES]}, not {name!r}")
    if name == "hinge":
        return model
    if hasattr(model, "complete"):
        raise TypeError(f"surrogate={name!r} is not defined for a latent model. Use 'hinge'")
    usable = [
        other
        for other, (_, needs, _) in _SURROGATES.items()
        if all(isinstance(model, protocol) for protocol in needs)
    ]
    kind, _, reason = _SURROGATES[name]
    if name not in usable:
        raise TypeError(
            f"surrogate={name!r} {reason}, which {type(model).__name__} does not offer. "
            f"Use {' or '.join(map(repr, ['hinge', *usable]))}"
        )
    return kind(model)


def attach(data: Data, name: Name) -> Data:
    """The packed data, with the named surrogate as the objective that solvers will minimise."""
    return data._replace(model=wrap(data.model, name))


@trees.full_precision
def surrogate_loss(
    model: Model, scores: Tree, x: Tree, y_true: Tree, *, surrogate: Name
) -> jax.Array:
    """One example's term in the objective that ``fit(surrogate=...)`` minimises.

    As with `hinge`, the scores may come from any network, and `jax.grad` gives a subgradient.
    The smooth ``"crf"`` and ``"softmax_margin"`` have higher derivatives too.

    >>> import jax.numpy as jnp, ssvmjax
    >>> model, scores = ssvmjax.models.multiclass(3, 1), jnp.array([2.0, 1.5, 1.5])
    >>> float(ssvmjax.surrogate_loss(model, scores, None, 0, surrogate="nk_slack"))
    1.0
    """
    wrapped = wrap(model, surrogate)
    if not isinstance(wrapped, SoftmaxMargin):
        return hinge(wrapped, scores, x, y_true)
    truth = trees.cast_like(model.parts(x, y_true), scores)
    return wrapped.soft_maximum(scores, x, y_true)[0] - trees.dot(scores, truth)
