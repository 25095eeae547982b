"""Which known labels to hide together, so that the gaps they leave are like those to be filled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from pgvi.tmc.labeler.fields import Distances

FOLDS = 5
# With fewer hidden labels than this, their error says nothing.
FEWEST_TO_JUDGE = 10


class Folds(NamedTuple):
    """Over each item's grid, a label's `fold` (or -1) and its `worth` (or 0).

    Labels side by side repeat each other, so each is worth less than one.
    """

    fold: list[np.ndarray]
    worth: list[np.ndarray]
    counts: Int[np.ndarray, "classes folds"]


def make_folds(labels: Sequence[np.ndarray], classes: int) -> Folds:
    """Deal square blocks of labels out to the folds.

    A block is as wide as the usual gap between labels. So scattered points are hidden singly and
    spans or strokes whole: hiding one label of a stroke would teach only to copy its neighbour.
    Blocks of one class go to different folds in turn.
    """
    masks = [grid >= 0 for grid in labels]
    known = np.concatenate([grid[mask] for grid, mask in zip(labels, masks, strict=True)])
    side = max(1, int(2 * _usual_distance(labels) - 1))
    while (block := _number_blocks(masks, side)).max() + 1 < FOLDS and side > 1:
        side = side * 2 // 3
    sizes = np.bincount(block)
    rarity = np.argsort(np.argsort(np.bincount(known, minlength=classes))).astype(np.int8)
    rarest = np.full(len(sizes), classes, np.int8)
    np.minimum.at(rarest, block, rarity[known])
    turn = np.empty(len(sizes), np.int8)
    turn[np.argsort(rarest, kind="stable")] = np.arange(len(sizes), dtype=np.int32) % FOLDS
    fold, worth = turn[block], (sizes.astype(np.float32) ** -0.5)[block]
    counts = np.bincount(known.astype(np.int16) * FOLDS + fold, minlength=classes * FOLDS)
    return Folds(_spread(fold, masks, -1), _spread(worth, masks, 0), counts.reshape(-1, FOLDS))


def _usual_distance(labels: Sequence[np.ndarray]) -> float:
    """The median distance from an unknown site to a known one, in the items that have both."""
    samples = []
    for grid in labels:
        if grid.min() < 0 <= grid.max():
            distances = Distances(np.minimum(grid, 0), 1)
            is_unknown = grid[(slice(None, None, distances.stride),) * grid.ndim] < 0
            samples.append(distances.maps[0][is_unknown])
    return float(np.median(np.concatenate(samples))) if sum(map(len, samples)) else 1.0


def _number_blocks(masks: Sequence[np.ndarray], side: int) -> Int[np.ndarray, " known"]:
    """For each known site, the number of its block among those that hold a label."""
    numbers, count = [], 0
    for mask in masks:
        cells = tuple(index // side for index in np.nonzero(mask))
        is_used = np.zeros([size // side + 1 for size in mask.shape], bool)
        is_used[cells] = True
        numbers.append(is_used.cumsum(dtype=np.int32).reshape(is_used.shape)[cells] + count - 1)
        count += int(is_used.sum())
    return np.concatenate(numbers)


def _spread(values: np.ndarray, masks: Sequence[np.ndarray], fill: int) -> list[np.ndarray]:
    grids = [np.full(mask.shape, fill, values.dtype) for mask in masks]
    parts = np.split(values, np.cumsum([mask.sum() for mask in masks])[:-1])
    for grid, mask, part in zip(grids, masks, parts, strict=True):
        grid[mask] = part
    return grids
