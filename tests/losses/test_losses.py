"""Each loss against enumeration and finite differences, with masks, and on faulty input."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from ssvmjax import losses

T, K, L, BATCH = 4, 3, 3, (2, 8)
# All sixteen masks: full, empty, padded on either side, and with holes.
MASKS = np.array(list(itertools.product([True, False], repeat=T))).reshape(*BATCH, T)
MISSED, WRONG = 1.5, 0.25


def hinge(scores, costs, is_true):
    return np.max(scores + costs) - np.max(scores[is_true])


def crf(scores, costs, is_true):
    return logsumexp(scores) - logsumexp(scores[is_true])


# Each function below lists one example's outputs: the score, the cost, and whether it is true.
def chain_outputs(unary, transitions, labels, mask, triples=None):
    at = np.flatnonzero(mask)
    steps = np.broadcast_to(transitions, (T - 1, K, K))[at[1:] - 1]  # into the later position
    for y in itertools.product(range(K), repeat=len(at)):
        score = sum(unary[t, k] for t, k in zip(at, y, strict=True))
        score += sum(step[pair] for step, pair in zip(steps, itertools.pairwise(y), strict=True))
        if triples is not None:
            score += sum(triples[y[t - 3 : t]] for t in range(3, len(y) + 1))
        errors = sum(not is_candidate(labels[t], k) for t, k in zip(at, y, strict=True))
        yield score, errors, errors == 0


def is_candidate(label, k):
    return label[k] if label.ndim else label in (k, -1)


@functools.cache
def segmentations(at):
    """Each way to cut the positions `at` into rows (start, stop, label)."""
    if not at:
        return [()]
    return [
        ((at[0], last + 1, k), *rest)
        for n, last in enumerate(at)
        if last - at[0] < L
        for k in range(K)
        for rest in segmentations(at[n + 1 :])
    ]


def segment_outputs(segments, transitions, labels, mask):
    def tags(rows):
        return {
            (t, k, t == start) for start, stop, k in rows for t in range(start, stop) if mask[t]
        }

    truth = tags(labels.tolist())
    for rows in segmentations(tuple(np.flatnonzero(mask).tolist())):
        score = sum(segments[start, stop - start - 1, k] for start, stop, k in rows)
        score += sum(transitions[a[2], b[2]] for a, b in itertools.pairwise(rows))
        yield score, len(tags(rows) - truth), tags(rows) == truth


@functools.cache
def parses(words, projective, single_root):
    """Each tree, as a dict from a word to its head."""

    def ancestors(tree, word):
        return list(itertools.accumulate(range(T), lambda m, _: tree.get(m, 0), initial=word))

    def is_allowed(tree):
        under_arcs = [(h, w) for m, h in tree.items() for w in words if min(h, m) < w < max(h, m)]
        return (
            all(0 in ancestors(tree, word) for word in words)
            and (not single_root or list(tree.values()).count(0) <= 1)
            and (not projective or all(h in ancestors(tree, w) for h, w in under_arcs))
        )

    choices = itertools.product((0, *words), repeat=len(words))
    return list(filter(is_allowed, (dict(zip(words, heads, strict=True)) for heads in choices)))


def words_of(mask):
    return tuple(m for m in range(1, T) if mask[m])


def tree_outputs(scores, labels, mask, **rules):
    for tree in parses(words_of(mask), **rules):
        errors = sum(labels[m] != h for m, h in tree.items())
        yield sum(scores[h, m] for m, h in tree.items()), errors, errors == 0


def class_outputs(scores, labels, mask):
    return [(scores[k], k != labels, k == labels) for k in range(K)] if mask else [(0, 0, True)]


def matching_outputs(scores, labels, row_mask, column_mask):
    rows = np.flatnonzero(row_mask)
    truth = {(i, labels[i]) for i in rows if labels[i] >= 0}
    for y in itertools.product([-1, *np.flatnonzero(column_mask)], repeat=len(rows)):
        links = {(i, j) for i, j in zip(rows, y, strict=True) if j >= 0}
        if len({j for _, j in links}) == len(links):
            cost = MISSED * len(truth - links) + WRONG * len(links - truth)
            yield sum(scores[link] for link in links), cost, links == truth


@functools.cache
def forests(mentions):
    found = []
    for size in range(max(len(mentions), 1)):
        for links in itertools.combinations(itertools.combinations(mentions, 2), size):
            graph = np.zeros((T, T))
            for link in links:
                graph[link] = 1
            if connected_components(graph, directed=False)[0] == T - size:
                found.append(links)
    return found


def forest_outputs(scores, labels, mask):
    needed = mask.sum() - len(set(labels[mask]))
    for links in forests(tuple(np.flatnonzero(mask))):
        right = sum(labels[i] == labels[j] for i, j in links)
        cost = needed - right + WRONG * (len(links) - right)
        yield sum(scores[link] for link in links), cost, needed == right == len(links)


def draw(rng, shape, real, forbiddable):
    """Scores with NaN and both infinities where nothing is real, and some forbidden parts."""
    scores = np.where(forbiddable & (rng.random(shape) < 0.2), -np.inf, rng.normal(size=shape))
    return np.where(real, scores, rng.choice([np.nan, np.inf, -np.inf], shape))


# Each function below gives a batch: the scores, and the other arguments.
def chains(rng, by_position):
    labels = rng.integers(K - 1, size=MASKS.shape)
    unary = draw(rng, (*BATCH, T, K), MASKS[..., None], labels[..., None] != np.arange(K))
    steps = draw(rng, (K, K), True, False)
    if by_position:
        is_used = MASKS[..., 1:] & (MASKS.cumsum(-1)[..., :-1] > 0)
        steps = draw(rng, (*BATCH, T - 1, K, K), is_used[..., None, None], False)
    steps[..., 0, K - 1] = -np.inf
    others = {"labels": np.where(MASKS, labels, -100), "mask": MASKS}
    return {"unary": unary, "transitions": steps}, others


def second_order(rng):
    scores, others = chains(rng, by_position=False)
    scores["triples"] = rng.normal(size=(K, K, K))
    scores["triples"][1, K - 1, 0] = -np.inf
    return scores, others


def with_unknown_labels(rng):
    scores, others = chains(rng, by_position=True)
    return scores, others | {
        "labels": np.where(rng.random(MASKS.shape) < 0.4, -1, others["labels"])
    }


def with_candidates(rng):
    scores, others = chains(rng, by_position=False)
    candidates = (others["labels"][..., None] == np.arange(K)) | (rng.random((*BATCH, T, K)) < 0.3)
    return scores, others | {"labels": candidates}


def segmented(rng):
    labels, real = np.zeros((*BATCH, T + 1, 3), int), np.zeros((*BATCH, T, L, 1), bool)
    is_true = np.zeros((*BATCH, T, L, K), bool)
    for index in np.ndindex(BATCH):
        at = np.flatnonzero(MASKS[index]).tolist()
        for first, last in itertools.combinations_with_replacement(at, 2):
            real[index][first, last - first : last - first + 1] = True
        choices = [y for y in segmentations(tuple(at)) if all(k < K - 1 for *_, k in y)]
        fewest = min(map(len, choices)) + rng.integers(2)  # so that long segments are common
        choices = [y for y in choices if len(y) <= fewest]
        for number, (start, stop, k) in enumerate(choices[rng.integers(len(choices))]):
            labels[index][number], is_true[index][start, stop - start - 1, k] = (start, stop, k), 1
    steps = rng.normal(size=(K, K))
    steps[0, K - 1] = -np.inf
    segments = draw(rng, is_true.shape, real, ~is_true)
    return {"segments": segments, "transitions": steps}, {"labels": labels, "mask": MASKS}


def sentences(rng, **rules):
    labels, is_word = np.full(MASKS.shape, -100), MASKS & (np.arange(T) > 0)
    for index in np.ndindex(BATCH):
        for word, head in rng.choice(parses(words_of(MASKS[index]), **rules)).items():
            labels[index][word] = head
    real = (is_word | (np.arange(T) == 0))[..., None] & is_word[..., None, :] & (np.eye(T) == 0)
    scores = draw(rng, real.shape, real, labels[..., None, :] != np.arange(T)[:, None])
    return {"scores": scores}, {"labels": labels, "mask": MASKS}


def classes(rng):
    labels, mask = rng.integers(K, size=BATCH), MASKS[..., 1]
    scores = draw(rng, (*BATCH, K), mask[..., None], labels[..., None] != np.arange(K))
    return {"scores": scores}, {"labels": np.where(mask, labels, -100), "mask": mask}


def matchings(rng):
    columns = rng.random((*BATCH, K)) < 0.8
    columns[0, 0] = True
    links = rng.permuted(np.broadcast_to(np.eye(T, K, dtype=bool), (*BATCH, T, K)), axis=-2)
    links &= columns[..., None, :] & (links.cumsum(-1) == 1)
    scores = draw(rng, links.shape, MASKS[..., None] & columns[..., None, :], ~links)
    labels = np.where(MASKS, np.where(links.any(-1), links.argmax(-1), -1), 0)
    return {"scores": scores}, {"labels": labels, "row_mask": MASKS, "column_mask": columns}


def documents(rng):
    labels = rng.choice([-100, 7], MASKS.shape)
    labels[0, 0] = [7, 7, -100, 7]
    real = np.triu(MASKS[..., None] & MASKS[..., None, :], 1)
    scores = draw(rng, real.shape, real, labels[..., None] != labels[..., None, :])
    scores[0, 0, 0, 1] = -np.inf  # these two can still be joined through the last mention
    return {"scores": scores}, {"labels": labels, "mask": MASKS}


class Case(NamedTuple):
    loss: Callable
    sample: Callable
    outputs: Callable
    formula: Callable


def tree_case(loss, formula, **rules):
    return Case(*(functools.partial(f, **rules) for f in (loss, sentences, tree_outputs)), formula)


tree_hinge = functools.partial(tree_case, losses.dependency_tree_hinge, hinge)
tree_crf = functools.partial(tree_case, losses.dependency_tree_crf, crf)
shared, by_position = (functools.partial(chains, by_position=flag) for flag in (False, True))
matching = functools.partial(losses.matching_hinge, missed_link_cost=MISSED, wrong_link_cost=WRONG)
coreference = functools.partial(losses.coreference_hinge, wrong_link_cost=WRONG)
CASES = {
    "chain_hinge": Case(losses.chain_hinge, shared, chain_outputs, hinge),
    "chain_hinge-by_position": Case(losses.chain_hinge, by_position, chain_outputs, hinge),
    "chain_crf": Case(losses.chain_crf, shared, chain_outputs, crf),
    "chain_crf-by_position": Case(losses.chain_crf, by_position, chain_outputs, crf),
    "second_order_hinge": Case(losses.second_order_chain_hinge, second_order, chain_outputs, hinge),
    "second_order_crf": Case(losses.second_order_chain_crf, second_order, chain_outputs, crf),
    "partial_hinge": Case(losses.partial_labels_hinge, with_candidates, chain_outputs, hinge),
    "partial_crf": Case(losses.partial_labels_crf, with_unknown_labels, chain_outputs, crf),
    "semi_markov_hinge": Case(losses.semi_markov_hinge, segmented, segment_outputs, hinge),
    "semi_markov_crf": Case(losses.semi_markov_crf, segmented, segment_outputs, crf),
    "tree_hinge": tree_hinge(projective=False, single_root=True),
    "tree_hinge-projective": tree_hinge(projective=True, single_root=False),
    "tree_crf": tree_crf(projective=False, single_root=False),
    "tree_crf-projective": tree_crf(projective=True, single_root=True),
    "multiclass_hinge": Case(losses.multiclass_hinge, classes, class_outputs, hinge),
    "multiclass_crf": Case(losses.multiclass_crf, classes, class_outputs, crf),
    "matching_hinge": Case(matching, matchings, matching_outputs, hinge),
    "coreference_hinge": Case(coreference, documents, forest_outputs, hinge),
}
each_loss = pytest.mark.parametrize("name", CASES)


def enumerate_losses(name, scores, others):
    """The batch's losses, in float64 and from the definition."""
    found = np.zeros(BATCH)
    for index in np.ndindex(BATCH):
        example = {k: v[index] if v.shape[:2] == BATCH else v for k, v in (scores | others).items()}
        columns = map(np.array, zip(*CASES[name].outputs(**example), strict=True))
        found[index] = CASES[name].formula(*columns)
    return found


@functools.cache
def compiled(name):
    """A function that gives the losses and the gradient of their sum. The tests share it.

    For a smooth loss it also gives the Hessian's product with `random_like(scores)`.
    """

    def differentiate(scores, others):
        values, pull_back = jax.vjp(lambda s: CASES[name].loss(**s, **others), scores)
        return values, pull_back(jnp.ones_like(values))[0]

    @jax.jit
    def run(scores, others):
        if CASES[name].formula is hinge:
            return *differentiate(scores, others), None
        direction = jax.tree.map(jnp.asarray, random_like(scores))
        first, (_, product) = jax.jvp(lambda s: differentiate(s, others), (scores,), (direction,))
        return *first, product

    return lambda scores, others: jax.device_get(run(scores, others))


def sample(name, seed=0):
    return CASES[name].sample(np.random.default_rng(seed))


def along(scores, direction, step):
    return {key: scores[key] + step * direction[key] for key in scores}


def random_like(scores):
    return {key: np.random.default_rng(9).normal(size=v.shape) for key, v in scores.items()}


@each_loss
def test_values_and_gradients_match_enumeration(name):
    for seed, scale in enumerate([1, 3, 100]):
        scores, others = sample(name, seed)
        scores = {key: scale * value for key, value in scores.items()}
        values, gradient, _ = compiled(name)(scores, others)
        assert_allclose(values, enumerate_losses(name, scores, others), atol=1e-5 * scale)

        direction = random_like(scores)
        ends = [enumerate_losses(name, along(scores, direction, h), others) for h in (-1e-6, 1e-6)]
        slope = sum(np.vdot(gradient[key], direction[key]) for key in scores)
        assert_allclose(slope, (ends[1] - ends[0]).sum() / 2e-6, atol=1e-3)
        assert not any(gradient[key][~np.isfinite(scores[key])].any() for key in scores)


@pytest.mark.parametrize("name", [name for name in CASES if "crf" in name])
def test_second_derivatives_match_finite_differences(name):
    scores, others = sample(name)
    direction = random_like(scores)
    sums = [enumerate_losses(name, along(scores, direction, h), others) for h in (-1e-3, 0, 1e-3)]
    wanted = (sums[0] - 2 * sums[1] + sums[2]).sum() / 1e-6
    *_, product = compiled(name)(scores, others)
    assert_allclose(sum(np.vdot(product[key], direction[key]) for key in scores), wanted, rtol=1e-4)

    def total(step):
        return CASES[name].loss(**along(scores, direction, step), **others).sum()

    if name == "chain_crf-by_position":  # reverse mode twice, which is slow to compile
        assert_allclose(jax.jit(jax.grad(jax.grad(total)))(0.0), wanted, rtol=1e-4)


@pytest.mark.parametrize("name", ["chain_crf", "second_order_crf", "semi_markov_crf", "tree_crf"])
def test_rounding_makes_no_crf_loss_negative(name):
    """A step against the gradient favours the truth, until the loss is only rounding."""
    for seed in range(5):
        scores, others = sample(name, seed)
        for _ in range(4):
            scores = along(scores, compiled(name)(scores, others)[1], -30)
            assert compiled(name)(scores, others)[0].min() >= 0


def test_a_crf_loss_that_is_rounded_up_to_zero_keeps_its_gradient():
    rng = np.random.default_rng(0)
    labels, steps = rng.integers(K, size=(200, 30)), rng.normal(size=(K, K))
    unary = rng.normal(size=(200, 30, K)) + 25 * np.eye(K)[labels]

    def differentiate(unary):
        values, pull_back = jax.vjp(lambda u: losses.chain_crf(u, steps, labels), unary)
        return values, pull_back(jnp.ones_like(values))[0]

    values, gradient = jax.device_get(jax.jit(differentiate)(unary))
    assert values.min() == 0
    # So sure a chain errs at one position at most, which gives each wrong label's probability.
    lead = unary - np.take_along_axis(unary, labels[..., None], -1)
    true_steps = steps[labels[:, :-1], labels[:, 1:]][..., None]
    lead[:, 1:] += steps[labels[:, :-1]] - true_steps
    lead[:, :-1] += steps.T[labels[:, 1:]] - true_steps
    is_wrong = np.eye(K)[labels] == 0
    assert_allclose(gradient[is_wrong], np.exp(lead[is_wrong]), rtol=1e-3)


def test_the_crf_with_no_forbidden_transition_matches_enumeration():
    scores, others = sample("chain_crf")
    scores["transitions"][0, K - 1] = 0.5
    values, *_ = compiled("chain_crf")(scores, others)
    assert_allclose(values, enumerate_losses("chain_crf", scores, others), atol=1e-5)


# In the other structures, outputs differ in their number of parts, and an offset changes the loss.
@pytest.mark.parametrize("name", [n for n in CASES if not n.startswith(("semi", "match", "coref"))])
def test_a_large_offset_costs_no_precision(name):
    scores, others = sample(name)
    scores = {key: (value + 1e6).astype(np.float32).astype(float) for key, value in scores.items()}
    values, *_ = compiled(name)(scores, others)
    assert_allclose(values, enumerate_losses(name, scores, others), atol=1e-5)


@each_loss
def test_narrow_scores_give_float32_losses_and_narrow_gradients(name):
    scores, others = sample(name)
    scores = {key: value.astype(jnp.bfloat16) for key, value in scores.items()}
    values, pull_back = jax.eval_shape(
        lambda s: jax.vjp(lambda s: CASES[name].loss(**s, **others), s), scores
    )
    (gradient,) = jax.eval_shape(lambda f, v: f(v), pull_back, values)
    assert values.dtype == np.float32
    assert {leaf.dtype for leaf in gradient.values()} == {np.dtype(jnp.bfloat16)}


def test_bfloat16_scores_lose_nothing_beyond_their_own_rounding():
    name = "chain_crf-by_position"
    scores, others = sample(name)
    narrow = {key: value.astype(jnp.bfloat16) for key, value in scores.items()}
    wanted = enumerate_losses(name, {k: v.astype(float) for k, v in narrow.items()}, others)
    assert_allclose(jax.jit(CASES[name].loss)(**narrow, **others), wanted, atol=1e-5)


def test_a_long_chain_in_bfloat16_is_summed_in_float32():
    unary, steps = np.zeros((1001, 2), jnp.bfloat16), np.zeros((2, 2), jnp.bfloat16)
    assert jax.jit(losses.chain_hinge)(unary, steps, np.zeros(1001, np.uint8)) == 1001


@each_loss
def test_a_fault_shows_in_its_own_example_only(name):
    """The first example has no masked position."""
    scores, others = sample(name)
    key, clean = next(iter(scores)), compiled(name)(scores, others)[0]

    def run(array, index, value):
        changed = array.copy()
        changed[index] = value
        swap = functools.partial(jax.tree.map, lambda leaf: changed if leaf is array else leaf)
        values, gradient, _ = compiled(name)(swap(scores), swap(others))
        assert_array_equal(values.ravel()[1:], clean.ravel()[1:])
        return values[0, 0], gradient[key][0, 0]

    last_of_first_row = (0,) * (scores[key].ndim - 1) + (-1,)
    assert np.isnan(run(scores[key], last_of_first_row, np.nan)[0])
    assert np.isnan(run(scores[key], last_of_first_row, np.inf)[0])
    value, gradient = run(scores[key], (0, 0), -np.inf)
    assert value == np.inf
    assert not gradient.any()
    last = (0, 0, -1)[: others["labels"].ndim]
    for label in {"coreference_hinge": [], "partial_hinge": [False]}.get(name, [-100, K]):
        value, gradient = run(others["labels"], last, label)
        assert np.isnan(value)
        assert np.isnan(gradient).any()


def test_batch_axes_broadcast_and_vmap_agrees():
    scores, others = sample("chain_hinge")
    unary, labels = np.nan_to_num(scores["unary"], posinf=0, neginf=0), np.array([0, 2, 1, 1])
    tables = np.random.default_rng(0).normal(size=(8, 1, K, K))
    found = jax.jit(losses.chain_hinge)(unary, tables, labels)
    mapped = jax.jit(jax.vmap(losses.chain_hinge, (1, 0, None), 1))(unary, tables[:, 0], labels)
    scores = {"unary": unary, "transitions": np.broadcast_to(tables, (*BATCH, 1, K, K))}
    others = {"labels": np.broadcast_to(labels, MASKS.shape), "mask": np.ones_like(MASKS)}
    wanted = enumerate_losses("chain_hinge", scores, others)
    assert_allclose([found, mapped], [wanted, wanted], atol=1e-5)


def test_one_position_has_no_transitions():
    unary = np.array([[1.0, 0.0, -1.0]])
    found = jax.jit(losses.chain_crf)(unary, np.zeros((0, K, K)), np.array([1]))
    assert_allclose(found, logsumexp(unary), rtol=1e-6)


U, S, Y = np.zeros((2, T, K)), np.zeros((K, K)), np.zeros((2, T), int)
NONE = np.full((2, T), -1)


def parse(*heads, **options):
    labels = np.array([[-1, 0, 1, 2], [-1, *heads]])
    return losses.dependency_tree_crf(np.zeros((2, T, T)), labels, projective=True, **options)


def segment(*rows, mask=(True,) * T):
    return losses.semi_markov_hinge(np.zeros((T, L, K)), S, np.array(rows), mask=np.array(mask))


def with_label(labels, value):
    return np.where(np.arange(2 * T).reshape(2, T) >= T + 2, value, labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.chain_crf(U, S, with_label(Y, -100)), r"labels\[1, 2\] is -100, .*masked"),
        (lambda: losses.chain_hinge(U, S, with_label(Y, K)), r"labels\[1, 2\] is 3, .* 0 to 2"),
        (lambda: jax.grad(lambda u: losses.chain_crf(u, S, Y + K).sum())(U), r"\[0, 0\] is 3"),
        (lambda: losses.chain_hinge(U, S, Y, mask=Y), "mask must be boolean"),
        (lambda: losses.chain_hinge(U, S, Y, mask=Y[:, :1] == 0), r"mask has shape \(2, 1\)"),
        (lambda: losses.chain_hinge(U, S, Y * 1.0), "labels must hold integers"),
        (lambda: losses.chain_hinge(U, S, Y.T), r"\(4, 2\), but .* need shape \(2, 4\)"),
        (lambda: losses.chain_hinge(U[0, 0], S, Y), r"needs shape \(..., positions, labels\)"),
        (lambda: losses.chain_hinge(U[:, :0], S, Y[:, :0]), "no named axis is empty"),
        (lambda: losses.chain_crf(U, np.zeros((T, K, K)), Y), r"\(3, 3\) or \(..., 3, 3, 3\)"),
        (lambda: losses.chain_crf(U, np.zeros((5, T - 1, K, K)), Y), r"need shape \(2, 3, 3, 3\)"),
        (lambda: losses.multiclass_hinge(U, with_label(Y, -1)), r"labels\[1, 2\] is -1"),
        (lambda: losses.multiclass_crf(U[0], Y[0, :, None]), r"\(4, 1\), but .* shape \(4,\)"),
        (lambda: losses.matching_hinge(U, with_label(NONE, 1)), r"\[1, 3\] is 1, .* earlier row"),
        (lambda: losses.matching_hinge(U, Y, column_mask=S[0] > 0), r"\[0, 0\] is 0, .*real col"),
        (lambda: losses.matching_hinge(U, NONE, wrong_link_cost=-1), "must be .* non-negative"),
        (lambda: losses.coreference_hinge(U, Y), "last two axes must be equal"),
        (lambda: losses.second_order_chain_crf(U, S, S, Y), r"triples .* need shape \(3, 3, 3\)"),
        (lambda: losses.partial_labels_crf(U, S, with_label(NONE, -2)), r"is -2, .* -1 to 2"),
        (lambda: losses.partial_labels_crf(U, S, U > 0), r"\[0, 0\] is \[False, .* a candidate"),
        (lambda: parse(0, 1, 4), r"labels\[1, 3\] is 4, but must be 0 or a real word"),
        (lambda: parse(0, 1, 1, mask=np.arange(T) != 2), r"labels\[0, 3\] is 2, .* real word"),
        (lambda: parse(0, 3, 2), r"labels\[1\] is \[-1, 0, 3, 2\], .* no cycle"),
        (lambda: parse(0, 0, 2), r"labels\[1\] .* unless single_root=False"),
        (lambda: parse(3, 0, 2), r"labels\[1\] .* unless projective=False"),
        (lambda: segment((0, 1, 0), (2, 4, 0)), r"labels\[1\] is \[2, 4, 0\], .* next real pos"),
        (lambda: segment((0, 2, 0), (2, 5, 0)), r"labels\[1\] is \[2, 5, 0\]"),
        (lambda: segment((0, 2, 0), (2, 4, 3)), r"labels\[1\] .* label from 0 to 2"),
        (lambda: segment((0, 4, 0), (0, 0, 0), mask=Y[0] == [0, 1, 1, 0]), "span at most 3"),
        (lambda: segment((0, 2, 0), (2, 4, 0), mask=Y[0] == [0, 1, 0, 0]), r"\[0\] is .* real one"),
        (lambda: segment((0, 2, 0), (0, 0, 0)), "last stop of labels is 2, but real positions"),
        (lambda: segment(0, 1, 1, 0), r"needs shape \(..., segments, 3\)"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
