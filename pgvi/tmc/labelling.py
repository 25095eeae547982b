"""The probability of each label, given the signal and the known labels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pgvi.compiling import hasty_jit
from pgvi.errors import InputError
from pgvi.padding import bucket, pad_rows
from pgvi.tmc.exact import label_chain
from pgvi.tmc.factors import Params, observe, total
from pgvi.tmc.model import Model
from pgvi.tmc.sampling import draw_from_q
from pgvi.tmc.smoothing import smooth
from pgvi.tmc.windows import Labelled, Windows, as_sequences, cut, is_several

# q runs on overlapping windows side by side. Their margins only warm its memories up.
_CORE, _MARGIN = 192, 32
_WINDOWS_AT_ONCE = 64


def label_probabilities(
    model: Model,
    params: Params,
    signals: Any,
    labels: Any = None,
    seed: int = 0,
    *,
    samples: int = 16,
    smoothing: bool = True,
) -> Any:
    """An array (steps, classes) for a signal, or a list of them for a list; see `fit`.

    The probabilities are exact where the model has no z and its labels form a chain. Otherwise
    they are a mean over `samples` draws from q: of the exact smoothing given the z drawn, where
    p links each label to the last, and else, or without `smoothing`, of q(y) itself.
    """
    if samples < 1:
        raise InputError(f"samples must be at least 1, not {samples}")
    is_linked = any("last_y" in model.reads(part) for part in model.generative.values())
    is_smoothed = smoothing and is_linked and model.labels_form_chain
    rng = np.random.default_rng(seed)

    def label(sequence: Labelled) -> np.ndarray:
        if model.is_exact:
            return _smooth(model, params, sequence)
        draws = (_draw(model, params, rng, sequence) for _ in range(samples))
        answers = (_smooth(model, params, sequence, *z) if is_smoothed else q for q, *z in draws)
        return np.divide(sum(answers), samples)

    results = [label(sequence) for sequence in as_sequences(model, signals, labels)]
    return results if is_several(signals) else results[0]


def _smooth(model: Model, params: Params, sequence: Labelled, latents: Any = None) -> np.ndarray:
    steps = len(sequence.labels)
    padded = jax.tree.map(lambda part: pad_rows(part, bucket(steps)), (sequence, latents))
    return np.array(_smooth_padded(model, params, *padded, steps))[:steps]


@hasty_jit(static_argnames="model")
def _smooth_padded(model: Model, params: Params, sequence: Any, latents: Any, length: Any) -> Array:
    chain = label_chain(model, params, *sequence, length, latents)
    return jnp.exp(smooth(*chain).log_probabilities)


def _draw(model: Model, params: Params, rng: np.random.Generator, sequence: Labelled) -> Any:
    """q(y) at every step, and z if the model has it, from one draw."""
    steps = len(sequence.labels)
    pieces = []
    for first in range(0, steps, _CORE * _WINDOWS_AT_ONCE):
        cores = first + _CORE * np.arange(_WINDOWS_AT_ONCE)
        starts = np.maximum(cores - _MARGIN, 0)
        windows = cut(sequence, starts, _CORE + 2 * _MARGIN)
        drawn = _draw_windows(model, params, np.int32(rng.integers(2**31)), windows)
        kept = np.arange(len(cores))[:, None], (cores - starts)[:, None] + np.arange(_CORE)
        pieces.append([np.asarray(part).T[kept].reshape(-1, len(part)) for part in drawn])
    return [np.concatenate(parts)[:steps] for parts in zip(*pieces, strict=True)]


@hasty_jit(static_argnames="model")
def _draw_windows(model: Model, params: Params, seed: Any, windows: Windows) -> list[Array]:
    given = observe(model, params, *windows)
    values, outputs = draw_from_q(model, params, jax.random.key(seed), given)
    labels = jnp.where(total(given["known"]) > 0, given["known"], jnp.exp(outputs["y"]))
    return [labels, values["z"]] if model.p_z else [labels]
