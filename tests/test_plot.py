"""Each picture is checked by the numbers that its artists hold."""

import importlib
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ssvmjax
from ssvmjax import Record, Result, Round, plot


@pytest.fixture
def ax():
    return Figure().subplots()


def result_of(*history):
    last = {name: getattr(history[-1], name) for name in ("passes", "primal", "dual", "seconds")}
    rest = dict.fromkeys(["params", "lam", "converged", "certificate", "interrupted", "state"])
    return Result(**last, **rest, status="", history=history)


def test_convergence_draws_the_gap_and_keeps_a_gap_of_zero_in_sight(ax):
    records = (Record(passes=p, primal=4.0, dual=d, seconds=0) for p, d in ((1, 3.0), (2, 4.0)))
    (line,) = plot.convergence(result_of(*records), label="BCFW", ax=ax).lines
    assert_allclose(line.get_xydata(), [[1, 0.25], [2, np.finfo(np.float32).eps]])
    assert ax.get_yscale() == "log"
    assert [text.get_text() for text in ax.get_legend().texts] == ["BCFW"]


def test_convergence_draws_each_start_of_a_latent_model(ax):
    rounds = (
        Round(passes=p, start=s, objective=value, primal=1.0, dual=None, seconds=0, changed=0)
        for p, s, value in ((2, 0, 3.0), (5, 0, 1.0), (9, 1, 2.0))
    )
    lines = plot.convergence(result_of(*rounds), ax=ax).lines
    assert [line.get_xydata().tolist() for line in lines] == [[[2, 3], [5, 1]], [[9, 2]]]
    assert ax.get_ylabel() == "objective"


def test_transitions_are_centred_on_zero_in_a_new_figure():
    matplotlib.use("agg")
    ax = plot.transitions({"transitions": [[0, 3], [-1, 0]]}, label_names="BI")
    pyplot.close(ax.figure)
    assert ax.images[0].get_array().tolist() == [[0, 3], [-1, 0]]
    assert ax.images[0].get_clim() == (-3, 3)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["B", "I"]


def test_a_logo_reads_both_strands_and_is_as_high_as_the_information(ax):
    model = ssvmjax.models.motif(3, kmer_length=1, both_strands=True)
    params = {"motif": np.eye(4)[[2, 0, 0]], "background": np.zeros(4)}  # GAA
    plot.motif_logo(model, params, ["CCGAA", "ccttc", "CGACC", "GTCGG"], ax=ax)
    assert ax.get_title() == "GAA"
    tops = np.reshape([letter.get_path().get_extents().y1 for letter in ax.patches], (3, 4))
    assert_allclose(tops.max(axis=1), [2, 2, 1])


def test_a_forest_has_an_arc_for_each_link_and_a_colour_for_each_tree(ax):
    plot.coreference_forest([-1, -1, 3, 0], mention_names=["Ann", "$_$", "she", "her"], ax=ax)
    assert [(arc.center[0], arc.width) for arc in ax.patches] == [(2.5, 1), (1.5, 3)]
    assert [text.get_color() for text in ax.texts] == ["C0", "C1", "C0", "C0"]
    ax.figure.draw_without_rendering()


def test_validation_curve_marks_the_chosen_lam(ax):
    curve = {"lams": (1.0, 0.3, 0.1), "scores": (0.5, 0.9, 0.7)}
    tuning = ssvmjax.Tuning(lam=0.3, result=None, status="", **curve)
    line, star = plot.validation_curve(tuning, label="hinge", ax=ax).lines
    assert_allclose(line.get_xydata(), [[1, 0.5], [0.3, 0.9], [0.1, 0.7]])
    assert_allclose(star.get_xydata(), [[0.3, 0.9]])
    assert ax.get_xscale() == "log"
    assert [text.get_text() for text in ax.get_legend().texts] == ["hinge"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.convergence({}), "what ssvmjax.fit returned"),
        (lambda: plot.validation_curve(None), "what ssvmjax.tune returned"),
        (lambda: plot.transitions({"weights": 0}), "needs 'transitions'"),
        (lambda: plot.transitions(np.ones((2, 3))), r"shape \(2, 3\)"),
        (lambda: plot.transitions(np.eye(2), label_names=["O"]), "1 entries, but needs 2"),
        (lambda: plot.motif_logo(ssvmjax.models.binary(1), {}, ["A"]), "not Binary"),
        (lambda: plot.coreference_forest([-1, 2]), "mention 1 has label 2"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "ssvmjax.plot")
    with pytest.raises(ImportError, match="pip install matplotlib"):
        importlib.import_module("ssvmjax.plot")


def test_a_dollar_in_a_label_is_no_formula(ax):
    plot.transitions(np.eye(2), label_names=["$$", "a$_$"], ax=ax).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$$", "a$_$"]
