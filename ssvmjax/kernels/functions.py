"""The built-in kernels. Shapes: N rows, M landmarks, D features."""

import dataclasses
from collections.abc import Callable
from typing import TypeAlias

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ssvmjax.core import features
from ssvmjax.utils import validation

Kernel: TypeAlias = Callable[[Float[Array, "N D"], Float[Array, "M D"]], Float[Array, "N M"]]


@dataclasses.dataclass(frozen=True)
class Polynomial:
    """The kernel that `polynomial` builds."""

    degree: int
    gamma: float
    coef0: float

    def __call__(self, a: Float[Array, "N D"], b: Float[Array, "M D"]) -> Float[Array, "N M"]:
        return self.from_products(features.linear(b, a), a, b)

    def from_products(self, products: Float[Array, "N M"], a: Array, b: Array) -> Array:
        """The kernel from the rows' inner products. `a` and `b` hold their non-zero values."""
        return (self.gamma * products + self.coef0) ** self.degree


@dataclasses.dataclass(frozen=True)
class RBF:
    """The kernel that `rbf` builds."""

    gamma: float

    def __call__(self, a: Float[Array, "N D"], b: Float[Array, "M D"]) -> Float[Array, "N M"]:
        centre = jnp.mean(b, axis=0, keepdims=True)  # far from 0, rounding would hide distances
        a, b = a - centre, b - centre
        return self.from_products(features.linear(b, a), a, b)

    def from_products(self, products: Float[Array, "N M"], a: Array, b: Array) -> Array:
        """The kernel from the rows' inner products. `a` and `b` hold their non-zero values."""
        squares = jnp.sum(a * a, axis=1)[:, None] + jnp.sum(b * b, axis=1)[None, :]
        return jnp.exp(-self.gamma * jnp.maximum(squares - 2 * products, 0))


# By the names that saved files know them by.
KERNELS = {"Polynomial": Polynomial, "RBF": RBF}


def is_built_in_kernel(kernel: Kernel) -> bool:
    """True for what `polynomial` and `rbf` build; false for a subclass."""
    return type(kernel) in KERNELS.values()


def polynomial(degree: int, *, gamma: float = 1.0, coef0: float = 1.0) -> Polynomial:
    """The polynomial kernel ``(gamma a.b + coef0) ** degree`` (Boser, Guyon and Vapnik 1992).

    Returns:
        A kernel for `nystrom`: a function from ``(N, D)`` and ``(M, D)`` rows to ``(N, M)`` values.

    >>> import jax.numpy as jnp, ssvmjax
    >>> ssvmjax.kernels.polynomial(2)(jnp.array([[1.0, 2.0]]), jnp.eye(2)).tolist()
    [[4.0, 9.0]]
    """
    return Polynomial(
        validation.integer("degree", degree),
        validation.number("gamma", gamma),
        validation.number("coef0", coef0, allow_zero=True),
    )


def rbf(gamma: float) -> RBF:
    """The Gaussian kernel ``exp(-gamma |a - b|^2)`` (Boser, Guyon and Vapnik 1992).

    Returns:
        A kernel for `nystrom`: a function from ``(N, D)`` and ``(M, D)`` rows to ``(N, M)`` values.

    >>> import jax.numpy as jnp, ssvmjax
    >>> round(ssvmjax.kernels.rbf(0.5)(jnp.zeros((1, 2)), jnp.ones((1, 2))).item(), 3)
    0.368
    """
    return RBF(validation.number("gamma", gamma))
