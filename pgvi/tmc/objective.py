"""The semi-supervised ELBO (Eq. 4) of any model."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Real

from pgvi.distributions import gaussian_kl, gaussian_log_prob
from pgvi.tmc.factors import Params, evaluate, gaussian, log_density_of_signal, observe, total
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
        divergence = self.label_kl + weights.latent_kl * self.latent_kl
        return (
            weights.beta * (self.reconstruction - divergence)
            + (1 + weights.p_penalty) * self.known_labels
            + weights.q_penalty * self.known_labels_under_q
        )


@partial(jax.jit, static_argnames="model")
def elbo(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    signal: Float[ArrayLike, "*windows steps channels"],
    labels: Int[ArrayLike, "*windows steps"],
    length: Int[ArrayLike, "*#windows"] | None = None,
    temperature: Real[ArrayLike, ""] = 1.0,
) -> Elbo:
    """The ELBO of a signal (NaN where missing) and its labels (-1 where unknown).

    Several sequences go through `vmap`, or on leading axes, which is faster on a CPU. Steps from
    `length` on are padding. `temperature` is the Gumbel-softmax's, and changes only the gradient.
    """
    given = observe(model, params, signal, labels, length)
    draw = draw_from_q(model, params, key, given, temperature)
    log_q, known = draw.outputs["y"], given["known"]
    log_p = evaluate(model, params, "p_y", draw.values) if model.q_y else log_q
    is_real = given["is_real"][0]
    terms = Elbo(
        reconstruction=log_density_of_signal(model, params, draw.values),
        known_labels=total(known * log_p),
        label_kl=(1 - total(known)) * _label_kl(model, draw, log_p),
        latent_kl=_latent_kl(model, params, draw) if model.p_z else jnp.zeros(is_real.shape),
        known_labels_under_q=total(known * log_q),
    )
    return Elbo(*jnp.unstack(jnp.where(is_real, jnp.stack(terms), 0.0).sum(axis=1)))


# A KL has a closed form unless p's factor reads a variable that q draws from this one.


def _label_kl(model: Model, draw: Draw, log_p: Array) -> Array:
    log_q = draw.outputs["y"]
    if "z" in model.reads("p_y") and "y" in model.reads("q_z"):
        return total(jnp.exp(log_q) * log_q - draw.values["y"] * log_p)
    return total(jnp.exp(log_q) * (log_q - log_p))


def _latent_kl(model: Model, params: Params, draw: Draw) -> Array:
    q = gaussian(draw.outputs["z"])
    p = gaussian(evaluate(model, params, "p_z", draw.values))
    if "y" in model.reads("p_z") and "z" in model.reads(model.variational["y"]):
        z = draw.values["z"]
        return total(gaussian_log_prob(*q, z) - gaussian_log_prob(*p, z))
    return total(gaussian_kl(*q, *p))
