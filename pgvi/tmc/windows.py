"""The caller's sequences, checked and cut into windows of one length, on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float32, Int

from pgvi.errors import InputError
from pgvi.tmc.model import Model


class Labelled(NamedTuple):
    """One sequence: NaN marks a missing value, and -1 an unknown label."""

    signal: Float32[np.ndarray, "steps channels"]
    labels: Int[np.ndarray, " steps"]


class Windows(NamedTuple):
    """Rows of (signal, labels, length), which are also arguments of `elbo` and `label_chain`."""

    signal: Any
    labels: Any
    length: Any


def is_several(signals: Any) -> bool:
    """Whether `signals` is a list of arrays, and not one sequence written as a list."""
    return isinstance(signals, list | tuple) and all(getattr(one, "ndim", 0) for one in signals)


def as_sequences(model: Model, signals: Any, labels: Any) -> list[Labelled]:
    """One signal or a list of them, each with its labels or None, checked against the model."""
    if not is_several(signals):
        signals, labels = [signals], [labels]
    labels = [None] * len(signals) if labels is None else labels
    if len(signals) != len(labels) or not signals:
        raise InputError(f"there are {len(signals)} signals and {len(labels)} label sequences")
    pairs = enumerate(zip(signals, labels, strict=True))
    return [_checked(model, f"sequence {index}", *pair) for index, pair in pairs]


def _checked(model: Model, place: str, signal: Any, labels: Any) -> Labelled:
    try:
        signal = np.asarray(signal, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place} is not an array of numbers: {error}") from None
    signal = signal[:, None] if signal.ndim == 1 else signal
    if signal.shape[1:] != (model.channels,) or not len(signal):
        raise InputError(f"{place} has shape {signal.shape}, not (steps, {model.channels})")
    if (is_infinite := np.isinf(signal).any(axis=1)).any():
        raise InputError(f"{place} is infinite at step {is_infinite.argmax()}")
    labels = np.full(len(signal), -1) if labels is None else np.asarray(labels)
    if labels.shape != (len(signal),):
        raise InputError(f"{place} has {len(signal)} steps but labels of shape {labels.shape}")
    if (is_wrong := ~np.isin(labels, np.arange(-1, model.classes))).any():
        raise InputError(
            f"{place} has the label {labels[is_wrong.argmax()]} at step {is_wrong.argmax()}: "
            f"labels run from 0 to {model.classes - 1}, with -1 for unknown"
        )
    return Labelled(signal, labels.astype(np.int32))


def cut(sequence: Labelled, starts: Int[np.ndarray, " windows"], size: int) -> Windows:
    """The windows that begin at `starts`, padded past the end of the sequence."""
    steps = starts[:, None] + np.arange(size)
    is_real = steps < len(sequence.labels)
    return Windows(
        np.where(is_real[..., None], sequence.signal.take(steps, 0, mode="clip"), np.nan),
        np.where(is_real, sequence.labels.take(steps, mode="clip"), -1),
        is_real.sum(axis=1, dtype=np.int32),
    )


def tile(sequences: Sequence[Labelled], size: int) -> Windows:
    """Windows that cover every step once."""
    parts = [cut(one, np.arange(0, len(one.labels), size), size) for one in sequences]
    return Windows(*map(np.concatenate, zip(*parts, strict=True)))


def only_where_known(windows: Windows) -> Windows:
    """As many windows, all with a known label if any has one, and the signal missing elsewhere."""
    rows = np.flatnonzero((windows.labels >= 0).any(axis=1))
    if not len(rows):
        return windows
    signal, labels, length = (part[np.resize(rows, len(part))] for part in windows)
    signal[labels < 0] = np.nan
    return Windows(signal, labels, length)
