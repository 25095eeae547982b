"""One small problem, whose shape most tests share so that they share compiled code."""

from typing import NamedTuple

import numpy as np
import pytest

import pgvi


class World(NamedTuple):
    features: np.ndarray
    truth: np.ndarray
    tags: np.ndarray  # every true label, and a fifth of the false ones
    new_features: np.ndarray
    new_truth: np.ndarray


@pytest.fixture(scope="session")
def world():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 10))
    directions = np.linalg.qr(rng.normal(size=(10, 6)))[0]
    truth = features @ directions + rng.normal(0, 0.25, (2000, 6)) > np.linspace(0.4, 1.1, 6)
    tags = truth | (rng.random(truth.shape) < 0.2)
    return World(features[:1000], truth[:1000], tags[:1000], features[1000:], truth[1000:])


@pytest.fixture(scope="session")
def fit():
    def fit(features, tags, trusted=None, **parameters):
        model = pgvi.PartialMultiLabelClassifier(**{"random_state": 0} | parameters)
        return model.fit(features, tags, trusted)

    return fit


@pytest.fixture(scope="session")
def model(world, fit):
    return fit(world.features, world.tags)
