"""The fully connected networks that both model families are built from."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from pgvi.sparse import Matrix


class Linear(nn.Module):
    """An affine map of several inputs side by side, any of which may be sparse.

    Each input has its own kernel, so nothing is concatenated and no gradient is computed for an
    input that needs none. Kernels start uniform on ±gain/√(all inputs), the bias at zero.
    """

    outputs: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, *inputs: Matrix) -> Float[Array, "*batch outputs"]:
        widths = [part.shape[-1] for part in inputs]  # type: ignore[union-attr]
        bound = self.gain / math.sqrt(max(sum(widths), 1))

        def initial(key: PRNGKeyArray, width: int) -> Float[Array, "width outputs"]:
            if bound == 0:
                return jnp.zeros((width, self.outputs))
            return jax.random.uniform(key, (width, self.outputs), minval=-bound, maxval=bound)

        total = self.param("bias", nn.initializers.zeros, (self.outputs,))
        for index, (part, width) in enumerate(zip(inputs, widths, strict=True)):
            total = total + part @ self.param(f"kernel_{index}", initial, width)
        return jnp.asarray(total)


class MLP(nn.Module):
    """ReLU layers of the sizes `hidden`, then a linear one; with no hidden layer, a linear model.

    An `output_gain` of 0 makes the network's first answers exactly zero.
    """

    hidden: tuple[int, ...]
    outputs: int
    output_gain: float = 1.0

    @nn.compact
    def __call__(self, *inputs: Matrix) -> Float[Array, "*batch outputs"]:
        for size in self.hidden:
            inputs = (nn.relu(Linear(size)(*inputs)),)
        return Linear(self.outputs, self.output_gain)(*inputs)
