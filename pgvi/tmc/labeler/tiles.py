"""Inputs of any size and number as flat arrays of a few bounded sizes.

A large item (a sequence or an image) is cut into overlapping tiles, which bounds the memory. Small
ones are packed side by side, which bounds the number of calls and of compilations.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgvi.padding import bucket
from pgvi.tmc.labeler.features import most_features
from pgvi.tmc.labeler.smoother import PIECE

# Sites around a tile that only inform it, by the number of grid axes. Wider than any feature.
_MARGIN = {1: 2048, 2: 32}
_MOST_SITES = 2**18
_MOST_NUMBERS = 2**25


class Tile(NamedTuple):
    """A `window` of one item, and the part of that window which the tile answers for."""

    item: int
    window: tuple[slice, ...]
    core: tuple[slice, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.window)


def tile_sites(channels: int, axes: int, classes: int) -> int:
    """How many sites to hold at once: fewer where each has many features or classes."""
    return min(_MOST_SITES, _MOST_NUMBERS // max(most_features(channels, axes), 16 * classes))


def cut_tiles(shapes: Sequence[tuple[int, ...]], sites: int) -> list[Tile]:
    """Tiles whose cores cover every item once, with up to about `sites` sites each."""
    tiles = []
    for item, shape in enumerate(shapes):
        margin = _MARGIN[len(shape)]
        side = max(round(sites ** (1 / len(shape))), 2 * margin)
        for spans in itertools.product(*(_cut_axis(size, side, margin) for size in shape)):
            tiles.append(Tile(item, *zip(*spans, strict=True)))
    return tiles


def _cut_axis(size: int, side: int, margin: int) -> list[tuple[slice, slice]]:
    """Windows of one length, so that they share compiled code, and their cores."""
    if size <= side + 2 * margin:
        return [(slice(0, size), slice(0, size))]
    core = math.ceil(size / math.ceil(size / side))
    length = core + 2 * margin
    spans = []
    for first in range(0, size, core):
        start = min(max(first - margin, 0), size - length)
        stop = min(first + core, size)
        spans.append((slice(start, start + length), slice(first - start, stop - start)))
    return spans


class Pack:
    """Some tiles, flattened one after another along a padded axis of sites."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles, self.spans, start = tiles, [], 0
        for tile in tiles:
            self.spans.append(slice(start, start + math.prod(tile.shape)))
            start += _room(tile)
        self.sites = PIECE * bucket(math.ceil(start / PIECE))

    def join(self, parts: Iterable[np.ndarray], fill: Any = 0) -> np.ndarray:
        """From an array (..., *tile.shape) for each tile to one array (..., sites)."""
        joined = None
        for tile, span, part in zip(self.tiles, self.spans, parts, strict=True):
            leading = part.shape[: part.ndim - len(tile.shape)]
            if joined is None:
                joined = np.full((*leading, self.sites), fill, part.dtype)
            joined[..., span] = part.reshape(*leading, -1)
        assert joined is not None
        return joined

    def read(self, grids: Any, fill: Any = 0) -> np.ndarray:
        """The tiles' windows of `grids[item]`, joined."""
        return self.join((grids[tile.item][tile.window] for tile in self.tiles), fill)

    def write(self, values: np.ndarray, grids: Any) -> None:
        """Put the cores of `values` (classes, sites) into each `grids[item]` (*shape, classes)."""
        for tile, span in zip(self.tiles, self.spans, strict=True):
            answer = values[:, span].T.reshape(*tile.shape, -1)
            grids[tile.item][tile.window][tile.core] = answer[tile.core]


def _room(tile: Tile) -> int:
    """An image starts a new piece, so its result does not depend on what it is packed with."""
    grain = 1 if len(tile.shape) == 1 else PIECE
    return math.ceil(math.prod(tile.shape) / grain) * grain


def pack_tiles(tiles: Iterable[Tile], sites: int) -> list[Pack]:
    """Packs of up to `sites` sites, or of one larger tile."""
    groups: list[list[Tile]] = []
    free = 0
    for tile in tiles:
        if _room(tile) > free:
            groups.append([])
            free = sites
        groups[-1].append(tile)
        free -= _room(tile)
    return [Pack(group) for group in groups]
