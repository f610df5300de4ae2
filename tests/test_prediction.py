"""`predict` as a server uses it: calls of every size, from several threads."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import scipy.sparse

import ssvmjax
from ssvmjax import models
from tests.support import reference
from tests.support.cases import user_models
from tests.support.reference import flat


def rows(rng, *shape):
    return rng.normal(size=(*shape, 3)).astype(np.float32)


def sparse(rng, size):
    return scipy.sparse.csr_array(rows(rng, size) * (rng.random((size, 3)) < 0.5))


def path(rng, size):
    return models.Graph(rows(rng, size), models.grid_edges(1, size))


# A model, and a way to draw an input of a given size.
SERVED = {
    "chain": (models.chain(4, 3), rows),
    "sparse chain": (models.chain(4, 3), sparse),
    "multiclass": (models.multiclass(4, 3), lambda rng, _: rows(rng)),
    "multilabel": (models.multilabel(4, 3), lambda rng, _: sparse(rng, 1)),
    "graph": (models.graph(3, 3), path),
    "matching": (models.matching(3), lambda rng, size: rows(rng, size, rng.integers(1, 30))),
    "coreference": (models.coreference(3), lambda rng, size: rows(rng, *[size // 3 + 1] * 2)),
    "ranking": (models.pairwise_ranking(3), sparse),
    "motif": (models.motif(2), lambda rng, size: "".join(rng.choice([*"ACGT"], size + 1))),
    "user's": (models.custom(**user_models.functions(np), numpy=True), rows),
}


@pytest.mark.parametrize(
    ("name", "kernels"), [*((name, "0") for name in SERVED), ("sparse chain", "1")]
)
def test_200_calls_of_random_sizes_compile_a_handful(name, kernels, compilations, monkeypatch):
    monkeypatch.setenv("SSVMJAX_KERNELS", kernels)
    (model, draw), rng = SERVED[name], np.random.default_rng(0)
    params = reference.random_params(model, rng, np.float32)
    compilations.clear()
    for _ in range(200):
        xs = [draw(rng, size) for size in rng.integers(1, 100, size=rng.integers(1, 12))]
        outputs = ssvmjax.predict(model, params, xs)
    assert len(compilations) <= 6
    alone = [ssvmjax.predict(model, params, [x])[0] for x in xs]
    assert flat(list(outputs)).tolist() == flat(alone).tolist()


def test_more_examples_than_a_call_has_room_for_keep_their_order(monkeypatch):
    monkeypatch.setenv("SSVMJAX_KERNELS", "0")
    xs, w = rows(np.random.default_rng(0), 10_001), np.float32([1, -2, 3])
    predicted = ssvmjax.predict(models.binary(3, bias=False), {"weights": w}, xs)
    assert np.array_equal(predicted, xs @ w > 0)


@pytest.mark.parametrize("name", ["sparse chain", "matching"])
def test_threads_get_their_own_answers(name):
    (model, draw), rng = SERVED[name], np.random.default_rng(0)
    params = reference.random_params(model, rng, np.float32)
    batches = [[draw(rng, size)] for size in range(1, 30)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda xs: ssvmjax.predict(model, params, xs), batches))
    assert (
        flat(found).tolist() == flat([ssvmjax.predict(model, params, v) for v in batches]).tolist()
    )


def test_a_bad_request_does_not_spoil_the_next_one():
    prepare = {"prepare": lambda _, x, y: (x, y), "unpad": lambda _, x, y: y[: len(x)]}
    model = jax.tree_util.register_static(type("Unchecked", (user_models.Subset,), prepare))()
    with pytest.raises(TypeError, match="dot_general"):
        ssvmjax.predict(model, np.ones(3), [np.ones((4, 5))])
    assert ssvmjax.predict(model, np.ones(3), [np.ones((2, 3))])[0].tolist() == [1, 1]


@pytest.mark.parametrize("disable_jit", [False, True])
def test_numpy_code_decodes_no_filler(disable_jit):
    calls, functions = [], user_models.functions(np)
    counting = {"decode": lambda w, x: calls.append(w.any()) or functions["decode"](w, x)}
    model = models.custom(**functions | counting, numpy=True)
    with jax.disable_jit(disable_jit):
        assert ssvmjax.predict(model, np.ones(3), [np.ones((2, 3))])[0].tolist() == [1, 1]
    assert sum(calls) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda model, x: ssvmjax.predict(model, model.init(), x),
        lambda model, x: ssvmjax.predict(model, {"weights": x[0]}, np.ones((2, 3))),
        lambda model, x: ssvmjax.fit(model, x, [0, 1]),
    ],
    ids=["inputs", "parameters", "fit"],
)
def test_a_host_function_under_jit_names_the_pure_ones(call):
    with pytest.raises(TypeError, match=r"is being traced.*ssvmjax\.solve"):
        jax.jit(lambda x: call(models.binary(3, bias=False), x))(np.ones((2, 3)))
