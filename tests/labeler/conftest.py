"""Inputs of a few shapes, and models fitted once: each new shape costs a compilation."""

from typing import NamedTuple

import numpy as np
import pytest

import pgvi


class Case(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    truth: np.ndarray

    def error(self, answer):
        return np.mean((answer != self.truth)[self.y < 0])


def _recording(seed=0, steps=2000, share=0.03, noise=1.0):
    """Three classes that last about 80 steps each, seen in two noisy channels."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(1, 3, steps).cumsum() % 3
    truth = classes.repeat(rng.integers(40, 120, steps))[:steps]
    x = np.array([[0, 0], [1.5, 0], [0.5, 1.5]])[truth] + rng.normal(0, noise, (steps, 2))
    return Case(x, np.where(rng.random(steps) < share, truth, -1), truth)


def _picture(seed=0, shape=(100, 63)):
    """A disc and a bar on a background, in noisy colour, with a stroke in each."""
    rows, columns = np.indices(shape)
    truth = np.where(rows >= 80, 2, np.hypot(rows - 35, columns - 30) < 20)
    colours = np.array([[0.5, 0.5, 0.5], [0.8, 0.4, 0.4], [0.4, 0.5, 0.8]])
    x = colours[truth] + np.random.default_rng(seed).normal(0, 0.25, (*shape, 3))
    y = np.full(shape, -1)
    y[5, 5:58], y[35, 15:45], y[65, 5:58], y[90, 5:58] = 0, 1, 0, 2
    return Case(x, y, truth)


@pytest.fixture(scope="session")
def recording():
    return _recording


@pytest.fixture(scope="session")
def picture():
    return _picture


@pytest.fixture(scope="session")
def steps():
    case = _recording()
    return pgvi.SequenceLabeler(random_state=0).fit(case.x, case.y)


@pytest.fixture(scope="session")
def pixels():
    case = _picture()
    return pgvi.ImageSegmenter(random_state=0).fit(case.x, case.y)
