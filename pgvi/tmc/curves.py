"""Orders in which a chain can visit the pixels of an image.

An order holds flat pixel indices: `image.reshape(height * width, ...)[order]` is the sequence.
"""

from functools import cache

import numpy as np
from jaxtyping import Int, Shaped

from pgvi.errors import InputError


def raster_order(height: int, width: int) -> Int[np.ndarray, " pixels"]:
    """Row after row, each from the left."""
    if min(height, width) < 1 or height * width >= 2**31:
        raise InputError(f"cannot order the pixels of a {height}×{width} image")
    return np.arange(height * width, dtype=np.int32)


def hilbert_order(height: int, width: int) -> Int[np.ndarray, " pixels"]:
    """A Hilbert curve over any rectangle, by Červený's construction, from the top left corner.

    Every step is to an adjacent pixel, but for one diagonal step where the longer side is odd and
    the shorter one even. On a square of side 2^n it is the curve that the paper uses.
    """
    raster = raster_order(height, width)

    # Few distinct rectangles occur, so each is traced once and then only shifted.
    @cache
    def trace(length: int, breadth: int, along: int, across: int) -> np.ndarray:
        """Offsets that cover a rectangle and end `length` - 1 strides of `along` from the start."""
        if breadth == 1 or length == 1:
            return raster[: length * breadth] * (along if breadth == 1 else across)
        if 2 * length > 3 * breadth:
            head = _even_half(length)
            parts = [
                trace(head, breadth, along, across),
                trace(length - head, breadth, along, across) + head * along,
            ]
        else:
            rise, left = _even_half(breadth), length // 2
            corner = (length - 1) * along + (rise - 1) * across
            parts = [
                trace(rise, left, across, along),
                trace(length, breadth - rise, along, across) + rise * across,
                trace(rise, length - left, -across, -along) + corner,
            ]
        return np.concatenate(parts)

    order = trace(width, height, 1, width) if width > height else trace(height, width, width, 1)
    trace.cache_clear()  # The recursive closure is a cycle, which would keep the parts alive.
    return order


def _even_half(length: int) -> int:
    """Half of `length`, made even where there is room: even pieces join without a diagonal."""
    half = length // 2
    return half + (half % 2 if length > 2 else 0)


def to_image(
    sequence: Shaped[np.ndarray, "pixels *rest"],
    order: Int[np.ndarray, " pixels"],
    height: int,
    width: int,
) -> Shaped[np.ndarray, "height width *rest"]:
    """Put a sequence read in `order` back in its place."""
    flat = np.empty_like(sequence)
    flat[order] = sequence
    return flat.reshape(height, width, *sequence.shape[1:])


CURVES = {"hilbert": hilbert_order, "raster": raster_order}
