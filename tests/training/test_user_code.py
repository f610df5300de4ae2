"""A user's code beside the library's: what is compiled, kept alive, raised and pickled."""

import dataclasses
import functools
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ssvmjax
from ssvmjax import models
from ssvmjax.utils import memory
from tests.support import reference
from tests.support.cases import problem, user_models

CASE, XS, YS = problem("multiclass", 10)
SUBSETS = user_models.sample(np.random.default_rng(0), 4, np.float32)
COST = {"of an error": 1.0}


@jax.tree_util.register_static
class Costly(type(CASE.model)):
    def costs(self, x, y_true):
        costs, constant = super().costs(x, y_true)
        return COST["of an error"] * costs, constant

    def decode(self, scores, x):
        return super().decode(jnp.sign(COST["of an error"]) * scores, x)


def test_a_subclass_of_a_built_in_model_is_never_served_stale_code(monkeypatch):
    model, first = Costly(**vars(CASE.model)), None
    for cost in (1.0, 5.0, 1.0):
        monkeypatch.setitem(COST, "of an error", cost)
        case = dataclasses.replace(CASE, loss=lambda x, a, b, cost=cost: cost * (a != b))
        result = first = ssvmjax.fit(model, XS, YS, lam=0.1, warm_start=first)
        assert result.primal == pytest.approx(reference.optimum(case, XS, YS, 0.1), rel=1.1e-3)
        value = ssvmjax.objective(model, result.params, XS, YS, lam=0.1)
        assert value == pytest.approx(result.primal)
    best = ssvmjax.predict(model, result.params, XS)
    monkeypatch.setitem(COST, "of an error", -1.0)
    assert (ssvmjax.predict(model, result.params, XS) != best).all()


def test_a_changed_model_leaves_the_users_compiled_code_alone(monkeypatch, compilations):
    own, model = jax.jit(lambda v: v + 1), Costly(**vars(CASE.model))
    own(1.0)
    for cost in (2.0, 3.0):
        monkeypatch.setitem(COST, "of an error", cost)
        ssvmjax.objective(model, model.init(), XS, YS, lam=1)
    compilations.clear()
    own(1.0)
    assert compilations == []


def test_nothing_but_jaxs_own_cache_keeps_a_model_alive():
    model = models.custom(**user_models.functions(jnp))
    result = ssvmjax.fit(model, *SUBSETS, lam=1)
    ssvmjax.predict(model, result.params, SUBSETS[0])
    reference = weakref.ref(model)
    del model, result  # a result keeps its model, to find its hinges
    jax.clear_caches()
    for cache in gc.get_objects():  # clear_caches leaves some out, such as that of donations
        if type(cache) is type(functools.cache(int)) and cache.__module__.startswith("jax."):
            cache.cache_clear()
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("same_model", [True, False], ids=["one model", "two models"])
def test_an_exception_is_raised_only_in_the_thread_that_caused_it(same_model):
    """The healthy fit waits within its own callback until the other one has failed."""
    functions, is_waiting, has_failed = (
        user_models.functions(np),
        threading.Event(),
        threading.Event(),
    )

    def decode(w, x, y_true):
        if x[0, 0] == 99:
            raise KeyError("the faulty example")
        is_waiting.set()
        assert has_failed.wait(60)
        return functions["loss_augmented_decode"](w, x, y_true)

    def build():
        return models.custom(
            **functions | {"loss_augmented_decode": lambda *v: decode(*v)}, numpy=True
        )

    (xs, ys), model = SUBSETS, build()
    with ThreadPoolExecutor(1) as pool:
        healthy = pool.submit(ssvmjax.fit, model, xs, ys, lam=1)
        assert is_waiting.wait(60)
        try:
            with pytest.raises(KeyError, match="the faulty example"):
                ssvmjax.fit(model if same_model else build(), [0 * x + 99 for x in xs], ys, lam=1)
        finally:
            has_failed.set()
        assert healthy.result().converged


@pytest.mark.parametrize("kind", ["mesh", "custom", "latent"])
def test_a_result_pickles_and_still_starts_a_fit(kind):
    job = {
        "mesh": {"model": CASE.model, "xs": XS, "ys": YS},
        "custom": {"model": models.custom(**user_models.functions(jnp))},
        "latent": {"model": models.motif(2), "xs": ["TACT", "TCAT"], "ys": [1, 0]},
    }[kind]
    job = {"xs": SUBSETS[0], "ys": SUBSETS[1], "lam": 0.5} | job
    job["mesh"] = jax.sharding.Mesh(jax.devices("cpu"), "data") if kind == "mesh" else None
    first = ssvmjax.fit(**job)
    again = ssvmjax.fit(**job, warm_start=pickle.loads(pickle.dumps(first)))
    assert again.passes == 0 or kind == "latent"
    assert again.primal <= first.primal


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_a_host_call_is_lowered_for_the_platform_that_is_asked_for(platform, monkeypatch):
    # JAX can lower a callback only where it has the device, so a marker stands in for this one.
    def marker(_, result, *args, **__):
        return jax.tree.map(lambda like: jnp.full(like.shape, 4321, like.dtype), result)

    monkeypatch.setattr(jax, "pure_callback", marker)
    jax.clear_caches()
    traced = jax.jit(ssvmjax.decoders.graph_cut).trace(
        jnp.ones((2, 2)), jnp.array([[0, 1]]), jnp.ones(1)
    )
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert ("buffer_python_cpu_callback" in text) == (platform == "cpu")
    assert ("4321" in text) == (platform != "cpu")
    jax.clear_caches()


def test_free_memory_is_that_of_the_device_that_the_code_runs_on(monkeypatch):
    asked, last = [], jax.devices("cpu")[-1]
    monkeypatch.setattr(type(last), "memory_stats", lambda device: asked.append(device))
    with jax.default_device(last):
        memory.device_bytes()
    assert asked == [last]
