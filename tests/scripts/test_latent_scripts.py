"""The latent examples, and the quick mode of each of Yu and Joachims' experiments."""

import argparse

import matplotlib.image
import pytest

import ssvmjax
from paper_repro import litbank
from paper_repro.coreference import shorten
from ssvmjax.datasets import load_litbank, mention_pair_features
from ssvmjax.models import coreference
from tests.support.helpers import SAMPLE, cell, number


@pytest.mark.parametrize("algorithm", ["prim", "kruskal"])
def test_the_coreference_example_resolves_a_new_story(run_script, tmp_path, algorithm):
    options = "--output", tmp_path / "forest.png", "--algorithm", algorithm
    text = run_script("examples.coreference", *options)
    assert "Miss Holt = She = her" in text
    assert matplotlib.image.imread(tmp_path / "forest.png").std() > 0.05


def test_the_example_of_a_new_latent_model_finds_the_digit(run_script):
    assert number(r"is a 3 in ([\d.]+)%", run_script("examples.own_latent_model")) > 80


def test_litbank_script(run_experiment, real_data):
    real_data("litbank/tsv.tar.gz")
    text = run_experiment("litbank", "--algorithm", "kruskal")
    for method in ("latent, r chosen", "pairwise classifier"):
        assert cell(text, method, "mean F1") > cell(text, "string match", "mean F1")


def test_kruskal_trains_to_prims_objective(real_data):
    real_data("litbank/tsv.tar.gz")
    documents = [shorten(document, 40) for document in load_litbank().train[:12]]
    xs, ys = list(map(mention_pair_features, documents)), [d.clusters for d in documents]
    prim, kruskal = (coreference(xs[0].shape[1], algorithm=a) for a in ("prim", "kruskal"))
    first, second = (ssvmjax.fit(model, xs, ys, lam=1.0) for model in (prim, kruskal))
    assert first.converged
    assert second.converged
    assert second.primal == pytest.approx(first.primal, rel=5e-3)
    assert ssvmjax.objective(prim, second.params, xs, ys, lam=1.0) == pytest.approx(second.primal)


def test_litbank_script_holds_out_a_fifth_of_muc6(tmp_path):
    for name, copies in (("train", 10), ("test", 3)):
        (tmp_path / name).write_bytes((SAMPLE * copies).encode())
    options = argparse.Namespace(muc6=[tmp_path / "train", tmp_path / "test"], quick=False)
    assert list(map(len, litbank.documents(options))) == [8, 2, 3]


def test_ohsumed_script(run_experiment, real_data):
    real_data("ohsumed")
    text = run_experiment("ohsumed")
    for method in ("latent, from the initial weights", "latent, from the ranking SVM"):
        assert cell(text, method, "P@5") > cell(text, "no model", "P@5") + 0.1


def test_uniprobe_script(run_experiment, real_data):
    real_data("uniprobe_motif")
    text = run_experiment("uniprobe")
    for method in ("latent", "SVM on 4-mer counts", "latent, with 4-mer counts"):
        assert cell(text, method, "test error, %") < 40


def test_yeast_script(run_experiment, real_data):
    real_data("yeast_ars")
    assert cell(run_experiment("yeast"), "latent", "test AUC, %") > 65
