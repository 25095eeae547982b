"""PARD, the paper's ablation, and the same predictor on the true labels."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float, Shaped

from experiments.multilabel import linear
from experiments.multilabel.protocol import Features, Fitted, Labels, Scores, Task
from pgvi import batches, training
from pgvi import pard as pard_model
from pgvi.distributions import bernoulli_log_prob

GRIDS = {
    "paper": training.grid(
        alpha=(1, 2, 5, 10, 20, 50, 100), learning_rate=linear.LEARNING_RATES["paper"]
    ),
    "quick": training.grid(alpha=(1, 2), learning_rate=(1e-3, 3e-3)),
}
# How many of the best points go on past each of these epochs.
KEEP = {"paper": {1: 10, 3: 4, 5: 2}, "quick": {2: 2, 4: 1}}
PATIENCE = 5


def pard(task: Task) -> Fitted:
    """PARD at the paper's sizes, with α, the learning rate and the epoch chosen on validation."""
    model = pard_model.Model(labels=task.candidates.shape[1])
    fits = pard_model.sweep(
        pard_model.Problem(model=model),
        task.features,
        task.candidates,
        task.seed,
        GRIDS[task.search],
        validation=(task.validation_features, task.validation_labels),
        patience=PATIENCE,
        keep=KEEP[task.search] if task.drop_early else None,
    )
    chosen = training.best(fits)

    def predict(features: Features) -> tuple[Scores, Labels]:
        logits = pard_model.prediction_logits(model, chosen.params, batches.prepare(features))
        return linear.positive_scores(np.asarray(logits))

    rows = batches.prepare((task.features, task.candidates))
    posterior = np.asarray(pard_model.posterior(model, chosen.params, *rows))
    return Fitted(predict, chosen.history, linear.search_table(fits, GRIDS[task.search]), posterior)


def cross_entropy(
    scores: Float[Array, "rows labels"], targets: Shaped[Array, "rows labels"], hyper: Any
) -> Float[Array, ""]:
    return -bernoulli_log_prob(scores, targets.astype(float)).sum(axis=1).mean()


def bce(task: Task) -> Fitted:
    """Cross-entropy with every candidate taken as true. Given true labels, it is `clean`."""
    problem = linear.LinearProblem(objective=cross_entropy, outputs=task.candidates.shape[1])
    return linear.fit_linear(task, problem, task.candidates)
