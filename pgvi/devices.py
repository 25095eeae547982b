"""Spread training over every device that JAX sees, on this machine or on several."""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

_AXIS = "devices"
_mesh: contextvars.ContextVar[Mesh | None] = contextvars.ContextVar("mesh", default=None)


@contextlib.contextmanager
def spread() -> Iterator[None]:
    """Within this block a fit splits each batch, and a sweep its runs, over all devices.

    Results are those of one device, up to rounding. After `jax.distributed.initialize`, all
    devices means those of every process; each must make the same calls on the same data.
    """
    token = _mesh.set(jax.make_mesh((jax.device_count(),), (_AXIS,), (AxisType.Auto,)))
    try:
        yield
    finally:
        _mesh.reset(token)


def current_mesh() -> Mesh | None:
    return _mesh.get()


def place(tree: Any, mesh: Mesh | None, split: bool = False) -> Any:
    """Copy host arrays to the device, or to all of `mesh`, `split` by the leading axis or whole."""
    if mesh is None:
        return jax.device_put(tree)
    sharding = NamedSharding(mesh, PartitionSpec(_AXIS) if split else PartitionSpec())

    def put(leaf: Any) -> jax.Array:
        array = np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.asarray(leaf).dtype))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(put, tree)


def split_leading_axis(tree: Any, mesh: Mesh | None) -> Any:
    """Inside jitted code, ask that each device work on its own share of the leading axis."""
    if mesh is None:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(_AXIS)))


def fetch(tree: Any) -> Any:
    """NumPy copies of arrays, wherever their shards are."""

    def get(leaf: jax.Array) -> np.ndarray:
        if leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.array(leaf)
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.tree.map(get, tree)


def cores() -> int:
    """The processor cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
