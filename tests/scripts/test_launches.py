"""The count by which `benchmarks.accelerator` judges a pass without a GPU."""

import jax
import jax.numpy as jnp

from benchmarks.launches import count_launches


def test_each_turn_of_a_loop_counts_its_test_its_counter_and_its_fused_body():
    def repeat(turns, values):
        return jax.lax.fori_loop(0, turns, lambda _, v: jnp.sin(2 * v + 1), values)

    few, many = (count_launches(repeat, turns, jnp.ones(8)) for turns in (10, 110))
    assert 3 * 100 <= many - few <= 4 * 100  # the counter may be copied too
