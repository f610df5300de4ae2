"""Timing a job cold and warm, and saying where it ran."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax


class Timing(NamedTuple):
    """A job's value, and its median seconds with compilation and without."""

    value: Any
    cold: float
    warm: float


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    """The job's value and its wall-clock seconds."""
    began = time.perf_counter()
    value = jax.block_until_ready(job())
    return value, time.perf_counter() - began


def cold_and_warm(job: Callable[[], Any], repeats: int = 3, cold_repeats: int = 3) -> Timing:
    """Time the job `repeats` times, and before the first few of those with nothing compiled."""
    jax.config.update("jax_enable_compilation_cache", False)
    cold, warm = [], []
    for number in range(repeats):
        if number < cold_repeats:
            jax.clear_caches()
            cold.append(timed(job)[1])
        value, seconds = timed(job)
        warm.append(seconds)
    return Timing(value, statistics.median(cold), statistics.median(warm))


def machine() -> str:
    """The hardware and the versions that a figure belongs to."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, "
        f"device {jax.devices()[0].device_kind}, Python {platform.python_version()}, "
        f"jax {jax.__version__}"
    )
