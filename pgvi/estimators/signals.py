"""Sequences and images as people give them, checked and turned into arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from pgvi.data.reading import check_size
from pgvi.errors import InputError
from pgvi.estimators.classes import as_label_array

MAX_CHANNELS = 1024


class Kind(NamedTuple):
    """What an item is called, its grid's axes and sites, and the most sites in one call."""

    item: str
    axes: tuple[str, ...]
    sites: str
    limit: int

    def place(self, index: int, count: int) -> str:
        return f"{self.item} {index}" if count > 1 else f"the {self.item}"


def leading_shape(values: Any) -> tuple[int, ...]:
    """The shape of an array, or of nested lists as their first elements have it."""
    if isinstance(values, list | tuple):
        return (len(values), *leading_shape(values[0])) if values else (0,)
    return np.shape(values)


def split_labelled(x: Any, y: Any, kind: Kind) -> tuple[list[Any], list[Any], bool]:
    """The items, the labels of each, and whether they came as a list. The labels decide."""
    if y is None:
        raise InputError("no label is known: give labels, with -1 or None where unknown")
    axes, shape = len(kind.axes), leading_shape(y)
    if isinstance(y, list | tuple):
        shape = (len(y), *leading_shape(next((part for part in y if part is not None), None)))
    rank = len(leading_shape(x))
    # An axis too many in the labels can also be a column of one, colours or 0/1 columns.
    is_stack = rank == axes + 2 or (
        rank == axes + 1 and isinstance(x, list | tuple) and _holds_grids(y)
    )
    if len(shape) <= axes or not is_stack:
        return [x], [y], False
    if len(x) != len(y):
        raise InputError(f"there are {len(x)} {kind.item}s, but labels for {len(y)}")
    return list(x), list(y), True


def _holds_grids(values: Any) -> bool:
    """Whether this is a list of items, and not the rows of one item with a single channel."""
    return isinstance(values, list | tuple) and any(
        leading_shape(part)[-1:] != (1,) for part in values
    )


def split_unlabelled(x: Any, channels: int, kind: Kind) -> tuple[list[Any], bool]:
    """The items, and whether they came as a list. The fitted number of channels decides."""
    axes, rank = len(kind.axes), len(leading_shape(x))
    is_several = rank == axes + 2 or (rank == axes + 1 and channels == 1 and _holds_grids(x))
    return (list(x), True) if is_several else ([x], False)


def as_signals(items: Sequence[Any], kind: Kind) -> list[np.ndarray]:
    """Arrays (*grid, channels) of one number of channels. A numeric array is not copied."""
    places = [kind.place(index, len(items)) for index in range(len(items))]
    signals = [_as_signal(item, place, kind) for item, place in zip(items, places, strict=True)]
    sites = sum(math.prod(signal.shape[:-1]) for signal in signals)
    check_size(f"the {kind.item}{'s' * (len(items) > 1)}", sites, kind.limit, kind.sites)
    for signal, place in zip(signals, places, strict=True):
        check_size(place, signal.shape[-1], MAX_CHANNELS, "channels")
        if signal.shape[-1] != signals[0].shape[-1]:
            raise InputError(
                f"{place} has {signal.shape[-1]} channel(s), but {places[0]} has "
                f"{signals[0].shape[-1]}"
            )
        if signal.dtype.kind == "f" and (is_infinite := np.isinf(signal)).any():
            *site, channel = np.unravel_index(is_infinite.argmax(), signal.shape)
            where = ", ".join(f"{axis} {at}" for axis, at in zip(kind.axes, site, strict=True))
            raise InputError(
                f"{place} is infinite at {where}, channel {channel}; NaN marks a missing value"
            )
    return signals


def _as_signal(item: Any, place: str, kind: Kind) -> np.ndarray:
    if scipy.sparse.issparse(item):
        raise InputError(f"{place} is a sparse matrix: give a dense array")
    try:
        signal = np.asarray(item)
        if np.ma.isMaskedArray(item):
            signal = np.where(np.ma.getmaskarray(item), np.nan, signal)
        if signal.dtype.kind in "OSU":
            signal = np.where(pd.isna(signal), np.array(None), signal).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place} is not an array of numbers: {error}") from error
    if signal.dtype.kind not in "biuf":
        raise InputError(f"{place} holds {signal.dtype}, not real numbers")
    if signal.ndim - len(kind.axes) not in (0, 1) or signal.size == 0:
        grid = ", ".join(f"{axis}s" for axis in kind.axes)
        raise InputError(
            f"{place} has shape {signal.shape}; expected ({grid}) or ({grid}, channels), none "
            "of them empty"
        )
    return signal if signal.ndim > len(kind.axes) else signal[..., None]


def as_label_grids(
    labels: Sequence[Any], signals: Sequence[np.ndarray], kind: Kind
) -> list[np.ndarray]:
    """For each signal, its labels as an array over its grid. None stands for no label at all."""
    grids = []
    for index, (given, signal) in enumerate(zip(labels, signals, strict=True)):
        shape = signal.shape[:-1]
        grid = np.full(shape, -1, np.int8) if given is None else as_label_array(given)
        if grid.shape not in (shape, (*shape, 1)):
            raise InputError(
                f"{kind.place(index, len(signals))} has {'x'.join(map(str, shape))} {kind.sites}, "
                f"but its labels have shape {grid.shape}: give one label for each, -1 if unknown"
            )
        grids.append(grid.reshape(shape))
    return grids
