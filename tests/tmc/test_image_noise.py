import numpy as np
import pytest

from pgvi.data.image_noise import autoregressive_noise, multiplicative_noise
from pgvi.data.named import load_shape
from pgvi.tmc.curves import hilbert_order

CLASSES = np.random.default_rng(0).integers(0, 3, (150, 210))


def test_autoregressive_noise_follows_eq_18_along_the_curve():
    order = hilbert_order(*CLASSES.shape)
    x = autoregressive_noise(CLASSES, order, np.random.default_rng(1)).ravel()[order]
    residuals = x[1:] - np.sin(0.4 * CLASSES.ravel()[order][1:] + x[:-1])
    assert residuals.mean() == pytest.approx(0, abs=0.01)
    assert residuals.var() == pytest.approx(0.25, abs=0.01)


def test_multiplicative_noise_has_the_moments_of_eq_19():
    x = multiplicative_noise(CLASSES, np.random.default_rng(1))
    for label in range(3):
        assert x[label == CLASSES].mean() == pytest.approx(0, abs=0.03)
        assert x[label == CLASSES].var() == pytest.approx((0.5 * label) ** 2 + 0.04, rel=0.08)


def test_our_noise_and_curve_reproduce_the_statistics_of_the_authors_cattle(data_dir):
    theirs, truth, _ = load_shape("cattle")
    order = hilbert_order(*truth.shape)

    def statistics(image):
        x = image.ravel()[order]
        return np.corrcoef([x[1:], x[:-1], truth.ravel()[order][1:]])[0]

    ours = autoregressive_noise(truth, order, np.random.default_rng(0))
    np.testing.assert_allclose(statistics(ours), statistics(theirs), atol=0.02)
