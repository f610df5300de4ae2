"""Nystrom's method: features whose inner products are a kernel's values.

Shapes: N rows, M landmarks, D raw features, U of those in use, R mapped features.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import NDArray

from ssvmjax.core import features, ragged
from ssvmjax.core.features import Features, Matrix, Sparse
from ssvmjax.kernels.functions import RBF, Kernel, Polynomial, is_built_in_kernel
from ssvmjax.kernels.rows import JoinedRows, get_features, replace_features
from ssvmjax.utils import memory, trees, validation
from ssvmjax.utils.errors import InputError, in_example

_NOISE = 8  # an eigenvalue under this many epsilons of the largest is rounding error
_GRAM_COPIES = 6  # the kernel matrix on the host and the device, and the eigensolver's room
_BLOCK_ROWS, _BLOCK_VALUES = 256, 1 << 24  # the most that `transform` works on at once


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class FeatureMap:
    """The map ``phi(x) = kernel(x, landmarks) @ projection``, which `nystrom` builds.

    It is a pytree. `transform` maps a data set on the host. Calling it maps one input, or any
    array of rows, and is a pure JAX function.

    Attributes:
        kernel: the kernel.
        n_inputs: how many features a raw row has.
        landmarks: ``(M, n_inputs)`` the rows that an input is compared with.
        projection: ``(M, n_features)`` a matrix ``P`` that whitens their kernel matrix ``K``, so
            that ``P^T K P`` is the identity.
        columns: for sparse landmarks, the raw columns that they use; they then hold only those.
    """

    kernel: Kernel = dataclasses.field(metadata={"static": True})
    n_inputs: int = dataclasses.field(metadata={"static": True})
    landmarks: Float[Array, "M U"] = dataclasses.field(repr=False)
    projection: Float[Array, "M R"] = dataclasses.field(repr=False)
    columns: Int[Array, " U"] | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def from_landmarks(cls, landmarks: Float[Array, "M D"], kernel: Kernel) -> "FeatureMap":
        """`nystrom` as a pure JAX function of dense landmarks.

        There are always M features, of which some are zero if the kernel matrix is singular. If
        it is not symmetric and positive semi-definite, they are NaN.
        """
        landmarks = jnp.asarray(landmarks, trees.float_dtype(landmarks))
        projection = _whiten(_apply_kernel(kernel, landmarks, landmarks))
        return cls(kernel, landmarks.shape[1], landmarks, projection)

    @property
    def n_features(self) -> int:
        """How many features a mapped row has: the `n_features` to build a model with."""
        return self.projection.shape[1]

    def __call__(self, x: Any) -> Any:
        """``(..., n_inputs)`` rows as ``(..., n_features)``, alone or in `Tokens` or a `Graph`."""
        rows = get_features(x)
        if scipy.sparse.issparse(rows):
            raise TypeError("a SciPy matrix cannot enter a JAX function; use transform")
        if isinstance(rows, Sparse):
            indices = rows.indices if rows.columns is None else rows.columns[rows.indices]
            shape, rows = np.shape(indices), Sparse(indices, rows.values)
        else:
            shape, rows = np.shape(rows), jnp.asarray(rows)
            if shape[-1:] != (self.n_inputs,):
                raise ValueError(f"the features have shape {shape}, not (..., {self.n_inputs})")
        values = self.compare(jax.tree.map(lambda v: jnp.reshape(v, (-1, shape[-1])), rows))
        mapped = jnp.matmul(values, self.projection, precision="highest")
        return replace_features(x, mapped.reshape(*shape[:-1], self.n_features))

    def transform(self, xs: Any) -> Any:
        """Inputs as `ssvmjax.fit` takes them, with ``phi(row)`` in place of each row of features.

        Returns:
            A dense table for a table. Else a list with each input's dense rows, in the `Tokens` or
            `Graph` that they came in.
        """
        rows = JoinedRows.join(xs, self.n_inputs)
        mapped = self._run_in_blocks(self, rows.table, self.n_features)
        if found := validation.first_unusable(mapped, mapped.dtype):
            raise _describe_overflow(rows.find_example(found[0][0]), mapped.dtype)
        return rows.split(mapped)

    def compare(self, rows: Features) -> Float[Array, "N M"]:
        """The kernel's value for each of ``(N, n_inputs)`` rows and each landmark."""
        if self.columns is not None:
            return _compare_at_columns(self.kernel, rows, self.landmarks, self.columns)  # type: ignore[no-any-return]
        if isinstance(rows, Sparse):
            zeros = jnp.zeros((len(rows.values), self.n_inputs), rows.values.dtype)
            rows = zeros.at[jnp.arange(len(zeros))[:, None], rows.indices].add(rows.values)
        rows = rows.astype(trees.float_dtype((rows, self.landmarks)))
        return _apply_kernel(self.kernel, rows, self.landmarks)

    def _run_in_blocks(
        self, function: Callable[[Any], Array], table: Matrix, width: int
    ) -> NDArray[Any]:
        """`function` of a table's rows, which it gets in blocks of a few shapes."""
        size, dtype = table.shape[0], trees.float_dtype((table.dtype.type(), self.landmarks))
        memory.require(
            size * width * dtype.itemsize,
            memory.host_bytes(),
            f"Mapping {size:,} rows to {width:,} features",
            "Use fewer landmarks or fewer examples.",
        )
        is_sparse, values_in_row = scipy.sparse.issparse(table), self.n_inputs
        if is_sparse and self.columns is not None:
            values_in_row = len(self.landmarks) * np.diff(table.indptr).max(initial=1)
        step = _round_up(min(size, _BLOCK_ROWS, _BLOCK_VALUES // values_in_row))
        result = np.empty((size, width), dtype)
        for start in range(0, size, step):
            block = table[np.minimum(np.arange(start, start + step), size - 1)]
            values = function(_pad_sparse(block) if is_sparse else jnp.asarray(block))
            result[start : start + step] = np.asarray(values)[: size - start]
        return result


def nystrom(
    xs: Any, kernel: Kernel, *, n_landmarks: int | None = 1000, seed: int = 0
) -> FeatureMap:
    """Features with ``phi(a) . phi(b) = k(a, Z) pinv(k(Z, Z)) k(Z, b)``, for landmarks ``Z``.

    This is the approximation of Williams and Seeger (2001). It equals ``k(a, b)`` whenever ``b`` is
    a landmark. So if every training row is one, a linear model on these features is the kernel
    machine, up to rounding.

    Args:
        xs: training inputs, as `ssvmjax.fit` takes them. Their rows, dense or SciPy sparse, may be
            the examples of a table, the tokens of sequences or the nodes of graphs.
        kernel: `polynomial`, `rbf`, or your own positive semi-definite function from dense
            ``(N, D)`` and ``(M, D)`` rows to ``(N, M)`` values.
        n_landmarks: how many rows to draw at random, at most. None takes them all.
        seed: seeds that draw.

    Returns:
        A `FeatureMap`. Its `n_features` is the rank of ``k(Z, Z)``.

    >>> import numpy as np, ssvmjax
    >>> xs = np.array([[1.0], [2.0]])
    >>> phi = ssvmjax.kernels.nystrom(xs, ssvmjax.kernels.polynomial(2)).transform(xs)
    >>> (phi @ phi.T).round().tolist()
    [[4.0, 9.0], [9.0, 25.0]]
    """
    if not callable(kernel) or isinstance(kernel, type):
        raise TypeError(f"kernel must be a function, such as kernels.rbf(0.1), not {kernel!r}")
    rng = np.random.default_rng(validation.integer("seed", seed, least=0))
    rows = JoinedRows.join(xs)
    size = rows.table.shape[0]
    if 0 in rows.table.shape:
        raise ValueError(f"the examples hold {size} rows of {rows.table.shape[1]} features")
    count = size if n_landmarks is None else validation.integer("n_landmarks", n_landmarks)
    chosen = np.sort(rng.choice(size, min(count, size), replace=False))
    landmarks = rows.table[chosen]

    unfinished = _store_landmarks(landmarks, kernel)
    gram = unfinished._run_in_blocks(unfinished.compare, landmarks, len(chosen))
    if found := validation.first_unusable(gram, gram.dtype):
        raise _describe_overflow(rows.find_example(chosen[found[0][0]]), gram.dtype)
    projection = np.asarray(_whiten(gram))
    if np.isnan(projection).any():
        raise ValueError(
            "the kernel matrix of the landmarks is not symmetric and positive semi-definite. "
            f"Either the function is no kernel, or it loses its precision in {gram.dtype} at "
            "these features; if so, standardise them"
        )
    if not projection.any():
        raise ValueError("the kernel is 0 for every two landmarks, so it gives no features")
    return dataclasses.replace(
        unfinished, projection=jnp.asarray(projection[:, projection.any(axis=0)])
    )


def _store_landmarks(landmarks: Matrix, kernel: Kernel) -> FeatureMap:
    """A map that lacks only its projection, if there is room to finish it."""
    (count, n_inputs), columns = landmarks.shape, None
    is_sparse = scipy.sparse.issparse(landmarks)
    if is_sparse and is_built_in_kernel(kernel):
        columns = np.union1d(landmarks.indices, [0]).astype(np.int32)  # never none at all
        landmarks = landmarks[:, columns]
    memory.require(
        count * (_GRAM_COPIES * count + 2 * landmarks.shape[1]) * landmarks.dtype.itemsize,
        memory.device_bytes(),
        f"{count:,} landmarks with {landmarks.shape[1]:,} features, and their kernel matrix,",
        "Lower n_landmarks.",
    )
    dense = landmarks.toarray() if is_sparse else landmarks
    return FeatureMap(kernel, n_inputs, *jax.device_put((dense, np.zeros((count, 0)), columns)))


@jax.jit
def _whiten(gram: Float[Array, "M M"]) -> Float[Array, "M M"]:
    """``P`` with ``gram P P^T gram = gram``; NaN unless `gram` is positive semi-definite."""
    # At unit length, one large landmark cannot make the others pass for its rounding error.
    squares = jnp.abs(jnp.diagonal(gram))
    shrink = jax.lax.rsqrt(jnp.where(squares > jnp.finfo(gram.dtype).tiny, squares, 1))[:, None]
    gram = gram * shrink * shrink.T
    values, vectors = jnp.linalg.eigh(gram)
    eps, largest = jnp.finfo(gram.dtype).eps, jnp.abs(values).max()
    is_kept = values > _NOISE * eps * largest
    scales = jnp.where(is_kept, jax.lax.rsqrt(jnp.where(is_kept, values, 1)), 0)
    is_valid = values[0] >= -jnp.sqrt(eps) * largest
    is_valid &= jnp.abs(gram - gram.T).max() <= jnp.sqrt(eps) * largest
    return jnp.where(is_valid, shrink * vectors * scales[None, :], jnp.nan)


@trees.full_precision
def _apply_kernel(
    kernel: Kernel, rows: Float[Array, "N D"], landmarks: Float[Array, "M D"]
) -> Float[Array, "N M"]:
    try:
        values = kernel(rows, landmarks)
    except (TypeError, ValueError):
        if isinstance(rows, jax.core.Tracer) or isinstance(landmarks, jax.core.Tracer):
            raise
        # A kernel in NumPy or Cython may need arrays that it can write to.
        values = kernel(np.array(rows), np.array(landmarks))  # type: ignore[arg-type]
    values = jnp.asarray(values, rows.dtype)
    if values.shape != (len(rows), len(landmarks)):
        raise ValueError(
            f"for rows of shapes {rows.shape} and {landmarks.shape}, the kernel gave shape "
            f"{values.shape}, but must give a value for each pair: {(len(rows), len(landmarks))}"
        )
    return values


@functools.partial(jax.jit, static_argnums=0)
def _compare_at_columns(
    kernel: Polynomial | RBF,
    rows: Features,
    landmarks: Float[Array, "M U"],
    columns: Int[Array, " U"],
) -> Float[Array, "N M"]:
    """A built-in kernel, for landmarks that are zero outside their sorted `columns`."""
    if not isinstance(rows, Sparse):
        return kernel.from_products(features.linear(landmarks, rows[:, columns]), rows, landmarks)
    places = jnp.minimum(jnp.searchsorted(columns, rows.indices), len(columns) - 1)
    shared = Sparse(places, jnp.where(columns[places] == rows.indices, rows.values, 0))
    return kernel.from_products(features.linear(landmarks, shared), rows.values, landmarks)


def _pad_sparse(block: Matrix) -> Sparse:
    """A CSR matrix as padded rows, whose width is a power of two."""
    block.sum_duplicates()
    rows = ragged.sparse_rows(block, local=False)
    width = rows.values.shape[1]
    padding = (0, 0), (0, _round_up(width) - width)
    return Sparse(np.pad(rows.indices, padding), np.pad(rows.values, padding))


def _round_up(size: int) -> int:
    return 1 << max(int(size) - 1, 0).bit_length()


def _describe_overflow(example: int, dtype: np.dtype[Any]) -> InputError:
    return InputError(
        in_example(example),
        f"the kernel is not finite at its features, in {dtype}. If it overflows, scale them down",
    )
