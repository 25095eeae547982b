"""Training a model on windows of its sequences, with the shared loop."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from pgvi import training
from pgvi.compiling import hasty_jit
from pgvi.errors import InputError
from pgvi.tmc.exact import label_chain
from pgvi.tmc.factors import Params, init
from pgvi.tmc.model import Model, Weights
from pgvi.tmc.objective import Elbo, elbo
from pgvi.tmc.smoothing import log_likelihood
from pgvi.tmc.windows import Windows, as_sequences, only_where_known, tile

_LARGEST_GRADIENT_NORM = 10.0
_ANCHORING_SHARE = 0.2
_LIGHTEST_LATENT_KL = 0.3

_init_hastily = hasty_jit(static_argnames="model")(init)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem(training.Problem):
    """A model for `pgvi.training`, with data from `training_data` and `default_hyper`'s keys.

    Where the likelihood is exact it stands for the ELBO, which it equals under the best q. To go
    on from earlier parameters, add them to the data as `"start": training.Whole(params)`.
    """

    model: Model
    batch_size: int = 64
    hasty: bool = True

    def init(self, key: PRNGKeyArray, batch: Any) -> Params:
        return batch["start"] if "start" in batch else init(self.model, key, *batch["units"])

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Any
    ) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
        windows: Windows = batch["windows"]
        steps = windows.length.sum()
        if self.model.is_exact:
            likelihood = log_likelihood(*label_chain(self.model, params, *windows)).sum() / steps
            return -likelihood, {"log_likelihood": likelihood}
        each = elbo(self.model, params, key, *windows, hyper["temperature"])
        terms = Elbo(*jnp.unstack(jnp.stack(each).sum(axis=1) / steps))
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
    mean, scale = np.array([_units(channel) for channel in windows.signal.T], np.float32).T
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
    **hyper: int | float,
) -> training.Fit:
    """Train `model` on partly labelled sequences.

    The first fifth of the updates sees the signal only where its label is known. Without that,
    the many unlabelled steps can settle on clusters that bear the wrong names. The KL of z then
    weighs only the hidden share of the labels: at its full weight z can collapse to its prior, and
    with few labels a cheap z would take over from y.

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
    if min(updates, batch_size) < 1:
        raise InputError("updates and batch_size must each be at least 1")
    settings = defaults | {name: float(value) for name, value in hyper.items()}
    if not (settings["learning_rate"] > 0 and settings["temperature"] > 0):
        raise InputError("learning_rate and temperature must each be above 0")
    data = training_data(model, signals, labels, window)
    windows, problem = data["windows"], Problem(model=model, batch_size=batch_size)
    per_epoch = training.steps_per_epoch(len(windows.length), batch_size)

    def train(params: Params, windows: Windows, share: float, key: int, hyper: Any) -> training.Fit:
        epochs = math.ceil(share * updates / per_epoch)
        data = {"windows": windows, "start": training.Whole(params)}
        hyper = hyper | {"updates": float(epochs * per_epoch)}
        return training.fit(problem, data, key, hyper, epochs=epochs, progress=progress)

    hidden_share = 1 - np.count_nonzero(windows.labels >= 0) / int(windows.length.sum())
    lighter = settings | {
        "latent_kl": settings["latent_kl"] * max(float(hidden_share), _LIGHTEST_LATENT_KL)
    }
    params = _init_hastily(model, jax.random.key(seed), *data["units"].value)
    key = 2 * int(seed)
    anchored = train(params, only_where_known(windows), _ANCHORING_SHARE, key, lighter)
    return train(anchored.params, windows, 1 - _ANCHORING_SHARE, key + 1, settings)
