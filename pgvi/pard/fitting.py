"""PARD on the shared training loop, with the paper's optimiser and choice of epoch."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from pgvi import metrics, training
from pgvi.epochs import Terms
from pgvi.errors import InputError
from pgvi.pard.model import Model, Params, init, prediction_logits
from pgvi.pard.objective import TEMPERATURE, elbo
from pgvi.sparse import dense

Hyper = Mapping[str, ArrayLike]

DEFAULT_HYPER = {
    "alpha": 1.0,
    "temperature": TEMPERATURE,
    "learning_rate": 3e-3,
    "weight_decay": 1e-4,
}


def paper_adam(hyper: Hyper) -> optax.GradientTransformation:
    """Adam with the weight decay added to the gradient, as PyTorch's Adam does."""
    decay = optax.add_decayed_weights(hyper["weight_decay"])
    return optax.chain(decay, optax.adam(hyper["learning_rate"]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem(training.Problem):
    """Maximise the ELBO on (features, candidates); score by average precision."""

    model: Model
    samples: int = 1
    make_optimizer: Callable[[Hyper], optax.GradientTransformation] = paper_adam

    def init(self, key: PRNGKeyArray, batch: Any) -> Params:
        return init(self.model, key, batch[0])

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Hyper
    ) -> tuple[Float[Array, ""], Terms]:
        features, candidates = batch
        settings = hyper["alpha"], hyper["temperature"], self.samples
        bound = elbo(self.model, params, key, features, candidates, *settings)
        terms = {"reconstruction": bound.reconstruction.mean(), "kl": bound.kl.mean()}
        return -jnp.mean(bound.value), terms

    def optimizer(self, hyper: Hyper) -> optax.GradientTransformation:
        return self.make_optimizer(hyper)

    def score(self, params: Params, validation: Any, hyper: Hyper) -> Float[Array, ""]:
        features, labels = validation
        scores = prediction_logits(self.model, params, features)
        return metrics.average_precision(dense(labels), scores)


def sweep(
    problem: Problem,
    features: Any,
    candidates: Any,
    keys: training.Seed | Sequence[training.Seed],
    hypers: Sequence[Hyper],
    *,
    epochs: int = 100,
    patience: int | None = 8,
    **options: Any,
) -> list[training.Fit]:
    """Train once for each of `hypers`, which override `DEFAULT_HYPER`.

    `validation` is (features, labels); the labels may be clean or candidates. Without it every
    epoch is run and the last kept, which overfits. Other options are those of `training.sweep`.
    """
    if candidates.shape != (features.shape[0], problem.model.labels):
        expected = (features.shape[0], problem.model.labels)
        raise InputError(f"candidates must have the shape {expected}, not {candidates.shape}")
    values = candidates.tocsr().data if scipy.sparse.issparse(candidates) else candidates
    if np.size(values) and not (np.min(values) >= 0 and np.max(values) <= 1):
        raise InputError("candidates must hold only 0 and 1, in a column for each label")
    unknown = {name for hyper in hypers for name in hyper} - set(DEFAULT_HYPER)
    if unknown and problem.make_optimizer is paper_adam:
        raise InputError(f"unknown hyper-parameters {sorted(unknown)}; use {[*DEFAULT_HYPER]}")
    hypers = [{**DEFAULT_HYPER, **hyper} for hyper in hypers]
    data = (features, candidates)
    return training.sweep(problem, data, keys, hypers, epochs=epochs, patience=patience, **options)


def fit(
    problem: Problem,
    features: Any,
    candidates: Any,
    key: training.Seed,
    hyper: Hyper | None = None,
    **options: Any,
) -> training.Fit:
    """One run of `sweep`; raises `DivergenceError` if it diverges."""
    return training.best(sweep(problem, features, candidates, key, [hyper or {}], **options))
