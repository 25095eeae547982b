"""Scribbles as paint programs save them: on black, on white, on a clear layer or on the picture."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Int, UInt8

from pgvi.data import brushes
from pgvi.data.images import DEEP_MODES, Legend, open_image
from pgvi.errors import InputError

_WHITE = 0xFFFFFF
_CLEAR_BELOW = 8
_SAME_WITHIN = 10  # levels by which two programs' readings of one JPEG may differ
_LARGEST_INDEX = 100  # grey values up to this are class numbers, and no brush's


class Scribbles(NamedTuple):
    labels: Int[np.ndarray, "height width"]  # -1 where unknown
    legend: Legend
    notes: list[str]  # what was taken for unknown, beyond 0 and transparent


def read_scribbles(
    path: Path, picture: Float32[np.ndarray, "_height _width _channels"] | None = None
) -> Scribbles:
    """The label of each pixel. With `picture`, the strokes may be drawn on a copy of it."""
    image = open_image(path)
    is_lossy_webp = image.format == "WEBP" and b"VP8L" not in path.read_bytes()
    if image.format in ("JPEG", "MPO") or is_lossy_webp:
        raise InputError(
            f"{path}: lossy compression blurs the scribbles' colours; save them as PNG"
        )
    if image.mode in DEEP_MODES:
        values = np.nan_to_num(np.asarray(image))
        if (values % 1).any():
            raise InputError(f"{path}: scribbles must be whole numbers, one for each class")
        deep = {"mode": "I;16" if values.max() < 2**16 else "I"}
        return Scribbles(np.where(values > 0, values.astype(np.int32), -1), deep, [])

    rgba = np.asarray(image.convert("RGBA"))
    colours = rgba[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)
    legend: Legend = {"mode": "L" if image.mode in ("1", "L", "LA") else "RGB"}
    labels = np.asarray(rgba[..., 0] if legend["mode"] == "L" else colours, np.int32)
    blank = labels == 0
    if image.mode == "P":
        legend, labels = {"mode": "P", "palette": image.getpalette()}, np.asarray(image, np.int32)
        # A program that sorts the palette moves the black background away from index 0.
        blank = blank if blank.mean() > 0.5 > np.mean(labels == 0) else labels == 0

    notes, on_picture = [], False
    clear = rgba[..., 3] < _CLEAR_BELOW
    if (blank & ~clear).sum() < clear.sum() / 4:  # on a clear layer, black is paint
        blank = clear
    elif legend["mode"] != "L":
        shown, white = _picture_showing(rgba[..., :3], picture), colours == _WHITE
        if on_picture := _leaves_two_classes(shown, labels):
            if image.mode == "P":
                raise InputError(
                    f"{path}: 256 colours change the picture under the strokes; save them as a "
                    "full-colour PNG"
                )
            blank, notes = shown, ["pixels that show the picture"]
        elif white.mean() > 0.5 and _leaves_two_classes(white, labels):
            blank, notes = white, ["the white background"]

    labels = np.where(blank | clear, -1, labels)
    if legend["mode"] != "L" or labels.max() > _LARGEST_INDEX:
        painted = brushes.without_blends(labels, rgba, on_picture)
        if blended := int((labels >= 0).sum() - (painted >= 0).sum()):
            notes.append(f"{blended:,} blended pixels at the strokes' edges")
        labels = painted
    return Scribbles(labels, legend, notes)


def _picture_showing(
    rgb: UInt8[np.ndarray, "height width 3"], picture: np.ndarray | None
) -> Bool[np.ndarray, "height width"]:
    """Where `rgb` is the picture; nowhere, unless it has much of the picture's detail."""
    if picture is not None and picture.shape[:2] == rgb.shape[:2]:
        levels = 255 * picture

        def is_near(other: np.ndarray) -> np.ndarray:
            return (abs(levels - other) <= _SAME_WITHIN).all(axis=-1)

        shown = is_near(rgb)
        detail = ~is_near(np.median(rgb[::4, ::4], axis=(0, 1)).astype(np.float32))
        # A flat drawing can match dense labels by design; a photograph cannot by chance.
        is_varied = len(np.unique(rgb[shown & detail])) > 32
        if (shown & detail).sum() > (0.25 if is_varied else 0.75) * detail.sum():
            return shown
    return np.zeros(rgb.shape[:2], bool)


def _leaves_two_classes(background: np.ndarray, labels: np.ndarray) -> bool:
    return bool(background.any() and not background.all() and np.ptp(labels[~background]) > 0)
