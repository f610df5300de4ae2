"""The second-order chain: a chain with a score for each three labels in a row.

Shapes: T positions, K labels.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import ArrayLike, NDArray

from ssvmjax.core.model import Input, Loss, Params, Parts, Scores
from ssvmjax.core.ragged import Inputs, Outputs, RaggedExamples
from ssvmjax.structures.base import FeatureModel, static_model
from ssvmjax.structures.chain.model import Chain, Tokens, as_tokens, chain
from ssvmjax.structures.common.checks import require_memory
from ssvmjax.structures.second_order.decoders import second_order_marginals, second_order_viterbi


@static_model
class SecondOrderChain(FeatureModel):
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
    def n_features(self) -> int:
        return self.first_order.n_features

    def init(self) -> Params:
        return self.first_order.init() | {"triples": jnp.zeros((self.n_labels,) * 3)}

    def scores(self, params: Params, x: Input) -> Scores:
        return self.first_order.scores(params, x) | {"triples": params["triples"]}

    def parts(self, x: Input, y: Int[Array, " T"]) -> Parts:
        parts, y = self.first_order.parts(x, y), jnp.asarray(y, jnp.int32)
        counts = parts["unary"].sum(axis=1)  # 1 at a real position, and 0 on padding
        triples = jnp.zeros((self.n_labels,) * 3, counts.dtype)
        return parts | {"triples": triples.at[y[:-2], y[1:-1], y[2:]].add(counts[2:], mode="clip")}

    def loss(self, x: Input, y_true: Int[Array, " T"], y: Int[Array, " T"]) -> Loss:
        return self.first_order.loss(x, y_true, y)

    def costs(self, x: Input, y_true: Int[Array, " T"]) -> tuple[Parts, Loss]:
        costs, constant = self.first_order.costs(x, y_true)
        return costs | {"triples": jnp.zeros((self.n_labels,) * 3, constant.dtype)}, constant

    def decode(self, scores: Scores, x: Input) -> Int[Array, " T"]:
        return second_order_viterbi(**self._decoder_arguments(scores, x))

    def marginals(self, scores: Scores, x: Input) -> tuple[Float[Array, ""], Parts]:
        log_partition, *expected = second_order_marginals(**self._decoder_arguments(scores, x))
        return log_partition, dict(zip(("unary", "transitions", "triples"), expected, strict=True))

    def check_example(
        self, x: Input, y: ArrayLike | None
    ) -> tuple[Tokens, NDArray[np.int32] | None]:
        return self.first_order.check_example(x, y)

    def prepare_all(self, xs: Inputs, ys: Outputs | None) -> list[RaggedExamples]:
        return self.first_order.prepare_all(xs, ys)

    def _decoder_arguments(self, scores: Scores, x: Input) -> dict[str, Any]:
        return self.first_order._decoder_arguments(scores, x) | {"triples": scores["triples"]}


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
