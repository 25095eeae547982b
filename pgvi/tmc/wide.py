"""Positive numbers that carry an integer exponent of their own, and so never underflow.

Rescaled probabilities are fast, but lose a class for good once it underflows, which hard zeros
turn into wrong answers. Logarithms are safe, but every sum costs exponentials. These are safe,
and add and multiply with a few integer operations. Anything under exp(-10^8) counts as zero.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from pgvi.tmc.loops import fold

# Stands for zero. Three of them add up without overflowing 32 bits.
_ZERO_EXPONENT = -(2**29)


class Wide(NamedTuple):
    """The number mantissa * 2**exponent."""

    mantissa: Float[Array, "..."]
    exponent: Int[Array, "..."]


def from_log(logarithm: Float[Array, "..."]) -> Wide:
    bits = jnp.maximum(logarithm * (1 / math.log(2)), _ZERO_EXPONENT)
    whole = jnp.floor(bits)
    return Wide(jnp.exp2(bits - whole), whole.astype(f"int{jnp.finfo(bits.dtype).bits}"))


def exponent_to_log(exponent: Real[Array, "*shape"], dtype: Any) -> Float[Array, "*shape"]:
    return jnp.where(exponent > _ZERO_EXPONENT // 2, exponent.astype(dtype) * math.log(2), -jnp.inf)


def to_log(number: Wide) -> Float[Array, "..."]:
    return jnp.log(number.mantissa) + exponent_to_log(number.exponent, number.mantissa.dtype)


def _shifted(mantissa: Array, exponent: Array) -> Array:
    """mantissa * 2**exponent, with the power of two written straight into a float's bits."""
    layout = jnp.finfo(mantissa.dtype)
    biased = jnp.maximum(exponent + (layout.maxexp - 1), 0)
    return mantissa * lax.bitcast_convert_type(biased << layout.nmant, mantissa.dtype)


def multiply(left: Wide, right: Wide) -> Wide:
    return Wide(left.mantissa * right.mantissa, left.exponent + right.exponent)


def add(left: Wide, right: Wide) -> Wide:
    top = jnp.maximum(left.exponent, right.exponent)
    first, second = (_shifted(term.mantissa, term.exponent - top) for term in (left, right))
    return Wide(first + second, top)


def total(numbers: Wide) -> Wide:
    """The sum over the leading axis."""
    top = fold(jnp.maximum, numbers.exponent, 0)
    return Wide(fold(jnp.add, _shifted(numbers.mantissa, numbers.exponent - top), 0)[0], top[0])


def rescale(numbers: Wide) -> tuple[Wide, Int[Array, "..."]]:
    """Bring mantissas back under 2, and take out the leading axis's largest exponent."""
    mantissa, exponent = numbers
    layout = jnp.finfo(mantissa.dtype)
    bits = lax.bitcast_convert_type(mantissa, exponent.dtype)
    excess = (bits >> layout.nmant) - (layout.maxexp - 1)
    top = fold(jnp.maximum, exponent, 0)
    exponent = jnp.maximum(exponent - top + excess, _ZERO_EXPONENT)
    return Wide(_shifted(mantissa, -excess), exponent), top[0]
