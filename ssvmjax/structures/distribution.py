"""The entropy and the samples of any model that can sum over its outputs."""

from typing import Any

import jax
from jax import Array
from jaxtyping import Float, PRNGKeyArray

from ssvmjax.core.hinge import widen
from ssvmjax.core.model import Input, Marginals, Model, Output, Scores, offers, require_model
from ssvmjax.core.offsets import add_offset
from ssvmjax.structures.base import entropy_from_marginals
from ssvmjax.utils import trees
from ssvmjax.utils.user_mesh import on_any_mesh


@trees.full_precision
@on_any_mesh
def entropy(model: Model, scores: Scores, x: Input) -> Float[Array, ""]:
    """The entropy ``-sum_y p(y) log p(y)`` of ``p(y) = exp(score(y)) / Z``, for one example.

    It needs a model with `marginals`. As with `hinge`, the scores may come from `model.scores` or
    from any network, and minus infinity forbids a part. `jax.grad` goes through it.

    Chains and dynamic programs keep their precision at any size of the scores. Other models take
    ``log Z`` less the expected score, whose rounding error grows with the scores.

    Returns:
        The entropy in nats (Shannon 1948). It is 0 if no output is allowed.

    >>> import jax.numpy as jnp, ssvmjax
    >>> model = ssvmjax.models.dependency_tree(n_features=1)
    >>> round(float(jnp.exp(ssvmjax.entropy(model, jnp.zeros((4, 4)), None))))  # nine trees
    9
    """
    own, scores = _require_marginals(model, "entropy"), widen(scores)
    if hasattr(own, "entropy"):
        return own.entropy(scores, x)  # type: ignore[no-any-return]
    scores, x = add_offset(model, scores, x)
    return entropy_from_marginals(scores, *own.marginals(scores, x))


@trees.full_precision
@on_any_mesh
def sample(key: PRNGKeyArray, model: Model, scores: Scores, x: Input) -> Output:
    """One exact draw from ``p(y) = exp(score(y)) / Z``, for one example.

    Every built-in model that has `marginals` can be sampled (Carter and Kohn 1994, and its like for
    each structure). The scores are as in `entropy`. For many draws, `jax.vmap` over keys.

    Returns:
        An output in the form that the model's `decode` gives, padding included.

    >>> import jax, jax.numpy as jnp, ssvmjax
    >>> model, scores = ssvmjax.models.multiclass(3, 1), jnp.array([-jnp.inf, 0.0, -jnp.inf])
    >>> int(ssvmjax.sample(jax.random.key(0), model, scores, None))
    1
    """
    own = _require_marginals(model, "samples")
    if not hasattr(own, "sample"):
        raise TypeError(f"{type(model).__name__} must define `sample(scores, x, key)`")
    return own.sample(jax.lax.stop_gradient(widen(scores)), x, key)


def _require_marginals(model: Model, wanted: str) -> Any:
    require_model(model)
    if not offers(model, Marginals):
        raise TypeError(
            f"{type(model).__name__} cannot sum over its outputs (it has no `marginals`), "
            f"so it gives no {wanted}"
        )
    return model
