import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import pgvi
from pgvi import tmc
from pgvi.tmc import labeler


def fit(x, y, **options):
    return pgvi.SequenceLabeler(random_state=0, **options).fit(x, y)


def nearest_label(y):
    return y[ndimage.distance_transform_edt(y < 0, return_indices=True)[1][0]]


def test_points_are_filled_in_far_better_than_by_the_nearest_label(steps, recording):
    case = recording()
    assert case.error(steps.transduction_) < min(0.04, case.error(nearest_label(case.y)) / 4)


def test_known_labels_come_back_unchanged_even_where_they_are_wrong(recording):
    x, y, truth = recording()
    y[700] = (truth[700] + 1) % 3
    model = fit(x, y)
    assert np.array_equal(model.label_distributions_[y >= 0], np.eye(3)[y[y >= 0]])
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1, atol=1e-5)
    assert np.mean(model.transduction_ != truth) < 0.05


@pytest.mark.parametrize("is_shown", [np.arange(2000) % 150 < 15, np.arange(2000) < 600])
def test_spans_and_a_labelled_first_part(recording, is_shown):
    x, _, truth = recording()
    assert np.mean(fit(x, np.where(is_shown, truth, -1)).transduction_ != truth) < 0.07


def test_classes_that_differ_only_in_rhythm(recording):
    case = recording()
    phase = np.cumsum(np.array([0.3, 0.8, 1.6])[case.truth])
    x = np.sin(phase)[:, None] + np.random.default_rng(0).normal(0, 0.3, (2000, 2))
    assert case.error(fit(x, case.y).transduction_) < 0.06


def test_a_useless_signal_leaves_the_labels_to_decide(recording):
    case = recording(share=0.1)
    found = fit(np.random.default_rng(0).normal(size=(2000, 2)), case.y).transduction_
    assert case.error(found) < 1.3 * case.error(nearest_label(case.y))


def test_new_recordings_are_labelled(steps, recording):
    new = recording(seed=1)
    assert steps.score(new.x, new.truth) == np.mean(steps.predict(new.x) == new.truth) > 0.94
    assert [len(part) for part in steps.predict([new.x[:50], new.x[:7]])] == [50, 7]


def test_a_recording_with_no_label_learns_from_the_others(recording):
    x, y, truth = recording(share=0.06)
    found = fit([x[:1200], x[1200:]], [y[:1200], None]).transduction_
    assert np.mean(found[1] != truth[1200:]) < 0.08


def test_probabilities_and_the_estimate_match_the_error(recording):
    errors, doubts, estimates = [], [], []
    for case in (recording(seed, noise=2.5, share=0.05) for seed in range(4)):
        model = fit(case.x, case.y)
        errors.append(case.error(model.transduction_))
        doubts.append(1 - model.label_distributions_[case.y < 0].max(axis=1).mean())
        estimates.append(model.estimated_error_)
    assert np.mean(doubts) == pytest.approx(np.mean(errors), rel=0.4)
    assert np.mean(estimates) == pytest.approx(np.mean(errors), rel=0.5)


def test_suggested_steps_are_unknown_distinct_and_often_wrong(recording):
    case = recording(noise=2.5)
    model = fit(case.x, case.y)
    chosen = model.suggest(30)
    assert len(set(chosen)) == 30 and (case.y[chosen] < 0).all()
    assert np.mean((model.transduction_ != case.truth)[chosen]) > case.error(model.transduction_)
    assert sorted(model.suggest(10**6)) == np.flatnonzero(case.y < 0).tolist()
    assert model.suggest(0).shape == (0,)


def test_q_is_a_chain_of_the_framework(steps, recording):
    case = recording()
    chain = labeler.label_chain(steps.params_, case.x, case.y)
    assert np.mean(tmc.best_path(*chain) == steps.transduction_) > 0.98


@pytest.mark.parametrize("name", ["hmc", "dmtmc"])
def test_a_model_of_the_paper_is_chosen_by_name(recording, name):
    case = recording(steps=600, share=0.3)
    model = fit(case.x, case.y, model=name)
    assert case.error(model.transduction_) < 0.1 and model.estimated_error_ < 0.2
    assert model.predict_proba(case.x).shape == (600, 3)


def test_a_seed_fixes_the_result_and_the_input_is_left_alone(steps, recording):
    x, y, _ = recording()
    x.flags.writeable = y.flags.writeable = False
    assert np.array_equal(clone(steps).fit(x, y).label_distributions_, steps.label_distributions_)


def test_a_saved_or_pickled_model_keeps_its_names_and_answers(recording, tmp_path):
    x, y, _ = recording()
    frame = pd.DataFrame(x, columns=["left", "right"])
    model = fit(frame, np.array(["rest", "walk", "NA", None])[y])
    model.save(tmp_path / "model")
    for copy in (pgvi.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.classes_.tolist() == ["NA", "rest", "walk"]
        assert np.array_equal(copy.transduction_, model.transduction_)
        assert np.array_equal(copy.suggest(5), model.suggest(5))
        reordered = frame[["right", "left"]]
        assert np.array_equal(copy.predict_proba(reordered), model.predict_proba(frame))
    with pytest.raises(pgvi.InputError, match="right"):
        model.predict(frame[["left"]])


def test_nothing_is_answered_before_fitting():
    with pytest.raises(NotFittedError):
        pgvi.SequenceLabeler().predict(np.zeros(5))


def test_a_labelled_first_part_of_a_useless_signal_promises_little(recording):
    y = np.where(np.arange(2000) < 600, recording().truth, -1)
    assert fit(np.random.default_rng(0).normal(size=(2000, 2)), y).estimated_error_ > 0.3


def test_labels_that_change_at_every_step():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=2000)
    x = np.eye(3, 2)[truth] + rng.normal(0, 0.1, (2000, 2))
    assert (
        np.mean(fit(x, np.where(rng.random(2000) < 0.03, truth, -1)).transduction_ != truth) < 0.02
    )


def test_one_label_of_each_class_is_enough(recording):
    x, _, truth = recording(noise=0.7)
    y = np.full(2000, -1)
    y[[np.flatnonzero(truth == label)[20] for label in range(3)]] = range(3)
    assert np.mean(fit(x, y).transduction_ != truth) < 0.05
