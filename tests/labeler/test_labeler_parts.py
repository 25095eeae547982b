"""The default model's parts, each against a plain second implementation."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pgvi
from pgvi import tmc
from pgvi.tmc.labeler import distances, emission, features, folds, smoother, tiles, trees

WEIGHTS = np.float32([0.3, -0.4, 0.2, 0.5])  # two sources, the stickiness and one gain


def random_field(shape, classes, scale=1.0):
    """A field on a grid, padded with unlinked sites to one piece."""
    rng = np.random.default_rng(0)
    visits, links = smoother.trace_curves(shape)
    curves, sites = visits.shape
    order = np.tile(np.arange(smoother.PIECE, dtype=np.int32), (curves, 1))
    strength = np.zeros(order.shape, np.float32)
    order[:, :sites], strength[:, :sites] = visits, links
    labels = np.full(smoother.PIECE, -1, np.int8)
    labels[1] = 1
    sources = scale * rng.standard_normal((2, classes, smoother.PIECE), np.float32)
    contrasts = rng.standard_normal((1, *order.shape), np.float32)
    return smoother.Field(sources, labels, smoother.to_hops(order), strength, contrasts), visits


def enumerated(field, visits):
    """q's marginals by the formula in `log_posterior`'s docstring."""
    classes, sites = field.sources.shape[1], visits.shape[1]
    paths = np.array([*itertools.product(range(classes), repeat=sites)])
    paths = paths[paths[:, 1] == 1]
    evidence = np.tensordot(np.exp(WEIGHTS[:2]), field.sources, 1)
    pull = np.log1p(field.strength * np.exp(WEIGHTS[2] - WEIGHTS[3] * field.contrasts[0]))
    agrees = paths[:, visits[:, 1:]] == paths[:, visits[:, :-1]]
    scores = evidence[paths, np.arange(sites)].sum(1) + (agrees * pull[:, : sites - 1]).sum((1, 2))
    weights = np.exp(scores - scores.max())
    return np.stack([weights @ (paths == label) for label in range(classes)]) / weights.sum()


@pytest.mark.parametrize(
    ("shape", "tolerance"), [((7,), 1e-5), ((1, 7), 1e-5), ((7, 1), 1e-5), ((3, 3), 0.07)]
)
def test_q_equals_enumeration_on_a_line_and_is_near_it_on_a_grid(shape, tolerance):
    field, visits = random_field(shape, 3)
    found = np.exp(smoother.log_posterior(WEIGHTS, field))[:, : visits.shape[1]]
    np.testing.assert_allclose(found, enumerated(field, visits), atol=tolerance)


@pytest.mark.parametrize(("scale", "stickiness"), [(1, 2), (100, 25)])
def test_the_fast_smoother_agrees_with_the_frameworks_at_extremes(scale, stickiness):
    field, _ = random_field((smoother.PIECE,), 3, scale)
    weights = np.float32([0.3, -0.4, stickiness, 0.5])
    exact = tmc.smooth(*smoother.as_chain(weights, field)).log_probabilities
    found = smoother.log_posterior(weights, field)
    np.testing.assert_allclose(np.exp(found).T, np.exp(exact), atol=1e-3)


@given(st.integers(1, 9), st.integers(1, 9))
def test_the_curves_link_each_pair_of_neighbours_once(height, width):
    visits, strength = smoother.trace_curves((height, width))
    assert np.array_equal(smoother.to_order(smoother.to_hops(visits)), visits)
    curve, step = np.nonzero(strength)
    links = sorted(sorted(visits[c, s : s + 2].tolist()) for c, s in zip(curve, step, strict=True))
    places = np.argwhere(np.ones((height, width)))
    is_neighbour = np.abs(places[:, None] - places).max(axis=-1) == 1
    assert links == np.argwhere(np.triu(is_neighbour)).tolist()


@given(st.lists(st.tuples(st.integers(1, 400), st.integers(1, 400)), min_size=1, max_size=3))
def test_tiles_and_packs_return_every_site_to_its_place(shapes):
    grids = [np.arange(np.prod(shape)).reshape(shape) for shape in shapes]
    written = [np.full((*shape, 1), -1) for shape in shapes]
    for pack in tiles.pack_tiles(tiles.cut_tiles(shapes, 10_000), 10_000):
        pack.write(pack.read(grids)[None], written)
    assert all(np.array_equal(a, b[..., 0]) for a, b in zip(grids, written, strict=True))


def test_points_are_hidden_singly_and_spans_nearly_whole():
    truth = np.arange(6000) // 600 % 2
    spans = folds.make_folds([np.where(np.arange(6000) % 300 < 20, truth, -1)], 2)
    of_span = spans.fold[0].reshape(-1, 300)[:, :20]
    assert np.mean(of_span == of_span[:, :1]) > 0.9 and len(set(of_span[:, 0])) == 5
    points = folds.make_folds([np.where(np.arange(6000) % 50 == 0, truth, -1)], 2)
    assert (points.worth[0][::50] == 1).all() and (np.bincount(points.fold[0][::50]) == 24).all()


def test_strokes_are_hidden_whole_but_a_class_is_never_hidden_altogether():
    labels = np.full((100, 100), -1)
    labels[5:90:12, 30:60], labels[50, 90] = 0, 1
    fold = folds.make_folds([labels], 2).fold[0]
    assert (fold[5:90:12, 30:60] == fold[5:90:12, 30:31]).all() and fold[50, 90] == -1


def test_a_label_is_near_on_its_own_side_of_an_edge():
    image = (np.indices((40, 40))[1] >= 30).astype(float)[..., None]
    labels = np.full((40, 40), -1)
    labels[20, 0], labels[20, 33] = 0, 1
    costs = distances.step_costs(image, features.fit_scaling(image.reshape(-1, 1)))
    assert distances.measure(labels, 2).maps[:, 20, 25].tolist() == [25, 8]
    assert np.array_equal(distances.measure(labels, 2, costs).maps.argmin(axis=0), image[..., 0])


def test_trees_learn_an_interaction_among_useless_features():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((6, 2000), np.float32)
    target = ((table[0] > 0) ^ (table[1] > 0.5)).astype(int)
    even = np.ones(6)
    forest = trees.grow(table[:, :800], target[:800], np.ones(800), even, even, 2, rng)
    found = trees.class_probabilities(jax.tree.map(lambda part: part[None], forest), [*table])[0]
    np.testing.assert_allclose(found.sum(axis=0), 1, atol=1e-5)
    assert np.mean(found.argmax(axis=0)[800:] == target[800:]) > 0.93


def test_the_autoregression_recovers_each_class_and_is_students_t():
    rng = np.random.default_rng(0)
    slopes, spreads, classes = np.array([0.8, -0.3]), np.array([0.5, 1]), np.arange(60_000) % 2
    earlier = rng.normal(size=60_000)
    own = rng.normal(slopes[classes] * earlier, spreads[classes])
    inputs = np.float32([np.ones(60_000), earlier, own])
    seen = emission.Observations(np.zeros(60_000, np.uint8), inputs)
    fitted = emission.fit(seen, np.eye(2)[classes].T, 1)
    _, weight, precision = fitted["whitening"][:, 0].T
    np.testing.assert_allclose([-weight / precision, 1 / precision], [slopes, spreads], atol=0.03)
    expected = stats.t.logpdf(fitted["whitening"][:, 0] @ inputs, 8) + np.log(precision)[:, None]
    found = np.diff(emission.log_likelihoods(fitted, seen)[1], axis=0)
    np.testing.assert_allclose(found, np.diff(expected, axis=0).clip(-6, 6), atol=1e-3)


def test_inputs_of_slightly_different_sizes_compile_nothing(
    steps, pixels, recording, picture, caplog
):
    with jax.log_compiles():
        pgvi.SequenceLabeler().fit(*recording(steps=1931, share=0.05)[:2])
        pgvi.ImageSegmenter().fit(*picture(shape=(102, 66))[:2])
        assert "Compiling" not in caplog.text
        jax.jit(lambda: 0)()
        assert "Compiling" in caplog.text


def test_a_million_memory_mapped_steps_with_switches_that_never_occur(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.arange(10**6) // 2000 % 3
    np.save(tmp_path / "x.npy", np.float32(truth + rng.normal(size=10**6)))
    labels = np.where(rng.random(10**6) < 0.001, truth, -1)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = pgvi.SequenceLabeler(random_state=0).fit(x, labels)
    assert np.isfinite(model.label_distributions_).all()
    assert np.mean(model.transduction_ != truth) < 0.005


def test_tiles_leave_no_seam(pixels, picture, monkeypatch):
    x = np.tile(picture().x, (2, 1, 1))
    whole = pixels.predict(x)
    monkeypatch.setattr(tiles, "_MOST_SITES", 64**2)
    assert np.mean(pixels.predict(x) != whole) < 0.002
