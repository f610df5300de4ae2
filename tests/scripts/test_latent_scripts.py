"""The latent examples, and the quick mode of each of Yu and Joachims' experiments."""

import argparse

import matplotlib.image

from paper_repro import litbank
from tests.support.helpers import SAMPLE, number


def test_the_coreference_example_resolves_a_new_story(run_script, tmp_path):
    text = run_script("examples.coreference", "--output", tmp_path / "forest.png")
    assert "Miss Holt = She = her" in text
    assert matplotlib.image.imread(tmp_path / "forest.png").std() > 0.05


def test_the_example_of_a_new_latent_model_finds_the_digit(run_script):
    assert number(r"is a 3 in ([\d.]+)%", run_script("examples.own_latent_model")) > 80


def test_litbank_script(run_script, real_data):
    real_data("litbank/tsv.tar.gz")
    text = run_script("paper_repro.litbank", "--quick")
    string_match = number(r"string match .* ([\d.]+) \+- [\d.]+ \|\n", text)
    assert number(r"test mean F1 ([\d.]+)", text) > string_match


def test_litbank_script_holds_out_a_fifth_of_muc6(tmp_path):
    for name, copies in (("train", 10), ("test", 3)):
        (tmp_path / name).write_bytes((SAMPLE * copies).encode())
    options = argparse.Namespace(muc6=[tmp_path / "train", tmp_path / "test"], quick=False)
    assert list(map(len, litbank.documents(options))) == [8, 2, 3]


def test_ohsumed_script(run_script, real_data):
    real_data("ohsumed")
    text = run_script("paper_repro.ohsumed", "--quick")
    assert number(r"\| latent \| ([\d.]+)", text) > number(r"no model \| ([\d.]+)", text) + 0.1


def test_uniprobe_script(run_script, real_data, tmp_path):
    real_data("uniprobe_motif")
    text = run_script("paper_repro.uniprobe", "--quick", "--output", tmp_path / "logo.png")
    assert number(r"\| latent[^|]*\| ([\d.]+)", text) < 40
    assert matplotlib.image.imread(tmp_path / "logo.png").std() > 0.05


def test_yeast_script(run_script, real_data, tmp_path):
    real_data("yeast_ars")
    text = run_script("paper_repro.yeast", "--quick", "--output", tmp_path / "logo.png")
    assert number(r"\| latent[^|]*\|[^|]*\| ([\d.]+)", text) > 0.65
