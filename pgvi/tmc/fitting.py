"""Training a model on windows of its sequences, with the shared loop."""

import dataclasses
import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from pgvi import training
from pgvi.errors import InputError
from pgvi.tmc.exact import label_chain
from pgvi.tmc.factors import Params, init
from pgvi.tmc.model import Model, Weights
from pgvi.tmc.objective import elbo
from pgvi.tmc.smoothing import log_likelihood
from pgvi.tmc.windows import Windows, as_sequences, only_where_known, tile

_LARGEST_GRADIENT_NORM = 10.0
_ANCHORING_SHARE = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem(training.Problem):
    """A model for `pgvi.training`, with data from `training_data` and `default_hyper`'s keys.

    Where the likelihood is exact it stands for the ELBO, which it equals under the best q. To go
    on from earlier parameters, add them to the data as `"start": training.Whole(params)`.
    """

    model: Model
    batch_size: int = 64

    def init(self, key: PRNGKeyArray, batch: Any) -> Params:
        return batch["start"] if "start" in batch else init(self.model, key, *batch["units"])

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Any
    ) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
        windows: Windows = batch["windows"]
        steps = windows.length.sum()
        if self.model.is_exact:
            chains = jax.vmap(partial(label_chain, self.model, params))(*windows)
            likelihood = jax.vmap(log_likelihood)(*chains).sum() / steps
            return -likelihood, {"log_likelihood": likelihood}
        estimate = partial(elbo, self.model, params, temperature=hyper["temperature"])
        terms = jax.vmap(estimate)(jax.random.split(key, len(windows.length)), *windows)
        terms = jax.tree.map(lambda term: term.sum() / steps, terms)
        weights = Weights(*(hyper[name] for name in Weights._fields))
        # Few labels must teach q as firmly as many, or z takes over from y.
        known_share = jnp.maximum((windows.labels >= 0).sum(), 1) / steps
        weights = weights._replace(q_penalty=weights.q_penalty / known_share)
        return -terms.weighted(weights), terms._asdict()

    def optimizer(self, hyper: Any) -> optax.GradientTransformation:
        def rate(update: Any) -> Array:
            progress = jnp.minimum(update / hyper["updates"], 1)
            return hyper["learning_rate"] * (1 + jnp.cos(jnp.pi * progress)) / 2

        clip = optax.clip_by_global_norm(_LARGEST_GRADIENT_NORM)
        # As one vector, the many small layers are updated by one kernel.
        return optax.flatten(optax.chain(clip, optax.adam(rate)))


def default_hyper(model: Model, updates: int = 600) -> dict[str, float]:
    """The model's weights, and Adam's rate, which falls to zero over `updates` updates."""
    settings = {"learning_rate": 0.02, "updates": float(updates), "temperature": 1.0}
    return settings | model.weights._asdict()


def training_data(model: Model, signals: Any, labels: Any, window: int = 64) -> dict[str, Any]:
    """The data for a `Problem`: windows as rows, and each channel's mean and deviation."""
    if window < 2:
        raise InputError(f"a window needs at least 2 steps, not {window}")
    windows = tile(as_sequences(model, signals, labels), window)
    mean, scale = np.float32([_units(channel) for channel in windows.signal.T]).T
    return {"windows": windows, "units": training.Whole((mean, scale))}


def _units(channel: np.ndarray) -> tuple[float, float]:
    values = channel[~np.isnan(channel)].astype(float)
    mean, scale = (values.mean(), values.std()) if values.size else (0.0, 0.0)
    return mean, scale if scale > 1e-6 * abs(mean) else 1.0


def fit(
    model: Model,
    signals: Any,
    labels: Any,
    seed: int = 0,
    *,
    updates: int = 600,
    window: int = 64,
    batch_size: int = 64,
    progress: str | bool = False,
    **hyper: float | int,
) -> training.Fit:
    """Train `model` on partly labelled sequences.

    The first fifth of the updates sees the signal only where its label is known. Without that,
    the many unlabelled steps can settle on clusters that bear the wrong names.

    Args:
        signals: An array (steps,) or (steps, channels), NaN where missing; or a list of them.
        labels: For each signal, integers (steps,) with -1 where unknown, or None.
        seed: Fixes the result.
        updates: About how many gradient steps to take, each on `batch_size` windows of `window`
            steps. The data is passed over at least once.
        hyper: Replacements for `learning_rate`, `temperature` and the model's `weights`.
    """
    defaults = default_hyper(model)
    if unknown := set(hyper) - set(defaults):
        raise InputError(f"unknown setting {unknown.pop()!r}: choose from {', '.join(defaults)}")
    data = training_data(model, signals, labels, window)
    windows, problem = data["windows"], Problem(model=model, batch_size=batch_size)
    per_epoch = training.steps_per_epoch(len(windows.length), max(batch_size, 1))
    hyper = defaults | {name: float(value) for name, value in hyper.items()}

    def train(params: Params, windows: Windows, share: float, stage: int) -> training.Fit:
        epochs = math.ceil(share * updates / per_epoch)
        stage_data = {"windows": windows, "start": training.Whole(params)}
        stage_hyper = hyper | {"updates": float(epochs * per_epoch)}
        key = 2 * seed + stage
        return training.fit(problem, stage_data, key, stage_hyper, epochs=epochs, progress=progress)

    params = init(model, jax.random.key(seed), *data["units"].value)
    anchored = train(params, only_where_known(windows), _ANCHORING_SHARE, 0)
    return train(anchored.params, windows, 1 - _ANCHORING_SHARE, 1)
