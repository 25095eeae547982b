"""PARD's evidence lower bound."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from pgvi.distributions import bernoulli_kl, sample_bin_concrete
from pgvi.pard.model import Model, Params, candidate_log_prob, inference_logits, prediction_logits
from pgvi.sparse import Matrix, dense

TEMPERATURE = 2 / 3


class Elbo(NamedTuple):
    """For each row, `value` = `reconstruction` − α · `kl`."""

    value: Float[Array, " rows"]
    reconstruction: Float[Array, " rows"]
    kl: Float[Array, " rows"]


@partial(jax.jit, static_argnames=("model", "samples"))
def elbo(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    features: Matrix,
    candidates: Matrix,
    alpha: Real[ArrayLike, ""] = 1.0,
    temperature: Real[ArrayLike, ""] = TEMPERATURE,
    samples: int = 1,
) -> Elbo:
    """Eq. 3, E_q[log p(s|x,y)] − α KL(q(y|x,s) ‖ p(y|x)), with Eq. 6 and 7 for its terms.

    The expectation is a mean over `samples` BinConcrete draws; as `temperature` goes to 0 they
    become Bernoulli draws, and for α ≥ 1 the value is then a lower bound on log p(s|x).
    """
    tags = dense(candidates)
    belief = inference_logits(model, params, features, tags)
    prior = prediction_logits(model, params, features)
    draws = sample_bin_concrete(key, jnp.broadcast_to(belief, (samples, *tags.shape)), temperature)
    reconstruction = candidate_log_prob(model, params, features, tags * draws, tags).mean(axis=0)
    # Off the candidates q is a point mass at 0, whose divergence is −log p(y=0|x).
    kl = jnp.where(tags > 0, bernoulli_kl(belief, prior), jax.nn.softplus(prior)).sum(axis=-1)
    return Elbo(reconstruction - alpha * kl, reconstruction, kl)
