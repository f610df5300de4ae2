"""A model from a user's dynamic program and a linear function that scores its parts."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool

from ssvmjax.core.axes import Axes, Names, Shape
from ssvmjax.core.latent import Latent, LatentModel
from ssvmjax.core.model import Input, Loss, Output, Params, Parts, Scores, zero_params
from ssvmjax.structures.base import ProbabilisticModel, static
from ssvmjax.structures.custom.constructor import read_shapes
from ssvmjax.structures.custom.padded import Masked
from ssvmjax.structures.programs.derivations import Derivations, PartlyKnown
from ssvmjax.structures.programs.layout import Layout
from ssvmjax.structures.programs.program import DynamicProgram, get_layout, make_outputs
from ssvmjax.utils import trees, validation
from ssvmjax.utils.compiling import host_jit
from ssvmjax.utils.trees import Tree

_SHORTEST_AXIS = 16  # on which a true output is tested, so that few sizes are compiled


@static
class ProgramModel(ProbabilisticModel):
    """The model that `from_program` builds."""

    program: DynamicProgram
    structure: Any
    shapes: tuple[Shape, ...]
    score_function: Callable[[Params, Input], Scores]
    input_layout: Layout
    allowed_function: Callable[[Input], Tree] | None

    @property
    def axes(self) -> Axes:
        """The axes of a prepared example, whose input is `Masked`."""
        real = {name: name for name in self.input_layout.names}
        return Axes(
            {"x": self.input_layout.strings, "real": real}, get_layout(self.program).strings
        )

    def init(self) -> Params:
        return self.structure.unflatten([jnp.zeros(shape) for shape in self.shapes])

    def scores(self, params: Params, x: Input) -> Scores:
        scores = self.score_function(params, self._mask(x).x)
        return get_layout(self.program).as_arrays("scores", scores, lambda _, v: jnp.asarray(v))

    def make_structure(self, x: Input) -> Derivations:
        x, real = self._mask(x)
        lengths = {name: real[name].sum(dtype=np.int32) for name in get_layout(self.program).names}
        allowed = None if self.allowed_function is None else self.allowed_function(x)
        is_latent = isinstance(self, LatentModel)
        return make_outputs(self.program, lengths, latent=is_latent, allowed=allowed)

    def k_best(self, scores: Scores, x: Input, k: int) -> tuple[Output, Bool[Array, " k"]]:
        return self.make_structure(x).k_best(scores, k)

    def prepare(self, x: Input, y: Output) -> tuple[Masked, Output]:
        masked = self._mask(self.input_layout.as_arrays("x", x, validation.real_array))
        sizes = {name: len(real) for name, real in masked.real.items()}
        if empty := [name for name, size in sizes.items() if not size]:
            raise ValueError(f"the axis {empty[0]} of x is empty")
        layout, scores = get_layout(self.program), _score_zeros.eval_shape(self, masked)
        for name, size in layout.measure("scores", scores).items():
            if size != sizes[name]:
                raise ValueError(f"the axis {name} is {size} in the scores, but {sizes[name]} in x")
        if self.allowed_function is not None:
            _require_like_scores(_find_allowed.eval_shape(self, masked), scores)
        return masked, None if y is None else self._check_truth(masked, y, scores)

    def unpad(self, x: Masked, y: Output) -> Output:
        if (jax.tree.leaves(y)[-1] < 0).any():  # not the first, which may be a partial truth
            raise ValueError("the program has no output for this input")
        return self.axes.cut(y, {name: len(real) for name, real in x.real.items()})

    def _mask(self, x: Input) -> Masked:
        if isinstance(x, Masked):
            return x
        sizes = self.input_layout.measure("x", x)
        return Masked(x, {name: np.ones(size, bool) for name, size in sizes.items()})

    def _check_truth(self, x: Masked, y: Output, scores: Scores) -> Output:
        layout = get_layout(self.program)
        y = layout.as_arrays("y", y, validation.real_array)
        found, wanted = (jax.tree.map(np.shape, tree) for tree in (y, scores))
        if found != wanted:
            raise ValueError(f"y has shape {found}, but needs that of the scores, {wanted}")
        if not all(np.isfinite(v).all() and (v == np.round(v)).all() for v in jax.tree.leaves(y)):
            raise ValueError("y must hold whole numbers, which say how often each part is used")
        is_latent = isinstance(self, LatentModel)
        for fault in make_outputs(self.program, {}, latent=is_latent).find_strays(y, "y"):
            fault.raise_if_known(y)
        y = jax.tree.map(lambda used: used.astype(np.int32), y)
        sizes = {n: max(_SHORTEST_AXIS, 1 << (len(v) - 1).bit_length()) for n, v in x.real.items()}
        real = {name: np.arange(size) < len(x.real[name]) for name, size in sizes.items()}
        padded = Masked(self.input_layout.pad(x.x, sizes), real), layout.pad(y, sizes)
        if not _is_possible(self, *padded):
            raise ValueError("no output of the program agrees with y")
        return y


@static
class LatentProgramModel(ProgramModel, LatentModel):
    """The same with a truth that fixes only some parts. Both `y` and `h` are the whole output."""

    @property
    def axes(self) -> Axes:
        """The axes of a prepared example, whose decoded output is a pair."""
        plain = super().axes
        return dataclasses.replace(plain, decoded=(plain.y, plain.y))

    def parts(self, x: Input, y: Output) -> Parts:
        return super().parts(x, y[1])

    def loss(self, x: Input, y_true: Output, y: Output) -> Loss:
        return super().loss(x, y_true, y[1])

    def decode(self, scores: Scores, x: Input) -> Output:
        return (super().decode(scores, x),) * 2

    def sample(self, scores: Scores, x: Input, key: Array) -> Output:
        return (super().sample(scores, x, key),) * 2

    def k_best(self, scores: Scores, x: Input, k: int) -> tuple[Output, Bool[Array, " k"]]:
        outputs, exists = super().k_best(scores, x, k)
        return (outputs, outputs), exists

    def complete(self, scores: Scores, x: Input, y_true: Output) -> Latent:
        outputs = self.make_structure(x)
        assert isinstance(outputs, PartlyKnown)
        return outputs.complete(scores, outputs.screen_truth(y_true)[0])


def _require_like_scores(allowed: Tree, scores: Scores) -> None:
    """One boolean may stand for a whole array."""
    pairs = zip(jax.tree.leaves(allowed), jax.tree.leaves(scores), strict=False)
    is_alike = jax.tree.structure(allowed) == jax.tree.structure(scores)  # type: ignore[operator]
    if not is_alike or any(own.shape not in ((), other.shape) for own, other in pairs):
        found, wanted = (jax.tree.map(np.shape, tree) for tree in (allowed, scores))
        raise ValueError(f"allowed returned shape {found}, but the scores have shape {wanted}")


@host_jit
def _find_allowed(model: ProgramModel, x: Masked) -> Tree:
    return model.make_structure(x).allowed


@host_jit
def _score_zeros(model: ProgramModel, x: Masked) -> Scores:
    return model.scores(zero_params(model, trees.float_dtype(x)), x)


@host_jit
def _is_possible(model: ProgramModel, x: Masked, y: Output) -> Bool[Array, ""]:
    outputs = model.make_structure(x)
    return outputs.is_possible(outputs.screen_truth(y)[0])


def from_program(
    program: DynamicProgram,
    *,
    params_shape: int | Sequence[int] | Mapping[str, int | Sequence[int]],
    scores: Callable[[Params, Input], Scores],
    axes: Names,
    allowed: Callable[[Input], Tree] | None = None,
    latent: bool = False,
) -> ProgramModel:
    """A model whose outputs, loss and decoders are those of a `DynamicProgram`.

    An input is an array, or a tuple or a dict of arrays. An output is the program's: integers like
    the scores, which say how often it uses each part. Examples may differ in size. Besides the
    hinge, it trains with the surrogates ``"crf"``, ``"softmax_margin"`` and ``"zero_one"``.

    ``score(y) = <scores(params, x), y>`` (Taskar, Guestrin and Koller 2003).

    Args:
        program: the structure.
        params_shape: the shape of the parameters, or a dict of shapes.
        scores: ``(params, x) -> scores``, in JAX and linear in `params`. It sees `x` padded with
            zeros, and what it gives for the padding must only be finite.
        axes: the axes of `x`, such as ``"T _"``, with the names that the program gives to those of
            the scores.
        allowed: ``x -> booleans`` like the scores, false at the parts that an input forbids.
        latent: let a true output fix only some parts: 1 for a part that is used, 0 for one that is
            not, and -1 for one that is unknown. The loss counts only the known parts, and training
            is by the concave-convex procedure (Yu and Joachims 2009).

    Returns:
        A `Model`, for `ssvmjax.fit`.

    >>> import numpy as np, ssvmjax
    >>> one = ssvmjax.DynamicProgram(lambda ring, scores, length: ring.sum(scores), axes="N")
    >>> model = ssvmjax.models.from_program(
    ...     one, params_shape=2, scores=lambda w, x: x @ w, axes="N _"
    ... )
    >>> ssvmjax.predict(model, np.array([0.0, 1.0]), [np.eye(3, 2)])[0].tolist()
    [0, 1, 0]
    """
    if not callable(scores):
        raise TypeError(f"scores must be a function, not {scores!r}")
    if allowed is not None and not callable(allowed):
        raise TypeError(f"allowed must be a function or None, not {allowed!r}")
    layout = Layout.read(axes)
    if unknown := sorted(set(get_layout(program).names) - set(layout.names)):
        raise ValueError(f"the program has the axis {unknown[0]!r}, but axes gives x no such axis")
    structure, shapes = read_shapes(params_shape, is_sparse=False)
    kind = LatentProgramModel if latent else ProgramModel
    return kind(program, structure, shapes, scores, layout, allowed)
