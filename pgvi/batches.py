"""From the caller's arrays to batches on the device.

Training data is a pytree whose leaves share a leading axis of rows. A leaf is a NumPy or JAX
array, a memory map, or a SciPy sparse matrix; `Whole` marks a part that has no such axis.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from pgvi.errors import InputError
from pgvi.padding import bucket, pad_rows
from pgvi.sparse import SparseRows

# Memory-mapped data past this size reaches the device one piece at a time.
PIECE_BYTES = 1 << 28
# An accelerator multiplies a dense batch faster than it gathers a sparse one, while it has room.
_DENSE_ON_ACCELERATOR_BYTES = 1 << 31


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Whole:
    """A part of the data that every batch gets entire, such as the signal that windows index."""

    value: Any


def count_rows(data: Any) -> int:
    """The number of rows, which all leaves must agree on."""
    counts = {int(leaf.shape[0]) for leaf in _row_leaves(data)}
    if len(counts) != 1 or 0 in counts:
        raise InputError(f"the data must have one number of rows, above 0, not {sorted(counts)}")
    return counts.pop()


def prepare(data: Any, rows: int | None = None) -> Any:
    """`data` in the form that jitted code takes, with zero rows added up to `rows`."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Whole):
            return Whole(prepare(leaf.value))
        if scipy.sparse.issparse(leaf):
            fits = 4 * leaf.shape[0] * leaf.shape[1] < _DENSE_ON_ACCELERATOR_BYTES
            if jax.default_backend() == "cpu" or not fits:
                return SparseRows.from_scipy(leaf, rows)
            leaf = leaf.astype(np.float32).toarray()
        return leaf if rows is None else pad_rows(np.asarray(leaf), rows)

    return jax.tree.map(convert, data, is_leaf=lambda leaf: isinstance(leaf, Whole))


def count_pieces(data: Any) -> int:
    """How many pieces the data is streamed in: 1 unless it holds large memory maps.

    A lazy view of one takes part by having `shape`, `nbytes`, slicing and a true `streamed`.
    """
    mapped = sum(
        leaf.nbytes
        for leaf in _row_leaves(data)
        if isinstance(leaf, np.memmap) or getattr(leaf, "streamed", False)
    )
    return max(1, -(-mapped // PIECE_BYTES))


def read_piece(data: Any, piece: int, pieces: int) -> tuple[Any, int]:
    """Every `pieces`-th row, padded to a bucket, and how many are real.

    Striding makes each piece a fair sample even of a sorted file.
    """
    padded = bucket(-(-count_rows(data) // pieces))
    if pieces > 1:
        data = jax.tree.map(
            lambda leaf: leaf if isinstance(leaf, Whole) else leaf[piece::pieces],
            data,
            is_leaf=_is_unit,
        )
    return prepare(data, padded), count_rows(data)


def steps_per_epoch(rows: int, batch_size: int) -> int:
    """Steps in one epoch. They cover the bucket of `rows`, so a few rows may be seen twice."""
    return -(-bucket(rows) // batch_size)


def shuffled_batches(
    key: PRNGKeyArray, padded_rows: int, rows: Int[ArrayLike, ""], batch_size: int
) -> Int[Array, "steps batch"]:
    """A random order of the real rows, wrapped round so that every batch is full."""
    positions = jnp.arange(padded_rows)
    order = jnp.argsort(jnp.where(positions < rows, jax.random.uniform(key, (padded_rows,)), 2))
    steps = steps_per_epoch(padded_rows, batch_size)
    return order[jnp.arange(steps * batch_size) % rows].reshape(steps, batch_size)


def take(data: Any, rows: Int[Array, " batch"]) -> Any:
    """The batch of prepared `data` at `rows`; each `Whole` is replaced by its value."""
    return jax.tree.map(
        lambda leaf: leaf.value if isinstance(leaf, Whole) else leaf[rows], data, is_leaf=_is_unit
    )


def _is_unit(leaf: Any) -> bool:
    return isinstance(leaf, Whole | SparseRows)


def _row_leaves(data: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(data, _is_unit) if not isinstance(leaf, Whole)]
