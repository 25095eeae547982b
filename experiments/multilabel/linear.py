"""A linear predictor under any loss, with the paper's optimiser and search on validation data."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from experiments.multilabel.protocol import Features, Fitted, Labels, Scores, Task
from pgvi import batches, metrics, pard, training
from pgvi.epochs import Params, Terms
from pgvi.networks import MLP
from pgvi.sparse import Matrix

LEARNING_RATES = {"paper": (1e-3, 3e-3, 1e-2, 3e-2), "quick": (1e-3, 3e-3, 1e-2)}
EPOCHS = 100
PATIENCE = 8

# (scores, the batch's targets, hyper-parameters) -> a scalar to minimise.
Loss = Callable[[Float[Array, "rows outputs"], Any, Any], Float[Array, ""]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearProblem(training.Problem):
    """Minimise `objective` on (features, targets). The first outputs are the labels' scores."""

    objective: Loss
    outputs: int

    @partial(jax.jit, static_argnames="self")
    def scores(self, params: Params, features: Matrix) -> Float[Array, "rows outputs"]:
        return jax.numpy.asarray(self._network.apply(params, features))

    @property
    def _network(self) -> MLP:
        return MLP((), self.outputs, output_gain=0.0)

    def init(self, key: PRNGKeyArray, batch: Any) -> Params:
        return self._network.init(key, batch[0])

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Any
    ) -> tuple[Float[Array, ""], Terms]:
        features, targets = batch
        return self.objective(self.scores(params, features), targets, hyper), {}

    def optimizer(self, hyper: Any) -> optax.GradientTransformation:
        return pard.paper_adam({**pard.DEFAULT_HYPER, **hyper})

    def score(self, params: Params, validation: Any, hyper: Any) -> Float[Array, ""]:
        features, labels = validation
        return metrics.average_precision(
            labels, self.scores(params, features)[:, : labels.shape[1]]
        )


def positive_scores(scores: Scores) -> tuple[Scores, Labels]:
    return scores, scores > 0


def fit_linear(
    task: Task,
    problem: LinearProblem,
    targets: Any,
    decide: Callable[[np.ndarray], tuple[Scores, Labels]] = positive_scores,
    **choices: Sequence[float],
) -> Fitted:
    """Search the learning rate, and any other `choices`, which reach the loss in `hyper`.

    `targets` is any pytree with a row for each training row, or parts wrapped in `Whole`.
    `decide` turns the outputs into scores and predicted labels.
    """
    hypers = training.grid(learning_rate=LEARNING_RATES[task.search], **choices)
    fits = training.sweep(
        problem,
        (task.features, targets),
        task.seed,
        hypers,
        epochs=EPOCHS,
        patience=PATIENCE,
        validation=(task.validation_features, task.validation_labels),
    )
    params = training.best(fits).params

    def predict(features: Features) -> tuple[Scores, Labels]:
        return decide(np.asarray(problem.scores(params, batches.prepare(features))))

    return Fitted(predict, training.best(fits).history, search_table(fits, hypers))


def search_table(
    fits: Sequence[training.Fit], hypers: Sequence[Mapping[str, float]]
) -> list[dict[str, float]]:
    """The validation score at each point of a search that did not diverge."""
    points = zip(fits, hypers, strict=True)
    return [{**hyper, "score": fit.score} for fit, hyper in points if not fit.diverged]
