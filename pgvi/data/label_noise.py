"""Synthetic noise for multi-label data: each function turns true labels into observed tags."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Real, Shaped

from pgvi.errors import InputError

Labels = Shaped[np.ndarray, "rows labels"]
Tags = Bool[np.ndarray, "rows labels"]

# A dragged tag follows its source at most this often, so that the pair can still be told apart.
_LARGEST_DRAG_RATE = 0.7


def add_false_tags(labels: Labels, level: float, rng: np.random.Generator) -> Tags:
    """PARD's noise: a row gains `level` times its true count, rounded up, as false tags."""
    truth = labels > 0
    return truth | _choose(~truth, np.ceil(truth.sum(1) * _checked(level) - 1e-9), rng)


def add_dragged_tags(labels: Labels, level: float, rng: np.random.Generator) -> Tags:
    """Each label has a few fixed companions that it drags in, about `level` per true tag."""
    truth = labels > 0
    count = truth.shape[1]
    companions = min(math.ceil(_checked(level) / _LARGEST_DRAG_RATE), count - 1)
    if companions == 0:
        return truth
    drags = _choose(~np.eye(count, dtype=bool), np.full(count, companions), rng)
    rate = min(level / companions, _LARGEST_DRAG_RATE)
    sources = truth.astype(np.float32) @ drags.astype(np.float32)
    return truth | (rng.random(truth.shape) >= (1 - rate) ** sources)


def drop_tags(labels: Labels, level: float, rng: np.random.Generator) -> Tags:
    """Missing labels: each true label is left out with probability `level`."""
    if _checked(level) >= 1:
        raise InputError(f"a share of missing labels must be under 100%, not {level:.0%}")
    return (labels > 0) & (rng.random(labels.shape) >= level)


def keep_one_tag(labels: Labels, level: float, rng: np.random.Generator) -> Tags:
    """Single positive: each row keeps one of its true labels, chosen uniformly, at any level."""
    return _choose(labels > 0, np.ones(len(labels), int), rng)


def flip_tags(labels: Labels, level: float, rng: np.random.Generator) -> Tags:
    """Two-sided noise: each label has its own rates of false and of missing tags.

    Both are drawn uniformly between a quarter of `level` and `level`.
    """
    if _checked(level) > 0.5:
        raise InputError(f"two-sided noise must be at most 50%, not {level:.0%}")
    truth = labels > 0
    false_rate, miss_rate = rng.uniform(0.25, 1, (2, truth.shape[1])) * level
    return truth ^ (rng.random(truth.shape) < np.where(truth, miss_rate, false_rate))


NOISE_KINDS: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "uniform": add_false_tags,
    "dragged": add_dragged_tags,
    "missing": drop_tags,
    "single": keep_one_tag,
    "two-sided": flip_tags,
}
DEFAULT_LEVELS = {"uniform": 1.0, "dragged": 1.0, "missing": 0.5, "single": 1.0, "two-sided": 0.4}


def _checked(level: float) -> float:
    if not 0 <= level < math.inf:
        raise InputError(f"a noise level must be 0% or more, not {level:.0%}")
    return level


def _choose(allowed: Tags, counts: Real[np.ndarray, " rows"], rng: np.random.Generator) -> Tags:
    """A uniform choice of `counts` allowed cells in each row, or all where there are fewer."""
    order = np.where(allowed, rng.random(allowed.shape), 2).argsort(1)
    return allowed & (order.argsort(1) < counts[:, None])
