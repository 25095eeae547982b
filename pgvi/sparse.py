"""Sparse rows on the device, whose products cost time in proportion to their non-zeros."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real, Shaped

from pgvi import kernels
from pgvi.padding import bucket, pad_rows

# Outside a kernel, the non-zeros in each turn of the loop: enough to hide its overhead.
_CHUNK = 256

# (total, the other operand, rows, columns, values) -> total, for one non-zero or for a chunk.
Add = Callable[..., Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseRows:
    """Rows of a CSR matrix. A batch selects `starts` and `lengths` and shares the rest.

    `starts` and `lengths` have an entry for each row, `columns` and `values` for each non-zero.
    `dropout` is None, or the seed and rate that `drop_inputs` left to be applied on reading.
    """

    starts: Any
    lengths: Any
    columns: Any
    values: Any
    width: int = dataclasses.field(metadata={"static": True})
    dropout: Any = None

    @classmethod
    def from_scipy(cls, matrix: Any, rows: int | None = None) -> "SparseRows":
        """Wrap a SciPy sparse matrix, with empty rows added up to `rows`."""
        matrix = matrix.tocsr()
        rows, stored = rows or matrix.shape[0], bucket(max(matrix.nnz, _CHUNK))
        offsets = matrix.indptr.astype(np.int32, casting="same_kind")
        return cls(
            starts=pad_rows(offsets[:-1], rows),
            lengths=pad_rows(np.diff(offsets), rows),
            columns=pad_rows(matrix.indices.astype(np.int32, copy=False), stored),
            values=pad_rows(matrix.data.astype(np.float32, copy=False), stored),
            width=int(matrix.shape[1]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts.shape[0], self.width

    def __getitem__(self, rows: Int[ArrayLike, " batch"] | slice) -> "SparseRows":
        return dataclasses.replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def __matmul__(self, weights: Float[Array, "width outputs"]) -> Float[Array, "rows outputs"]:
        return _product(self, weights)

    def todense(self) -> Float[Array, "rows width"]:
        return _dense(self)


Matrix = Shaped[ArrayLike, "..."] | SparseRows


def dense(matrix: Matrix) -> Float[Array, "..."]:
    """A batch as a float array, whether it came sparse or not."""
    if isinstance(matrix, SparseRows):
        return matrix.todense()
    return jnp.asarray(matrix, jnp.float32)


def drop_inputs(key: PRNGKeyArray, inputs: Matrix, rate: Real[ArrayLike, ""]) -> Matrix:
    """Dropout for a dense or sparse batch: zero a share `rate` and scale up the rest."""
    seed = jax.random.bits(key, dtype=jnp.uint32)
    if isinstance(inputs, SparseRows):
        return dataclasses.replace(inputs, dropout=(seed, rate))
    return _drop(inputs, jnp.arange(np.size(inputs)).reshape(np.shape(inputs)), seed, rate)


def _drop(values: Any, positions: Array, seed: Array, rate: Any) -> Array:
    """Drop by a hash of each position, MurmurHash3's finaliser: far cheaper than a random draw."""
    mixed = positions.astype(jnp.uint32) * np.uint32(0x9E3779B9) + seed
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    return jnp.where((mixed >> 8) < rate * 2.0**24, 0, values / (1 - rate))


def _read(array: Any, index: Array) -> Array:
    if index.ndim:
        return jnp.asarray(array).at[index].get(mode="promise_in_bounds")
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _add(total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    """`total.at[index].add(terms)`, with no scatter where the index is a single place."""
    if index[0].ndim:
        return total.at[index].add(terms, mode="promise_in_bounds")
    corner, terms = (*index, jnp.int32(0))[:2], terms.reshape(1, -1)
    terms += jax.lax.dynamic_slice(total, corner, terms.shape, allow_negative_indices=False)
    return jax.lax.dynamic_update_slice(total, terms, corner, allow_negative_indices=False)


def _entries(matrix: SparseRows, stored: Array) -> tuple[Array, Array]:
    values = _read(matrix.values, stored)
    if matrix.dropout is not None:
        values = _drop(values, stored, *matrix.dropout)
    return _read(matrix.columns, stored), values


def _fold_singly(add: Add, matrix: SparseRows, other: Any, total: Array) -> Array:
    def add_row(row: Int[Array, ""], total: Array) -> Array:
        def add_entry(stored: Int[Array, ""], total: Array) -> Array:
            return add(total, other, row, *_entries(matrix, stored))

        start = _read(matrix.starts, row)
        return jax.lax.fori_loop(start, start + _read(matrix.lengths, row), add_entry, total)

    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(matrix.shape[0]), add_row, total)


def _fold_chunks(add: Add, matrix: SparseRows, other: Any, total: Array) -> Array:
    ends = jnp.cumsum(matrix.lengths)
    shifts = matrix.starts + matrix.lengths - ends

    def add_chunk(chunk: Int[Array, ""], total: Array) -> Array:
        positions = chunk * _CHUNK + jnp.arange(_CHUNK)
        inside = jnp.minimum(positions, ends[-1] - 1)
        rows = jnp.searchsorted(ends, inside, side="right", method="scan_unrolled")
        columns, values = _entries(matrix, inside + shifts[rows])
        return add(total, other, rows, columns, jnp.where(positions == inside, values, 0))

    return jax.lax.fori_loop(0, -(-ends[-1] // _CHUNK), add_chunk, total)


def _accumulate(add: Add, matrix: SparseRows, other: Any, shape: tuple[int, int]) -> Array:
    """Fold `add` over the non-zeros, from zeros of `shape`."""
    zeros = partial(jnp.zeros, shape, jnp.float32 if other is None else other.dtype)
    if 0 in (*shape, *matrix.shape):
        return zeros()
    if not kernels.available():
        return _fold_chunks(add, matrix, other, zeros())
    # Zeros made outside the kernel would be copied into it.
    return kernels.as_kernel(
        lambda rows, other: _fold_singly(add, rows, other, zeros()), matrix, other
    )


# Under a plain vmap, runs with different counts of non-zeros would copy the total at every turn.
@sequential_vmap
def _dense(matrix: SparseRows) -> Float[Array, "rows width"]:
    def add(total: Array, _: None, rows: Array, columns: Array, values: Array) -> Array:
        return _add(total, (rows, columns), values)

    return _accumulate(add, matrix, None, matrix.shape)


def _multiply(matrix: SparseRows, other: Array, transposed: bool) -> Array:
    def add(total: Array, other: Array, rows: Array, columns: Array, values: Array) -> Array:
        target, source = (columns, rows) if transposed else (rows, columns)
        return _add(total, (target,), values[..., None] * _read(other, source))

    return _accumulate(add, matrix, other, (matrix.shape[transposed], other.shape[1]))


_times = sequential_vmap(partial(_multiply, transposed=False))
_transposed_times = sequential_vmap(partial(_multiply, transposed=True))


@jax.custom_vjp
def _product(matrix: SparseRows, weights: Array) -> Array:
    return _times(matrix, weights)


_product.defvjp(
    lambda matrix, weights: (_times(matrix, weights), matrix),
    lambda matrix, gradient: (None, _transposed_times(matrix, gradient)),
)
