"""How many operations an accelerator's program launches one after another, counted on a CPU."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax

from ssvmjax.utils import xla

# A CPU would compile a small loop to one call. On a GPU each of its operations is launched.
_KEEP_LOOPS = {"xla_disable_hlo_passes": "small-while-loop-hoisting"}
_CONTROL = ("while", "cond", "call")  # these launch nothing but what is within them


@contextlib.contextmanager
def as_accelerator() -> Iterator[None]:
    """Within this, the library traces the code that it would give a GPU."""
    with mock.patch.object(xla, "platform", return_value="gpu"):
        yield


def count_launches(function: Callable[..., Any], *args: Any) -> int:
    """How many fused operations one call runs, by the profiler's record."""
    compiled = jax.jit(function).lower(*args).compile(_KEEP_LOOPS)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            jax.block_until_ready(compiled(*args))
        (path,) = Path(folder).rglob("*.xplane.pb")
        planes = jax.profiler.ProfileData.from_file(str(path)).planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    names = (dict(event.stats).get("hlo_op") for event in events)
    return sum(1 for name in names if name and not name.startswith(_CONTROL))
