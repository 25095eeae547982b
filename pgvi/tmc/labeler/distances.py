"""How far each site is from the known labels. In an image, crossing an edge counts as far."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from pgvi.tmc.labeler import features
from pgvi.tmc.labeler.smoother import DIRECTIONS
from pgvi.tmc.labeler.tiles import Tile

# By the number of grid axes: an item with more sites is measured on a coarser grid.
_MOST_NODES = {1: 2**17, 2: 2**14}
# A change of colour this small is no edge, even in an image that is flat everywhere else.
_FAINT = 0.01
# Over pure noise a step costs about this much. Photographs reach ten times as much, and there
# distance tells more: its evidence grows with the cost, up to _MOST_EMPHASIS times.
_COST_OF_NOISE, _MOST_EMPHASIS = 2, 5


class Distances(NamedTuple):
    """From every `stride`-th site of an item to the nearest known label of each class."""

    maps: Float32[np.ndarray, "classes *nodes"]
    stride: int
    emphasis: float

    def nearness(self, tile: Tile) -> Float32[np.ndarray, "classes ..."]:
        """-log(1 + distance) in a tile's window: only the ratio of two distances matters."""
        maps = self.maps
        for axis, span in enumerate(tile.window, 1):
            maps = maps.take(np.arange(span.start, span.stop) // self.stride, axis)
        return -self.emphasis * np.log1p(maps)


def measure(
    labels: Int[np.ndarray, "*grid"], classes: int, costs: sparse.csr_array | None = None
) -> Distances:
    """Along the cheapest path under `costs`, or else in a straight line."""
    stride = _stride(labels.shape)
    is_source = np.zeros((classes, *(math.ceil(size / stride) for size in labels.shape)), bool)
    known = np.nonzero(labels >= 0)
    is_source[(labels[known], *(index // stride for index in known))] = True
    is_present = is_source.reshape(classes, -1).any(axis=1)
    maps = np.zeros(is_source.shape, np.float32)
    for label in np.flatnonzero(is_present):
        if costs is None:
            maps[label] = stride * ndimage.distance_transform_edt(~is_source[label])
        else:
            sources = np.flatnonzero(is_source[label])
            maps[label].flat = stride * dijkstra(costs, indices=sources, min_only=True)
    # A class with no label here is as far away as anything is.
    maps[~is_present] = max(maps.max(), math.hypot(*labels.shape))
    ruggedness = 1.0 if costs is None else float(costs.data.mean()) / _COST_OF_NOISE
    return Distances(maps, stride, min(max(ruggedness, 1.0) ** 1.5, float(_MOST_EMPHASIS)))


def step_costs(signal: np.ndarray, scaling: features.Scaling) -> sparse.csr_array | None:
    """What each step between an image's nodes costs: its length, where the change is as usual.

    A sequence needs none, since its chain carries a label over any distance.
    """
    if signal.ndim == 2:
        return None
    stride = _stride(signal.shape[:-1])
    skip = max(1, stride // 2)
    pixels = features.blur(features.standardise(signal[::skip, ::skip], scaling), 3)
    rows, columns = (np.arange(0, size, stride) // skip for size in signal.shape[:-1])
    colours = pixels[:, rows][:, :, columns].reshape(len(pixels), -1)
    nodes = np.arange(colours.shape[1], dtype=np.int32).reshape(len(rows), len(columns))
    ahead = np.stack([features.shifted(nodes, step).ravel() for step in DIRECTIONS[2]])
    lengths = np.linalg.norm(DIRECTIONS[2], axis=1, keepdims=True)
    change = np.nan_to_num(np.linalg.norm(colours[:, ahead] - colours[:, None], axis=0)) / lengths
    costs = lengths * (1 + (change / (np.median(change) + _FAINT)) ** 2) / 2
    links = np.tile(nodes.ravel(), len(ahead)), ahead.ravel()
    one_way = sparse.csr_array((costs.ravel(), links), shape=(nodes.size, nodes.size))
    return one_way.maximum(one_way.T)


def _stride(shape: tuple[int, ...]) -> int:
    return math.ceil((math.prod(shape) / _MOST_NODES[len(shape)]) ** (1 / len(shape)))
