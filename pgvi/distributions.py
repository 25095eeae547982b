"""Log-probabilities, closed-form divergences and reparameterised samplers.

Discrete distributions are given by logits, and no logarithm is ever taken of a probability or a
relaxed sample: in float32 either can be exactly 0. Results are elementwise.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real


def bernoulli_log_prob(
    logits: Float[ArrayLike, "*#shape"], value: Real[ArrayLike, "*#shape"]
) -> Float[Array, "*shape"]:
    """log p(value); for a value between 0 and 1, minus the cross-entropy."""
    return jnp.multiply(value, logits) - jax.nn.softplus(logits)


def bernoulli_kl(
    logits: Float[ArrayLike, "*#shape"], other_logits: Float[ArrayLike, "*#shape"]
) -> Float[Array, "*shape"]:
    """KL(Bernoulli(logits) ‖ Bernoulli(other_logits))."""
    mean = jax.nn.sigmoid(logits)
    return bernoulli_log_prob(logits, mean) - bernoulli_log_prob(other_logits, mean)


def sample_bin_concrete(
    key: PRNGKeyArray, logits: Float[ArrayLike, "*shape"], temperature: Real[ArrayLike, ""]
) -> Float[Array, "*shape"]:
    """A relaxed Bernoulli sample, σ((logits + Logistic(0, 1)) / temperature)."""
    return jax.nn.sigmoid((logits + jax.random.logistic(key, jnp.shape(logits))) / temperature)


def gaussian_log_prob(
    mean: Float[ArrayLike, "*#shape"],
    scale: Float[ArrayLike, "*#shape"],
    value: Float[ArrayLike, "*#shape"],
) -> Float[Array, "*shape"]:
    """The log-density of Normal(mean, scale²)."""
    deviation = jnp.subtract(value, mean) / scale
    return -0.5 * deviation**2 - jnp.log(scale) - 0.5 * math.log(2 * math.pi)


def gaussian_kl(
    mean: Float[ArrayLike, "*#shape"],
    scale: Float[ArrayLike, "*#shape"],
    other_mean: Float[ArrayLike, "*#shape"],
    other_scale: Float[ArrayLike, "*#shape"],
) -> Float[Array, "*shape"]:
    """KL(Normal(mean, scale²) ‖ Normal(other_mean, other_scale²))."""
    ratio = jnp.divide(scale, other_scale)
    shift = jnp.subtract(mean, other_mean) / other_scale
    return 0.5 * (ratio**2 + shift**2 - 1) - jnp.log(ratio)
