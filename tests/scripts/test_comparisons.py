"""The quick modes of the scripts that compare solvers and objectives."""

import json
import re

import matplotlib.image
import numpy as np


def test_solver_comparison(run_script, ocr, tmp_path, monkeypatch):
    monkeypatch.setattr("ssvmjax.datasets.load_ocr", lambda: ocr)
    run_script("paper_repro.solvers", "--quick", "--output", tmp_path / "figure.png")
    (panel,) = json.loads((tmp_path / "figure.json").read_text())
    final = {name: np.array(curve["primal"])[:, -1] for name, curve in panel["curves"].items()}
    assert min(values.min() for values in final.values()) >= panel["lower"] > 0
    assert final["BCFW, averaged"].max() < min(*final["cutting plane"], *final["batch Frank-Wolfe"])
    assert len(set(final["BCFW, averaged"])) == 2
    assert matplotlib.image.imread(tmp_path / "figure.png").std() > 0.1


def test_objective_comparison(run_script, ocr):
    text = run_script("paper_repro.objectives", "--quick")
    rows = re.findall(r"^\| (.+?) \|.* ([\d.]+)% \| [\d.]+% \|$", text, re.MULTILINE)
    errors = {name: float(error) for name, error in rows}
    assert len(errors) == 6
    assert max(errors.values()) < 50
    assert errors["CRF"] < errors["n-slack multiclass"]
