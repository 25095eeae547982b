"""Round sizes up, so that inputs of nearly the same size share compiled code."""

from typing import Any

import numpy as np
from jaxtyping import Shaped

_SMALLEST_BUCKET = 16


def bucket(size: int | np.integer) -> int:
    """The next of 16, 20, 24, 28, 32, 40, 48, ...: four sizes to each doubling."""
    size = max(int(size), _SMALLEST_BUCKET)
    grain = 1 << (size.bit_length() - 3)
    return -(-size // grain) * grain


def pad_rows(
    array: Shaped[np.ndarray, "rows *rest"], size: int, fill: Any = 0
) -> Shaped[np.ndarray, "size *rest"]:
    """Lengthen the leading axis to `size` with `fill`."""
    if size == len(array):
        return array
    widths = [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=fill)
