"""The two forms that a chain's transitions take inside the recursions.

Each has a leading axis of one step or of all, which the methods expect to have been taken off.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pgvi.tmc import wide
from pgvi.tmc.loops import log_total


class Matrix(NamedTuple):
    """A weight for each class left (rows) and each class entered."""

    log_weights: Any

    def reversed(self) -> "Matrix":
        return Matrix(self.log_weights.swapaxes(1, 2))

    def dense(self, classes: int) -> Float[Array, "classes classes *chains"]:
        return self.log_weights

    def push_log(self, message: Float[Array, "classes *chains"]) -> Float[Array, "classes *chains"]:
        return log_total(message[:, None] + self.log_weights, 0)[0]

    def push_wide(self, message: wide.Wide) -> wide.Wide:
        column = jax.tree.map(lambda part: part[:, None], message)
        return wide.total(wide.multiply(column, self.log_weights))


class Switches(NamedTuple):
    """Transitions that cost one operation a class: keep the label, or draw it afresh.

    The weight from i to j is `exp(log_keep) * (i == j) + exp(log_redraw)`. For a uniform redraw
    with probability s, these are log(1 - s) and log(s / classes). Each is a scalar, or has the
    shape (steps - 1, *chains).
    """

    log_keep: Any
    log_redraw: Any

    def reversed(self) -> "Switches":
        return self

    def dense(self, classes: int) -> Float[Array, "classes classes *chains"]:
        is_kept = jnp.eye(classes, dtype=bool).reshape(classes, classes, *[1] * self.log_keep.ndim)
        return jnp.where(is_kept, jnp.logaddexp(self.log_keep, self.log_redraw), self.log_redraw)

    def push_log(self, message: Float[Array, "classes *chains"]) -> Float[Array, "classes *chains"]:
        return jnp.logaddexp(message + self.log_keep, log_total(message, 0) + self.log_redraw)

    def push_wide(self, message: wide.Wide) -> wide.Wide:
        redrawn = wide.multiply(wide.total(message), self.log_redraw)
        return wide.add(wide.multiply(message, self.log_keep), redrawn)
