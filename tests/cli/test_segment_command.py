import numpy as np
import pytest
from PIL import Image


def pixels(name):
    with Image.open(name) as image:
        return np.asarray(image)


def test_the_mask_has_the_scribbles_colours(desk):
    assert "100x63 pixels, 136 of them labelled" in desk.first_run("segment")
    mask, scribbles = pixels("mask.png"), pixels("scribbles.png")
    assert np.unique(mask.reshape(-1, 3), axis=0).tolist() == [[0, 0, 255], [255, 0, 0]]
    assert ((mask[..., 0] > 0) == desk.disc).mean() > 0.95
    assert (mask == scribbles[..., :3])[scribbles[..., 3] > 0].all()
    assert pixels("overlay.jpg").shape == (63, 100, 3)
    assert pixels("doubt.png")[30, 50] == 0 < pixels("doubt.png").max()


def test_strokes_on_a_copy_of_the_picture_give_the_same_mask(desk):
    desk.first_run("segment")
    layers = [Image.open(name).convert("RGBA") for name in ("disc.png", "scribbles.png")]
    Image.alpha_composite(*layers).save("painted.png")
    assert "that show the picture" in desk.run("segment disc.png painted.png --output=out.png")
    assert (pixels("out.png") == pixels("mask.png")).all()
    Image.open("painted.png").convert("RGB").quantize().save("painted.gif")
    assert "full-colour PNG" in desk.fail("segment disc.png painted.gif --output=out.png")


def test_a_background_that_counts_as_a_class_is_pointed_out(desk):
    Image.new("L", (10, 10), 128).save("flat.png")
    trimap = np.full((10, 10), 128, np.uint8)
    trimap[0], trimap[-1] = 0, 255
    Image.fromarray(trimap).save("values.png")
    assert "already covers 80%" in desk.run("segment flat.png values.png --output=out.png")


def test_predict_paints_a_new_image_in_the_same_colours(desk):
    desk.first_run("segment")
    Image.fromarray(np.roll(pixels("disc.png"), 20, axis=1)).save("moved.bmp")
    desk.run("predict pixels.pgvi moved.bmp --output=out.png")
    assert ((pixels("out.png")[..., 0] == 255) == np.roll(desk.disc, 20, axis=1)).mean() > 0.95


@pytest.mark.parametrize("shape", [(10, 10), (1, 50)])
def test_a_16_bit_image_and_palette_scribbles(desk, shape):
    right = np.broadcast_to(np.arange(shape[1]) >= shape[1] // 2, shape)
    Image.fromarray(np.where(right, 40_000, 300).astype(np.uint16)).save("deep.png")
    indices = np.zeros(shape, np.uint8)
    indices[:, :2], indices[:, -2:] = 1, 3
    scribbles = Image.fromarray(indices)
    scribbles.putpalette([0, 0, 0, 9, 9, 200, 1, 1, 1, 200, 9, 9])
    scribbles.save("indexed.png")
    desk.run("segment deep.png indexed.png --output=out.png")
    with Image.open("out.png") as mask:
        assert mask.getpalette() == scribbles.getpalette()
        assert (np.asarray(mask) == np.where(right, 3, 1)).mean() >= 0.9


@pytest.mark.parametrize("unknown_columns", [0, 4])
def test_on_a_constant_or_wholly_labelled_image_the_labels_come_back(desk, unknown_columns):
    Image.new("L", (10, 10), 128).save("flat.png")
    values = np.tile(np.repeat([2, 7], 5), (10, 1)).astype(np.uint8)
    values[:, 3 : 3 + unknown_columns] = 0
    Image.fromarray(values).save("values.png")
    desk.run("segment flat.png values.png --output=out.png")
    assert (pixels("out.png") == values)[values > 0].all()
    assert set(pixels("out.png").flat) == {2, 7}


@pytest.mark.parametrize(
    ("scribbles", "message"),
    [
        (Image.new("L", (63, 100)), "odd.png is 63x100 pixels, but disc.png is 100x63"),
        (Image.new("L", (100, 63)), "two or more classes"),
        (Image.new("L", (100, 63), 5), "two or more classes"),
    ],
)
def test_unusable_scribbles(desk, scribbles, message):
    scribbles.save("odd.png")
    assert message in desk.fail("segment disc.png odd.png --output=out.png")
