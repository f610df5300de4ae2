"""A chain's decoders on the host, for one sentence. Shapes: T positions, K labels.

Those of `ssvmjax.decoders` are their reference, but compile for each length, which a server would
feel as a stall. Scores are finite, or minus infinity at what is forbidden.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[Any]

NO_LABELLING = "the fixed labels and the forbidden transitions leave no labelling"


def viterbi(unary: Scores, transitions: Scores) -> list[int]:
    """The path with the highest score, from ``(T, K)`` and ``(K, K)`` scores."""
    best, steps = unary.astype(float), transitions.astype(float)
    for t in range(1, len(best)):
        best[t] += (best[t - 1, :, None] + steps).max(axis=0)
    if best[-1].max() == -np.inf:
        raise ValueError(NO_LABELLING)
    path = [int(best[-1].argmax())]
    for before in best[-2::-1]:
        path.append(int((before + steps[:, path[-1]]).argmax()))
    return path[::-1]


def n_best(unary: Scores, transitions: Scores, n: int) -> list[tuple[list[int], float]]:
    """The `n` best paths, or as many as there are, each with its probability."""
    log_partition = _logsumexp(_forward(unary, transitions)[-1])
    # best[label, rank] is the score of the rank-th best path that ends here in that label.
    best, origins = unary[0, :, None].astype(float), []
    for here in unary[1:]:
        arriving = (best[None, :, :] + transitions.T[:, :, None]).reshape(len(here), -1)
        order = np.argsort(-arriving, axis=1, kind="stable")[:, :n]
        origins.append(np.divmod(order, best.shape[1]))
        best = np.take_along_axis(arriving, order, axis=1) + here[:, None]
    ends = np.argsort(-best, axis=None, kind="stable")[: min(n, np.isfinite(best).sum())]
    labels, ranks = np.divmod(ends, best.shape[1])
    backwards = [labels]
    for previous_labels, previous_ranks in reversed(origins):
        labels, ranks = previous_labels[labels, ranks], previous_ranks[labels, ranks]
        backwards.append(labels)
    probabilities = np.exp(best.ravel()[ends] - log_partition).clip(max=1)
    return list(zip(np.array(backwards[::-1]).T.tolist(), probabilities.tolist(), strict=True))


def marginals(unary: Scores, transitions: Scores) -> NDArray[np.float64]:
    """The ``(T, K)`` probability of each label at each position."""
    forward = _forward(unary, transitions)
    backward = np.zeros_like(forward)
    for t in range(len(unary) - 1, 0, -1):
        backward[t - 1] = _logsumexp((backward[t] + unary[t])[:, None] + transitions.T)
    through = forward + backward
    probabilities: NDArray[np.float64] = np.exp(through - _logsumexp(through.T)[:, None])
    return probabilities


def softmax(scores: Scores, temperature: float) -> NDArray[np.float64]:
    """The probability of each label for each of a classifier's examples, from their scores."""
    leads = (scores - scores.max(axis=1, keepdims=True)).astype(float) / temperature
    probabilities: NDArray[np.float64] = np.exp(leads - _logsumexp(leads.T)[:, None])
    return probabilities


def _forward(unary: Scores, transitions: Scores) -> NDArray[np.float64]:
    """The log of the summed ``exp(score)`` of the paths that end at each position and label."""
    sums = unary.astype(float)
    for t in range(1, len(sums)):
        sums[t] += _logsumexp(sums[t - 1, :, None] + transitions)
    if sums[-1].max() == -np.inf:
        raise ValueError(NO_LABELLING)
    return sums


def _logsumexp(scores: Scores) -> Scores:
    """Over the first axis. SciPy's own takes ten times as long on so few numbers."""
    top = np.maximum(scores.max(axis=0), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        total: Scores = np.log(np.exp(scores - top).sum(axis=0)) + top
    return total
