"""Strokes as the brushes of paint programs leave them, on each kind of background."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_sample_image

from pgvi.data.images import read_image
from pgvi.data.scribbles import read_scribbles

SIZE = (200, 140)
PHOTO = Image.fromarray(load_sample_image("china.jpg")).resize(SIZE)
RED, MAROON, BLUE = (237, 28, 36), (120, 14, 18), (0, 162, 232)
STROKES = [  # red crosses blue; maroon is a shade of red, and level, so its edge has one colour
    (BLUE, [20, 20, 60, 45, 180, 30]),
    (RED, [150, 10, 120, 70, 30, 80]),
    (MAROON, [30, 120.25, 170, 120.25]),
]
BRUSHES = {  # samples to a pixel's side, width, blur
    "pencil": (1, 3, 0),
    "hairline": (4, 1, 0),
    "smooth": (4, 4, 0),
    "soft": (4, 14, 2.5),
    "airbrush": (4, 6, 3),
}
CORELESS = ("hairline", "airbrush")  # on a picture these leave no pure paint to go by
BACKGROUNDS = {
    "black": Image.new("RGB", SIZE),
    "white": Image.new("RGB", SIZE, "white"),
    "clear": Image.new("RGBA", SIZE),
    "photo": PHOTO,
}


def coverage(points, brush):
    zoom, width, blur = BRUSHES[brush]
    large = Image.new("L", (zoom * SIZE[0], zoom * SIZE[1]))
    ImageDraw.Draw(large).line([zoom * at for at in points], 255, zoom * width, joint="curve")
    return large.reduce(zoom).filter(ImageFilter.GaussianBlur(blur))


def painted(background, brush):
    canvas = BACKGROUNDS[background].convert("RGBA")
    for colour, points in STROKES:
        layer = Image.new("RGBA", SIZE, colour)
        layer.putalpha(coverage(points, brush))
        canvas.alpha_composite(layer)
    return canvas.convert("RGBa").convert("RGBA")  # as a program that stores colour × opacity


def read(folder, canvas, picture=PHOTO):
    canvas.save(folder / "scribbles.png")
    picture.save(folder / "picture.png")
    return read_scribbles(folder / "scribbles.png", read_image(folder / "picture.png"))


def assert_a_class_for_each_stroke(labels, brush):
    assert len(np.unique(labels[labels >= 0])) == len(STROKES)
    for _, points in STROKES:
        cover = np.asarray(coverage(points, brush))
        own = np.bincount(labels[(cover > 0.8 * cover.max()) & (labels >= 0)]).argmax()
        assert (labels == own).sum() > 50
        assert (cover[labels == own] > 0.3 * cover.max()).mean() > 0.95


@pytest.mark.parametrize(
    ("background", "brush"),
    [(a, b) for a in BACKGROUNDS for b in BRUSHES if a != "photo" or b not in CORELESS],
)
def test_each_paint_is_one_class(tmp_path, background, brush):
    labels, _, notes = read(tmp_path, painted(background, brush))
    assert_a_class_for_each_stroke(labels, brush)
    assert bool(notes) == (brush != "pencil" or background in ("white", "photo"))
    if brush in ("pencil", "smooth"):
        assert set(labels.flat) == {-1, 0xED1C24, 0x780E12, 0x00A2E8}


def test_a_palette_file_with_smooth_strokes_on_white(tmp_path):
    canvas = painted("white", "smooth").convert("RGB").quantize()
    assert_a_class_for_each_stroke(read(tmp_path, canvas).labels, "smooth")


def test_a_translucent_layer(tmp_path):
    canvas = painted("clear", "smooth")
    canvas.putalpha(canvas.getchannel("A").point(lambda level: level // 3))
    assert_a_class_for_each_stroke(read(tmp_path, canvas).labels, "smooth")


def test_white_paper_is_not_taken_for_a_mostly_white_picture(tmp_path):
    page = BACKGROUNDS["white"].copy()
    page.paste(PHOTO.crop((0, 100, 200, 120)))
    assert_a_class_for_each_stroke(read(tmp_path, painted("white", "pencil"), page)[0], "pencil")


@pytest.mark.parametrize("values", [(1, 2, 3), (85, 170, 255)])
@pytest.mark.parametrize("known", [0.05, 0.45, 1])
def test_exact_labels_are_never_taken_for_blends(tmp_path, values, known):
    classes = np.resize(np.repeat(values, 2), 200) * (
        np.random.default_rng(0).random((140, 200)) < known
    )
    labels, _, notes = read(tmp_path, Image.fromarray(classes.astype(np.uint8)))
    assert (np.maximum(labels, 0) == classes).all() and not notes


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_photograph_is_not_boiled_down_to_a_few_paints(tmp_path, mode):
    labels = read(tmp_path, PHOTO.convert(mode), painted("black", "pencil")).labels
    assert len(np.unique(labels)) > 200
