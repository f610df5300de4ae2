"""The quick modes of the scripts that compare solvers, objectives and models on OCR."""

import json

import numpy as np

from paper_repro import objectives
from tests.support.helpers import cell


def test_solver_comparison(run_experiment, ocr, tmp_path, monkeypatch):
    monkeypatch.setattr("ssvmjax.datasets.load_ocr", lambda: ocr)
    report = run_experiment("solvers")
    (panel,) = json.loads((tmp_path / "solvers.json").read_text())
    final = {name: np.array(curve["primal"])[:, -1] for name, curve in panel["curves"].items()}
    assert min(values.min() for values in final.values()) >= panel["lower"] > 0
    assert final["BCFW, averaged"].max() < min(*final["cutting plane"], *final["batch Frank-Wolfe"])
    assert len(set(final["BCFW, averaged"])) == 2
    assert np.all(np.diff(panel["curves"]["BCFW, averaged"]["elapsed"]) > 0)
    assert run_experiment("solvers", "--redraw") == report


def test_objective_comparison(run_experiment, ocr):
    text = run_experiment("objectives")
    errors = {name: cell(text, name, "test error by letter, %") for name in objectives.READERS}
    assert max(errors.values()) < 50
    assert errors["CRF"] < errors["n-slack multiclass"]


def test_max_margin_markov_networks(run_experiment, ocr):
    text = run_experiment("m3n")
    assert cell(text, "max-margin chain", "cubic") < cell(text, "max-margin chain", "linear") < 23
    assert cell(text, "max-margin chain", "linear") < cell(text, "letters alone", "linear")


def test_the_best_reader_has_the_second_order(run_experiment, ocr):
    assert "Validation chooses: second order" in run_experiment("ocr_best")
