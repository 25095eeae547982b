"""Synthetic noise for multi-label data: each function turns true labels into observed tags."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Int, Shaped

from pgvi.errors import InputError

Labels = Shaped[np.ndarray, "rows labels"]
Tags = Bool[np.ndarray, "rows labels"]

# A dragged tag follows its source at most this often, so that the pair can still be told apart.
_LARGEST_DRAG_RATE = 0.7


def add_false_tags(labels: Labels, rng: np.random.Generator, level: float = 100) -> Tags:
    """PARD's noise: a row gains `level` percent of its true count, rounded up, as false tags."""
    truth = labels > 0
    return truth | _choose(~truth, np.ceil(truth.sum(1) * _share(level) - 1e-9).astype(int), rng)


def add_dragged_tags(labels: Labels, rng: np.random.Generator, level: float = 100) -> Tags:
    """Each label has a few fixed companions that it drags in, about `level` per 100 true tags."""
    truth = labels > 0
    count = truth.shape[1]
    companions = min(math.ceil(_share(level) / _LARGEST_DRAG_RATE), count - 1)
    if companions == 0:
        return truth
    drags = _choose(~np.eye(count, dtype=bool), np.full(count, companions), rng)
    rate = min(_share(level) / companions, _LARGEST_DRAG_RATE)
    sources = truth.astype(np.float32) @ drags.astype(np.float32)
    return truth | (rng.random(truth.shape) >= (1 - rate) ** sources)


def drop_tags(labels: Labels, rng: np.random.Generator, level: float = 50) -> Tags:
    """Missing labels: each true label is left out with probability `level` percent."""
    if _share(level) >= 1:
        raise InputError(f"a share of missing labels must be under 100 percent, not {level}")
    return (labels > 0) & (rng.random(labels.shape) >= _share(level))


def keep_one_tag(labels: Labels, rng: np.random.Generator) -> Tags:
    """Single positive: each row keeps one of its true labels, chosen uniformly."""
    return _choose(labels > 0, np.ones(len(labels), int), rng)


def flip_tags(labels: Labels, rng: np.random.Generator, level: float = 40) -> Tags:
    """Two-sided noise: each label has its own rates of false and of missing tags.

    Both are drawn uniformly between a quarter of `level` percent and `level` percent.
    """
    if _share(level) > 0.5:
        raise InputError(f"two-sided noise must be at most 50 percent, not {level}")
    truth = labels > 0
    false_rate, miss_rate = rng.uniform(0.25, 1, (2, truth.shape[1])) * _share(level)
    return truth ^ (rng.random(truth.shape) < np.where(truth, miss_rate, false_rate))


def verify_rows(
    labels: Labels, rows: Int[np.ndarray, " verified"]
) -> Int[np.ndarray, "rows labels"]:
    """The `trusted` matrix of somebody who checked these rows: their truth, and -1 elsewhere."""
    trusted = np.full(labels.shape, -1, np.int8)
    trusted[rows] = labels[rows] > 0
    return trusted


SETTINGS: dict[str, Callable[..., np.ndarray]] = {
    "uniform": add_false_tags,
    "dragged": add_dragged_tags,
    "missing": drop_tags,
    "single": keep_one_tag,
    "two-sided": flip_tags,
}


def _share(level: float) -> float:
    if not 0 <= level < math.inf:
        raise InputError(f"a noise level is a percentage from 0 up, not {level}")
    return level / 100


def _choose(allowed: Tags, counts: Int[np.ndarray, " rows"], rng: np.random.Generator) -> Tags:
    """A uniform choice of `counts` allowed cells in each row, or all where there are fewer."""
    order = np.where(allowed, rng.random(allowed.shape), 2).argsort(1)
    return allowed & (order.argsort(1) < counts[:, None])
