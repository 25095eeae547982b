"""Losses for rows whose tags are true but incomplete, down to a single one.

All are from Cole et al. (2021), but for entropy maximisation, from Zhou et al. (2022). Their
assume-negative loss is `bce`. Like it, each is summed over labels and averaged over rows.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn import sigmoid, softplus
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.special import logit

from experiments.multilabel.linear import LinearProblem, fit_linear
from experiments.multilabel.paper_methods import cross_entropy
from experiments.multilabel.protocol import Fitted, Task
from pgvi.epochs import Params, Terms
from pgvi.training import Whole

SMOOTHING = 0.1
ENTROPY_WEIGHTS = {"quick": (0.05, 0.2), "paper": (0.01, 0.05, 0.1, 0.2)}
TABLE_SPEED = 10.0  # ROLE's table learns this many times faster than the predictor

Batch = Float[Array, "rows labels"]
Tags = Bool[Array, "rows labels"]
Scalar = Float[Array, ""]


def _with_unobserved(scores: Batch, tags: Tags, unobserved: Batch | float) -> Scalar:
    """Cross-entropy on the tags, and the loss `unobserved` on every other label."""
    return jnp.where(tags, softplus(-scores), unobserved).sum(axis=1).mean()


def weak_negative_loss(scores: Batch, tags: Tags, hyper: Any = None) -> Scalar:
    return _with_unobserved(scores, tags, softplus(scores) / (scores.shape[1] - 1))


def entropy_loss(scores: Batch, tags: Tags, hyper: Any) -> Scalar:
    entropy = softplus(scores) - scores * sigmoid(scores)
    return _with_unobserved(scores, tags, -hyper["entropy_weight"] * entropy)


def expected_positive_loss(scores: Batch, targets: Any, hyper: Any = None) -> Scalar:
    """`targets` are the tags and the mean number of true labels in a row."""
    tags, expected = targets
    excess = sigmoid(scores).sum(axis=1).mean() - expected
    return _with_unobserved(scores, tags, 0.0) + excess**2 / scores.shape[1]


def role_loss(scores: Batch, estimates: Batch, targets: Any) -> Scalar:
    """The predictor's and the table's logits each learn from the tags and from the other."""

    def one_side(logits: Batch, other: Batch) -> Scalar:
        agreement = cross_entropy(logits, jax.lax.stop_gradient(sigmoid(other)), None)
        return expected_positive_loss(logits, targets) + agreement

    return (one_side(scores, estimates) + one_side(estimates, scores)) / 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableProblem(LinearProblem):
    """Its targets are the rows' numbers, the table's starting logits, and the loss's targets."""

    def init(self, key: PRNGKeyArray, batch: Any) -> Params:
        _, (_, start, _) = batch
        return {**super().init(key, batch), "table": {"logits": start}}

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Any
    ) -> tuple[Scalar, Terms]:
        features, (rows, _, targets) = batch
        estimates = params["table"]["logits"][rows]
        return self.objective(self.scores(params, features), estimates, targets), {}

    def optimizer(self, hyper: Any) -> optax.GradientTransformation:
        table = optax.adam(TABLE_SPEED * hyper["learning_rate"])
        parts = {"params": super().optimizer(hyper), "table": table}
        return optax.partition(parts, {name: name for name in parts})


def _problem(task: Task, objective: Any) -> LinearProblem:
    return LinearProblem(objective=objective, outputs=task.candidates.shape[1])


def _tags_and_count(task: Task) -> tuple[np.ndarray, Whole]:
    """The authors take the mean number of true labels as known; here it is from validation rows."""
    return task.candidates, Whole(np.float32(task.validation_labels.sum(axis=1).mean()))


def an_ls(task: Task) -> Fitted:
    """Assume negative, with label smoothing."""
    targets = np.where(task.candidates, 1 - SMOOTHING, SMOOTHING).astype(np.float32)
    return fit_linear(task, _problem(task, cross_entropy), targets)


def wan(task: Task) -> Fitted:
    """Weak assume negative."""
    return fit_linear(task, _problem(task, weak_negative_loss), task.candidates)


def epr(task: Task) -> Fitted:
    """Expected-positive regularisation."""
    return fit_linear(task, _problem(task, expected_positive_loss), _tags_and_count(task))


def em(task: Task) -> Fitted:
    """Entropy maximisation, without the optional pseudo-labels."""
    problem, weights = _problem(task, entropy_loss), ENTROPY_WEIGHTS[task.search]
    return fit_linear(task, problem, task.candidates, entropy_weight=weights)


def role(task: Task) -> Fitted:
    """Regularised online label estimation."""
    rows, labels = task.candidates.shape
    unsure = np.random.default_rng(task.seed).uniform(-1, 1, (rows, labels)) * logit(0.6)
    start = np.where(task.candidates, logit(0.995), unsure).astype(np.float32)
    targets = np.arange(rows, dtype=np.int32), Whole(start), _tags_and_count(task)
    return fit_linear(task, TableProblem(objective=role_loss, outputs=labels), targets)
