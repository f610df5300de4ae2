"""Refusing work that would not fit in memory, before any of it is allocated."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from ssvmjax.utils import xla
from ssvmjax.utils.errors import TooLargeError

_ALIGNMENT = 64  # bytes
_WORTH_ASKING = 1 << 20  # bytes; asking the system takes longer than allocating this much
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def host_bytes() -> int:
    """The memory that this process can still take, within its container's limit if it has one."""
    free = [int(psutil.virtual_memory().available)]
    free += [limit - psutil.Process().memory_info().rss for limit in _read_cgroup_limits()]
    return min(free)


def _read_cgroup_limits() -> Iterator[int]:
    """The memory limit of this process's control group on Linux, and of each group above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        own = Path(group.lstrip("/"))
        for path in (_CGROUPS / controllers / folder / name for folder in (own, *own.parents)):
            if path.exists() and (limit := path.read_text().strip()).isdigit():
                yield int(limit)


def device_bytes(mesh: jax.sharding.Mesh | None = None) -> int:
    """The free memory of the default device, or of a mesh's own. A CPU's is the host's."""
    devices = [xla.default_device()] if mesh is None else mesh.local_devices
    stats = [device.memory_stats() or {} for device in devices]
    if "bytes_limit" not in stats[0]:
        return host_bytes()
    return len(stats) * min(int(s["bytes_limit"] - s.get("bytes_in_use", 0)) for s in stats)


def require(needed: int, free: int, what: str, way_out: str) -> None:
    """Refuse `what` if it needs more bytes than are free."""
    if needed > free:
        raise TooLargeError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB is free. {way_out}"
        )


def padded_zeros(size: int, shape: list[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Room on the host for `size` examples of one shape, if there is that much."""
    n_bytes = size * math.prod(shape) * dtype.itemsize
    if n_bytes > _WORTH_ASKING:
        require(
            n_bytes,
            host_bytes(),
            f"Padding {size} examples to shape {tuple(shape)}",
            "Use fewer examples, sparse features, or buckets.",
        )
    return aligned_zeros((size, *shape), dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """`numpy.zeros`, placed so that JAX on a CPU takes the array over with no copy."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return room[start : start + n_bytes].view(dtype).reshape(shape)
