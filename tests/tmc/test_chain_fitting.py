"""Training and labelling, on three classes and two channels far from unit scale."""

import jax
import numpy as np
import pytest

from pgvi import tmc
from pgvi.errors import InputError

TRANSITIONS = np.array([[0.95, 0.04, 0.01], [0.02, 0.9, 0.08], [0.06, 0.01, 0.93]])
MEANS = np.array([[1000, -0.010], [1200, 0.005], [1100, 0.020]])
SCALES = np.array([[60, 0.010], [110, 0.015], [80, 0.005]])


@pytest.fixture(scope="module")
def recording():
    rng = np.random.default_rng(0)
    truth = [0]
    for draw in rng.random(11_999):
        truth.append(np.searchsorted(TRANSITIONS[truth[-1]].cumsum(), draw))
    signal = rng.normal(MEANS[truth], SCALES[truth])
    signal[rng.random(signal.shape) < 0.05] = np.nan
    return signal, np.where(rng.random(len(truth)) < 0.1, truth, -1), np.array(truth)


def test_hmc_recovers_its_parameters_and_samples_from_them(recording):
    model = tmc.hmc(3, 2)
    params = tmc.fit(model, *recording[:2]).params
    signal, labels, _ = map(np.asarray, tmc.sample(model, params, jax.random.key(0), 60_000))
    for label in range(3):
        following = labels[1:][labels[:-1] == label]
        shares = np.bincount(following, minlength=3) / len(following)
        np.testing.assert_allclose(shares, TRANSITIONS[label], atol=0.015)
        standard = (signal[labels == label] - MEANS[label]) / SCALES[label]
        np.testing.assert_allclose(standard.mean(axis=0), 0, atol=0.08)
        np.testing.assert_allclose(standard.std(axis=0), 1, atol=0.05)


def test_dmtmc_labels_several_sequences_one_of_them_unlabelled(recording):
    signals, known, truths = (np.split(part, [7000, 7001]) for part in recording)
    known[2] = None
    model = tmc.dmtmc(3, 2, latents=2)
    fit = tmc.fit(model, signals, known, updates=200, window=32, batch_size=32)
    assert fit.history["loss"][-1] < fit.history["loss"][0]
    errors = {}
    for smoothing in (True, False):
        found = tmc.label_probabilities(
            model, fit.params, signals, known, samples=4, smoothing=smoothing
        )
        assert [part.shape for part in found] == [(7000, 3), (1, 3), (4999, 3)]
        np.testing.assert_allclose(np.concatenate(found).sum(axis=1), 1, atol=1e-5)
        is_known = known[0] >= 0
        assert np.array_equal(found[0][is_known], np.eye(3)[known[0][is_known]])
        errors[smoothing] = np.mean(np.concatenate(found).argmax(axis=1) != np.concatenate(truths))
    assert errors[True] < 0.06
    assert errors[True] < errors[False] < 0.14


@pytest.mark.parametrize(
    ("signals", "labels", "settings", "message"),
    [
        (np.zeros((5, 2)), None, {}, r"sequence 0 has shape \(5, 2\), not \(steps, 1\)"),
        ([np.zeros(3), np.zeros(2)], [None, [0, 2]], {}, "sequence 1 has the label 2 at step 1"),
        ([0, np.inf], [0, 1], {}, "infinite at step 1"),
        (np.zeros(3), [0, 1], {}, "3 steps but labels of shape"),
        ([np.zeros(3)] * 2, [None], {}, "2 signals and 1 label sequences"),
        (["low", "high"], None, {}, "sequence 0 is not an array of numbers"),
        (np.zeros(3), None, {"temperature": 0}, "must each be above 0"),
        ([], [], {}, "0 signals"),
        (np.zeros(3), None, {"rate": 1}, "unknown setting 'rate'"),
    ],
)
def test_bad_input_is_refused_before_training(signals, labels, settings, message):
    with pytest.raises(InputError, match=message):
        tmc.fit(tmc.hmc(2), signals, labels, **settings)
