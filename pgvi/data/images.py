"""Images, the scribbles drawn over them, and masks in the scribbles' own values or colours."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage
from jaxtyping import Float32, Int
from PIL import Image, ImageOps

from pgvi.data.output import written_whole
from pgvi.data.reading import MAX_PIXELS, check_size, decoding
from pgvi.errors import InputError

# How labels become pixels again: Pillow's "mode", and the "palette" where that is "P".
# A label is the pixel's value, its palette index, or its colour as 0xRRGGBB.
Legend = dict[str, Any]

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")  # none runs another program
_DEEP = ("I", "I;16", "I;16B", "I;16L", "F")
_SHIFTS = np.array([16, 8, 0])
_FEW_BLENDS = 8


def read_image(path: Path) -> Float32[np.ndarray, "height width channels"]:
    """One or three channels, from 0 to 1 unless the file holds floats."""
    image = _open(path)
    if image.mode in _DEEP:
        return np.asarray(image, np.float32)[..., None] / (1 if image.mode == "F" else 65535)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image.convert("RGB"))
    grey = (pixels == pixels[..., :1]).all()
    return (pixels[..., :1] if grey else pixels).astype(np.float32) / 255


def read_scribbles(path: Path) -> tuple[Int[np.ndarray, "height width"], Legend]:
    """The label of each pixel, or -1 where it is 0 or transparent."""
    image = _open(path)
    if image.format in ("JPEG", "MPO"):
        raise InputError(f"{path}: JPEG blurs the scribbles' colours; save them as PNG")
    legend: Legend = {"mode": image.mode}
    if image.mode in _DEEP:
        values = np.nan_to_num(np.asarray(image))
        if (values % 1).any():
            raise InputError(f"{path}: scribbles must be whole numbers, one for each class")
        legend["mode"] = "I;16" if values.max() < 2**16 else "I"
        return np.where(values > 0, values.astype(np.int32), -1), legend

    rgba = np.asarray(image.convert("RGBA"))
    colours = sum(rgba[..., c].astype(np.int32) << int(shift) for c, shift in enumerate(_SHIFTS))
    clear = rgba[..., 3] < 128
    if image.mode == "P":
        legend["palette"] = image.getpalette()
        labels = np.asarray(image, np.int32)
        # A program that sorts the palette moves the black background away from index 0.
        blank = colours == 0 if np.mean(colours == 0) > 0.5 > np.mean(labels == 0) else labels == 0
    else:
        legend["mode"] = "L" if image.mode in ("1", "L", "LA") else "RGB"
        labels = np.asarray(rgba[..., 0] if legend["mode"] == "L" else colours, np.int32)
        blank = labels == 0
    if (blank & ~clear).sum() < clear.sum() / 4:  # on a clear layer, black is paint
        blank = clear
    return _without_soft_edges(np.where(blank | clear, -1, labels)), legend


def _without_soft_edges(labels: np.ndarray) -> np.ndarray:
    """Forget the blends that a soft brush leaves along its strokes: many colours, all thin."""
    values = np.unique(labels)
    if len(values) <= _FEW_BLENDS:
        return labels
    flat = scipy.ndimage.minimum_filter(labels, 3) == scipy.ndimage.maximum_filter(labels, 3)
    paints = np.unique(labels[flat & (labels >= 0)])
    solid = np.isin(labels, paints)
    blends = ~solid & (labels >= 0)
    near = scipy.ndimage.maximum_filter(solid, 7)
    if len(np.unique(labels[blends])) < _FEW_BLENDS or near[blends].mean() < 0.9:
        return labels
    return np.where(blends, -1, labels)


def _open(path: Path) -> Image.Image:
    with decoding(path, "an image"):
        try:
            image = Image.open(path, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise InputError(f"{path}: more pixels than the limit of {MAX_PIXELS:,}") from error
        with image:
            check_size(path, image.width * image.height, MAX_PIXELS, "pixels")
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                raise InputError(f"{path}: it holds several frames; save each as its own file")
            image.load()
            ImageOps.exif_transpose(image, in_place=True)  # as a viewer shows it
    return image


def paint(labels: np.ndarray, legend: Legend) -> Image.Image:
    """The picture of (height, width) `labels` in the values or colours that they were read from."""
    if legend["mode"] == "RGB":
        return Image.fromarray(np.dstack([(labels >> s).astype(np.uint8) for s in _SHIFTS]))
    depth = {"I;16": np.uint16, "I": np.int32}.get(legend["mode"], np.uint8)
    image = Image.fromarray(labels.astype(depth))
    if legend["mode"] == "P":
        image.putpalette(legend["palette"])
    return image


def check_image_output(path: Path, sample: Image.Image, *, exact: bool) -> None:
    """Refuse a format that cannot hold pixels like `sample`'s, or hold them `exact`ly."""
    suffixes = [".png", ".tif", ".tiff", ".bmp", *([] if exact else [".jpg", ".jpeg"])]
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: the name must end in {', '.join(suffixes)}")
    try:
        sample.save(io.BytesIO(), Image.registered_extensions()[path.suffix.lower()])
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}; use .tif") from error


def write_image(path: Path, image: Image.Image) -> None:
    with written_whole(path) as partial:
        image.save(partial)
