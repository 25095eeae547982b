"""Recordings and labels as people give them, and what is refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import pgvi

TWO = np.array([0, -1, -1, 1])


def fit(x, y, **options):
    return pgvi.SequenceLabeler(random_state=0, **options).fit(x, y)


def test_a_missing_observation():
    model = fit([0, np.nan, 1], [0, -1, 1])
    np.testing.assert_allclose(model.label_distributions_, [[1, 0], [0.5, 0.5], [0, 1]], atol=0.3)
    assert model.estimated_error_ is None


def test_missing_steps_and_channels(recording):
    case = recording()
    case.x[np.random.default_rng(0).random(case.x.shape) < 0.2] = np.nan
    case.x[1000:1400, 1] = case.x[300:320] = np.nan
    model = fit(case.x, case.y)
    assert np.isfinite(model.label_distributions_).all() and case.error(model.transduction_) < 0.08


def test_with_nothing_observed_the_labels_decide():
    found = fit(np.full(12, np.nan), [0, *[-1] * 10, 1]).transduction_
    assert (found[:4] == 0).all() and (found[-4:] == 1).all()


def test_sequences_of_lengths_6_4_and_1_are_not_changed_by_their_neighbours():
    x = [np.array([0, 0.1, 0, 1, 0.9, 1]), np.array([1, 1, 0.1, 0]), np.array([0.95])]
    model = fit(x, [[0, 0, -1, -1, 1, 1], [1, -1, -1, 0], [-1]])
    assert [part.tolist() for part in model.transduction_] == [
        [0, 0, 0, 1, 1, 1],
        [1, 1, 0, 0],
        [1],
    ]
    for together, sequence in zip(model.predict_proba(x), x, strict=True):
        np.testing.assert_allclose(together, model.predict_proba(sequence), atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([2, -1, -1, 7], [2, 7]),
        (["a", None, "", "b"], ["a", "b"]),
        (np.array(["None", -1, -1, "b"]), ["None", "b"]),
        (pd.Series([2, None, None, 7]), [2, 7]),
        (pd.Series([2, None, None, 7], dtype="Int64"), [2, 7]),
        (pd.Categorical(["NA", None, None, "b"]), ["NA", "b"]),
        (np.ma.masked_equal([2, 0, 0, 7], 0), [2, 7]),
        (np.array([[2], [-1], [-1], [7]]), [2, 7]),
        ([False, None, None, True], [False, True]),
    ],
)
def test_the_users_own_names_come_back(labels, classes):
    found = fit([0, 0, 5, 5], labels).transduction_.tolist()
    assert repr(found) == repr([classes[0]] * 2 + [classes[1]] * 2)


def test_scales_and_useless_columns_need_no_option(recording):
    case = recording()
    frame = pd.DataFrame(case.x * [1e-6, 1e6] + [0, 1e7], columns=["tiny", "huge"])
    frame = frame.assign(id=range(2000), day=pd.date_range("2020", periods=2000), unit=3.0)
    model = fit(frame, case.y)
    assert [entry["use"] for entry in model.columns_][2:] == ["id", "date", "constant"]
    assert case.error(model.transduction_) < 0.04


def test_a_spike_harms_only_its_surroundings(recording):
    case = recording()
    case.x[1000] = 1e30
    assert case.error(fit(case.x, case.y).transduction_) < 0.05


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.zeros(4), [-1] * 4, "no label is known"),
        (np.zeros(4), None, "no label is known"),
        (np.zeros(4), ["a", None, None, "a"], "only the class 'a' is known"),
        (np.zeros(5), TWO, r"5 steps, but its labels have shape \(4,\)"),
        (np.zeros((4, 2)), np.eye(4), "one label for each"),
        ([np.zeros(4)] * 3, [TWO] * 2, "3 sequences, but labels for 2"),
        ([np.zeros((4, 2)), np.zeros((4, 3))], [TWO] * 2, "sequence 1 has 3 channel"),
        ([0, 1, np.inf, 2], TWO, "infinite at step 2"),
        (["a", "b", "c", "d"], TWO, "not an array of numbers"),
        (np.zeros(4, complex), TWO, "not real numbers"),
        (scipy.sparse.eye_array(4).tocsr(), TWO, "sparse"),
        (np.zeros(0), [], "empty"),
        (pd.DataFrame({"x": [1, 5, 2, 3], "y": TWO}), pd.Series(TWO, name="y"), "drop its column"),
        (np.zeros(100_000), np.arange(100_000), "100,000 distinct values .* limit of 100"),
        (np.zeros((4, 2000)), TWO, "2,000 channels .* limit of 1,024"),
        (np.broadcast_to(0.0, 10**12), TWO, "steps are more than the limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(x, y, message):
    with pytest.raises(pgvi.InputError, match=message):
        fit(x, y)


def test_a_terapixel_is_refused():
    with pytest.raises(pgvi.InputError, match="pixels are more than the limit"):
        pgvi.ImageSegmenter().fit(*[np.broadcast_to(0, (10**6, 10**6))] * 2)


def test_bad_arguments_are_refused(steps):
    with pytest.raises(pgvi.InputError, match=r"unknown model 'crf'.*dmtmc"):
        fit(np.zeros(4), TWO, model="crf")
    with pytest.raises(pgvi.InputError, match=r"3 channel.*learnt from 2"):
        steps.predict(np.zeros((9, 3)))
    with pytest.raises(pgvi.InputError, match="whole number"):
        steps.suggest(-1)


def test_another_mark_for_unknown_gets_a_warning():
    with pytest.warns(UserWarning, match="most of them 255"):
        fit(np.arange(20), np.array([0, *[-1] * 18, 1]).astype(np.uint8))


def test_minus_one_beside_blanks_gets_a_warning():
    with pytest.warns(UserWarning, match="both -1 and blanks"):
        fit(np.arange(4), [-1, np.nan, 0, 1])
