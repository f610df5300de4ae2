"""Working on examples that are split over devices, from within compiled code.

Data is split if its arrays lie on a mesh with the axis below. Only loops over examples enter
`jax.shard_map`; all else is ordinary code on weights, of which each device has a copy. Outside
such a loop, each function here does what one device would.
"""

from collections.abc import Callable

import jax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from ssvmjax.utils import trees
from ssvmjax.utils.trees import Tree

AXIS = "ssvmjax_examples"
SPLIT, COPIED = PartitionSpec(AXIS), PartitionSpec()


def is_inside() -> bool:
    """Whether the code that is being traced sees one device's share of the examples."""
    return AXIS in jax.sharding.get_abstract_mesh().manual_axes


def mesh_of(array: jax.Array) -> AbstractMesh | None:
    """The mesh that `array` is split over; None if there is none, or it is a share already."""
    mesh = jax.typeof(array).sharding.mesh
    return mesh if AXIS in mesh.axis_names and not is_inside() else None


def run(
    mesh: AbstractMesh | None, function: Callable[..., Tree], specs: Tree, result: Tree, *args: Tree
) -> Tree:
    """``function(*args)`` on each device's share. The specs say what is split and what copied."""
    if mesh is None:
        return function(*args)
    # Checked, a transpose would silently sum over devices, and users' decoders would have to
    # mark each loop carry. Unchecked, every sum over devices is one that is written out.
    mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=result, check_vma=False)
    return mapped(*args)


def split(mesh: AbstractMesh | None, tree: Tree) -> Tree:
    """New arrays with an entry for each example, made where those examples are."""
    return (
        tree if mesh is None else jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, SPLIT))
    )


def device_count() -> int:
    """How many devices share the work."""
    return int(jax.lax.axis_size(AXIS)) if is_inside() else 1


def device_index() -> jax.Array | int:
    """Which of them this is."""
    return jax.lax.axis_index(AXIS) if is_inside() else 0


def psum(tree: Tree) -> Tree:
    """The sum over devices."""
    return jax.lax.psum(tree, AXIS) if is_inside() else tree


def sum_over_devices(function: Callable[[Tree], jax.Array]) -> Callable[[Tree], jax.Array]:
    """The sum of a scalar function over devices, whose gradient is the sum of theirs."""
    if not is_inside():
        return function

    def with_gradient(w: Tree) -> Tree:
        return psum(jax.value_and_grad(function)(w))

    whole = jax.custom_vjp(lambda w: psum(function(w)))
    whole.defvjp(with_gradient, lambda grad, cotangent: (trees.scale(cotangent, grad),))
    return whole


def pmax(value: jax.Array) -> jax.Array:
    """The maximum over devices."""
    return jax.lax.pmax(value, AXIS) if is_inside() else value


def all_gather(tree: Tree) -> Tree:
    """All devices' arrays, end to end."""
    return jax.lax.all_gather(tree, AXIS, tiled=True) if is_inside() else tree
