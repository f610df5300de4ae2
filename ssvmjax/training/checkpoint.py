"""A run's progress on disk, from which it goes on as if it had never stopped.

Each loop keeps one named *part*: plain values, and a pytree of arrays that is stored by key path.
"""

import json
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from ssvmjax.packing.mesh import mesh_holding
from ssvmjax.utils import archive, trees
from ssvmjax.utils.trees import Tree

if TYPE_CHECKING:
    from ssvmjax.training.run_identity import RunIdentity

_KIND = "checkpoint"
_FORMATS = {"jax": 1, "native": 2}
_NEWER_SETTINGS = {"l1": 0.0, "prior": None}  # as they were in a file that does not name them
_SAME_OBJECTIVE = 1e-4  # relative; other hardware rounds differently


class Checkpoint:
    """The file of one `fit`. With no path, it holds nothing and writes nothing."""

    def __init__(
        self,
        path: archive.PathLike | None = None,
        seconds: float = 0.0,
        run: "RunIdentity | None" = None,
        engine: str = "jax",
    ) -> None:
        """Open the file, if it exists and is from the run with this identity."""
        self._path, self._seconds, self._written = path, seconds, -math.inf
        self._parts: dict[str, tuple[Any, Tree]] = {}
        self._found: dict[str, Any] = {}
        self.extra_passes = 0  # by how many this run's max_passes exceeds the file's
        if path is None or run is None:
            return
        about = {"settings": run.shared | run.data, "programs": run.programs}
        self._about = json.loads(json.dumps(about | {"libraries": run.libraries, "engine": engine}))
        if not Path(path).expanduser().exists():
            return
        header, self._arrays = archive.read(path, _KIND)
        with archive.reporting_damage(path):
            header["settings"] = _NEWER_SETTINGS | header["settings"]
            groups = ["settings"] + ["programs"] * (header["libraries"] == run.libraries)
            pairs = [(n, v, self._about[g][n]) for g in groups for n, v in header[g].items()]
            self._found = dict(header["parts"])
        for name, then, now in pairs:
            if name == "max_passes" and now > then:
                self.extra_passes = now - then
            elif then != now:
                shown = "" if isinstance(then, str) and len(then) == 64 else f" ({then}, not {now})"
                raise self._refusal(f"its {name} differs{shown}")

    @property
    def is_kept(self) -> bool:
        """Whether there is a file."""
        return self._path is not None

    def resume(self, part: str, template: Callable[[Any], Tree]) -> tuple[Any, Tree] | None:
        """A part's values and arrays, once, if the file has them, shaped as `template` says."""
        if self._path is None or part not in self._found:
            return None
        values = self._found.pop(part)

        def restore(path: Any, twin: Any) -> Any:
            array, expected = self._arrays.pop(_name(part, path), None), trees.plain(twin)
            if array is None or (array.shape, array.dtype) != (expected.shape, expected.dtype):
                raise self._refusal(f"its array {_name(part, path)} is missing or has another form")
            if expected is not twin:
                return jax.random.wrap_key_data(jnp.asarray(array), impl=jax.random.key_impl(twin))
            if isinstance(twin, np.ndarray | np.generic):
                return array[()]
            return jax.device_put(array, twin.sharding if mesh_holding(twin) else None)

        return values, jax.tree.map_with_path(restore, template(values))

    def require_objective(self, then: float, now: float) -> None:
        """Refuse a model that gives some weights another objective than it did."""
        if not math.isclose(then, now, rel_tol=_SAME_OBJECTIVE):
            raise self._refusal(f"its model differs (an objective of {then:g} is now {now:g})")

    def keep(self, part: str, values: Any, arrays: Tree) -> None:
        """Note where a loop stands. `values` must suit JSON, or be dataclasses that do."""
        if self._path is not None:
            self._parts[part] = values, arrays

    def forget(self, part: str) -> None:
        """Drop a part that a new one has outdated."""
        self._parts.pop(part, None)

    def write(self, *, now: bool = False) -> None:
        """Store what is kept, if that is due. Only a failure of the first write ends the run."""
        due = now or time.monotonic() - self._written >= self._seconds
        # While a part is still to be resumed, the file is ahead of the run.
        if self._path is None or self._found or not due:
            return
        arrays = {
            _name(part, path): np.asarray(trees.plain(leaf))
            for part, (_, tree) in self._parts.items()
            for path, leaf in jax.tree.leaves_with_path(tree)
        }
        header = self._about | {
            "parts": {part: values for part, (values, _) in self._parts.items()}
        }
        try:
            archive.write(self._path, _KIND, header, arrays, _FORMATS[self._about["engine"]])
        except OSError as error:
            if self._written == -math.inf:
                raise
            message = f"could not write {self._path}, which keeps its earlier state: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._written = time.monotonic()

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self._path} is from another run: {reason}. Use the same data and "
            "settings, or another path"
        )


def stored_engine(path: archive.PathLike | None) -> str | None:
    """The engine that wrote the checkpoint at `path`, if there is one. Format 1 knew only JAX."""
    if path is None or not Path(path).expanduser().exists():
        return None
    header = archive.read_header(path, _KIND)
    with archive.reporting_damage(path):
        return str(dict(header).get("engine", "jax"))


def _name(part: str, path: Any) -> str:
    return part + jax.tree_util.keystr(path)
