"""The examples of training from pure calls."""

import re

import jax
import pytest

from tests.support.helpers import number


@pytest.fixture(autouse=True)
def _compile_quickly(_optimize_only_long_runs):
    jax.config.update("jax_disable_most_optimizations", True)


def test_learned_scales_beat_the_best_shared_lam(run_script):
    text = run_script("examples.feature_scales", "--steps", 8)
    shared, learned = map(float, re.findall(r"test loss ([\d.]+)", text))
    assert learned < 0.95 * shared
    assert 1e-4 < number(r"shared lam ([\d.e-]+):", text) < 1


def test_a_stream_is_learned_in_a_state_that_does_not_grow(run_script):
    text = run_script("examples.stream", "--batches", 128)
    sizes, errors = zip(*re.findall(r"state ([\d.]+) MB, test error ([\d.]+)%", text), strict=True)
    assert len(set(sizes)) == 1
    assert float(errors[-1]) < number(r"true model's error: ([\d.]+)%", text) + 1 < float(errors[0])
