import itertools

import numpy as np
import scipy.sparse

import ssvmjax
from ssvmjax.models import Tokens
from ssvmjax.structures.second_order.decoders import second_order_viterbi
from ssvmjax.structures.second_order.model import second_order_chain
from tests.support.cases import DecoderCase, ModelCase
from tests.support.cases.classifiers import dense

K, D = 3, 4


def tokens(x):
    return x if isinstance(x, Tokens) else Tokens(x)


def chain_case(name, *, sparse=False, extras=False, second_order=False, **options):
    model = (second_order_chain if second_order else ssvmjax.models.chain)(K, D, **options)

    def outputs(x):
        x = tokens(x)
        return [
            np.array(y)
            for y in itertools.product(range(K), repeat=x.features.shape[0])
            if not set(itertools.pairwise(y)) & set(options.get("forbidden_transitions", ()))
            and y[0] not in options.get("forbidden_first", ())
            and y[-1] not in options.get("forbidden_last", ())
            and (x.fixed is None or all(f in (-1, v) for f, v in zip(x.fixed, y, strict=True)))
        ]

    def sample(rng, n, dtype):
        xs, ys = [], []
        for length in itertools.islice(itertools.cycle([1, 4, 2, 3]), n):
            y = rng.permutation(outputs(np.zeros((length, D))))[0]
            x = (rng.normal(size=(length, D)) + np.eye(D)[y]).astype(dtype)
            if sparse:
                x = scipy.sparse.csr_array(x * (rng.random(x.shape) < 0.5))
            if extras:
                fixed = np.where(rng.random(length) < 0.3, y, -1)
                x = Tokens(x, loss_weights=rng.uniform(0, 2, length), fixed=fixed)
            xs.append(x)
            ys.append(y)
        return xs, ys

    def feature(x, y):
        hot = np.eye(K)[y]
        phi = {"weights": hot.T @ dense(tokens(x).features), "transitions": hot[:-1].T @ hot[1:]}
        if options.get("bias", True):
            phi["bias"] = hot.sum(axis=0)
        if options.get("boundary", True):
            phi |= {"first": hot[0], "last": hot[-1]}
        if second_order:
            phi["triples"] = np.einsum("ta,tb,tc->abc", hot[:-2], hot[1:-1], hot[2:])
        return phi

    def loss(x, y_true, y):
        wrong = (y_true != y) * np.array(options.get("label_weights", np.ones(K)))[y_true]
        wrong = wrong * (tokens(x).loss_weights if extras else 1)
        return wrong.mean() if options.get("normalize_loss") else wrong.sum()

    return ModelCase(name, model, sample, outputs, feature, loss)


def viterbi_problems(rng, draw):
    def problem(t, k, **extra):
        return {"unary": draw((t, k)), "transitions": draw((k, k)), **extra}

    def mask(shape):
        allowed = rng.random(shape) < 0.5
        allowed[:, 1] = True
        return allowed

    masks = {"allowed_labels": mask((5, 3)), "allowed_transitions": mask((3, 3))}
    return [
        problem(1, 3),
        problem(3, 1),
        problem(2, 40),
        problem(5, 3, length=np.int32(1)),
        problem(5, 3, length=np.int32(4), **masks),
    ]


def viterbi_outputs(unary, transitions, length=None, allowed_labels=None, allowed_transitions=None):
    length = length or len(unary)
    for y in map(np.array, itertools.product(range(len(transitions)), repeat=length)):
        if allowed_labels is None or (
            allowed_labels[np.arange(length), y].all() and allowed_transitions[y[:-1], y[1:]].all()
        ):
            yield np.pad(y, (0, len(unary) - length))


def viterbi_score(y, unary, transitions, length=None, **_):
    y = y[:length]
    return unary[np.arange(len(y)), y].sum(dtype=float) + transitions[y[:-1], y[1:]].sum(
        dtype=float
    )


def second_order_problems(rng, draw):
    single, _, _, _, masked = viterbi_problems(rng, draw)
    return [problem | {"triples": draw((3, 3, 3))} for problem in (single, masked)]


def second_order_outputs(triples, **first_order):
    return viterbi_outputs(**first_order)


def second_order_score(y, triples, length=None, **first_order):
    y = y[:length]
    return viterbi_score(y, **first_order) + triples[y[:-2], y[1:-1], y[2:]].sum(dtype=float)


MODELS = [
    chain_case("chain"),
    chain_case("chain-sparse", sparse=True, bias=False, boundary=False, normalize_loss=True),
    chain_case(
        "chain-constrained",
        extras=True,
        label_weights=[0.5, 1.0, 3.0],
        forbidden_transitions=[(0, 2), (1, 1)],
        forbidden_first=[2],
        forbidden_last=[1],
    ),
    chain_case(
        "second-order", second_order=True, sparse=True, extras=True, forbidden_transitions=[(0, 2)]
    ),
]
DECODERS = [
    DecoderCase(
        "viterbi", ssvmjax.decoders.viterbi, viterbi_problems, viterbi_outputs, viterbi_score
    ),
    DecoderCase(
        "second-order",
        second_order_viterbi,
        second_order_problems,
        second_order_outputs,
        second_order_score,
    ),
]
