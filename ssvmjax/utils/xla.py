"""Small questions to JAX about where code runs and what it traced."""

from collections.abc import Iterator
from typing import Any

import jax


def default_device() -> jax.Device:
    """The device that new arrays go to."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]


def platform() -> str:
    """The kind of that device, such as ``"cpu"``."""
    return str(default_device().platform)


def row(table: Any, index: Any) -> Any:
    """``table[index]`` for an index that is not negative, which saves XLA a test."""
    return jax.lax.dynamic_index_in_dim(table, index, keepdims=False, allow_negative_indices=False)


def programs(traced: Any) -> Iterator[Any]:
    """A traced program, and all those within it."""
    yield traced
    for step in traced.eqns:
        for value in jax.tree.leaves(dict(step.params)):
            if hasattr(value, "eqns"):
                yield from programs(value)


def calls_host(traced: Any) -> bool:
    """Whether a traced program calls back to Python."""
    steps = (step for program in programs(traced) for step in program.eqns)
    return any("callback" in step.primitive.name for step in steps)
