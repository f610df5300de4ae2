"""The quick modes of the examples on segments, second-order chains and kernels."""

import jax
import pytest

import ssvmjax
from tests.support.helpers import number


@pytest.fixture(autouse=True)
def _compile_quickly(_optimize_only_long_runs):
    jax.config.update("jax_disable_most_optimizations", True)


def test_segments_learn_as_the_chains_do(run_script, conll2000, monkeypatch):
    monkeypatch.setattr("ssvmjax.datasets.load_conll2000", lambda: conll2000)
    text = run_script("examples.segments", "--quick")
    for name in ("IOB2", "IOBES", "semi-Markov"):
        assert number(rf"{name} \| \S+ \| \S+ \| ([\d.]+)", text) > 70


def test_the_second_order_reads_words_better(run_script, ocr):
    text = run_script("examples.second_order", "--quick")
    first, second = (number(rf"\| {order} \| \S+ \| \S+ \| ([\d.]+)", text) for order in (1, 2))
    assert second < first < 30


def test_a_kernel_chain_is_saved_and_reads_raw_pixels(run_script, ocr, tmp_path):
    text = run_script("examples.kernels", "--quick", "--landmarks", 200, "--output", tmp_path / "m")
    assert number(r"by letter, %: ([\d.]+)", text) < 25
    assert ssvmjax.load(tmp_path / "m")[0].feature_map.landmarks.shape == (200, 128)
