"""The choice of a decoder, for the models with a table of scores on each edge."""

from typing import Literal, TypeAlias, cast

from jax import Array
from jaxtyping import Float, Int

from ssvmjax.core.model import Exactness
from ssvmjax.structures.graph.max_product import max_product
from ssvmjax.structures.graph.relaxation import rounded_relaxation
from ssvmjax.structures.graph.tree import tree_max_product
from ssvmjax.utils.errors import Option

Decoder: TypeAlias = Literal["exact", "max_product", "lp"]

FOR_LOOPS = (
    Option("decoder", "'lp'", before="Use "),
    " (relaxed) or ",
    Option("decoder", "'max_product'"),
    " (approximate)",
)

_EXACTNESS: dict[str, Exactness] = {"exact": "exact", "max_product": "approximate", "lp": "relaxed"}


def checked_decoder(decoder: object) -> Decoder:
    """The `decoder` option, if it is a known one."""
    if not isinstance(decoder, str) or decoder not in _EXACTNESS:
        raise ValueError(f"decoder must be one of {list(_EXACTNESS)}, not {decoder!r}")
    return cast(Decoder, decoder)


class Pairwise:
    """A model with the fields `decoder` and `iterations`."""

    decoder: Decoder
    iterations: int

    @property
    def exactness(self) -> Exactness:
        return _EXACTNESS[self.decoder]

    def _run_decoder(
        self, unary: Float[Array, "N K"], edges: Int[Array, "E 2"], pairwise: Float[Array, "E K K"]
    ) -> Int[Array, " N"]:
        if self.decoder == "max_product":
            return max_product(unary, edges, pairwise, iterations=self.iterations)
        decode = rounded_relaxation if self.decoder == "lp" else tree_max_product
        return decode(unary, edges, pairwise)
