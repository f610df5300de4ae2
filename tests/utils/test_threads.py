"""A fit in a thread of the user's."""

import subprocess
import sys

PROGRAM = """
import threading
import numpy as np
from ssvmjax import fit, models

def train():
    threading.main_thread().join()
    ys = np.arange(2100) % 2
    print(fit(models.multiclass(2, 2), np.eye(2)[ys], ys, lam=0.1, engine="jax").converged)

threading.Thread(target=train).start()
"""


def test_a_fit_goes_on_after_the_main_thread_has_returned():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert ended.stdout == "True\n", ended.stderr
