"""Images, and masks in the scribbles' own values or colours."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32
from PIL import Image, ImageOps

from pgvi.data.output import written_whole
from pgvi.data.reading import MAX_PIXELS, check_size, decoding
from pgvi.errors import InputError

# How labels become pixels again: Pillow's "mode", and the "palette" where that is "P".
# A label is the pixel's value, its palette index, or its colour as 0xRRGGBB.
Legend = dict[str, Any]

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")  # none runs another program
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


def read_image(path: Path) -> Float32[np.ndarray, "height width channels"]:
    """One or three channels, from 0 to 1 unless the file holds floats."""
    image = open_image(path)
    if image.mode in DEEP_MODES:
        return np.asarray(image, np.float32)[..., None] / (1 if image.mode == "F" else 65535)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image.convert("RGB"))
    grey = (pixels == pixels[..., :1]).all()
    return (pixels[..., :1] if grey else pixels).astype(np.float32) / 255


def open_image(path: Path) -> Image.Image:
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
        return Image.fromarray(np.dstack([(labels >> s).astype(np.uint8) for s in (16, 8, 0)]))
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
