"""The semi-supervised ELBO (Eq. 4) of any model, for one sequence."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from pgvi.distributions import (
    categorical_kl,
    categorical_log_prob,
    gaussian_kl,
    gaussian_log_prob,
)
from pgvi.tmc.factors import Params, evaluate, gaussian, log_density_of_signal
from pgvi.tmc.model import Model, Weights
from pgvi.tmc.sampling import Draw, draw_from_q


class Elbo(NamedTuple):
    """One-sample estimates of the ELBO's terms, each summed over the steps."""

    reconstruction: Array  # log p(x | ·)
    known_labels: Array  # log p(y | ·) where y is known
    label_kl: Array  # from q(y | ·) to p(y | ·) where it is not
    latent_kl: Array  # from q(z | ·) to p(z | ·)
    known_labels_under_q: Array  # log q(y | ·) where y is known: a penalty, and no part of Eq. 4

    @property
    def value(self) -> Array:
        """The ELBO, whose mean is at most log p(x, known labels)."""
        return self.weighted(Weights())

    def weighted(self, weights: Weights) -> Array:
        """What training maximises."""
        return (
            weights.beta * (self.reconstruction - self.label_kl - self.latent_kl)
            + (1 + weights.p_penalty) * self.known_labels
            + weights.q_penalty * self.known_labels_under_q
        )


def real_steps(labels: Int[ArrayLike, " steps"], length: Int[ArrayLike, ""] | None) -> Array:
    """Which steps come before the padding."""
    steps = jnp.size(labels)
    return jnp.arange(steps) < (steps if length is None else length)


@partial(jax.jit, static_argnames="model")
def elbo(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    signal: Float[ArrayLike, "steps channels"],
    labels: Int[ArrayLike, " steps"],
    length: Int[ArrayLike, ""] | None = None,
    temperature: Real[ArrayLike, ""] = 1.0,
) -> Elbo:
    """The ELBO of a signal (NaN where missing) and its labels (-1 where unknown).

    Steps from `length` on are padding. `temperature` is the Gumbel-softmax's, and changes only
    the gradient.
    """
    is_real = real_steps(labels, length)
    draw = draw_from_q(model, params, key, signal, labels, is_real, temperature)
    is_known = jnp.greater_equal(labels, 0)
    q_logits, known = draw.outputs["y"], draw.values["known"]
    p_logits = evaluate(model, params, "p_y", draw.values) if model.q_y else q_logits
    terms = Elbo(
        reconstruction=log_density_of_signal(model, params, draw.values, signal),
        known_labels=categorical_log_prob(p_logits, known),
        label_kl=jnp.where(is_known, 0.0, _label_kl(model, draw, p_logits)),
        latent_kl=_latent_kl(model, params, draw) if model.p_z else jnp.zeros(is_real.shape),
        known_labels_under_q=categorical_log_prob(q_logits, known),
    )
    return jax.tree.map(lambda term: jnp.where(is_real, term, 0.0).sum(), terms)


# A KL has a closed form unless p's factor reads a variable that q draws from this one.


def _label_kl(model: Model, draw: Draw, p_logits: Array) -> Array:
    q_logits = draw.outputs["y"]
    if "z" in model.reads("p_y") and "y" in model.reads("q_z"):
        minus_entropy = categorical_log_prob(q_logits, jax.nn.softmax(q_logits))
        return minus_entropy - categorical_log_prob(p_logits, draw.values["y"])
    return categorical_kl(q_logits, p_logits)


def _latent_kl(model: Model, params: Params, draw: Draw) -> Array:
    q = gaussian(draw.outputs["z"])
    p = gaussian(evaluate(model, params, "p_z", draw.values))
    if "y" in model.reads("p_z") and "z" in model.reads(model.variational["y"]):
        z = draw.values["z"]
        return (gaussian_log_prob(*q, z) - gaussian_log_prob(*p, z)).sum(axis=-1)
    return gaussian_kl(*q, *p).sum(axis=-1)
