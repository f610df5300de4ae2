"""The checkpoint files of a run over several processes, which must all show the same moment.

Each process has a file of its own, so the hosts need no shared disk, and none holds the whole
state. A write goes to a *pending* file, which replaces the last one only when every process has
written its own. So wherever a run is killed, there is one write that all of them still have.
"""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from ssvmjax.packing.mesh import failing_together, from_each_process
from ssvmjax.storage import archive

_NO_FILE, _NO_STAMP = -1, -2


class ProcessFiles:
    """This process's files. Every process must make the same calls."""

    def __init__(self, path: archive.PathLike, kind: str, mesh: Mesh) -> None:
        self._given, self._kind, self._mesh = path, kind, mesh
        self._file = Path(_name_file(path, jax.process_index())).expanduser().resolve()
        self._pending = self._file.with_name(f"{self._file.name}.pending")
        self._is_pending = False  # whether the write that all have is still in the pending file

    def find(self) -> Path | None:
        """The file with the latest write that all processes have; None if the run is new."""
        with failing_together(self._mesh):
            own = [self._read_stamp(path) for path in (self._pending, self._file)]
        stamps = from_each_process(self._mesh, np.array(own, np.int32))
        for stamp in stamps[0]:
            if stamp >= 0 and (stamps == stamp).any(axis=1).all():
                self._is_pending = bool(stamp == own[0])
                return self._pending if self._is_pending else self._file
        settled = stamps[:, 1]
        if (settled == _NO_FILE).all():
            return None
        if (settled == _NO_STAMP).any():
            process, fault = np.argmax(settled == _NO_STAMP), "is from a run of one process"
        elif (settled == _NO_FILE).any():
            process, fault = np.argmax(settled == _NO_FILE), "is missing"
        else:
            process, fault = np.argmax(settled != settled[0]), "is not from process 0's write"
        raise ValueError(
            f"the checkpoint cannot be resumed: {_name_file(self._given, int(process))}, the file "
            f"of process {process}, {fault}. Give each process the file that it wrote, or delete "
            "them all to start again"
        )

    def write(self, header: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store this process's share. If one cannot, all raise `OSError` and keep what they had."""
        stamp = int(from_each_process(self._mesh, np.int32(secrets.randbits(31)))[0])

        def write_pending() -> None:
            self._settle()
            archive.write(self._pending, self._kind, header | {"stamp": stamp}, arrays)

        self._attempt_in_all(write_pending)
        self._is_pending = True
        self._attempt_in_all(self._settle)

    def _settle(self) -> None:
        if self._is_pending:
            self._pending.replace(self._file)
            self._is_pending = False

    def _attempt_in_all(self, action: Callable[[], None]) -> None:
        """`failing_together`, with an `OSError` in every process, so that all treat it alike."""
        error = None
        with failing_together(self._mesh):
            try:
                action()
            except OSError as caught:
                error = caught
        if (failed := from_each_process(self._mesh, error is not None)).any():
            raise error or OSError(f"process {failed.argmax()} could not write its file")

    def _read_stamp(self, path: Path) -> int:
        """The random number that the files of one write share."""
        if not path.exists():
            return _NO_FILE
        header = archive.read_header(path, self._kind)
        with archive.reporting_damage(path):
            return int(dict(header).get("stamp", _NO_STAMP))


def _name_file(path: archive.PathLike, process: int) -> str:
    """Process 0 takes the path itself, so that a run of one process notices the files."""
    return f"{Path(path)}.process-{process}" if process else str(Path(path))
