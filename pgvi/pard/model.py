"""PARD's three models: prediction p(y|x), inference q(y|x,s) and generation p(s|x,y).

Here x is a row of features, s its candidate labels and y its true ones. The functions take a
batch of rows, dense or sparse. Two facts that the paper assumes of the data are built in, since
without them nothing ties y to the labels: a true label is always a candidate, and so a label
that is no candidate has posterior 0.
"""

import dataclasses
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from pgvi.distributions import bernoulli_log_prob
from pgvi.networks import MLP
from pgvi.sparse import Matrix, dense

Params = dict[str, Any]

# Added to the inference network's output, so that training starts by believing the candidates.
_INITIAL_BELIEF_LOGIT = 2.0


@dataclasses.dataclass(frozen=True)
class Model:
    """The networks' sizes, by default the paper's.

    `predictor` is any Flax module from features to a logit for each label; None is linear.
    """

    labels: int
    inference_hidden: tuple[int, ...] = (256, 512, 256)
    generative_hidden: tuple[int, ...] = (256, 512)
    predictor: nn.Module | None = None

    @property
    def inference(self) -> nn.Module:
        return MLP(self.inference_hidden, self.labels)

    @property
    def generative(self) -> nn.Module:
        return MLP(self.generative_hidden, self.labels)

    @property
    def prediction(self) -> nn.Module:
        return self.predictor or MLP((), self.labels, output_gain=0.0)


@partial(jax.jit, static_argnames="model")
def init(model: Model, key: PRNGKeyArray, features: Matrix) -> Params:
    """Starting parameters for rows shaped like `features`."""
    keys = jax.random.split(key, 3)
    labels = jnp.zeros((features.shape[0], model.labels))  # type: ignore[union-attr]
    return {
        "inference": model.inference.init(keys[0], features, labels),
        "generative": model.generative.init(keys[1], features, labels),
        "prediction": model.prediction.init(keys[2], features),
    }


@partial(jax.jit, static_argnames="model")
def prediction_logits(
    model: Model, params: Params, features: Matrix
) -> Float[Array, "rows labels"]:
    """The logits of p(y|x): the predictor's scores."""
    return jnp.asarray(model.prediction.apply(params["prediction"], features))


def inference_logits(
    model: Model, params: Params, features: Matrix, candidates: Float[Array, "rows labels"]
) -> Float[Array, "rows labels"]:
    """The logits of q(y|x,s), which have meaning only at the candidates."""
    logits = model.inference.apply(params["inference"], features, candidates)
    return jnp.asarray(logits) + _INITIAL_BELIEF_LOGIT


def candidate_log_prob(
    model: Model,
    params: Params,
    features: Matrix,
    labels: Float[Array, "*samples rows labels"],
    candidates: Float[Array, "rows labels"],
) -> Float[Array, "*samples rows"]:
    """log p(s|x,y) for labels within the candidates, exact or relaxed.

    A true label is a candidate for certain; the network gives the odds that a false one is.
    """
    false_tag_logits = jnp.asarray(model.generative.apply(params["generative"], features, labels))
    return jnp.sum((1 - labels) * bernoulli_log_prob(false_tag_logits, candidates), axis=-1)


@partial(jax.jit, static_argnames="model")
def predict_proba(model: Model, params: Params, features: Matrix) -> Float[Array, "rows labels"]:
    """p(y=1|x) for new rows."""
    return jax.nn.sigmoid(prediction_logits(model, params, features))


@partial(jax.jit, static_argnames="model")
def posterior(
    model: Model, params: Params, features: Matrix, candidates: Matrix
) -> Float[Array, "rows labels"]:
    """q(y=1|x,s) at the candidates, and 0 elsewhere.

    The bound hardly constrains it. To find false tags, use `PartialMultiLabelClassifier`.
    """
    tags = dense(candidates)
    return tags * jax.nn.sigmoid(inference_logits(model, params, features, tags))
