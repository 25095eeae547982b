"""The ways in which people give labels.

Each takes the places that have a true label and the share of them to show, and returns where.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

Places = Bool[np.ndarray, "*places"]

RUN_LENGTH = 30  # steps in a span, and pixels in a stroke


def points(labelled: Places, share: float, rng: np.random.Generator) -> Places:
    """Single steps or pixels, each with the same chance."""
    return rng.random(labelled.shape) < share


def spans(labelled: Places, share: float, rng: np.random.Generator) -> Places:
    """Runs of consecutive steps; in an image, they lie along its rows."""
    return _runs(labelled, np.eye(labelled.ndim)[[-1] * _count_runs(labelled, share)], rng)


def strokes(labelled: Places, share: float, rng: np.random.Generator) -> Places:
    """Straight lines in any direction, one pixel wide; in a recording, they are spans."""
    return _runs(labelled, rng.normal(size=(_count_runs(labelled, share), labelled.ndim)), rng)


def first(labelled: Places, share: float, rng: np.random.Generator) -> Places:
    """The start of a recording, or the top of an image."""
    return labelled.cumsum().reshape(labelled.shape) <= round(share * labelled.sum())


def _count_runs(labelled: Places, share: float) -> int:
    """How many runs cover `share` of the places, given that some overlap."""
    return round(-np.log1p(-share) * labelled.sum() / RUN_LENGTH)


def _runs(
    labelled: Places, directions: Float[np.ndarray, "runs axes"], rng: np.random.Generator
) -> Places:
    """Each run is centred on a labelled place, and moved inwards where it would leave the edge."""
    strides = directions / np.abs(directions).max(axis=1, keepdims=True)
    offsets = np.rint(np.arange(RUN_LENGTH)[:, None, None] * strides).astype(int)
    offsets -= offsets.min(axis=0)
    extents, last = offsets.max(axis=0), np.subtract(labelled.shape, 1)
    centres = rng.choice(np.argwhere(labelled), len(directions))
    corners = np.clip(centres - extents // 2, 0, last - extents)
    shown = np.zeros_like(labelled)
    shown[tuple(np.maximum(corners + offsets, 0).T)] = True
    return shown


WAYS: dict[str, Callable[[Places, float, np.random.Generator], Places]] = {
    "points": points,
    "spans": spans,
    "strokes": strokes,
    "first": first,
}
