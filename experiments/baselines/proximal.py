"""Accelerated proximal gradient descent, which solves every convex step of the baselines."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

Point = Float[Array, "*shape"]
Matrix = Float[Array, "rows columns"]


def accelerate(
    descend: Callable[[Point], Point], start: Point, steps: ArrayLike, tolerance: float = 0.0
) -> Point:
    """FISTA: repeat the proximal gradient step `descend`, with momentum.

    The momentum restarts when it points uphill (O'Donoghue and Candès, 2015). It stops after
    `steps` steps, or once a step is `tolerance` times as long as the longest so far.
    """

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, point, ahead, momentum, _, longest = state
        new = descend(ahead)
        momentum = jnp.where(jnp.vdot(ahead - new, new - point) > 0, 1.0, momentum)
        next_momentum = (1 + jnp.sqrt(1 + 4 * momentum**2)) / 2
        length = jnp.linalg.norm((new - ahead).ravel())
        ahead = new + (momentum - 1) / next_momentum * (new - point)
        return count + 1, new, ahead, next_momentum, length, jnp.maximum(longest, length)

    def unfinished(state: tuple[Array, ...]) -> Array:
        count, *_, length, longest = state
        return (count < steps) & (length > tolerance * longest)

    zero, one = jnp.float32(0), jnp.float32(1)
    first: tuple[Array, ...] = (jnp.int32(0), start, start, one, one, zero)
    return jax.lax.while_loop(unfinished, advance, first)[1]


def shrink_entries(matrix: Matrix, amount: ArrayLike) -> Matrix:
    """The proximal map of `amount` times the ℓ₁ norm."""
    return matrix - jnp.clip(matrix, -amount, amount)  # type: ignore[operator]


def shrink_singular_values(matrix: Matrix, amount: ArrayLike) -> Matrix:
    """The proximal map of `amount` times the trace norm, through the small Gram matrix."""
    squares, directions = jnp.linalg.eigh(matrix.T @ matrix)
    removed = jnp.minimum(amount / jnp.sqrt(jnp.maximum(squares, 1e-30)), 1)
    return matrix - matrix @ ((directions * removed) @ directions.T)


def trace_norm(matrix: Matrix) -> Float[Array, ""]:
    return jnp.sqrt(jnp.maximum(jnp.linalg.eigvalsh(matrix.T @ matrix), 0)).sum()
