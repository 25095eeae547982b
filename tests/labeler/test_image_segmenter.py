import numpy as np
import pytest
from PIL import Image

import pgvi


def fit(x, y, **options):
    return pgvi.ImageSegmenter(random_state=0, **options).fit(x, y)


def test_strokes_segment_a_noisy_colour_image(pixels, picture):
    case = picture()
    assert pixels.label_distributions_.shape == (100, 63, 3)
    assert case.error(pixels.transduction_) < 0.02
    assert np.array_equal(pixels.transduction_[case.y >= 0], case.y[case.y >= 0])


def test_doubt_lies_where_the_mistakes_are(pixels, picture):
    doubt = 1 - pixels.label_distributions_.max(axis=-1)
    assert doubt[pixels.transduction_ != picture().truth].mean() > 5 * doubt.mean()


def test_missing_pixels_are_bridged(picture):
    case = picture()
    case.x[np.random.default_rng(0).random((100, 63)) < 0.3] = np.nan
    case.x[40:48, 25:33] = np.nan
    found = fit(case.x, case.y).transduction_
    assert case.error(found) < 0.04 and (found[40:48, 25:33] == 1).all()


def test_a_saved_model_segments_a_new_image(pixels, picture, tmp_path):
    pixels.save(tmp_path / "model")
    x, _, truth = picture(seed=1)
    found = pgvi.load(tmp_path / "model").predict_proba(x[::-1])
    assert np.array_equal(found, pixels.predict_proba(x[::-1]))
    assert np.mean(found.argmax(axis=-1) != truth[::-1]) < 0.04


def test_images_of_different_sizes_one_of_them_with_no_label(picture):
    first, second = picture(), picture(seed=1, shape=(95, 40))
    model = fit([first.x, second.x], [first.y, None])
    assert np.mean(model.transduction_[1] != second.truth) < 0.05
    image, row, column = model.suggest(6).T
    assert 1 in image and (first.y[row[image == 0], column[image == 0]] < 0).all()


def test_an_image_gets_the_same_answer_alone_and_in_a_list(pixels, picture):
    x = picture().x
    together = pixels.predict_proba([x[10:30, :25], x[70:, 30:]])
    np.testing.assert_allclose(together[1], pixels.predict_proba(x[70:, 30:]), atol=1e-4)


@pytest.mark.parametrize("shape", [(10, 10), (1, 50), (50, 1)])
@pytest.mark.parametrize("mode", ["L", "I;16", "P", "RGB"])
def test_small_images_of_every_mode(shape, mode):
    is_second = np.arange(np.prod(shape)).reshape(shape) >= np.prod(shape) // 2
    image = Image.fromarray(np.where(is_second, 200, 30).astype(np.uint8)).convert(mode)
    if mode == "I;16":
        image = Image.fromarray(np.where(is_second, 60_000, 300).astype(np.uint16))
    labels = np.full(shape, -1)
    labels.flat[[2, 11, -12, -3]] = 2, 2, 7, 7
    assert np.array_equal(fit(image, labels).transduction_, np.where(is_second, 7, 2))


def test_a_constant_image_takes_the_nearest_labels():
    labels = np.full((10, 10), -1)
    labels[:, 0], labels[:, -1] = 0, 1
    found = fit(np.zeros((10, 10)), labels).transduction_
    assert (found[:, :4] == 0).all() and (found[:, 6:] == 1).all()


def test_a_fully_labelled_image_comes_back():
    labels = np.random.default_rng(0).integers(2, size=(10, 10))
    model = fit(np.ones((10, 10), np.uint8), labels)
    assert np.array_equal(model.transduction_, labels) and model.suggest(3).shape == (0, 2)


def test_a_model_of_the_paper_reads_the_image_along_a_curve():
    rng = np.random.default_rng(0)
    truth = (np.indices((24, 25))[1] > 9).astype(int)
    labels = np.where(rng.random(truth.shape) < 0.3, truth, -1)
    found = fit(truth + rng.normal(0, 0.4, truth.shape), labels, model="hmc").transduction_
    assert np.mean(found != truth) < 0.05


def test_scribbles_of_another_size_are_refused_with_both_sizes():
    with pytest.raises(pgvi.InputError, match=r"100x63 pixels.*\(63, 100\)"):
        fit(np.zeros((100, 63, 3)), np.zeros((63, 100), int))


def test_one_pixel_of_each_class_is_enough(picture):
    x, y, truth = picture()
    y[:] = -1
    y[70, 10], y[35, 30], y[90, 40] = 0, 1, 2
    assert np.mean(fit(x, y).transduction_ != truth) < 0.05


def test_lines_one_pixel_wide_are_not_smoothed_away():
    rows, columns = np.indices((100, 63))
    truth = ((rows % 16 == 5) | (columns % 20 == 7)).astype(int)
    labels = np.full(truth.shape, -1)
    labels[21, 35], labels[45, 17] = 1, 0
    assert np.mean(fit(np.dstack([truth] * 3), labels).transduction_ != truth) < 0.01


def test_a_new_image_on_another_scale_gets_a_warning(pixels, picture):
    with pytest.warns(UserWarning, match="same units"):
        pixels.predict(picture().x / 255)
