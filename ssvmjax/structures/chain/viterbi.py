"""The best path through a chain, and lists of good ones. Shapes: T positions, K labels."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from ssvmjax.structures.common.checks import Length, count_real
from ssvmjax.structures.common.lattice import (
    MOST_UNROLLED,
    Transitions,
    argmax,
    centre_scores,
    mask_scores,
    max_plus,
    safe_max,
    scan_positions,
)
from ssvmjax.utils import validation, xla
from ssvmjax.utils.user_mesh import on_any_mesh, vary_like

_Pair = tuple[Array, Array]


@on_any_mesh
def viterbi(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> Int[Array, " T"]:
    """The labels that maximise ``sum_t unary[t, y_t] + sum_t transitions[y_(t-1), y_t]``.

    This is the algorithm of Viterbi (1967), exact in ``O(T K^2)`` steps. A score of minus
    infinity forbids its part. Scores narrower than float32 are summed in float32.

    Args:
        unary: ``(T, K)`` scores of each label at each position.
        transitions: ``(K, K)`` scores, indexed by the previous label and then the next. Or
            ``(T-1, K, K)`` by position, where ``transitions[t]`` joins positions t and t + 1.
        length: how many positions are real: one integer from 0 to T. The rest are padding, which
            may hold any scores and gets label 0.
        allowed_labels: ``(T, K)`` booleans. A row with one true entry fixes that label.
        allowed_transitions: ``(K, K)`` booleans.

    Returns:
        ``(T,)`` labels. If no path is allowed, every real position gets -1.

    >>> import jax.numpy as jnp, ssvmjax
    >>> unary = jnp.array([[2.0, 0.0], [0.0, 1.0], [2.0, 0.0]])
    >>> ssvmjax.decoders.viterbi(unary, jnp.eye(2)).tolist()
    [0, 0, 0]
    """
    if jnp.ndim(unary) == 2 and len(unary) == 0:
        count_real(length, 0)
        return jnp.zeros(0, jnp.int32)
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    positions = jnp.arange(len(unary))
    last = count_real(length, len(unary)) - 1

    find_path = _walk_real_positions if xla.platform() == "cpu" else _find_in_few_launches
    path, top = find_path(_subtract_max(unary), transitions, last)
    return jnp.where(positions <= last, jnp.where(top > -jnp.inf, path, -1), 0)


def _walk_real_positions(unary: Array, transitions: Transitions, last: Array | int) -> _Pair:
    """The best path, and a score of it that is -inf if none is allowed. Padding costs no steps.

    Keeping the maxima, and taking one argmax a position on the way back, is several times faster
    on a CPU than keeping back-pointers.
    """
    count = xla.max_over_vmap(jnp.asarray(last + 1, jnp.int32))
    if transitions.ndim == 3:
        transitions = jnp.pad(transitions, ((0, 1), (0, 0), (0, 0)))

    def leaving(position: Array) -> Array:
        return transitions if transitions.ndim == 2 else xla.row(transitions, position)

    def forward(position: Array, carry: _Pair) -> _Pair:
        arriving, best = carry
        here = _subtract_max(arriving + xla.row(unary, position))
        return max_plus(here, leaving(position)), xla.set_row(best, position, here)

    def backward(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        position, label, path = carry
        onward = jnp.where(position < last, xla.row(leaving(position).T, label), 0)
        label = argmax(xla.row(best, position) + onward)
        return position - 1, label, xla.set_row(path, position, label)

    # The loops start from arrays that are computed. With many constants to fill in at once, XLA
    # would call in a second thread, which takes longer than a short chain does.
    rows = vary_like(unary, (transitions, count))
    _, best = jax.lax.fori_loop(0, count, forward, (jnp.zeros_like(rows[0]), rows))
    labels = (best[:, 0] > 0).astype(jnp.int32)  # zeros
    _, _, path = jax.lax.while_loop(lambda c: c[0] >= 0, backward, (count - 1, labels[0], labels))
    return path, best[last].max()


def _find_in_few_launches(unary: Array, transitions: Transitions, last: Array | int) -> _Pair:
    """The same for an accelerator: a launch for each position, and few for the whole way back."""

    def forward(arriving: Array, here: Array, onward: Array) -> _Pair:
        # Each maximum is subtracted a step late, which spares it a launch of its own.
        best = arriving + here
        top = max_plus(best, jnp.zeros_like(onward[:, :1]))
        return max_plus(best, onward) - jnp.where(top > -jnp.inf, top, 0), arriving

    best = unary + scan_positions(forward, jnp.zeros_like(unary[0]), unary, transitions)[1]
    if transitions.ndim == 3:
        transitions = jnp.pad(transitions, ((0, 1), (0, 0), (0, 0)))
    is_inner = jnp.arange(len(unary))[:, None, None] < last
    onward = jnp.where(is_inner, transitions.reshape(-1, *transitions.shape[-2:]), 0)
    pointers = jax.lax.argmax(best[:, :, None] + onward, 1, jnp.int32)

    def backward(label: Array, before: Array) -> _Pair:
        return (xla.row(before, label),) * 2

    start = jnp.zeros_like(pointers[0, 0])
    path = jax.lax.scan(backward, start, pointers, reverse=True, unroll=xla.unroll())[1]
    return path, best[last].max()


def _subtract_max(scores: Array) -> Array:
    """Scores less their maximum over labels, so that long or large sums keep their precision."""
    return scores - safe_max(scores, axis=-1)


@on_any_mesh
def k_best_viterbi(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    *,
    k: int,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> tuple[Int[Array, "k T"], Float[Array, " k"]]:
    """The `k` paths with the highest scores: exact, distinct, and best first.

    This is the parallel list Viterbi algorithm (Seshadri and Sundberg 1994). `k` is static. The
    score and the other arguments are those of `viterbi`.

    Returns:
        ``(k, T)`` labels and their ``(k,)`` scores. If fewer than `k` paths exist, each missing
        one has the score minus infinity and the label -1 at every real position.

    >>> import jax.numpy as jnp, ssvmjax
    >>> unary = jnp.array([[1.0, 2.0]])
    >>> paths, scores = ssvmjax.decoders.k_best_viterbi(unary, jnp.eye(2), k=3)
    >>> paths.tolist(), scores.tolist()
    ([[1], [0], [-1]], [2.0, 1.0, -inf])
    """
    k = validation.integer("k", k)
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    positions = jnp.arange(len(unary))
    last = count_real(length, len(unary)) - 1
    unary, transitions, lost = centre_scores(unary, transitions, positions <= last)

    # best[label, rank] is the score of the rank-th best path that ends here in that label.
    def forward(arriving: Array, here: Array, onward: Array) -> tuple[Array, _Pair]:
        best = arriving + here[:, None]
        shift = safe_max(best[:, 0], axis=0)[0]
        best -= shift
        return _k_max_plus(best, onward), (best, shift)

    # Different ranks go back to different places, even on a tie, so the paths are distinct.
    def backward(place: Array, at: _Pair, onward: Array) -> _Pair:
        position, best = at
        step = jnp.where(position < last, onward.T[place // k], 0)
        origin = _index_of_rank((best + step[:, None]).ravel(), place % k, k)
        place = jnp.where(position <= last, origin, place)
        return place, place // k

    def backtrack(rank: Array) -> Array:
        return scan_positions(backward, rank, (positions, best), transitions, reverse=True)[1]

    start = jnp.where(jnp.arange(k)[None, :] == 0, jnp.zeros_like(unary[0])[:, None], -jnp.inf)
    best, shifts = scan_positions(forward, start, unary, transitions)[1]
    offset = lost + jnp.sum(shifts, where=positions <= last)
    scores = jax.lax.top_k(best[last].ravel(), k)[0] + offset
    scores = jnp.where(last < 0, start[0], scores)  # a length of 0 has one path, the empty one
    # Adding zeros like the scores gives the carry their type on a mesh.
    paths = jax.vmap(backtrack)(jnp.arange(k, dtype=jnp.int32) + jnp.zeros_like(scores, jnp.int32))
    return _mark_missing(paths, scores, last), scores


def best_by_distance(
    unary: Float[Array, "T K"],
    transitions: Transitions,
    reference: Int[Array, " T"],
    *,
    length: Length = None,
    allowed_labels: Bool[Array, "T K"] | None = None,
    allowed_transitions: Bool[Array, "K K"] | None = None,
) -> Int[Array, "T+1 T"]:
    """The best path at each Hamming distance from `reference`, in O(T^2 K^2).

    A distance that no allowed path has gets the label -1 at every real position.
    """
    unary, transitions = mask_scores(unary, transitions, allowed_labels, allowed_transitions)
    size, n_labels = unary.shape
    if jnp.shape(reference) != (size,):
        raise ValueError(f"the labels have shape {jnp.shape(reference)}, but need shape {(size,)}")
    positions, distances = jnp.arange(size), jnp.arange(size + 1, dtype=jnp.int32)
    last = count_real(length, size) - 1
    wrong = jnp.asarray(reference)[:, None] != jnp.arange(n_labels)[None, :]
    unary, transitions, _ = centre_scores(unary, transitions, positions <= last)

    # best[distance, label] is the score of the best path that ends here in that label and is at
    # that distance from the reference so far.
    def forward(arriving: Array, at: _Pair, onward: Array) -> _Pair:
        here, is_wrong = at
        further = jnp.pad(arriving[:-1], ((1, 0), (0, 0)), constant_values=-jnp.inf)
        best = jnp.where(is_wrong[None, :], further, arriving) + here[None, :]
        best -= safe_max(best.ravel(), axis=0)[0]
        return jax.vmap(max_plus, (0, None))(best, onward), best

    def backward(carry: _Pair, at: tuple[Array, ...], onward: Array) -> tuple[_Pair, Array]:
        (distance, label), (position, best, is_wrong) = carry, at
        label = argmax(best[distance] + jnp.where(position < last, onward.T[label], 0))
        return (distance - (is_wrong[label] & (position <= last)), label), label

    def backtrack(distance: Array) -> Array:
        end = distance, jnp.zeros_like(distance)
        return scan_positions(backward, end, (positions, best, wrong), transitions, reverse=True)[1]

    start = jnp.where(distances[:, None] == 0, jnp.zeros_like(unary[:1]), -jnp.inf)
    _, best = scan_positions(forward, start, (unary, wrong), transitions)
    scores = best[last].max(axis=1)
    return _mark_missing(
        jax.vmap(backtrack)(distances + jnp.zeros_like(scores, jnp.int32)), scores, last
    )


def _k_max_plus(best: Float[Array, "K k"], transitions: Float[Array, "K K"]) -> Float[Array, "K k"]:
    """The k best scores of arriving at each label."""
    n_labels, k = best.shape
    if k != 2 or n_labels > MOST_UNROLLED:
        arriving = best[None, :, :] + transitions.T[:, :, None]
        return jax.lax.top_k(arriving.reshape(n_labels, -1), k)[0]

    # Training asks for two, which maxima and minima find much faster than a sort does.
    def merge(a: _Pair, b: _Pair) -> _Pair:
        runner_up = jax.lax.max(jax.lax.min(a[0], b[0]), jax.lax.max(a[1], b[1]))
        return jax.lax.max(a[0], b[0]), runner_up

    pairs = [(best[j, 0] + transitions[j], best[j, 1] + transitions[j]) for j in range(n_labels)]
    return jnp.stack(functools.reduce(merge, pairs), axis=1)


def _index_of_rank(scores: Array, rank: Array, k: int) -> Array:
    """Where the score of this rank, from 0 to ``k - 1``, stands; ties go by place."""
    if k != 2:
        return jax.lax.top_k(scores, k)[1][rank]
    beaten = (jnp.arange(len(scores)) == argmax(scores)) & (rank == 1)
    return argmax(jnp.where(beaten, -jnp.inf, scores))


def _mark_missing(paths: Array, scores: Array, last: Array | int) -> Array:
    """The paths with -1 for those that do not exist, and 0 on padding."""
    real = jnp.arange(paths.shape[1])[None, :] <= last
    return jnp.where(real, jnp.where(scores[:, None] > -jnp.inf, paths, -1), 0)
