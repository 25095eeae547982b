"""A fixed feature matrix on the device, for solvers that multiply by all of it many times."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from experiments.multilabel.protocol import Features
from pgvi.sparse import SparseRows


class Design(NamedTuple):
    """A dense or sparse matrix X, and its transpose."""

    rows: Any
    columns: Any

    @classmethod
    def of(cls, features: Features) -> "Design":
        convert = SparseRows.from_scipy if sparse.issparse(features) else np.asarray
        return cls(*jax.device_put((convert(features), convert(features.T))))

    def squared_norm(self) -> Float[Array, ""]:
        """A little more than the top eigenvalue of XᵀX, by power iteration."""

        def iterate(vector: Float[Array, "columns 1"], _: None) -> tuple[Array, Array]:
            image = self.columns @ (self.rows @ vector)
            length = jnp.linalg.norm(image) + 1e-12
            return image / length, length

        start = jax.random.uniform(jax.random.key(0), (self.rows.shape[1], 1))
        return 1.05 * jax.lax.scan(iterate, start, length=40)[1][-1]
