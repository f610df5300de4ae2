"""Small helpers of several test files."""

import dataclasses
import re

import jax
import numpy as np

import ssvmjax
from tests.support.cases import model_case
from tests.support.reference import flat


def scanned(solver, data, lam, order):
    def step(state, indices):
        return solver.step(state, data, indices)

    return jax.lax.scan(step, solver.init(data, lam), order)


def plain_classifier(n_classes, width):
    """A multiclass case of any size, with no bias."""
    return dataclasses.replace(
        model_case("multiclass"),
        model=ssvmjax.models.multiclass(n_classes, width, bias=False),
        outputs=lambda x: range(n_classes),
        feature=lambda x, y: np.outer(np.eye(n_classes)[y], x),
        loss=lambda x, y_true, y: y_true != y,
    )


def close(dtype, scale=1.0):
    tolerance = 200 * np.finfo(dtype).eps
    return {"rtol": tolerance, "atol": tolerance * max(scale, 1)}


def among(y, outputs):
    return any(np.array_equal(flat(y), flat(output)) for output in outputs)


# At 0 every output ties.
SCALES = (0.0, 0.3, 1.0, 1.0, 30.0)


def number(pattern, text):
    return float(re.search(pattern, text)[1])


SAMPLE = """\
#begin document (story); part 000
story 0 0 Zoë NNP (1)
story 0 1 met VBD -
story 0 2 her PRP$ (12|(1)
story 0 3 brother NN 12)

story 0 0 He PRP (12)
story 0 1 # SYM -
#end document
"""


def cell(text, row, column):
    """The first number in a cell of a Markdown table, by its row's name and its column's."""
    lines = [[part.strip() for part in line.split("|")[1:-1]] for line in text.splitlines()]
    place = next(cells.index(column) for cells in lines if column in cells)
    return float(next(cells for cells in lines if cells[:1] == [row])[place].split()[0])
