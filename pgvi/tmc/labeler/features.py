"""Fixed descriptions of the signal around each site, at several scales.

A site is a step of a sequence or a pixel of an image. These filters run on the host, where any
shape costs no compilation.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Float32, Real, Shaped
from scipy import ndimage

# Window widths by the number of grid axes. Each box is applied twice, which rounds it off.
WIDTHS = {1: (3, 11, 41, 161), 2: (3, 5, 9, 17, 33)}
# How often the trees try a feature of each kind, until they find out which ones serve.
_INTEREST = {
    "signal": 8,
    "level": 2,
    "spread": 1,
    "roughness": 1,
    "mixture": 1,
    "grain": 0.4,
    "relief": 0.4,
    "slope": 0.4,
    "direction": 0.7,
}
_MOST_COMPONENTS = 6
_WIDTH_PENALTY = 0.1
# Variation under this share of a channel's spread counts as none.
_QUIET = 0.01
# A spike is cut here, so that it cannot swamp the float32 sums of its window.
_LARGEST = 30.0
# Changes this much under the usual one are all alike. Noisy images need a high floor.
_CALM = {1: 0.1, 2: 2.0}
# The squared change of log-spread that counts as ordinary.
_USUAL_TEXTURE_CHANGE = 0.2

Scaling = dict[str, np.ndarray]
# (kind, window width) -> an array (maps, *grid)
Maps = dict[tuple[str, int], np.ndarray]


def fit_scaling(sample: Real[np.ndarray, "sites channels"]) -> Scaling:
    """Each channel's centre and spread, unmoved by outliers, and the main principal axes."""
    centres, spreads = np.zeros((2, sample.shape[1]))
    for index, channel in enumerate(sample.T):
        if len(seen := channel[~np.isnan(channel)]):
            low, centres[index], high = np.quantile(seen, [0.02, 0.5, 0.98])
            # A channel that is nearly always the same is scaled by its rare departures.
            spreads[index] = (high - low) / 2 or np.abs(seen - centres[index]).max() / 4
    scaling = {"centre": centres, "spread": np.where(spreads > 0, spreads, 1.0)}
    scaled = np.nan_to_num(standardise(sample, scaling))
    scaled -= scaled.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(scaled @ scaled.T)[1].T[::-1]
    return scaling | {"components": axes[:_MOST_COMPONENTS].copy()}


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


def shifted(
    values: Shaped[np.ndarray, "*shape"], offset: tuple[int, ...], times: int = 1
) -> Shaped[np.ndarray, "*shape"]:
    """The value at site + `times` × `offset` of the trailing axes, or the nearest on the grid."""
    for axis, by in enumerate(offset, -len(offset)):
        if by * times:
            values = values.take(np.arange(values.shape[axis]) + by * times, axis, mode="clip")
    return values


def most_features(channels: int, axes: int) -> int:
    return channels + len(WIDTHS[axes]) * (6 * channels + _MOST_COMPONENTS)


def describe(signal: Float32[np.ndarray, "channels *grid"], scaling: Scaling) -> Maps:
    """A standardised signal, and its statistics in windows of each width.

    Where a window holds no observation, the next wider one stands in for it.
    """
    moments = _moments(signal)
    has_gaps, widths = np.isnan(signal).any(), WIDTHS[signal.ndim - 1]
    maps: Maps = {}
    means = np.zeros(1, np.float32)
    for width in reversed(widths):
        wider, means = means, blur(moments, width)
        means = np.where(np.isnan(means), wider, means) if has_gaps else means
        level, square, roughness, tensor = np.split(means, len(signal) * np.arange(1, 4))
        spread = np.sqrt(np.maximum(square - level**2, 0)) + _QUIET
        kinds = {"level": level, "spread": spread, "roughness": roughness}
        kinds["grain"] = roughness / spread
        if len(signal) > 1:
            kinds["mixture"] = np.tensordot(scaling["components"], level, 1)
        if width < widths[-1]:
            kinds["relief"] = level - maps["level", widths[-1]]
        if signal.ndim == 2:
            kinds["slope"] = shifted(level, (width // 2,)) - shifted(level, (width // 2,), -1)
        else:
            kinds["direction"] = tensor[1:] / (tensor[:1] + _QUIET**2)
        maps |= {(kind, width): values for kind, values in kinds.items()}
    return maps | {("signal", 1): np.where(np.isnan(signal), level, signal)}


def _moments(signal: Float32[np.ndarray, "channels *grid"]) -> Float32[np.ndarray, "moments *grid"]:
    """The signal, its square, the size of its steps and, in an image, its structure tensor."""
    units = [tuple(unit) for unit in np.eye(signal.ndim - 1, dtype=int).tolist()]
    ahead = [shifted(signal, unit) for unit in units]
    moments = [signal, signal**2, sum(np.abs(part - signal) for part in ahead) / len(units)]
    if len(units) == 2:
        down, across = (
            part - shifted(signal, unit, -1) for part, unit in zip(ahead, units, strict=True)
        )
        tensor = [down**2 + across**2, down**2 - across**2, 2 * down * across]
        moments.append(np.sum(tensor, axis=1))
    return np.concatenate(moments)


def interest(maps: Maps) -> Float[np.ndarray, " features"]:
    """How promising each feature is before any label has been seen."""
    return np.array([_INTEREST[kind] for (kind, _), part in maps.items() for _ in part], float)


def credit(maps: Maps) -> Float[np.ndarray, " features"]:
    """A wide window must do better to be chosen: it blurs boundaries, where labels seldom lie."""
    return np.array([width**-_WIDTH_PENALTY for (_, width), part in maps.items() for _ in part])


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
    maps: Maps, usual_step: Float32[np.ndarray, " channels"], directions: Sequence[tuple[int, ...]]
) -> Float32[np.ndarray, "2 directions ..."]:
    """Two signs of a boundary between a site and the next in each direction, 0 being ordinary.

    One is a jump in the signal, the other a change in its spread between the two sides.
    """
    axes = len(directions[0])
    signal = maps["signal", 1] / np.sqrt(usual_step).reshape(-1, *[1] * axes)
    log_spreads = {width // 2: np.log(maps["spread", width]) for width in WIDTHS[axes][1:3]}

    def change(values: np.ndarray, direction: tuple[int, ...], reach: int) -> np.ndarray:
        behind = shifted(values, direction, -reach)
        return ((shifted(values, direction, reach + 1) - behind) ** 2).mean(axis=0)

    result = np.empty((2, len(directions), *signal.shape[1:]), np.float32)
    for index, direction in enumerate(directions):
        texture = sum(change(values, direction, reach) for reach, values in log_spreads.items())
        result[:, index] = change(signal, direction, 0), texture / (2 * _USUAL_TEXTURE_CHANGE)
    return np.log((result + _CALM[axes]) / (1 + _CALM[axes]))
