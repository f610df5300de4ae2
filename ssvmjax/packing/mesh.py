"""Putting packed examples on a mesh of devices, which may belong to several processes."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from numpy.typing import ArrayLike, NDArray

from ssvmjax.packing import sharding
from ssvmjax.packing.data import Bucket, Data
from ssvmjax.packing.padding import is_paddable
from ssvmjax.utils.trees import Tree


def check_mesh(mesh: object) -> Mesh | None:
    """A user's mesh as one axis of devices, process by process."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh must be a jax.sharding.Mesh, such as Mesh(jax.devices(), 'data'), not {mesh!r}"
        )
    devices = sorted(mesh.devices.flat, key=lambda device: (device.process_index, device.id))
    owners = {device.process_index for device in devices}
    if owners not in ({jax.process_index()}, set(range(jax.process_count()))):
        raise ValueError("the mesh must hold devices of every process, or of this one alone")
    return Mesh(np.array(devices), (sharding.AXIS,), axis_types=(jax.sharding.AxisType.Auto,))


def spans_processes(mesh: Mesh | None) -> bool:
    """Whether other processes take part, each with its own examples."""
    return mesh is not None and mesh.is_multi_process


def suspend_current_mesh() -> contextlib.AbstractContextManager[object]:
    """Set aside a mesh that the user has made current, since its axes are not ours."""
    has_none = jax.sharding.get_abstract_mesh().empty
    return contextlib.nullcontext() if has_none else jax.set_mesh(None)


def from_each_process(mesh: Mesh | None, value: ArrayLike) -> NDArray[Any]:
    """Every process's value, on a new first axis."""
    if not spans_processes(mesh):
        return np.asarray(value)[None]
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))


def shared_digest(mesh: Mesh | None, digest: bytes) -> bytes:
    """The digests of all processes, end to end."""
    return from_each_process(mesh, np.frombuffer(digest, np.uint8)).tobytes()


def require_same(mesh: Mesh | None, what: str, description: object) -> None:
    """Refuse, in every process, something that is not described alike in all."""
    digest = hashlib.sha256(str(description).encode()).digest()
    if shared_digest(mesh, digest).replace(digest, b""):
        raise ValueError(f"the processes differ in {what}. This one has {description}")


@contextlib.contextmanager
def failing_together(mesh: Mesh | None) -> Iterator[None]:
    """If one process raises, raise in all, since the others would wait for it for ever."""
    try:
        yield
    except Exception:
        from_each_process(mesh, True)
        raise
    if (failed := from_each_process(mesh, False)).any():
        raise ValueError(f"process {failed.argmax()} failed; its own error gives the cause")


def place(data: Data, mesh: Mesh | None) -> Data:
    """Packed examples on the default device, or else each device's share of them on that device."""
    if mesh is None:
        placed: Data = jax.device_put(data)
        return placed
    sizes = from_each_process(mesh, data.size)
    first = int(sizes[: jax.process_index()].sum()) if spans_processes(mesh) else 0
    local = len(mesh.local_devices)
    buckets = [
        _pad_like_other_processes(data, b, mesh) if spans_processes(mesh) else b
        for b in data.buckets
    ]
    shares = [int(from_each_process(mesh, -(-b.size // local)).max()) for b in buckets]
    # Solvers divide by the number of rows, so the weights make up for the fillers among them.
    stretch = sum(shares) * mesh.size / int(sizes.sum())

    def fill_up(bucket: Bucket, share: int) -> Tree:
        rows = np.arange(share * local)
        real, source = rows < bucket.size, rows % bucket.size
        ids = bucket.ids[source] + first
        weight = (bucket.weight[source] * real * np.float64(stretch)).astype(data.dtype)
        x, y = jax.tree.map(lambda leaf: leaf[source], (bucket.x, bucket.y))
        return split_rows(mesh, Bucket(x, y, weight, np.where(real, ids, ~ids)))  # type: ignore[arg-type]

    return Data(jax.device_get(data.model), tuple(map(fill_up, buckets, shares)))


def split_rows(mesh: Mesh, rows: Tree) -> Tree:
    """This process's rows of some arrays, as its part of arrays that are split over the mesh."""
    by_row = NamedSharding(mesh, sharding.SPLIT)

    def one(leaf: NDArray[Any]) -> Tree:
        shape = (len(leaf) // len(mesh.local_devices) * mesh.size, *leaf.shape[1:])
        return jax.make_array_from_process_local_data(by_row, leaf, shape)

    return jax.tree.map(one, rows)


def mesh_holding(array: object) -> Mesh | None:
    """The mesh that `place` put this array on, if it did."""
    mesh = getattr(getattr(array, "sharding", None), "mesh", None)
    return mesh if isinstance(mesh, Mesh) and sharding.AXIS in mesh.axis_names else None


def own_rows(array: jax.Array) -> NDArray[Any]:
    """The rows of a placed array that this process holds."""
    if not spans_processes(mesh_holding(array)):
        return np.asarray(array)
    pieces = sorted(array.addressable_shards, key=lambda piece: piece.index[0].start)
    return np.concatenate([piece.data for piece in pieces])


def all_rows(array: jax.Array) -> NDArray[Any]:
    """A small placed array, whole, in every process."""
    if not spans_processes(mesh_holding(array)):
        return np.asarray(array)
    return np.asarray(multihost_utils.process_allgather(array, tiled=True))


def _pad_like_other_processes(data: Data, bucket: Bucket, mesh: Mesh) -> Bucket:
    """This process's one bucket, padded to the largest shape that any process has."""
    leaves, structure = jax.tree.flatten(bucket)
    paddable = is_paddable(data.model)
    forms = [(v.dtype.name, v.ndim if paddable else v.shape[1:]) for v in leaves]
    require_same(mesh, "the form of their examples", (structure, forms))

    def pad(leaf: NDArray[Any]) -> NDArray[Any]:
        growth = from_each_process(mesh, leaf.shape).max(axis=0) - leaf.shape
        return np.pad(leaf, [(0, 0), *((0, more) for more in growth[1:])])

    result: Bucket = jax.tree.unflatten(structure, [pad(leaf) for leaf in leaves])
    return result
