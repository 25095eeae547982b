"""What the estimator recovers where the truth is known."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import pgvi
from pgvi.data import label_noise


def count_ratio(model, world):
    return model.predict(world.new_features).sum() / world.new_truth.sum()


def verify(truth, rows):
    trusted = np.full(truth.shape, -1)
    trusted[rows] = truth[rows]
    return trusted


def test_false_tags_are_found_without_a_clean_label(model, world):
    belief = model.label_distributions_
    assert roc_auc_score(world.truth[world.tags], belief[world.tags]) > 0.95
    assert not belief[~world.tags].any()
    np.testing.assert_allclose(model.false_rates_, 0.2, atol=0.05)
    assert model.score(world.new_features, world.new_truth) > 0.95


def test_probabilities_are_calibrated_and_the_count_is_right(model, world):
    probabilities = model.predict_proba(world.new_features)
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        band = (probabilities >= low) & (probabilities <= low + 0.2)
        assert probabilities[band].mean() == pytest.approx(world.new_truth[band].mean(), abs=0.12)
    assert count_ratio(model, world) == pytest.approx(1, abs=0.1)


def test_clean_tags_are_believed(world, fit):
    belief = fit(world.features, world.truth).label_distributions_
    assert np.mean(belief[world.truth] < 0.5) < 0.02


def test_a_wrong_class_is_found_where_each_row_has_one(world, fit):
    rng, classes = np.random.default_rng(0), world.features[:, :6].argmax(1)
    wrong = rng.random(1000) < 0.15
    tags = np.eye(6, dtype=bool)[(classes + wrong * rng.integers(1, 6, 1000)) % 6]
    doubted = fit(world.features, tags).label_distributions_[tags] < 0.5
    assert doubted[wrong].mean() > 0.6
    assert doubted[~wrong].mean() < 0.05


def test_copies_of_a_row_do_not_vouch_for_each_other(world, fit):
    rows = np.arange(1000) // 4
    tags, belief = (
        world.tags[rows],
        fit(world.features[rows], world.tags[rows]).label_distributions_,
    )
    assert roc_auc_score(world.truth[rows][tags], belief[tags]) > 0.88


def test_a_seed_fixes_the_result(model, world, fit):
    assert np.array_equal(
        fit(world.features, world.tags).label_distributions_, model.label_distributions_
    )
    other = fit(world.features, world.tags, random_state=1)
    assert not np.array_equal(other.label_distributions_, model.label_distributions_)


def test_verified_rows_expose_tags_that_others_drag_in(world, fit):
    tags = label_noise.add_dragged_tags(world.truth, 0.7, np.random.default_rng(0))
    trusted, rest = verify(world.truth, slice(100)), tags & (np.arange(1000) >= 100)[:, None]
    before, after = fit(world.features, tags), fit(world.features, tags, trusted)
    assert np.array_equal(after.label_distributions_[:100], world.truth[:100])
    scores = [
        roc_auc_score(world.truth[rest], model.label_distributions_[rest])
        for model in (before, after)
    ]
    assert scores[1] > max(scores[0], 0.96)
    assert count_ratio(after, world) == pytest.approx(1, abs=0.15)


def test_checking_only_the_suspects_does_not_bias_the_rest(model, world, fit):
    suspects = np.argsort(np.where(world.tags, model.label_distributions_, 2), axis=None)[:100]
    trusted = np.full(world.tags.shape, -1)
    trusted.flat[suspects] = world.truth.flat[suspects]
    checked = fit(world.features, world.tags, trusted)
    assert count_ratio(checked, world) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("verdict", [0, 1])
def test_marking_only_wrong_or_only_right_tags_does_not_sway_the_rest(world, fit, verdict):
    marked = world.tags & (world.truth == verdict) & (np.arange(1000) < 100)[:, None]
    model = fit(world.features, world.tags, np.where(marked, verdict, -1))
    assert count_ratio(model, world) == pytest.approx(1, abs=0.15)


def test_a_verdict_overrules_the_tag_either_way(world, fit):
    trusted = np.full(world.tags.shape, np.nan)
    trusted[0] = ~world.tags[0]
    belief = fit(world.features, world.tags, trusted).label_distributions_
    assert np.array_equal(belief[0], trusted[0])


@pytest.mark.parametrize(("noise", "level"), [("missing", 0.4), ("single", 1), ("two-sided", 0.3)])
def test_missing_tags_are_found(world, fit, noise, level):
    tags = label_noise.NOISE_KINDS[noise](world.truth, level, np.random.default_rng(0))
    model = fit(world.features, tags, noise=noise)
    assert roc_auc_score(world.truth[~tags], model.label_distributions_[~tags]) > 0.93
    assert model.score(world.new_features, world.new_truth) > 0.92
    assert count_ratio(model, world) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("noise", "kind"), [("false", "dragged"), ("single", "single")])
def test_a_known_count_is_kept(world, fit, noise, kind):
    tags = label_noise.NOISE_KINDS[kind](world.truth, 0.7, np.random.default_rng(0))
    model = fit(world.features, tags, noise=noise, tags_per_row=world.truth.sum(1).mean())
    assert count_ratio(model, world) == pytest.approx(1, abs=0.07)


def test_suggestions_are_distinct_and_skip_verified_rows(world, fit):
    model = fit(world.features, world.tags, verify(world.truth, slice(100)))
    everything = model.suggest(5000)
    assert sorted(everything) == list(range(100, 1000))
    assert np.array_equal(model.suggest(20), everything[:20])
    with pytest.raises(pgvi.InputError, match="0 or more"):
        model.suggest(-1)


def test_a_few_more_rows_compile_nothing(model, world, fit):
    compiled = []

    def record(event, seconds, **_):
        compiled.extend([event] * event.startswith("/jax/core/compile"))

    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        fit(world.features[:950], world.tags[:950], verify(world.truth[:950], slice(9)))
        model.predict(world.new_features[:77])
    finally:
        jax.monitoring.unregister_event_duration_listener(record)
    assert not compiled


def test_a_linear_predictor(world, fit):
    model = fit(world.features, world.tags, predictor="linear")
    assert model.score(world.new_features, world.new_truth) > 0.95


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        units = nn.BatchNorm(use_running_average=not train, momentum=0.8)(
            nn.Conv(4, (3, 3), strides=2)(images[..., None])
        )
        units = nn.Dropout(0.1, deterministic=not train)(nn.relu(units))
        return nn.Dense(4)(units.reshape(len(images), -1))


def test_a_flax_module_learns_images_and_is_passed_back_in_at_load(fit, tmp_path):
    digits = load_digits()
    images, truth = digits.images[digits.target < 4], np.eye(4)[digits.target[digits.target < 4]]
    tags = label_noise.add_false_tags(truth, 1.0, np.random.default_rng(0))
    model = fit(images[:600], tags[:600], predictor=Convolutional())
    assert model.score(images[600:], truth[600:]) > 0.85
    model.save(tmp_path / "model")
    with pytest.raises(pgvi.InputError, match="predictor="):
        pgvi.load(tmp_path / "model")
    loaded = pgvi.load(tmp_path / "model", predictor=Convolutional())
    assert np.array_equal(loaded.predict_proba(images[600:]), model.predict_proba(images[600:]))
    with pytest.raises(pgvi.InputError, match="not the module"):
        pgvi.load(tmp_path / "model", predictor=nn.Dense(4)).predict(images[600:])


def test_a_module_of_the_wrong_width_is_refused(world, fit):
    with pytest.raises(pgvi.InputError, match=r"one logit for each label, shape \(rows, 6\)"):
        fit(world.features, world.tags, predictor=nn.Dense(3))


def test_verified_rows_lift_mirflickr(data_dir, fit):
    from pgvi.data.named import load_multilabel

    features, truth, tags, _ = load_multilabel("mirflickr")
    order = np.random.default_rng(0).permutation(len(truth))
    seen, unseen = order[:4000], order[4000:]
    model = fit(features[seen], tags[seen], verify(truth[seen], slice(100)))
    assert model.score(features[unseen], truth[unseen]) > 0.86
