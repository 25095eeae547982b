"""PML-MD (Xie, Sun and Huang, 2021): a ranking loss with confidences learnt from clean rows.

At each step a candidate's confidence is how much a virtual step on it would lower the loss on a
batch of clean validation rows. The confidences start from zero each time, as in the authors' code,
so the virtual step goes nowhere and its derivative has a closed form.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import logit

from experiments.baselines.pairs import Batch, pair_loss, sum_over_partners
from experiments.multilabel.linear import LinearProblem, fit_linear
from experiments.multilabel.protocol import Fitted, Labels, Scores, Task
from pgvi.epochs import Params, Terms
from pgvi.training import Whole

THRESHOLD = logit(0.8)


def _weighted_hinge(gap: Array, first: Array, second: Array) -> Array:
    return relu(first - second) * relu(1 - gap)


def weighted_ranking_loss(scores: Batch, confidences: Batch, hyper: Any = None) -> Float[Array, ""]:
    """The hinge loss of each pair of labels, weighted by how much likelier the first is."""
    return pair_loss(_weighted_hinge, scores, confidences) / (scores.shape[1] - 1)


def usefulness(scores: Batch, drift: Batch) -> Batch:
    """Minus the clean loss's derivative by each confidence, up to a positive factor.

    `drift` is the derivative of the scores along the gradient of the clean loss.
    """

    def term(gap: Array, own: Array, other: Array) -> Array:
        return jnp.where(jnp.abs(gap) < 1, 2, 1) * (other - own)

    return sum_over_partners(term, scores, drift)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetaProblem(LinearProblem):
    """Its targets are the candidates, and all the clean features and labels."""

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Any
    ) -> tuple[Float[Array, ""], Terms]:
        features, (candidates, (clean_features, clean_labels)) = batch
        rows = jax.random.randint(key, (self.batch_size,), 0, len(clean_labels))

        def clean_loss(params: Params) -> Float[Array, ""]:
            scores = self.scores(params, clean_features[rows])
            return self.objective(scores, clean_labels[rows], hyper)

        scores = self.scores(params, features)
        # The predictor is linear, so its derivative along a direction is its value there.
        drift = self.scores(jax.grad(clean_loss)(jax.lax.stop_gradient(params)), features)
        gains = relu(usefulness(jax.lax.stop_gradient(scores), drift)) * candidates
        confidences = gains / jnp.maximum(gains.max(axis=1, keepdims=True), 1e-30)
        return self.objective(scores, confidences, hyper), {}


def pml_md(task: Task) -> Fitted:
    """Half of the validation rows teach. The rest, never trained on, choose the epoch and rate."""
    features, labels = task.validation_features, task.validation_labels
    clean = Whole((features[::2], labels[::2].astype(np.float32)))
    task = dataclasses.replace(
        task, validation_features=features[1::2], validation_labels=labels[1::2]
    )
    problem = MetaProblem(objective=weighted_ranking_loss, outputs=labels.shape[1])
    return fit_linear(task, problem, (task.candidates, clean), _confident)


def _confident(scores: Scores) -> tuple[Scores, Labels]:
    return scores, scores > THRESHOLD
