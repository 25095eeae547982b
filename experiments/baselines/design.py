"""A fixed feature matrix on the device, for solvers that multiply by all of it many times."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from experiments.multilabel.protocol import Features
from pgvi.padding import bucket

_BLOCK = 16


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseBlocks:
    """Each row's non-zeros in blocks of 16, padded with zeros.

    Unlike `pgvi.sparse.SparseRows` it cannot select a batch. In return a block's terms are summed
    in one fused loop, which is several times faster than scattering each term.
    """

    rows: Any  # (blocks,), ascending
    columns: Any  # (blocks, 16)
    values: Any  # (blocks, 16)
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: Any) -> "SparseBlocks":
        matrix = sparse.csr_array(matrix)
        lengths = np.diff(matrix.indptr)
        counts = -(-lengths // _BLOCK)
        blocks = bucket(counts.sum())
        rows = np.full(blocks, len(counts) - 1, np.int32)
        rows[: counts.sum()] = np.repeat(np.arange(len(counts)), counts)
        shifts = _BLOCK * (np.cumsum(counts) - counts) - matrix.indptr[:-1]
        places = np.arange(matrix.nnz) + np.repeat(shifts, lengths)
        columns = np.zeros((blocks, _BLOCK), np.int32)
        values = np.zeros((blocks, _BLOCK), np.float32)
        columns.flat[places], values.flat[places] = matrix.indices, matrix.data
        return cls(rows, columns, values, (int(matrix.shape[0]), int(matrix.shape[1])))

    def __matmul__(self, other: Float[Array, "columns outputs"]) -> Float[Array, "rows outputs"]:
        sums = sum(
            self.values[:, k, None] * other.at[self.columns[:, k]].get(mode="promise_in_bounds")
            for k in range(_BLOCK)
        )
        return jax.ops.segment_sum(sums, self.rows, self.shape[0], indices_are_sorted=True)


class Design(NamedTuple):
    """A dense or sparse matrix X, and its transpose."""

    rows: Any
    columns: Any

    @classmethod
    def of(cls, features: Features) -> "Design":
        convert = SparseBlocks.of if sparse.issparse(features) else np.asarray
        return cls(*jax.device_put((convert(features), convert(features.T))))

    def squared_norm(self) -> Float[Array, ""]:
        """A little more than the top eigenvalue of XᵀX, by power iteration."""

        def iterate(vector: Float[Array, "columns 1"], _: None) -> tuple[Array, Array]:
            image = self.columns @ (self.rows @ vector)
            length = jnp.linalg.norm(image) + 1e-12
            return image / length, length

        start = jax.random.uniform(jax.random.key(0), (self.rows.shape[1], 1))
        return 1.05 * jax.lax.scan(iterate, start, length=40)[1][-1]
