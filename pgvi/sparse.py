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

from pgvi.padding import bucket, pad_rows

# Non-zeros per turn of the loop: enough to hide its overhead, few enough to stay in the cache.
_CHUNK = 256


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseRows:
    """Rows of a CSR matrix. A batch selects `starts` and `lengths` and shares the rest.

    `starts` and `lengths` have an entry for each row, `columns` and `values` for each non-zero.
    `dropout` is None, or the key and rate that `drop_inputs` left to be applied on reading.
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
    if isinstance(inputs, SparseRows):
        return dataclasses.replace(inputs, dropout=(key, rate))
    return jnp.where(jax.random.uniform(key, jnp.shape(inputs)) < rate, 0, inputs / (1 - rate))


def _accumulate(matrix: SparseRows, shape: tuple[int, ...], add: Callable[..., Array]) -> Array:
    """Fold `add(total, rows, columns, values)` over the non-zeros, a chunk at a time."""
    ends = jnp.cumsum(matrix.lengths)
    shifts = matrix.starts + matrix.lengths - ends

    def add_chunk(chunk: Int[Array, ""], total: Array) -> Array:
        positions = chunk * _CHUNK + jnp.arange(_CHUNK)
        inside = jnp.minimum(positions, ends[-1] - 1)
        rows = jnp.searchsorted(ends, inside, side="right", method="scan_unrolled")
        stored = inside + shifts[rows]
        values = jnp.where(positions == inside, jnp.asarray(matrix.values)[stored], 0)
        if matrix.dropout is not None:
            key, rate = matrix.dropout
            values = drop_inputs(jax.random.fold_in(key, chunk), values, rate)  # type: ignore
        return add(total, rows, jnp.asarray(matrix.columns)[stored], values)

    return jax.lax.fori_loop(0, -(-ends[-1] // _CHUNK), add_chunk, jnp.zeros(shape))


# Under a plain vmap, runs with different counts of non-zeros would copy the total at every turn.
@sequential_vmap
def _dense(matrix: SparseRows) -> Float[Array, "rows width"]:
    return _accumulate(
        matrix,
        matrix.shape,
        lambda total, rows, columns, values: total.at[rows, columns].add(values),
    )


def _multiply(matrix: SparseRows, other: Array, transposed: bool) -> Array:
    def add(total: Array, rows: Array, columns: Array, values: Array) -> Array:
        target, source = (columns, rows) if transposed else (rows, columns)
        terms = values[:, None] * other.at[source].get(mode="promise_in_bounds")
        return total.at[target].add(terms, mode="promise_in_bounds")

    return _accumulate(matrix, (matrix.shape[transposed], other.shape[1]), add)


_times = sequential_vmap(partial(_multiply, transposed=False))
_transposed_times = sequential_vmap(partial(_multiply, transposed=True))


@jax.custom_vjp
def _product(matrix: SparseRows, weights: Array) -> Array:
    return _times(matrix, weights)


_product.defvjp(
    lambda matrix, weights: (_times(matrix, weights), matrix),
    lambda matrix, gradient: (None, _transposed_times(matrix, gradient)),
)
