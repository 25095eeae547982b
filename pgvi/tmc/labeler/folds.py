"""Which known labels to hide together, so that the gaps they leave are like those to be filled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy import ndimage

from pgvi.tmc.labeler.distances import measure

FOLDS = 5
# A stroke up to this many blocks long is not cut.
_LONGEST_STROKE = 3
# With fewer hidden labels than this, their error says nothing.
FEWEST_TO_JUDGE = 10


class Folds(NamedTuple):
    """Over each item's grid, a label's `fold` (or -1) and its `worth` (or 0).

    Labels side by side repeat each other, so each is worth less than one.
    """

    fold: list[np.ndarray]
    worth: list[np.ndarray]
    counts: Int[np.ndarray, " classes"]
    is_lone: Bool[np.ndarray, " classes"]  # all of the class's labels are in one fold


def make_folds(labels: Sequence[np.ndarray], classes: int) -> Folds:
    """Deal square blocks of labels out to the folds.

    A block is as wide as the usual gap between labels. So scattered points are hidden singly and
    spans or strokes whole: hiding one label of a stroke would teach only to copy its neighbour.
    Blocks of one class go to different folds in turn.
    """
    masks = [grid >= 0 for grid in labels]
    known = np.concatenate([grid[mask] for grid, mask in zip(labels, masks, strict=True)])
    side = gap = max(1, int(2 * _usual_distance(labels) - 1))
    while (block := _number_blocks(labels, side)).max() + 1 < FOLDS and side > 1:
        side = side * 2 // 3
    if labels[0].ndim == 1 and 2 * side < gap:
        # The labels lie together, as in a first part. Half a run would give its other half away.
        runs = np.cumsum(np.diff(known, prepend=known[0]) != 0, dtype=np.int32)
        block = runs if runs[-1] >= classes else block
    sizes = np.bincount(block)
    rarity = np.argsort(np.argsort(np.bincount(known, minlength=classes))).astype(np.int8)
    rarest = np.full(len(sizes), classes, np.int8)
    np.minimum.at(rarest, block, rarity[known])
    turn = np.empty(len(sizes), np.int8)
    turn[np.argsort(rarest, kind="stable")] = np.arange(len(sizes), dtype=np.int32) % FOLDS
    # A full block is worth the square root of its side.
    fold, worth = turn[block], (sizes.astype(np.float32) ** (0.5 / labels[0].ndim - 1))[block]
    counts = np.bincount(known.astype(np.int16) * FOLDS + fold, minlength=classes * FOLDS)
    counts = counts.reshape(classes, FOLDS)
    # The trees keep a lone class in every fold. The chain does too, unless nothing else is left
    # to try it on: its answers would be too good.
    is_lone = np.count_nonzero(counts, axis=1) == 1
    if len(known) >= FEWEST_TO_JUDGE and not is_lone.all():
        fold[is_lone[known]] = -1
    grids = _spread(fold, masks, -1), _spread(worth, masks, 0)
    return Folds(*grids, counts.sum(axis=1), is_lone)


def _usual_distance(labels: Sequence[np.ndarray]) -> float:
    """The median distance from an unknown site to a known one, in the items that have both."""
    samples = []
    for grid in labels:
        if grid.min() < 0 <= grid.max():
            distances = measure(np.minimum(grid, 0), 1)
            is_unknown = grid[(slice(None, None, distances.stride),) * grid.ndim] < 0
            samples.append(distances.maps[0][is_unknown])
    return float(np.median(np.concatenate(samples))) if sum(map(len, samples)) else 1.0


def _number_blocks(labels: Sequence[np.ndarray], side: int) -> Int[np.ndarray, " known"]:
    """For each known site, the number of its block among those that hold a label."""
    numbers, count = [], 0
    for grid in labels:
        sites = np.nonzero(grid >= 0)
        if grid.ndim == 2 and side > 2 and len(sites[0]):
            sites = _gather_strokes(grid, sites, _LONGEST_STROKE * side)
        cells = tuple(index // side for index in sites)
        is_used = np.zeros([size // side + 1 for size in grid.shape], bool)
        is_used[cells] = True
        numbers.append(is_used.cumsum(dtype=np.int32).reshape(is_used.shape)[cells] + count - 1)
        count += int(is_used.sum())
    return np.concatenate(numbers)


def _gather_strokes(
    grid: np.ndarray, sites: tuple[np.ndarray, ...], longest: int
) -> tuple[np.ndarray, ...]:
    """Move each stroke's pixels to its middle, unless it holds most of a class's labels."""
    strokes = ndimage.label(grid >= 0, np.ones((3, 3)))[0]
    boxes = np.array([[(s.start, s.stop) for s in box] for box in ndimage.find_objects(strokes)])
    stroke, label = strokes[sites] - 1, grid[sites]
    is_short = np.diff(boxes).max(axis=(1, 2)) <= longest
    is_whole = is_short[stroke] & (np.bincount(stroke)[stroke] < 0.7 * np.bincount(label)[label])
    return tuple(np.where(is_whole, boxes.sum(axis=2)[stroke].T // 2, sites))


def _spread(values: np.ndarray, masks: Sequence[np.ndarray], fill: int) -> list[np.ndarray]:
    grids = [np.full(mask.shape, fill, values.dtype) for mask in masks]
    parts = np.split(values, np.cumsum([mask.sum() for mask in masks])[:-1])
    for grid, mask, part in zip(grids, masks, parts, strict=True):
        grid[mask] = part
    return grids
