"""Loops and reductions for recursions whose steps are tiny."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from pgvi import kernels

# A step may pair up the carry's leading axis. Past this many pairs, XLA hands their sum to a
# library, which it cannot call from inside a kernel.
_MOST_FUSED_PAIRS = 1024
# A short loop gains little, and one that XLA optimises away must not be marked as a kernel.
_SHORTEST_FUSED_LOOP = 64
_LONGEST_UNROLLED_AXIS = 4


def own_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` as a kernel of its own on a CPU. Not differentiable."""
    if not kernels.available():
        return function(*arguments)

    @jax.custom_batching.custom_vmap
    def kernel(*arguments: Any) -> Any:
        return kernels.as_kernel(function, *arguments)

    @kernel.def_vmap
    def batched(size: int, is_batched: Any, *arguments: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(is_batched))
        results = jax.vmap(function, axes)(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    return kernel(*arguments)


def fused_scan(
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    shared: Any,
    carry: Any,
    inputs: Any,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """`lax.scan` of `step(shared, carry, input)`, in `own_kernel` where that pays."""

    def scan(shared: Any, carry: Any, inputs: Any) -> tuple[Any, Any]:
        return jax.lax.scan(lambda *args: step(shared, *args), carry, inputs, reverse=reverse)

    pairs = max(math.prod(leaf.shape[:1]) * leaf.size for leaf in jax.tree.leaves(carry))
    if len(jax.tree.leaves(inputs)[0]) < _SHORTEST_FUSED_LOOP or pairs > _MOST_FUSED_PAIRS:
        return scan(shared, carry, inputs)
    return own_kernel(scan, shared, carry, inputs)


def fold(operation: Any, values: Shaped[Array, "..."], axis: int) -> Shaped[Array, "..."]:
    """Reduce with `jnp.add` or `jnp.maximum`, keeping the axis. A short one is written out,
    which fuses with its neighbours and is several times faster."""
    length = values.shape[axis]
    if length > _LONGEST_UNROLLED_AXIS:
        return operation.reduce(values, axis=axis, keepdims=True)
    return reduce(operation, [jax.lax.index_in_dim(values, index, axis) for index in range(length)])


def log_total(logarithms: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """logsumexp by `fold`."""
    peak = fold(jnp.maximum, jax.lax.stop_gradient(logarithms), axis)
    peak = jnp.maximum(peak, jnp.finfo(peak.dtype).min)
    return peak + jnp.log(fold(jnp.add, jnp.exp(logarithms - peak), axis))
