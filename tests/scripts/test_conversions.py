"""The recipes of the migration guide, against the objectives that pystruct 0.3.2 reaches."""

import pytest

import ssvmjax
from benchmarks import conversions


@pytest.mark.parametrize(
    ("name", "objective"), [("MultiLabelClf", 30.2004), ("GraphCRF", 16.8170), ("GridCRF", 3.9791)]
)
def test_a_recipe_reaches_pystructs_optimum(name, objective):
    xs, ys = conversions.pystruct_problems()[name]
    lam = 1 / (conversions.C * len(ys))
    result = ssvmjax.fit(*conversions.recipe(name, xs, ys), lam=lam)
    assert result.primal == pytest.approx(lam * objective, rel=1.1e-3)
