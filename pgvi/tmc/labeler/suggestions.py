"""Where one more label would remove the most error."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from pgvi.tmc.labeler.distances import measure

_CANDIDATES = 2**15


def suggest(
    probabilities: Sequence[np.ndarray], labels: Sequence[np.ndarray], count: int
) -> Int[np.ndarray, "sites item_and_indices"]:
    """Up to `count` unknown sites, best first.

    A label settles the sites around it, up to the next label. So a site's worth is its chance of
    being wrong times its distance from every label, known or already suggested.
    """
    unknown = sum(np.count_nonzero(grid < 0) for grid in labels)
    stride = max(1, unknown // max(_CANDIDATES, 2 * count))
    parts = []
    for item, (found, grid) in enumerate(zip(probabilities, labels, strict=True)):
        site = np.unravel_index(np.flatnonzero(grid < 0)[::stride], grid.shape)
        distances = measure(np.minimum(grid, 0), 1)
        distance = distances.maps[0][tuple(index // distances.stride for index in site)]
        indices = np.column_stack([np.full(len(distance), item), *site])
        parts.append((indices, 1 - found[site].max(axis=1), np.maximum(distance, 1)))
    sites, doubt, distance = (np.concatenate(part) for part in zip(*parts, strict=True))
    chosen = []
    for _ in range(min(count, len(sites))):
        chosen.append(best := int(((doubt + 1e-6) * distance).argmax()))
        own = slice(*np.searchsorted(sites[:, 0], [sites[best, 0], sites[best, 0] + 1]))
        distance[own] = np.minimum(distance[own], np.linalg.norm(sites[own] - sites[best], axis=1))
    return sites[chosen]
