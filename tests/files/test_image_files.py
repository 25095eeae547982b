import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pgvi.data import images
from pgvi.data.scribbles import read_scribbles
from pgvi.errors import InputError

CLASSES = np.zeros((6, 9), np.uint8)
CLASSES[0, :3], CLASSES[5, 4:] = 1, 2
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 40, 200]], np.uint8)


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours.ravel().tolist())
    return image


SCRIBBLES = {
    "grey": Image.fromarray(CLASSES * 7),
    "16-bit": Image.fromarray(CLASSES.astype(np.uint16) * 1000),
    "colour": Image.fromarray(COLOURS[CLASSES]),
    "palette": with_palette(CLASSES, COLOURS),
    "sorted palette": with_palette(2 - CLASSES, COLOURS[::-1]),
    "black on a clear layer": Image.fromarray(
        np.array([[9, 9, 9, 0], [0, 0, 0, 255], [0, 255, 0, 255]], np.uint8)[CLASSES]
    ),
}


@pytest.mark.parametrize("kind", SCRIBBLES)
def test_a_mask_has_the_scribbles_values_or_colours(tmp_path, kind):
    SCRIBBLES[kind].save(tmp_path / "in.png")
    labels, legend, _ = read_scribbles(tmp_path / "in.png")
    assert ((labels >= 0) == (CLASSES > 0)).all()
    assert len(np.unique(labels)) == 3
    images.write_image(tmp_path / "out.png", images.paint(np.maximum(labels, 0), legend))
    with Image.open(tmp_path / "out.png") as mask:
        drawn = SCRIBBLES[kind].convert(mask.mode)
        assert mask.mode == SCRIBBLES[kind].mode.removesuffix("A")
        assert mask.getpalette() == drawn.getpalette()
        assert (np.asarray(mask) == np.asarray(drawn))[CLASSES > 0].all()


def test_one_picture_reads_the_same_at_any_depth_or_rotation(tmp_path):
    grey = np.arange(54, dtype=np.uint8).reshape(6, 9) * 4
    rotated = Image.Exif()
    rotated[0x0112] = 6
    Image.fromarray(grey).convert("RGB").save(tmp_path / "rgb.png")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "rotated.png", exif=rotated)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(images.read_image(path), grey[..., None] / 255, atol=1e-6)


@pytest.mark.parametrize("side", [9000, 10**6])
def test_a_header_that_claims_too_many_pixels_is_refused_unread(tmp_path, side):
    SCRIBBLES["grey"].save(tmp_path / "in.png")
    content = bytearray((tmp_path / "in.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "in.png").write_bytes(content)
    with pytest.raises(InputError, match=r"in.png.*limit of 67,108,864"):
        images.read_image(tmp_path / "in.png")


def test_lossy_scribbles_and_cut_files_are_refused(tmp_path):
    SCRIBBLES["colour"].save(tmp_path / "in.jpg")
    SCRIBBLES["colour"].save(tmp_path / "in.webp")
    for name in ("in.jpg", "in.webp"):
        with pytest.raises(InputError, match="save them as PNG"):
            read_scribbles(tmp_path / name)
    (tmp_path / "in.jpg").write_bytes((tmp_path / "in.jpg").read_bytes()[:-30])
    with pytest.raises(InputError, match=r"in.jpg: cannot be read as an image"):
        images.read_image(tmp_path / "in.jpg")
