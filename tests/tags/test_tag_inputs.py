"""Inputs as people give them, their mistakes, and scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import pgvi
from pgvi import batches
from pgvi.estimators import tags as estimator_module
from pgvi.estimators.tags_scaling import ScaledRows

NAMES = ["=1+1", "NA", "ant", "bee", "cat", "dog"]


def test_rows_with_no_tag_or_every_tag_train(world, fit):
    tags = world.tags.copy()
    tags[:30], tags[30:60] = False, True
    model = fit(world.features, tags)
    assert not model.label_distributions_[:30].any()
    assert model.score(world.new_features, world.new_truth) > 0.93


@pytest.mark.parametrize("noise", ["false", "missing", "two-sided"])
def test_labels_never_or_always_on_are_kept(world, fit, noise):
    tags = world.tags.copy()
    tags[:, 0], tags[:, 1] = False, True
    model = fit(world.features, tags, noise=noise)
    for probabilities in (model.predict_proba(world.new_features), model.label_distributions_):
        assert probabilities[:, 0].max() < 0.05
        assert probabilities[:, 1].min() > 0.95
    assert np.array_equal(np.unique(model.predict(world.new_features)[:, :2], axis=0), [[0, 1]])


def test_names_in_one_column_or_a_column_each_give_the_same_model(model, world, fit):
    lists = [list(np.array(NAMES)[row]) for row in world.tags]
    forms = [pd.DataFrame(world.tags, columns=NAMES), pd.Series(map("; ".join, lists)), lists]
    for tags in forms:
        named = fit(world.features, tags)
        assert list(named.classes_) == NAMES
        assert np.array_equal(named.label_distributions_, model.label_distributions_)


def test_verdicts_are_matched_to_labels_by_name(world, fit):
    trusted = pd.DataFrame(np.nan, index=range(1000), columns=NAMES[::-1])
    trusted.loc[:9, "dog"] = 1
    model = fit(world.features, pd.DataFrame(world.tags, columns=NAMES), trusted)
    assert (model.label_distributions_[:10, 5] == 1).all()


def test_scales_need_no_option(model, world, fit):
    scales = np.logspace(-6, 6, 10)
    scaled = fit((world.features + 50) * scales, world.tags)
    probabilities = scaled.predict_proba((world.new_features + 50) * scales)
    np.testing.assert_allclose(probabilities, model.predict_proba(world.new_features), atol=0.02)


def test_missing_and_wild_values_do_little_harm(world, fit):
    features = world.features.copy()
    features[::7, 0], features[5, 1], features.flat[::103] = np.nan, 1e30, -9999
    assert fit(features, world.tags).score(world.new_features, world.new_truth) > 0.94


def test_a_frame_reports_its_columns_and_keeps_their_names_when_saved(world, fit, tmp_path):
    frame = pd.DataFrame(world.features[:, :8]).add_prefix("x")
    frame = frame.assign(
        id=range(1000),
        day=pd.date_range("2020", periods=1000),
        constant=3.0,
        side=np.where(world.features[:, 8] > 0, "left", "right"),
    )
    model = fit(frame, pd.DataFrame(world.tags, columns=NAMES))
    uses = [column["use"] for column in model.columns_]
    assert uses == [*["number"] * 8, "id", "date", "constant", "category"]
    model.save(tmp_path / "model")
    loaded = pgvi.load(tmp_path / "model")
    assert list(loaded.classes_) == NAMES
    assert list(loaded.feature_names_in_) == list(frame.columns)
    assert np.array_equal(loaded.suggest(5), model.suggest(5))
    assert np.array_equal(loaded.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(frame))
    with pytest.raises(pgvi.InputError, match="x3"):
        loaded.predict(frame.drop(columns="x3"))


@pytest.mark.parametrize("form", [scipy.sparse.coo_array, scipy.sparse.csr_matrix])
def test_sparse_tags_give_the_same_probabilities_sparse(model, world, fit, form):
    belief = fit(world.features, form(world.tags)).label_distributions_
    assert scipy.sparse.isspmatrix(belief) == (form is scipy.sparse.csr_matrix)
    assert np.array_equal(belief.toarray(), model.label_distributions_)


def test_a_matrix_too_large_to_make_dense_stays_sparse(fit):
    rows, width = 20_000, 100_000  # 8 GB if dense
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=rows)
    columns = np.column_stack([classes, rng.integers(3, width, rows)]).ravel()
    features = scipy.sparse.csr_array(
        (np.ones(2 * rows), columns, np.arange(0, 2 * rows + 1, 2)), (rows, width)
    )
    truth = np.eye(3, dtype=bool)[classes]
    model = fit(features, truth | (rng.random(truth.shape) < 0.2), predictor="linear")
    assert np.mean(model.predict(features) == truth) > 0.95


def test_a_memory_map_is_read_a_piece_at_a_time(world, fit, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", world.features)
    monkeypatch.setattr(estimator_module, "_IN_MEMORY_VALUES", 100)
    monkeypatch.setattr(batches, "PIECE_BYTES", 20_000)
    monkeypatch.delattr(ScaledRows, "__array__")  # so it cannot be loaded whole
    model = fit(np.load(tmp_path / "x.npy", mmap_mode="r"), world.tags)
    assert model.score(world.new_features, world.new_truth) > 0.94


def test_the_inputs_are_left_as_they_were(world, fit):
    features, tags = world.features.copy(), scipy.sparse.csr_array(world.tags * 1.0)
    features[0, 0], tags.data[0] = np.nan, 0
    before = pickle.dumps((features, tags.data, tags.indices))
    fit(features, tags).predict(features)
    assert pickle.dumps((features, tags.data, tags.indices)) == before


def test_two_rows_are_enough(fit):
    probabilities = fit([[0.0], [1.0]], [[1, 0], [1, 1]]).predict_proba([[0.5]])
    assert probabilities[0, 0] > 0.6 > probabilities[0, 1] - 0.2 > 0


X, Y = np.arange(8.0).reshape(4, 2), np.array([[1, 0], [0, 1], [1, 1], [0, 1]])
HUGE = scipy.sparse.coo_array


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tags": [[0], [1, 2], [], [2]]}, "lists of label indices"),
        ({"tags": [[0, 2], [1, 2], [0, 1], [2, 3]]}, "row 0, label 1: found 2.*label indices"),
        ({"tags": [0, 1, 1, 0]}, r"\(rows, labels\) matrix"),
        ({"tags": Y[:3]}, "X has 4 rows, but candidates has 3"),
        ({"tags": 0 * Y}, "no tag"),
        ({"tags": np.where(Y, 1, np.nan)}, "row 0, label 1: found nan"),
        ({"tags": pd.DataFrame(Y), "trusted": pd.DataFrame(Y)[::-1]}, "different orders"),
        ({"trusted": Y[:3]}, "shape of candidates"),
        ({"trusted": 2 * Y}, "trusted, row 0, label 0: found 2"),
        ({"trusted": scipy.sparse.csr_array(Y)}, "holds no -1"),
        ({"features": np.where(X == 5, np.inf, X)}, "row 2, feature 1: inf"),
        ({"features": X[:1], "tags": Y[:1]}, "too few"),
        ({"noise": "lots"}, "choose from false, missing, single, two-sided"),
        ({"noise": "single"}, "row 2 has 2"),
        ({"predictor": "forest"}, "flax.linen module"),
        ({"tags_per_row": 0}, "above 0"),
        ({"tags_per_row": 2}, "cannot be right"),
        ({"random_state": "x"}, "random_state"),
        ({"features": HUGE((4, 10**12))}, "features are more than the limit"),
        ({"features": HUGE((10**12, 2))}, "rows are more than the limit"),
        ({"tags": HUGE((4, 100_000))}, "labels are more than the limit"),
        ({"features": HUGE((4, 1_500_000))}, "weights are more than the limit"),
    ],
)
def test_mistakes_are_named(fit, given, message):
    with pytest.raises(pgvi.InputError, match=message):
        fit(**{"features": X, "tags": Y} | given)


def test_it_pickles_clones_and_works_in_a_pipeline(model, world):
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict(world.new_features), model.predict(world.new_features))
    pipeline = make_pipeline(StandardScaler(), clone(model))
    folds = [(np.arange(950), np.arange(950, 1000))]
    assert cross_val_score(pipeline, world.features, world.truth, cv=folds) > 0.9


# Most other checks pass a column of class numbers, which is not a matrix of tags.
@pytest.mark.parametrize(
    "check",
    [
        "check_classifiers_multilabel_output_format_predict",
        "check_classifiers_multilabel_output_format_predict_proba",
        "check_classifiers_multilabel_representation_invariance",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimators_empty_data_messages",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_requires_y_none",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_scikit_learns_checks(check):
    estimator = pgvi.PartialMultiLabelClassifier(random_state=0)
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
