"""Fixed descriptions of the signal around each site, at several scales.

A site is a step of a sequence or a pixel of an image. These filters run on the host, where any
shape costs no compilation.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Float32
from scipy import ndimage

# Window widths by the number of grid axes. Each box is applied twice, which rounds it off.
WIDTHS = {1: (3, 11, 41, 161), 2: (3, 5, 9, 17)}
_PER_SCALE = {1: 4, 2: 3}
# Variation under this share of a channel's spread counts as none.
_QUIET = 0.01
# A spike is cut here, so that it cannot swamp the float32 sums of its window.
_LARGEST = 30.0
# Changes this much under the usual one are all alike. Noisy images need a high floor.
_CALM = {1: 0.1, 2: 2.0}
# The squared change of log-spread that counts as ordinary.
_USUAL_TEXTURE_CHANGE = 0.2

Scaling = dict[str, np.ndarray]


def fit_scaling(values: Float[np.ndarray, "rows columns"], tail: float) -> Scaling:
    """Each column's median, and half the range between its quantiles `tail` and 1 - `tail`."""
    centres, spreads = np.zeros((2, values.shape[1]))
    for index, column in enumerate(values.T):
        seen = column[np.isfinite(column)].astype(np.float64)
        if len(seen):
            low, centres[index], high = np.quantile(seen, [tail, 0.5, 1 - tail])
            # A column that is nearly always the same is scaled by its rare departures.
            spreads[index] = max((high - low) / 2, np.abs(seen - centres[index]).mean() / 4)
    return {"centre": centres, "spread": np.where(spreads > 0, spreads, 1.0)}


def standardise(signal: np.ndarray, scaling: Scaling) -> Float32[np.ndarray, "channels *grid"]:
    """A signal of shape (*grid, channels) on a common scale, channels first."""
    scaled = np.clip((signal - scaling["centre"]) / scaling["spread"], -_LARGEST, _LARGEST)
    return np.ascontiguousarray(np.moveaxis(scaled, -1, 0), np.float32)


def blur(
    values: Float32[np.ndarray, "maps *grid"], width: int
) -> Float32[np.ndarray, "maps *grid"]:
    """A running mean with triangular weights, over the values that are not NaN."""
    missing = np.isnan(values)
    if not missing.any():
        size = (1,) + (width,) * (values.ndim - 1)
        return ndimage.uniform_filter(ndimage.uniform_filter(values, size), size)
    weight = blur((~missing).astype(np.float32), width)
    return blur(np.nan_to_num(values), width) / np.where(weight > 1e-4, weight, np.float32("nan"))


def shifted(values: np.ndarray, offset: tuple[int, ...]) -> np.ndarray:
    """The value at site + `offset` of the trailing axes, or at the nearest site on the grid."""
    for axis, by in enumerate(offset, -len(offset)):
        if by:
            values = values.take(np.arange(values.shape[axis]) + by, axis, mode="clip")
    return values


def count_features(channels: int, axes: int) -> int:
    return channels * (1 + len(WIDTHS[axes]) * _PER_SCALE[axes])


def describe(
    signal: Float32[np.ndarray, "channels *grid"],
) -> Float32[np.ndarray, "features *grid"]:
    """The signal, then at each scale its level, log-spread, log-roughness and, in time, slope.

    A feature is NaN where its window holds no observation.
    """
    axes = signal.ndim - 1
    units = [tuple(unit) for unit in np.eye(axes, dtype=int).tolist()]
    roughness = sum(np.abs(shifted(signal, unit) - signal) for unit in units) / np.float32(axes)
    moments = np.concatenate([signal, signal**2, roughness])
    features = [signal]
    for width in WIDTHS[axes]:
        level, square, rough = np.split(blur(moments, width), 3)
        spread = np.sqrt(np.maximum(square - level**2, 0))
        features += [level, np.log(spread + _QUIET), np.log(rough + _QUIET)]
        if axes == 1:
            features.append(shifted(level, (width // 2,)) - shifted(level, (-(width // 2),)))
    return np.concatenate(features)


def mean_square_step(
    signals: Iterable[Float32[np.ndarray, "channels ..."]],
) -> Float32[np.ndarray, " channels"]:
    """How much each channel usually changes from one site to the next."""
    total, count = np.zeros(()), np.zeros(())
    for signal in signals:
        for axis in range(1, signal.ndim):
            squares = np.diff(signal, axis=axis).reshape(len(signal), -1) ** 2
            total, count = total + np.nansum(squares, 1), count + np.isfinite(squares).sum(1)
    return np.maximum(total / np.maximum(count, 1), _QUIET**2).astype(np.float32)


def contrasts(
    features: Float32[np.ndarray, "features *grid"],
    usual_step: Float32[np.ndarray, " channels"],
    directions: Sequence[tuple[int, ...]],
) -> Float32[np.ndarray, "2 directions *grid"]:
    """Two signs of a boundary between a site and the next in each direction, 0 being ordinary.

    One is a jump in the signal, the other a change in its spread between the two sides.
    """
    axes = features.ndim - 1
    groups = features.reshape(-1, len(usual_step), *features.shape[1:])
    signal = groups[0] / np.sqrt(usual_step).reshape(-1, *[1] * axes)

    def change(maps: np.ndarray, direction: tuple[int, ...], reach: int) -> np.ndarray:
        ahead = shifted(maps, tuple(by * (reach + 1) for by in direction))
        squares = (ahead - shifted(maps, tuple(-by * reach for by in direction))) ** 2
        return np.fmax(squares, 0).mean(axis=0)  # fmax turns NaN into 0

    result = np.empty((2, len(directions), *features.shape[1:]), np.float32)
    for index, direction in enumerate(directions):
        texture = sum(
            change(groups[2 + scale * _PER_SCALE[axes]], direction, WIDTHS[axes][scale] // 2)
            for scale in (1, 2)
        )
        result[:, index] = change(signal, direction, 0), texture / (2 * _USUAL_TEXTURE_CHANGE)
    return np.log((result + _CALM[axes]) / (1 + _CALM[axes]))
