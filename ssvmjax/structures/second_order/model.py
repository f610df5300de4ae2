"""The second-order chain: a chain with a score for each three labels in a row.

Shapes: T positions, K labels.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core.model import Input, Params, Scores
from ssvmjax.core.ragged import Inputs, Outputs, RaggedExamples
from ssvmjax.structures.base import FeatureModel, ProbabilisticModel, static_model
from ssvmjax.structures.chain.model import Chain, Tokens, as_tokens, chain
from ssvmjax.structures.common.checks import require_memory
from ssvmjax.structures.second_order.structure import SecondOrderPaths


@static_model
class SecondOrderChain(FeatureModel, ProbabilisticModel):
    """The model that `second_order_chain` builds. Its inputs and its loss are `first_order`'s.

    Scores and parts are ``{"unary": (T, K), "transitions": (K, K), "triples": (K, K, K)}``.
    """

    first_order: Chain

    axes = Chain.axes
    as_input = staticmethod(as_tokens)
    no_output = Chain.no_output

    @property
    def n_labels(self) -> int:
        return self.first_order.n_labels

    @property
    def n_features(self) -> int:  # type: ignore[override]
        return self.first_order.n_features

    def init(self) -> Params:
        return self.first_order.init() | {"triples": jnp.zeros((self.n_labels,) * 3)}

    def scores(self, params: Params, x: Input) -> Scores:
        return self.first_order.scores(params, x) | {"triples": params["triples"]}

    def make_structure(self, x: Input) -> SecondOrderPaths:
        return SecondOrderPaths(**vars(self.first_order.make_structure(x)))

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Tokens, NDArray[np.int32] | None]:
        return self.first_order.check_example(x, y)

    def prepare_all(self, xs: Inputs, ys: Outputs | None) -> list[RaggedExamples]:
        return self.first_order.prepare_all(xs, ys)


def second_order_chain(n_labels: int, n_features: int, **options: Any) -> SecondOrderChain:
    """A chain in which a label depends on the two before it, decoded in ``O(T K^3)`` steps.

    Inputs, outputs and the loss are those of `chain`. So are the parameters, with one more:
    ``"triples"`` ``(labels, labels, labels)``.

    ``score(y)`` is the chain's plus ``sum_t triples[y_(t-2), y_(t-1), y_t]``: the hidden Markov SVM
    of Altun, Tsochantaridis and Hofmann (2003), with transitions of order two.

    Args:
        n_labels: how many labels there are. The default solver keeps ``n_labels ** 3`` numbers
            for each training example.
        n_features: how many features each position has.
        **options: the keyword arguments of `chain`.

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> model = ssvmjax.models.second_order_chain(n_labels=2, n_features=5)
    >>> np.argwhere(model.parts(None, np.array([0, 1, 1, 0]))["triples"]).tolist()
    [[0, 1, 1], [1, 1, 0]]
    """
    model = SecondOrderChain(chain(n_labels, n_features, **options))
    what = f"The triples of {model.n_labels:,} labels"
    require_memory(4 * model.n_labels**3, what, "Use ssvmjax.models.chain.")
    return model
