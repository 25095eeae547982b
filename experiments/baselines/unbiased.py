"""Losses that correct for noise in which each label has its own rates of false and missing tags.

UPML-HL and UPML-RL are from Xie and Huang (2023). COMES is reconstructed from a summary.
All three put `unbiased_targets` where the true labels would stand, so that their expectation
over the noise is the loss on the true labels.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from experiments.baselines.pairs import Batch, pair_loss
from experiments.baselines.rates import Rates, noise_rates
from experiments.multilabel.linear import LinearProblem, fit_linear, positive_scores
from experiments.multilabel.protocol import Fitted, Labels, Scores, Task
from pgvi.training import Whole

Scalar = Float[Array, ""]

# Keeps the targets bounded for a label whose estimated rates leave it almost no signal.
_LEAST_SIGNAL = 0.05


def unbiased_targets(candidates: Labels, false_rate: Rates, miss_rate: Rates) -> Scores:
    """t with E[t | y] = y, given Pr(s=1 | y=0) and Pr(s=0 | y=1) for each label."""
    signal = np.maximum(1 - false_rate - miss_rate, _LEAST_SIGNAL)
    return ((candidates - false_rate) / signal).astype(np.float32)


def _label_wise(surrogate: Callable[[Batch], Batch], scores: Batch, targets: Batch) -> Scalar:
    return (targets * surrogate(scores) + (1 - targets) * surrogate(-scores)).sum(axis=1).mean()


def hamming_risk(scores: Batch, targets: Batch, hyper: Any = None) -> Scalar:
    """UPML-HL: the hinge loss of each label."""
    return _label_wise(lambda margin: jax.nn.relu(1 - margin), scores, targets)


def _misordering(gap: Array, first: Array, second: Array) -> Array:
    return first * (1 - second) * jax.nn.sigmoid(-gap)


def ranking_risk(
    outputs: Float[Array, "rows outputs"], targets: Batch, hyper: Any = None
) -> Scalar:
    """UPML-RL: the sigmoid loss of each pair of labels, and of each against the last output."""
    scores, threshold = outputs[:, :-1], outputs[:, -1:]
    with_itself = jnp.sum(targets * (1 - targets), axis=1) / 2
    against_threshold = _label_wise(lambda z: jax.nn.sigmoid(-z), scores - threshold, targets)
    return pair_loss(_misordering, scores, targets) - with_itself.mean() + against_threshold


def corrected_risk(scores: Batch, targets: Batch, hyper: Any = None) -> Scalar:
    """COMES: cross-entropy, with an absolute value round the part that can go negative."""
    positive = jnp.mean(targets * jax.nn.softplus(-scores), axis=0)
    negative = jnp.mean((1 - targets) * jax.nn.softplus(scores), axis=0)
    return jnp.sum(jnp.abs(positive) + negative)


def upml_hl(task: Task) -> Fitted:
    problem = LinearProblem(objective=hamming_risk, outputs=task.candidates.shape[1])
    return fit_linear(task, problem, unbiased_targets(task.candidates, *noise_rates(task)))


def upml_rl(task: Task) -> Fitted:
    problem = LinearProblem(objective=ranking_risk, outputs=task.candidates.shape[1] + 1)
    targets = unbiased_targets(task.candidates, *noise_rates(task))
    return fit_linear(task, problem, targets, _above_threshold)


def _above_threshold(outputs: Float[np.ndarray, "rows outputs"]) -> tuple[Scores, Labels]:
    return positive_scores(outputs[:, :-1] - outputs[:, -1:])


def comes(task: Task) -> Fitted:
    """COMES takes the labels' priors as known; here they are counted on the validation rows."""
    priors = (task.validation_labels.sum(axis=0) + 0.5) / (len(task.validation_labels) + 1)
    problem = LinearProblem(objective=corrected_risk, outputs=len(priors))
    return fit_linear(task, problem, prior_targets(task.candidates, priors))


def prior_targets(candidates: Labels, priors: Rates) -> Scores:
    """The targets at the rate of false tags that takes the priors to the candidates' shares."""
    false_rate = np.maximum(candidates.mean(axis=0) - priors, 0) / (1 - priors)
    return unbiased_targets(candidates, false_rate, np.zeros_like(false_rate))


def noisy_likelihood_loss(scores: Batch, targets: Any, hyper: Any = None) -> Scalar:
    """Cross-entropy of each tag against its chance under the noise, a + (1 − a − b) σ(score)."""
    tags, (false_rate, miss_rate) = targets
    if_true = jnp.where(tags, 1 - miss_rate, miss_rate)
    if_false = jnp.where(tags, false_rate, 1 - false_rate)
    chance = jax.nn.sigmoid(scores) * if_true + jax.nn.sigmoid(-scores) * if_false
    return -jnp.log(chance + 1e-7).sum(axis=1).mean()


def ccn(task: Task) -> Fitted:
    """Maximum likelihood under the class-conditional noise that the unbiased losses assume."""
    problem = LinearProblem(objective=noisy_likelihood_loss, outputs=task.candidates.shape[1])
    return fit_linear(task, problem, (task.candidates, Whole(noise_rates(task))))
