"""The quick modes of the scripts that compare solvers, objectives and models on OCR."""

import json
from types import SimpleNamespace

import numpy as np

import ssvmjax
from paper_repro import objectives, solvers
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


def test_a_test_label_that_training_never_saw_is_an_error():
    xs = [np.eye(2, dtype=np.float32)] * 2
    dataset = SimpleNamespace(n_labels=2, n_features=2, x_train=xs, x_test=xs)
    dataset.y_train, dataset.y_test = np.array([[0, 1], [0, 1]]), np.array([[0, 1], [0, 2]])
    problem = solvers.Problem(solvers.PLANS["conll2000"], dataset)
    params = ssvmjax.fit(problem.model, problem.xs, problem.ys, lam=0.1).params
    assert problem.measure_error(params) == 0.25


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
