"""Telling a stroke's paint from the blends that a soft or anti-aliased brush leaves around it."""

import numpy as np
import scipy.ndimage
from jaxtyping import Bool, Int, UInt8

_FEW_PIXELS = 8
_FEW_COLOURS = 12
_ALIKE_WITHIN = 24  # levels; closer colours of a soft brush are one paint
_ROUNDING = 3
_MOST_PAINTS = 256


def without_blends(
    labels: Int[np.ndarray, "height width"],
    rgba: UInt8[np.ndarray, "height width 4"],
    on_picture: bool,
) -> Int[np.ndarray, "height width"]:
    """`labels` with -1 for blends. Scribbles with hard edges come back as they are."""
    drawn = labels >= 0
    # Weighted by opacity, a stroke fades into a clear layer just as it does into black.
    weighted = (rgba * rgba[..., 3:].astype(np.uint16) // 255).astype(np.uint8, order="C")
    weighted[..., 3] = rgba[..., 3]
    packed = weighted.view(np.int32)[..., 0]
    _, first, codes, counts = np.unique(
        packed[drawn], return_index=True, return_inverse=True, return_counts=True
    )

    def share(pixels: np.ndarray) -> np.ndarray:
        return np.bincount(codes, pixels, len(counts)) / counts

    between = _is_between_neighbours(weighted, packed, drawn)[drawn]
    blend = share(between) >= 0.9
    has_hairlines = len(counts) > _FEW_COLOURS and between.mean() > 0.1
    if not (counts[blend].sum() >= _FEW_PIXELS or has_hairlines or on_picture):
        return labels
    lowest = scipy.ndimage.minimum_filter(packed, 3)
    flat = (lowest == scipy.ndimage.maximum_filter(packed, 3))[drawn]
    if drawn.mean() > 0.5 > flat.mean():  # a photograph, or dense labels: there are no strokes
        return labels

    paper = np.median(weighted[~drawn], axis=0) if not drawn.all() else np.zeros(4)
    inks = weighted[drawn][first] - paper
    strengths = np.linalg.norm(inks, axis=1)
    if on_picture:  # there a blend takes on the picture's variety, and so is rare
        left = ~blend & (counts >= max(_FEW_PIXELS, counts.max() / 100))
    else:
        relief = np.zeros(labels.shape, np.float32)
        relief[drawn] = strengths[codes]
        between &= (relief < scipy.ndimage.maximum_filter(relief, 5))[drawn]  # a crest is no edge
        left = (share(between) < 0.9) & (abs(inks).max(axis=1) > _ALIKE_WITHIN)
    strokes = scipy.ndimage.label(drawn, np.ones((3, 3)))[0][drawn]
    is_thin = share(flat) < 0.5
    own_labels, new_labels = labels[drawn][first], np.full(len(codes), -1, labels.dtype)
    for _ in range(_MOST_PAINTS):
        if not left.any():
            break
        purest = np.where(left, counts if on_picture else strengths, -1).argmax()
        alike = left & (abs(inks - inks[purest]).max(axis=1) <= _ALIKE_WITHIN)
        paint = np.where(alike, counts, -1).argmax()
        # A hairline or an airbrush has no core of pure paint, only shades of it in one stroke.
        cover = inks @ inks[paint] / max(strengths[paint], 1) ** 2
        paler = abs(inks - cover[:, None] * inks[paint]).max(axis=1) <= _ALIKE_WITHIN / 2
        joined = np.isin(strokes, strokes[alike[codes] & ~between])
        strong = alike if on_picture else alike | (paler & is_thin & (abs(cover - 1) < 0.4))
        shades = alike | (left & paler & is_thin & (share(joined) > 0.5))
        if counts[shades].sum() >= _FEW_PIXELS:  # fewer are where two strokes cross
            new_labels[strong[codes] & joined & (new_labels < 0)] = own_labels[paint]
        left &= ~shades
    if len(np.setdiff1d(new_labels, -1)) < 2:
        return labels
    painted = labels.copy()
    painted[drawn] = new_labels
    return painted


def _is_between_neighbours(
    colours: UInt8[np.ndarray, "height width 4"],
    packed: Int[np.ndarray, "height width"],
    drawn: Bool[np.ndarray, "height width"],
) -> Bool[np.ndarray, "height width"]:
    """Whether a drawn pixel's colour lies between those of two opposite neighbours."""
    between = np.zeros(packed.shape, bool)
    height, width = packed.shape
    padded = np.pad(packed, 1, "edge")
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        before, after = (
            padded[1 + side * down :, 1 + side * right :][:height, :width] for side in (-1, 1)
        )
        at = drawn & (packed != before) & (packed != after) & (before != after)
        ends = np.array([side[at].view(np.uint8).reshape(-1, 4) for side in (before, after)], int)
        low, high = ends.min(axis=0) - _ROUNDING, ends.max(axis=0) + _ROUNDING
        between[at] |= ((low <= colours[at]) & (colours[at] <= high)).all(axis=1)
    return between
